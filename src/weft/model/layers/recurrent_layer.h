#pragma once

#include "weft/model/sublayer.h"

namespace weft {

/// What recurrent layers have in common: a causal convolution, a `Recurrence` and a gated norm. The
/// first two go on from the cache in generation, and from the previous rank along sp. Tensors here
/// are [tokens, …], since a batch has one row.
class RecurrentLayer : public Sublayer {
 public:
  bool is_recurrent() const override { return true; }

 protected:
  struct ConvolutionConfig {
    std::string name;
    WeightBuilder::Sections channels;
    int64_t taps;
    bool has_bias;
    bool applies_silu;
  };

  static void declare_convolution(const ConvolutionConfig& config, WeightBuilder& weights);
  /// A_log and dt_bias, which start so that the heads remember from a few to a thousand tokens.
  static void declare_decay(const std::string& prefix, int64_t heads, WeightBuilder& weights);

  /// The convolution's last inputs.
  static CacheSpec convolution_cache(const ConvolutionConfig& config, const CacheContext& context);
  /// Those, and the state for this rank's part of `values`.
  static CacheSpec recurrence_cache(const ConvolutionConfig& config, const TpSection& values,
                                    int64_t key_dim, const CacheContext& context);

  static Tensor convolve(const Tensor& x, const ConvolutionConfig& config,
                         const ForwardContext& context);
  /// Fills in the input's state and positions.
  static Tensor scan(Recurrence input, const ForwardContext& context);
  /// The result has a first dimension of 1, like a linear's input.
  static LinearInput gated_norm(const GatedNorm& input, const ForwardContext& context);

  /// The temporary memory of the backward kernels.
  static double convolution_bytes(const ConvolutionConfig& config, const CostContext& context,
                                  double tokens);
  static double scan_bytes(const HeadSizes& heads, int64_t value_dim, bool is_delta_rule,
                           const CostContext& context, double tokens);
};

}  // namespace weft
