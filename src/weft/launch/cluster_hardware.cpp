#include "weft/launch/cluster_hardware.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/json.h"
#include "weft/base/log.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/device.h"
#include "weft/kernels/xla/chips.h"
#include "weft/launch/gpu_assignment.h"

namespace weft {

namespace {

/// Whether the system hides each rank's GPU from the other ranks on its machine, as Slurm's cgroups
/// can. CUDA_VISIBLE_DEVICES is then the same for ranks that see different GPUs.
bool are_gpus_isolated(const std::vector<Json>& views) {
  std::map<Json, Json> gpus_at;
  return std::ranges::any_of(views, [&](const Json& view) {
    return view["gpus"].size() == 1 &&
           gpus_at.emplace(view["place"], view["gpus"]).first->second != view["gpus"];
  });
}

std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void disable_nccl_p2p() {
  if (std::getenv("NCCL_P2P_DISABLE") != nullptr || std::getenv("NCCL_P2P_LEVEL") != nullptr)
    return;
  setenv("NCCL_P2P_DISABLE", "1", /*overwrite=*/0);
  log::warn(
      "each process is barred from the other GPUs of its host, so tensors go through the host's "
      "memory, which is slow.\nGive srun --gpus-per-node in place of --gpus-per-task, or add "
      "--gpu-bind none.");
}

}  // namespace

ClusterHardware::ClusterHardware(const ProcessGroup& process_group) {
  const std::vector<int> cores = allowed_cores();
  const MemoryRoom room = memory_room();
  const Json own = {{"machine", machine_id()},
                    {"cores", cores},
                    {"bfloat16", cpu_multiplies_bfloat16()},
                    {"free", room.free},
                    {"most", room.most}};
  const std::vector<std::string> all = process_group.gather("machine", to_bytes(own));
  // Slurm may give each task cores of its own.
  int ranks_on_same_cores = 0;
  std::map<std::string, std::vector<MemoryRoom>> rooms;
  for (int rank = 0; rank < process_group.size(); ++rank) {
    const Json other = from_bytes(all[rank]);
    all_multiply_bfloat16 &= other["bfloat16"].get<bool>();
    rooms[other["machine"]].push_back({other["free"], other["most"]});
    if (other["machine"] != own["machine"]) continue;
    ++neighbours;
    const std::vector<int> theirs = other["cores"];
    if (std::ranges::find_first_of(cores, theirs) != cores.end()) ++ranks_on_same_cores;
  }
  least_room = room;
  for (const auto& [machine, shared] : rooms) {
    for (const MemoryRoom& each : shared) {
      least_room = {std::min(least_room.free, each.free / std::ssize(shared)),
                    std::min(least_room.most, each.most / std::ssize(shared))};
    }
  }
  least_host_room = least_room;
  // OMP_NUM_THREADS applies to each launcher process, whose workers share it.
  const int sharers =
      requested_threads() ? process_group.placement().nproc : std::max(1, ranks_on_same_cores);
  threads = std::max(1, usable_cores() / sharers);
  is_crowded =
      ranks_on_same_cores > std::ssize(cores) || (!requested_threads() && sharers > usable_cores());
  numa_cores = numa_cores_of(numa_nodes(cores), process_group.placement().local_rank,
                             process_group.placement().nproc);
  if (process_group.placement().on_gpus) claim_gpus(process_group);
  if (process_group.placement().on_tpus) claim_tpus(process_group);
}

void ClusterHardware::claim_tpus(const ProcessGroup& process_group) {
  tpus = &xla::devices();
  std::set<int> driven;
  for (const std::string& bytes : process_group.gather("tpus", to_bytes(tpus->own))) {
    const std::vector<int>& own = tpus_of_ranks.emplace_back(from_bytes(bytes));
    driven.insert(own.begin(), own.end());
  }
  if (std::ssize(driven) != tpus->count) {
    reject(
        "the pod has {}, and this job's hosts have {} of them.\nStart the same command on every "
        "worker, with no --num_processes.",
        counted(tpus->count, "device"), driven.size());
  }
  all_multiply_bfloat16 = tpus->is_real;
  const int64_t own = std::ssize(tpus->own);
  // In SPMD mode, PyTorch/XLA cannot ask a device for its memory.
  const TpuModel* model = tpu_named(tpus->kind).model;
  const int64_t limit = model != nullptr ? model->bytes() : 0;
  least_room = tpus->is_real ? MemoryRoom{limit, limit}
                             : MemoryRoom{least_room.free / own, least_room.most / own};
}

void ClusterHardware::claim_gpus(const ProcessGroup& process_group) {
  // NCCL refuses two ranks on one GPU, unless this variable puts them on different hosts.
  const std::string nccl_host = variable_or_empty("NCCL_HOSTID");
  Json own = {
      {"place", Json::array({machine_id(), nccl_host, variable_or_empty("CUDA_VISIBLE_DEVICES")})},
      {"gpus", Json::array()}};
  for (const GpuInfo& gpu_info : visible_gpus())
    own["gpus"].push_back(gpu_info.uuid + ' ' + nccl_host);
  std::vector<Json> views;
  std::vector<std::vector<std::string>> seen;
  std::set<std::string> in_sight;
  for (const std::string& bytes : process_group.gather("gpus", to_bytes(own))) {
    seen.push_back(views.emplace_back(from_bytes(bytes))["gpus"]);
    in_sight.insert(seen.back().begin(), seen.back().end());
  }
  const std::vector<int> assigned = assign_gpus(seen);
  if (const auto left = std::ranges::find(assigned, -1); left != assigned.end()) {
    const auto rank = static_cast<int>(left - assigned.begin());
    reject(
        "no GPU is left for {}: it sees {}, and each process needs its own.\nStart fewer processes "
        "on that host, let CUDA_VISIBLE_DEVICES show more, or pass --device cpu.",
        process_group.name_of(rank), counted(std::ssize(seen[rank]), "GPU"));
  }
  if (are_gpus_isolated(views)) disable_nccl_p2p();
  idle_gpus = static_cast<int>(in_sight.size()) - process_group.size();

  const log::Activity activity("opening the GPU");
  const Gpu& gpu = claim_gpu(assigned[process_group.rank()]);
  least_room = gpu.room();
  all_multiply_bfloat16 = true;
  own = {gpu.info().name, gpu.info().has_bfloat16(), least_room.free, least_room.most,
         gpu.info().uuid};
  std::map<std::string, int> ranks_on;
  for (const std::string& bytes : process_group.gather("gpu", to_bytes(own))) {
    const Json other = from_bytes(bytes);
    gpu_names.insert(other[0].get<std::string>());
    all_multiply_bfloat16 &= other[1].get<bool>();
    const int sharers = ++ranks_on[other[4]];
    least_room = {std::min(least_room.free, other[2].get<int64_t>() / sharers),
                  std::min(least_room.most, other[3].get<int64_t>() / sharers)};
  }
}

}  // namespace weft
