#include "weft/launch/connection_check.h"

#include <ATen/ops/arange.h>

#include "weft/base/error.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/streams.h"
#include "weft/mesh/gpu_communicator.h"

namespace weft {
namespace {

constexpr int64_t greeting_elements = 1 << 12;
constexpr int64_t bulk_elements = 1 << 22;
constexpr int round_trips = 20;
constexpr int bulk_trips = 3;

at::Device communication_device() { return own_gpu() != nullptr ? own_gpu()->device() : at::kCPU; }

Tensor pattern(int64_t elements, int from, int to) {
  return at::arange(elements, at::device(communication_device()).dtype(at::kLong))
      .mul(2 * from + 1)
      .add(to);
}

void expect_pattern(const ProcessGroup& process_group, const Tensor& arrived, int from) {
  if (arrived.equal(pattern(arrived.numel(), from, process_group.rank()))) return;
  fail("data from {} arrived corrupted.\nCheck the network between the two ranks.",
       process_group.name_of(from));
}

/// The shortest time from sending `elements` values to receiving the acknowledgement. The result is
/// meaningful only on the sender.
double time_trips(const ProcessGroup& process_group, Communicator& communicator, int from, int to,
                  int64_t elements, int trips) {
  const Tensor load = pattern(elements, from, process_group.rank() == from ? to : -1);
  const Tensor receipt = load.new_zeros({1});
  double shortest = INFINITY;
  for (int trip = 0; trip < trips; ++trip) {
    const Stopwatch stopwatch;
    if (process_group.rank() == from) {
      communicator.exchange({{to, load}}, {{to, receipt}})();
    } else {
      communicator.exchange({}, {{from, load}})();
      communicator.exchange({{from, receipt}}, {})();
    }
    wait_for_device(communication_device());
    shortest = std::min(shortest, stopwatch.seconds());
  }
  if (process_group.rank() == to) expect_pattern(process_group, load, from);
  return shortest;
}

class NoCommunicator final : public Communicator {
  Pending<void> exchange(const Messages& /*outgoing*/, const Messages& /*incoming*/) override {
    fail("a GPU tensor was sent through the host");
  }
};

}  // namespace

void check_collectives(Communicator& communicator, const Communicator::Group& group, int own) {
  const int64_t ranks = std::ssize(group);
  // Small whole numbers, so that sums in any order are exact.
  const Tensor rows = pattern(ranks * greeting_elements, 0, 0)
                          .remainder(1009)
                          .to(at::kFloat)
                          .view({ranks, greeting_elements});
  const Tensor gathered = rows.new_zeros(rows.sizes());
  gathered[own].copy_(rows[own]);
  const Tensor scattered = rows.clone();
  const Tensor reduced = rows.clone();
  communicator.run(Collective::all_gather, group, gathered)();
  communicator.run(Collective::reduce_scatter, group, scattered)();
  communicator.run(Collective::all_reduce, group, reduced)();
  const Tensor sums = rows.mul(ranks);
  if (!gathered.equal(rows) || !scattered[own].equal(sums[own]) || !reduced.equal(sums))
    fail("NCCL's collectives give wrong results here.\nNCCL_DEBUG=INFO shows more.");
}

void check_nccl_to_self(Gpu& gpu) {
  configure_nccl(/*is_one_host=*/true);
  NoCommunicator for_hosts;
  GpuCommunicator communicator(gpu, {0}, gpu.connect(gpu.new_transport_key(), 0, 1), for_hosts);
  check_collectives(communicator, {0}, 0);
  for (const int64_t elements : {int64_t{1}, greeting_elements + 1, bulk_elements}) {
    const Tensor arrived = pattern(elements, 1, 1);
    const Pending<void> wait =
        communicator.exchange({{0, pattern(elements, 0, 0)}}, {{0, arrived}});
    // If the sent tensor had been freed too early, this one would get its memory.
    pattern(elements, 2, 2);
    wait();
    if (!arrived.equal(pattern(elements, 0, 0)))
      fail(
          "a tensor that the GPU sent to itself arrived corrupted.\nDo not train on several GPUs "
          "here.");
  }
}

void greet(const ProcessGroup& process_group, Communicator& communicator, Range ranks) {
  Communicator::Messages outgoing;
  Communicator::Messages incoming;
  for (auto peer = static_cast<int>(ranks.begin); peer < ranks.end; ++peer) {
    if (peer == process_group.rank()) continue;
    outgoing.push_back({peer, pattern(greeting_elements, process_group.rank(), peer)});
    incoming.push_back({peer, outgoing.back().tensor.neg()});
  }
  communicator.exchange(outgoing, incoming)();
  for (const auto& [peer, tensor] : incoming) expect_pattern(process_group, tensor, peer);
}

ConnectionSpeed check_connections(ProcessGroup& process_group) {
  Communicator& communicator = *process_group.gpu_communicator("weights", process_group.size());
  greet(process_group, communicator, {0, process_group.size()});
  ConnectionSpeed own{};
  for (int from = 0; from < process_group.size(); ++from) {
    const int to = (from + 1) % process_group.size();
    if (process_group.rank() != from && process_group.rank() != to) continue;
    const double latency = time_trips(process_group, communicator, from, to, 1, round_trips);
    const double bulk =
        time_trips(process_group, communicator, from, to, bulk_elements, bulk_trips);
    if (process_group.rank() == from) own = {latency, bulk_elements * sizeof(int64_t) / bulk};
  }
  return own;
}

}  // namespace weft
