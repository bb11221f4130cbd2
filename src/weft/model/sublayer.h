#pragma once

#include "weft/model/ops.h"
#include "weft/model/weight_builder.h"

namespace weft {

/// The context of one `Sublayer::forward` call. Modules are looked up by their declared names.
struct ForwardContext {
  Linear linear(const std::string& name) const { return ops.linear(modules.at(name), pass); }

  Tensor column_parallel(const LinearInput& input, const std::string& name) const {
    return ops.column_parallel(input, linear(name), pass);
  }
  Tensor row_parallel(const LinearInput& input, const std::string& name) const {
    return ops.row_parallel(input, linear(name), pass);
  }

  Tensor replicated(const LinearInput& input, const std::string& name) const {
    return ops.replicated(input, linear(name), pass);
  }
  Tensor norm(const Tensor& x, const std::string& name) const {
    return ops.norm(x, modules.at(name));
  }
  /// This tp rank's heads or columns.
  Range units_of(const TpSection& section) const {
    return section.units_of(ops.mesh().size(Axis::tp), ops.mesh().index(Axis::tp));
  }
  /// The segments and positions of this sp rank's tokens.
  const TokenPositions& places() const { return pass.shards[ops.mesh().index(Axis::sp)]; }

  /// This rank's shard of a `tensor` or a norm's weight, for plain ATen code that autograd
  /// differentiates. Use `linear` for a linear, which may have LoRA or be quantized.
  Tensor weight(const std::string& name) const { return ops.leaf(modules.at(name), pass); }

  const Ops& ops;
  const PassContext& pass;
  const std::map<std::string, Module>& modules;
  const LayerCache* cache;  ///< as `cache_spec` declares when generating, and otherwise null
};

/// What the planner knows of a job when it asks for a sublayer's costs.
struct CostContext {
  bool is_gpu() const { return device == at::kCUDA; }
  bool is_tpu() const { return device == at::kXLA; }

  const Architecture& model;
  int tp;
  int sp;
  int ep = 1;
  at::DeviceType device;
  int threads;
  double value_bytes;  ///< of the compute dtype
  bool has_quantized_weights;
  bool vanilla_attention;
  bool shares_prefixes;
  int64_t longest_row;  ///< in tokens
};

/// Per token, on the tp rank with the largest part. The planner adds the linears' FLOPs, LoRA and
/// the branch's norms by itself.
struct SublayerCost {
  double kept_bytes = 0;          ///< saved for the backward pass
  double recomputable_bytes = 0;  ///< linears' inputs that are saved only if memory allows
  double ring_values = 0;         ///< sent to the next rank along sp
  double shared_bytes = 0;  ///< of `SharedTensors` and their gradients, which last the whole pass
  double dispatched_values = 0;  ///< sent to experts along ep
};

/// A mixer or a feed-forward layer: attention, an MLP, a mixture of experts. It holds only sizes
/// and names, so identical layers share one object. Loading, saving, LoRA, the mesh, activation
/// recomputation, the memory plan, MFU and generation all follow from these methods.
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  virtual void declare(WeightBuilder& weights) const = 0;

  /// input: [rows, tokens, hidden] in the compute dtype, the same on all tp ranks, as is the
  /// result. A row holds several examples; `PassContext::shards` has each token's segment and
  /// position.
  virtual Tensor forward(const LinearInput& input, const ForwardContext& context) const = 0;

  virtual SublayerCost cost(const CostContext& context) const = 0;

  /// The temporary memory of a backward pass over that many tokens.
  virtual double scratch_bytes(const CostContext& context, double tokens) const = 0;

  /// The forward FLOPs outside the linears for one example, on the busiest of `tp` ranks.
  virtual double sequence_flops(double /*length*/, int /*tp*/) const { return 0; }

  /// The fraction of its experts that each token goes through.
  virtual double active_share() const { return 1; }

  /// Empty if each token is computed on its own.
  virtual CacheSpec cache_spec(const CacheContext& /*context*/) const { return {}; }

  /// Whether its forward pass may wait for the GPU, which rules out CUDA graphs.
  virtual bool may_wait_for_device() const { return false; }

  /// Whether it is right when a prefix that several examples have is in the batch only once. That
  /// holds if it computes each token on its own, or reads `PassContext::example_groups`.
  virtual bool supports_shared_prefixes() const { return false; }

  /// Whether it carries a state from token to token. Each sp rank then gets consecutive tokens.
  virtual bool is_recurrent() const { return false; }

  /// A job on a mesh that splits an unsupported axis is refused.
  virtual bool supports(Axis /*axis*/) const { return true; }
};

}  // namespace weft
