#include <cstdlib>

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/kernels/cuda/native/errors.h"
#include "weft/kernels/cuda/native/launch_kernel.h"
#include "weft/kernels/cuda/native/nccl_transport.h"
#include "weft/kernels/kernels.h"

namespace weft {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

/// The oldest compute capability that CUDA 13, and so this build, has code for.
constexpr int least_capability = 75;

std::string cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

/// The newest CUDA that the driver runs; 0 where there is no driver.
int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

GpuInfo read_gpu_info(int index) {
  cudaDeviceProp properties{};
  expect_success(cudaGetDeviceProperties(&properties, index), fmt::format("query GPU {}", index));
  const std::span uuid(reinterpret_cast<const uint8_t*>(properties.uuid.bytes),
                       sizeof(properties.uuid));
  return {properties.name, fmt::format("{:02x}", fmt::join(uuid, "")),
          10 * properties.major + properties.minor,
          static_cast<int64_t>(properties.totalGlobalMem)};
}

std::string explain_absence(cudaError_t status) {
  if (driver_version() == 0) {
    return "this weft has CUDA, but the host has no NVIDIA driver.\nCheck that nvidia-smi runs; a "
           "container needs --gpus all. Or pass --device cpu.";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "this weft needs CUDA {}, and the host's driver runs only {}.\nUpdate the driver to 580 or "
        "later, or pass --device cpu.",
        cuda_version(CUDART_VERSION), cuda_version(driver_version()));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format(
      "this weft has CUDA, but finds no GPU: {}.\n"
      "{}; under Slurm, ask for --gpus. Or pass --device cpu.",
      cudaGetErrorString(status),
      visible != nullptr ? fmt::format("CUDA_VISIBLE_DEVICES is \"{}\"", visible)
                         : "Check what nvidia-smi lists");
}

cudaDataType_t cuda_type(DType type) { return type == at::kFloat ? CUDA_R_32F : CUDA_R_16BF; }

cublasOperation_t operation_on(const Gemm::Factor& factor) {
  return factor.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

class NativeGpu final : public Gpu {
 public:
  explicit NativeGpu(int index) : index_(index), info_(read_gpu_info(index)) {
    if (info_.capability < least_capability) {
      reject("the {} has compute capability {:.1f}, and weft needs {:.1f}. Pass --device cpu.",
             info_.name, info_.capability / 10.0, least_capability / 10.0);
    }
    c10::cuda::set_device(index_);
    expect_success(cudaFree(nullptr), fmt::format("open GPU {}", index));
    at::globalContext().lazyInitDevice(at::kCUDA);
    expect_success(cublasCreate(&blas_), "start");
    const auto float32_sums = static_cast<cublasMath_t>(
        CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    expect_success(cublasSetMathMode(blas_, float32_sums), "select float32 accumulation");
  }

  const GpuInfo& info() const override { return info_; }
  at::Device device() const override { return {at::kCUDA, index_}; }

  void* address_of(const Tensor& tensor, Use /*use*/) override { return tensor.data_ptr(); }

  void run(const fused::Launch& launch) override {
    expect_success(launch_kernel(launch, stream()), "start a kernel");
  }

  void multiply(const Gemm& gemm) override {
    const cudaDataType_t factors = cuda_type(gemm.factor_type);
    expect_success(cublasSetStream(blas_, stream()), "set its stream");
    expect_success(
        cublasGemmEx(blas_, operation_on(gemm.a), operation_on(gemm.b), gemm.m, gemm.n, gemm.k,
                     &gemm.alpha, gemm.a.values, factors, gemm.a.stride, gemm.b.values, factors,
                     gemm.b.stride, &gemm.beta, gemm.c, cuda_type(gemm.result_type), gemm.c_stride,
                     CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "multiply");
  }

  std::function<void()> capture_graph(const std::function<void()>& work) override {
    c10::cuda::device_synchronize();
    // The default stream cannot be captured. The allocator reuses memory only within one stream.
    if (!capture_stream_) capture_stream_ = c10::cuda::getStreamFromPool(false, index_);
    const c10::cuda::CUDAStreamGuard guard(*capture_stream_);
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    const auto earlier = last_graph_.lock();
    // A checkpoint's thread may be copying meanwhile.
    graph->capture_begin(earlier ? earlier->pool() : at::cuda::MempoolId_t{0, 0},
                         cudaStreamCaptureModeThreadLocal);
    try {
      work();
    } catch (...) {
      graph->capture_end();
      throw;
    }
    graph->capture_end();
    last_graph_ = graph;
    return [graph] { graph->replay(); };
  }

  bool prefers_cudnn_attention(const Heads& heads) const override {
    // Some of its rules hold only for inputs that need a gradient.
    const c10::AutoGradMode grad_mode(true);
    const auto trained = [](const Tensor& x) { return x.detach().requires_grad_(); };
    const int64_t choice = at::_fused_sdp_choice(
        trained(heads.q), trained(heads.k), trained(heads.v), /*attn_mask=*/std::nullopt,
        /*dropout_p=*/0, /*is_causal=*/true, /*scale=*/std::nullopt,
        /*enable_gqa=*/heads.q.size(1) != heads.k.size(1));
    return choice == static_cast<int64_t>(at::SDPBackend::cudnn_attention);
  }

  Tensor pinned_bytes(int64_t bytes) override {
    void* memory = nullptr;
    if (cudaHostAlloc(&memory, bytes, cudaHostAllocDefault) != cudaSuccess) {
      fail(
          "the host cannot pin {} more: {}.\nPass --offload none, or give the job more of the "
          "host's memory.",
          format_bytes(bytes), cudaGetErrorString(cudaGetLastError()));
    }
    return at::from_blob(memory, {bytes}, cudaFreeHost, at::TensorOptions(at::kByte));
  }

  MemoryRoom room() const override {
    size_t free = 0;
    size_t total = 0;
    expect_success(cudaMemGetInfo(&free, &total), "query the free memory");
    return {static_cast<int64_t>(free) + reserved().current, static_cast<int64_t>(total)};
  }

  int64_t peak_bytes() const override { return reserved().peak; }

  void reset_peak() override {
    allocator::emptyCache();
    allocator::resetPeakStats(index_);
  }

  void limit_tensors(int64_t bytes) override {
    allocator::setMemoryFraction(std::clamp(1.0 * bytes / info_.memory, 0.0, 1.0), index_);
  }

  std::string new_transport_key() override { return new_nccl_key(); }

  std::unique_ptr<GpuTransport> connect(const std::string& key, int rank, int ranks) override {
    return connect_nccl(key, rank, ranks);
  }

 private:
  cudaStream_t stream() const { return c10::cuda::getCurrentCUDAStream(index_); }

  c10::CachingAllocator::Stat reserved() const {
    constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    return allocator::getDeviceStats(index_).reserved_bytes[all];
  }

  c10::DeviceIndex index_;
  GpuInfo info_;
  cublasHandle_t blas_ = nullptr;
  std::optional<c10::cuda::CUDAStream> capture_stream_;
  std::weak_ptr<at::cuda::CUDAGraph> last_graph_;
};

class NativeDriver final : public GpuDriver {
 public:
  Survey survey() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
      cudaGetLastError();  // clears it
      const bool is_broken = status != cudaSuccess && status != cudaErrorNoDevice;
      return {.trouble = explain_absence(status),
              .is_driver_at_fault = is_broken && driver_version() != 0};
    }
    Survey found;
    for (int index = 0; index < count; ++index) found.gpus.push_back(read_gpu_info(index));
    return found;
  }

  std::string versions() const override {
    int nccl = 0;
    ncclGetVersion(&nccl);
    return fmt::format("CUDA {} {}, NCCL {}.{}.{}", cuda_version(CUDART_VERSION),
                       driver_version() == 0 ? "with no driver"
                                             : "on a driver for " + cuda_version(driver_version()),
                       nccl / 10000, nccl / 100 % 100, nccl % 100);
  }

  std::unique_ptr<Gpu> open(int index) const override {
    // Micro-batches differ in length, and would fragment fixed-size segments.
    if (std::getenv("PYTORCH_ALLOC_CONF") == nullptr)
      setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", /*overwrite=*/0);
    return std::make_unique<NativeGpu>(index);
  }
};

}  // namespace

const GpuDriver* native_gpu_driver() {
  static const NativeDriver driver;
  return &driver;
}

}  // namespace weft
