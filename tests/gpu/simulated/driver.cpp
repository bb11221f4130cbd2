// The simulated GPUs of a host, configured by these environment variables:
//   WEFT_SIMULATED_CARDS   count, compute capability, bytes and name: "2 90 8e9 NVIDIA H100"
//   CUDA_VISIBLE_DEVICES   as in CUDA
//   WEFT_SIMULATED_FAULT   the index of a GPU that applies RoPE the wrong way
//   WEFT_SIMULATED_CUDNN_FAULT   a head size at which cuDNN's attention throws
//   WEFT_SIMULATED_GRAPH_FAULT   set to make a CUDA graph do nothing
//   WEFT_SIMULATED_HANG    the number of an exchange that never ends; 0 for connecting
//   WEFT_SIMULATED_FENCE   the only GPU that the system lets this process use
//   WEFT_SIMULATED_DRIVER  "old" for one that this build cannot use
//   NCCL_DEBUG, NCCL_P2P_DISABLE, NCCL_LAUNCH_ORDER_IMPLICIT   as in NCCL

#include "simulated/driver.h"

#include <sstream>
#include <thread>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <fmt/format.h>

#include "host/host_gpu.h"
#include "simulated/ledger.h"
#include "weft/base/files.h"
#include "weft/kernels/cuda/fused/launch.h"

namespace weft::simulated {
namespace {

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

/// Each buffer is sent as a file. As in NCCL, a send ends only once it has been received.
class FileTransport final : public GpuTransport {
 public:
  FileTransport(Path stem, int rank, int ranks)
      : stem_(std::move(stem)), rank_(rank), ranks_(ranks) {}

  void exchange(std::span<const Buffer> outgoing, std::span<const Buffer> incoming) override {
    if (begin(outgoing.size() + incoming.size())) deliver(outgoing, incoming);
  }

  /// Every rank gets all ranks' tensors, and takes from them what it needs. Sums round after each
  /// rank, as in a ring.
  void run(Collective collective, void* address, int64_t bytes, DType type) override {
    if (!begin(1)) return;
    const Tensor own = at::from_blob(address, {bytes}, at::kByte);
    const Tensor all = own.repeat({ranks_, 1});
    std::vector<Buffer> outgoing;
    std::vector<Buffer> incoming;
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer == rank_) continue;
      outgoing.push_back({peer, address, bytes});
      incoming.push_back({peer, all[peer].data_ptr(), bytes});
    }
    deliver(outgoing, incoming);
    if (collective == Collective::all_gather) {
      own.view({ranks_, -1}).copy_(all.view({ranks_, ranks_, -1}).diagonal().t());
      return;
    }
    const Tensor sum = all[0].view(type);
    for (int peer = 1; peer < ranks_; ++peer) sum.add_(all[peer].view(type));
    if (collective == Collective::all_reduce) {
      own.view(type).copy_(sum);
    } else {
      own.view(type).view({ranks_, -1})[rank_].copy_(sum.view({ranks_, -1})[rank_]);
    }
  }

  std::string fault() const override { return {}; }

 private:
  /// Traces that many calls to NCCL. Returns false if they are never to end.
  bool begin(size_t calls) {
    ledger().trace(fmt::format("exchange {} {}", current_stream(), calls));
    if (std::to_string(++exchanges_) == hanging_) ledger().is_stuck = true;
    return !ledger().is_stuck;
  }

  void deliver(std::span<const Buffer> outgoing, std::span<const Buffer> incoming) {
    std::vector<Path> sent;
    for (const auto& [peer, address, bytes] : outgoing) {
      const Path draft =
          sent.emplace_back(next_file(rank_, peer, sends_[peer]++)).string() + ".part";
      std::ofstream(draft).write(static_cast<const char*>(address), bytes);
      std::filesystem::rename(draft, sent.back());
    }
    for (const auto& [peer, address, bytes] : incoming) {
      const Path file = next_file(peer, rank_, receives_[peer]++);
      wait_until(file, true);
      if (std::cmp_not_equal(std::filesystem::file_size(file), bytes))
        violation("a parcel's size is wrong");
      std::ifstream(file).read(static_cast<char*>(address), bytes);
      std::filesystem::remove(file);
    }
    for (const Path& file : sent) wait_until(file, false);
  }

  static void wait_until(const Path& file, bool exists) {
    while (std::filesystem::exists(file) != exists)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  Path next_file(int from, int to, int64_t number) const {
    if (std::min(from, to) < 0 || std::max(from, to) >= ranks_)
      violation("a peer is not on this wire");
    return fmt::format("{}.{}.{}.{}", stem_.string(), from, to, number);
  }

  Path stem_;
  int rank_;
  int ranks_;
  std::string hanging_ = variable_or("WEFT_SIMULATED_HANG", "");
  int64_t exchanges_ = 0;
  std::map<int, int64_t> sends_;
  std::map<int, int64_t> receives_;
};

class SimulatedGpu final : public HostGpu {
 public:
  SimulatedGpu(const GpuInfo& gpu_info, int index)
      : HostGpu(gpu_info), device_(at::kPrivateUse1, static_cast<c10::DeviceIndex>(index)) {
    ledger().claimed = index;
    ledger().limit = gpu_info.memory;
    c10::impl::VirtualGuardImpl(device_.type()).setDevice(device_);
  }

  at::Device device() const override { return device_; }

  void* address_of(const Tensor& tensor, Use use) override {
    if (tensor.device() != device_) violation("a kernel gets an address of the host");
    ledger().use(tensor, use);
    return Ledger::behind(tensor.data_ptr());
  }

  void run(const fused::Launch& launch) override {
    const bool updates = std::holds_alternative<fused::AdamW>(launch.op);
    ledger().trace(updates ? "update" : "program");
    fused::Launch own = launch;
    auto* rotate = std::get_if<fused::Rotate>(&own.op);
    if (rotate != nullptr && is_faulty_) rotate->sign *= -1;
    HostGpu::run(own);
    ledger().record([this, own] { HostGpu::run(own); });
  }

  void multiply(const Gemm& gemm) override {
    ledger().trace(fmt::format("matmul {} {} {} {} {}", c10::toString(gemm.factor_type),
                               c10::toString(gemm.result_type), gemm.m, gemm.n, gemm.k));
    HostGpu::multiply(gemm);
    ledger().record([this, gemm] { HostGpu::multiply(gemm); });
  }

  /// Unlike CUDA, it also runs the work. A replay repeats each call on the same addresses.
  std::function<void()> capture_graph(const std::function<void()>& work) override {
    const auto graph = std::make_shared<Graph>();
    ledger().trace("capture");
    ledger().capturing = graph.get();
    work();
    ledger().capturing = nullptr;
    if (std::getenv("WEFT_SIMULATED_GRAPH_FAULT") != nullptr) graph->calls.clear();
    return [graph] {
      ledger().trace("replay");
      for (const auto& call : graph->calls) call();
    };
  }

  Tensor pinned_bytes(int64_t bytes) override { return at::empty({bytes}, at::kByte).pin_memory(); }
  int64_t peak_bytes() const override { return ledger().peak; }
  void reset_peak() override { ledger().peak = ledger().held; }
  void limit_tensors(int64_t bytes) override { ledger().limit = bytes; }

  std::string new_transport_key() override {
    return temporary_beside(std::filesystem::temp_directory_path() / "weft-wire");
  }

  std::unique_ptr<GpuTransport> connect(const std::string& key, int rank, int ranks) override {
    if (variable_or("WEFT_SIMULATED_HANG", "") == "0") ledger().is_stuck = true;
    while (ledger().is_stuck) continue;
    if (std::getenv("WEFT_SIMULATED_FENCE") != nullptr &&
        variable_or("NCCL_P2P_DISABLE", "") != "1")
      violation("a fenced GPU is to map another's memory");
    if (++communicators_ > 1 && variable_or("NCCL_LAUNCH_ORDER_IMPLICIT", "") != "1")
      violation("the kernels of two communicators may start in any order");
    if (std::getenv("NCCL_DEBUG") != nullptr) {
      std::puts("NCCL INFO connected");
      std::fflush(stdout);
    }
    ledger().trace(fmt::format("connect {}", ranks));
    return std::make_unique<FileTransport>(key, rank, ranks);
  }

 private:
  at::Device device_;
  int communicators_ = 0;
  bool is_faulty_ = info().uuid == variable_or("WEFT_SIMULATED_FAULT", "");
};

class SimulatedDriver final : public GpuDriver {
 public:
  Survey survey() const override {
    if (variable_or("WEFT_SIMULATED_DRIVER", "") == "old")
      return {.trouble = "the driver is too old.\nUpdate it.", .is_driver_at_fault = true};
    std::istringstream words(variable_or("WEFT_SIMULATED_CARDS", "1 90 8e9 Simulated GPU"));
    int count = 0;
    double memory = 0;
    GpuInfo gpu_info;
    std::getline(words >> count >> gpu_info.capability >> memory >> std::ws, gpu_info.name);
    gpu_info.memory = static_cast<int64_t>(memory);
    std::istringstream visible(variable_or("WEFT_SIMULATED_FENCE",
                                           variable_or("CUDA_VISIBLE_DEVICES", "0,1,2,3").c_str()));
    Survey found{.trouble = "this weft has CUDA, but finds no GPU.\nPass --device cpu."};
    while (std::getline(visible, gpu_info.uuid, ',') && std::stoi(gpu_info.uuid) < count)
      found.gpus.push_back(gpu_info);
    return found;
  }

  std::string versions() const override { return "a simulated GPU"; }

  std::unique_ptr<Gpu> open(int index) const override {
    return std::make_unique<SimulatedGpu>(visible_gpus()[index], index);
  }
};

}  // namespace

void install_driver() {
  install_device();
  static const SimulatedDriver driver;
  replace_gpu_driver(driver);
}

}  // namespace weft::simulated
