#pragma once

#include <memory>

#include "weft/kernels/kernels.h"
#include "weft/launch/cluster_hardware.h"
#include "weft/mesh/mesh.h"
#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

namespace weft {

/// What the memory plan gives one rank's tensors.
struct TensorBudget {
  int64_t limit;
  int64_t state;  ///< the part for weights, gradients and optimizer state
};

/// All that differs between running a job on CPUs, GPUs and TPUs.
class Backend {
 public:
  explicit Backend(ClusterHardware hardware) : hardware_(std::move(hardware)) {}
  virtual ~Backend() = default;

  const ClusterHardware& hardware() const { return hardware_; }

  /// Resolves `dtype` auto, and replaces a dtype that the devices lack.
  virtual void resolve_dtype(ComputeSettings& settings) const;

  /// The memory of the smallest device, which the plan must fit.
  virtual MemoryRoom room(const ComputeSettings& /*settings*/) const {
    return hardware_.least_room;
  }

  virtual bool supports_quantized_weights() const { return true; }
  /// Whether `memory_limit` also covers what the host holds, such as a checkpoint's copy.
  virtual bool limits_host_memory() const { return true; }

  /// Collective. The mesh decides where weights live: in each rank's own buffers, or as tensors
  /// that XLA shards over a pod.
  virtual Mesh make_mesh(const MeshShape& shape, ProcessGroup& process_group) const;

  /// Throws an InputError for a model that these devices cannot run.
  virtual void check_model(const Architecture& /*model*/) const {}

  /// Collective. Sets this process up to compute. The first call runs an accelerator's kernel
  /// self-checks.
  virtual const Kernels& prepare_kernels(const ComputeSettings& settings, const Architecture& model,
                                         const Mesh& mesh, const TensorBudget& budget) const = 0;

  /// This process's peak memory use on its device.
  virtual int64_t peak_bytes() const { return peak_memory_bytes(); }
  /// The matmul FLOP/s of this process's devices: the published rate, or else a measured one.
  virtual double peak_flops(const Kernels& kernels, DType compute) const = 0;
  /// Whether the peak varies with the machine's load, and so is worth measuring again.
  virtual bool has_varying_peak() const { return false; }

  // For the start-up summary.

  /// Such as "the CPU (AVX2)" or "2 GPUs (NVIDIA L4)".
  virtual std::string describe_devices(int ranks) const = 0;
  /// Such as "1 process with 8 threads". `hosts` is empty, or such as " on 2 hosts".
  virtual std::string describe_ranks(int ranks, const std::string& hosts) const;
  virtual std::string describe_attention(const ComputeSettings& settings, const Architecture& model,
                                         int sp) const;
  /// Notes on devices that are unused, slow, or not used at full speed.
  virtual Names notes(const ComputeSettings& settings) const = 0;

 private:
  ClusterHardware hardware_;
};

/// Collective. Each rank claims its device.
std::unique_ptr<Backend> open_backend(const ProcessGroup& process_group);

/// A TPU's `Backend::check_model`, which a plan needs without one.
void check_model_for_tpus(const Architecture& model);

/// A `dtype` that no backend has resolved is the one that this CPU multiplies fastest.
DType compute_type(const ComputeSettings& settings);

}  // namespace weft
