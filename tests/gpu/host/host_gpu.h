#pragma once

#include "weft/kernels/cuda/gpu.h"

namespace weft {

/// Runs the fused kernels thread by thread, and BLAS's matmul by its definition, on CPU tensors.
/// attention_stand_ins.cpp does the same for libtorch's attention kernels.
class HostGpu : public Gpu {
 public:
  explicit HostGpu(GpuInfo gpu_info = {"Host", "", 90}) : info_(std::move(gpu_info)) {}

  const GpuInfo& info() const override { return info_; }
  at::Device device() const override { return at::kCPU; }
  void* address_of(const Tensor& tensor, Use /*use*/) override { return tensor.data_ptr(); }

  void run(const fused::Launch& launch) override;
  void multiply(const Gemm& gemm) override;

  std::function<void()> capture_graph(const std::function<void()>& /*work*/) override {
    return nullptr;
  }

  bool prefers_cudnn_attention(const Heads& /*heads*/) const override {
    return info_.capability == 90 || info_.capability == 100;
  }

  Tensor pinned_bytes(int64_t bytes) override;
  MemoryRoom room() const override { return {info_.memory, info_.memory}; }
  int64_t peak_bytes() const override { return 0; }
  void reset_peak() override {}
  void limit_tensors(int64_t /*bytes*/) override {}
  std::string new_transport_key() override { return {}; }
  std::unique_ptr<GpuTransport> connect(const std::string& /*key*/, int /*rank*/,
                                        int /*ranks*/) override {
    return nullptr;
  }

 private:
  GpuInfo info_;
};

}  // namespace weft
