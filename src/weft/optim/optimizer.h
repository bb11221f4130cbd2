#pragma once

#include <map>
#include <memory>

#include "weft/kernels/optimizer_kernels.h"
#include "weft/kernels/streams.h"
#include "weft/model/weight.h"

namespace weft {

enum class OptimizerKind { adamw, lion, adafactor };

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adamw;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double max_grad_norm = 1;    ///< 0 turns clipping off
  double token_rows_rate = 1;  ///< the learning rate of trainable tokens, as a multiple
  uint64_t seed = 0;           ///< of the rounding to bfloat16
  /// The moments are kept on the host, and come to the device a slice at a time.
  bool offloads = false;
  int64_t slice_values = 16 << 20;
};

/// Both counts start at 1, and include this update.
struct StepNumbers {
  int64_t step;            ///< of the run; it keys the rounding
  int64_t optimizer_step;  ///< the updates that the optimizer's state has seen
  double learning_rate;
};

/// Updates the pieces of the weights that this rank owns, but for frozen ones. All ranks make the
/// same calls. Clipping and skipping are done here, and a subclass has the rule.
class Optimizer {
 public:
  /// This rank's pieces of the state, by PyTorch's names for its kinds. Each has the name of its
  /// weight, and a shape and a layout of its own.
  using State = std::map<std::string, std::vector<Parameter>>;

  Optimizer(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
            const OptimizerOptions& options);
  virtual ~Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Uses up the gradients, and returns their norm over all ranks before clipping. Where that
  /// or the loss is not finite, nothing else changes.
  Tensor update(const StepNumbers& numbers, const Tensor& loss);

  const State& state() const { return state_; }

  /// Call once a new optimizer's state has been written to.
  virtual void share_loaded_state() {}

 protected:
  /// As the kernels take them.
  struct Scalars {
    Tensor step;
    Tensor optimizer_step;
    Tensor learning_rate;
    Tensor gradient_scale;  ///< NaN skips the update
  };

  virtual void apply(const Scalars& scalars) = 0;

  const std::vector<Parameter>& trained() const { return trained_; }
  const Mesh& mesh() const { return mesh_; }
  const OptimizerKernels& kernels() const { return kernels_; }
  const OptimizerOptions& options() const { return options_; }

  /// Some rows of a weight's piece, on the device.
  struct Slice {
    size_t index;  ///< in `trained`
    Tensor weight;
    Tensor gradient;
    Tensors moments;
    Tensor learning_rate;
    double weight_decay;
    StochasticRounding rounding;
    Range rows;  ///< of the piece
  };

  /// Calls `update` until it has seen all of every weight, with a moment of each of the `kinds`.
  /// What is kept on the host is fetched one slice ahead, and goes back while the next is updated.
  void for_each_slice(const std::vector<const Tensors*>& kinds, const Scalars& scalars,
                      const std::function<void(const Slice&)>& update) const;

  void add_state(const std::string& kind, Parameter piece);
  /// Adds zeros that are shaped, typed and cut like the weights.
  Tensors add_moments(const std::string& kind);

 private:
  Tensor gradient_norm() const;
  /// Each by its weight's index. A weight that needs nothing from the host is one slice.
  std::vector<std::pair<size_t, Range>> slices(bool has_moments) const;

  std::vector<Parameter> trained_;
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
  int64_t per_element = 0;  ///< on the rank that owns it
  int64_t on_every_rank = 0;
};

StateBytes state_bytes(OptimizerKind kind, const StoredTensor& weight, DType type);

}  // namespace weft
