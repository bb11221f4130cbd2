#pragma once

#include <functional>
#include <memory>
#include <span>

#include "weft/base/host.h"
#include "weft/kernels/collective.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/tensor.h"

// Everything that weft needs from CUDA, cuBLAS and NCCL besides libtorch's operators. native/
// implements it with those libraries, and the tests with a simulated device. All work goes to the
// current stream.

namespace weft {

namespace fused {
struct Launch;
}
struct Heads;

/// BLAS's C = alpha × op(A) · op(B) + beta × C, on column-major matrices, with float32
/// accumulation. No size is 0.
struct Gemm {
  struct Factor {
    const void* values;
    int stride;  ///< from one stored column to the next
    bool is_transposed;
  };

  int m;
  int n;
  int k;
  Factor a;
  Factor b;
  void* c;
  int c_stride;
  DType factor_type;
  DType result_type;  ///< the same, or float32
  float alpha;
  float beta;
};

/// Carries bytes between the GPUs of a job's ranks.
class GpuTransport {
 public:
  struct Buffer {
    int peer;
    void* address;
    int64_t bytes;
  };

  virtual ~GpuTransport() = default;

  /// Buffers sent from one rank to another are matched in the order in which the two list them.
  virtual void exchange(std::span<const Buffer> outgoing, std::span<const Buffer> incoming) = 0;

  /// Among all the transport's ranks, on `bytes` in all. `type` matters only to sums.
  virtual void run(Collective collective, void* address, int64_t bytes, DType type) = 0;

  /// The asynchronous error of the exchanges in flight, or empty if there is none.
  virtual std::string fault() const = 0;
};

enum class Use { reads, writes };

/// The GPU that this process has claimed.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const GpuInfo& info() const = 0;
  virtual at::Device device() const = 0;

  /// The address of the tensor's first element, for the next kernel, matmul or exchange.
  virtual void* address_of(const Tensor& tensor, Use use) = 0;

  virtual void run(const fused::Launch& launch) = 0;
  virtual void multiply(const Gemm& gemm) = 0;

  /// See `Kernels::capture_graph`. Graphs that exist at the same time share their temporary memory.
  virtual std::function<void()> capture_graph(const std::function<void()>& work) = 0;

  /// Whether PyTorch would train causal attention on [sequences, heads, length, head_dim] with
  /// cuDNN. It knows on which GPUs that is faster, and which releases of cuDNN are faulty.
  virtual bool prefers_cudnn_attention(const Heads& heads) const = 0;

  /// Allocates exactly this much pinned memory, where libtorch would round up to a power of two.
  virtual Tensor pinned_bytes(int64_t bytes) = 0;

  /// Memory that this process has reserved counts as free.
  virtual MemoryRoom room() const = 0;
  /// The peak memory reserved by libtorch's allocator.
  virtual int64_t peak_bytes() const = 0;
  /// Frees the allocator's unused memory, and counts the peak from what is left.
  virtual void reset_peak() = 0;
  virtual void limit_tensors(int64_t bytes) = 0;

  /// One rank makes a key, and all connect with it.
  virtual std::string new_transport_key() = 0;
  virtual std::unique_ptr<GpuTransport> connect(const std::string& key, int rank, int ranks) = 0;
};

class GpuDriver {
 public:
  struct Survey {
    std::vector<GpuInfo> gpus;
    std::string trouble;              ///< why there are none, and the remedy
    bool is_driver_at_fault = false;  ///< there is a driver, but it is too old or does not start
  };

  virtual ~GpuDriver() = default;

  virtual Survey survey() const = 0;
  /// Such as "CUDA 13.0 on a driver for 13.2, NCCL 2.29.3".
  virtual std::string versions() const = 0;
  /// `index` is the GPU's index in the survey.
  virtual std::unique_ptr<Gpu> open(int index) const = 0;
};

/// The real driver; null in a build without CUDA.
const GpuDriver* native_gpu_driver();

/// The native driver, unless a test has replaced it before the first use of a GPU.
const GpuDriver* gpu_driver();
void replace_gpu_driver(const GpuDriver& driver);

/// Makes `visible_gpus()[index]` the GPU that this process computes on.
Gpu& claim_gpu(int index);

/// Null for a process that computes on the CPU.
Gpu* own_gpu();

}  // namespace weft
