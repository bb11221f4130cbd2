#pragma once

#include <map>
#include <memory>

#include "weft/kernels/optimizer_kernels.h"
#include "weft/kernels/streams.h"
#include "weft/model/weight.h"

namespace weft {

enum class OptimizerKind { adamw, adamw_8bit, muon, lion, adafactor };

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adamw;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double max_grad_norm = 1;    ///< 0 turns clipping off
  double token_rows_rate = 1;  ///< learning-rate multiplier for trainable token embeddings
  double embedding_rate = 1;   ///< the same for the whole embedding and the head
  uint64_t seed = 0;           ///< for stochastic rounding to bfloat16
  double muon_momentum = 0.95;
  bool muon_matches_adamw = false;  ///< PyTorch's `match_rms_adamw`
  DType compute_type = at::kFloat;  ///< of Muon's matmuls
  /// Keeps the moments on the host, and brings them to the device a slice at a time.
  bool offloads = false;
  int64_t slice_values = 16 << 20;
};

/// Both counts start at 1, and include the current step.
struct StepNumbers {
  int64_t step;            ///< the run's global step; seeds stochastic rounding
  int64_t optimizer_step;  ///< steps since the optimizer's state was created
  double learning_rate;
};

/// Updates this rank's shards of the trainable weights. Every rank must make the same calls. This
/// base class clips gradients and skips non-finite steps; a subclass provides the update rule.
class Optimizer {
 public:
  /// This rank's shards of the state, keyed by PyTorch's names, such as "exp_avg". Each shard has
  /// its weight's name, but its own shape and layout.
  using State = std::map<std::string, std::vector<Parameter>>;

  Optimizer(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
            const OptimizerOptions& options);
  virtual ~Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Of this rank's shards of the gradients. The gradient norm is the root of all ranks' sum.
  Tensor sum_of_squares() const;

  /// Takes one optimizer step and zeroes the gradients. If the norm or the loss is not finite, the
  /// weights and the state do not change.
  void update(const StepNumbers& numbers, const Tensor& gradient_norm, const Tensor& loss);

  const State& state() const { return state_; }

  /// Call this after loading a checkpoint into a new optimizer's `state()`.
  virtual void share_loaded_state() {}

 protected:
  /// Per-step values, as the 0-dim tensors that the kernels take.
  struct Scalars {
    Tensor step;
    Tensor optimizer_step;
    Tensor learning_rate;
    Tensor gradient_scale;  ///< NaN skips the update
  };

  virtual void apply(const Scalars& scalars) = 0;

  const std::vector<Parameter>& trained() const { return trained_; }
  /// Some indices into `trained()`.
  using Subset = std::vector<size_t>;
  Subset where(const std::function<bool(const StoredTensor&)>& is_wanted) const;
  const Subset& all() const { return all_; }

  const Mesh& mesh() const { return mesh_; }
  const OptimizerKernels& kernels() const { return kernels_; }
  const OptimizerOptions& options() const { return options_; }

  /// Some rows of this rank's shard of a weight, on the device.
  struct Slice {
    size_t index;  ///< index into `trained()`
    Tensor weight;
    Tensor gradient;
    Tensors moments;
    Tensor learning_rate;
    double weight_decay;
    StochasticRounding rounding;
    Range rows;  ///< within the shard
  };

  /// Calls `update` on every slice of those weights, with the matching slice of each moment in
  /// `kinds`. Offloaded tensors are fetched one slice ahead, and copied back while the next slice
  /// is updated.
  void for_each_slice(const Subset& weights, const std::vector<const Tensors*>& kinds,
                      const Scalars& scalars,
                      const std::function<void(const Slice&)>& update) const;

  void add_state(const std::string& kind, Parameter piece);
  /// Adds a zeroed moment for those weights, with each one's shape and sharding, and by default its
  /// dtype. The result is indexed like `trained()`.
  Tensors add_moments(const std::string& kind, const Subset& weights,
                      std::optional<DType> type = {});

 private:
  /// Lists the slices as (weight index, rows). A weight with nothing offloaded is a single slice.
  std::vector<std::pair<size_t, Range>> slices(const Subset& weights, bool has_moments) const;

  std::vector<Parameter> trained_;
  Subset all_;
  const Mesh& mesh_;
  const OptimizerKernels& kernels_;
  OptimizerOptions options_;
  std::vector<uint32_t> rounding_keys_;
  State state_;
  HostOffloader offloader_;
};

std::unique_ptr<Optimizer> make_optimizer(std::vector<Parameter> parameters, const Mesh& mesh,
                                          const OptimizerKernels& kernels,
                                          const OptimizerOptions& options);

/// The size of an optimizer's state for one weight.
struct StateBytes {
  int64_t per_element = 0;  ///< on the rank that owns the element
  int64_t per_row = 0;      ///< on each rank that owns a part of the row
  int64_t on_every_rank = 0;
  int64_t scratch_values = 0;  ///< in the compute dtype, while one rank updates the whole weight
};

StateBytes state_bytes(OptimizerKind kind, const StoredTensor& weight, DType type);

}  // namespace weft
