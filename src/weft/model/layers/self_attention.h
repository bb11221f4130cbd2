#pragma once

#include "weft/model/sublayer.h"

namespace weft {

struct AttentionConfig {
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;
  double scale;
  std::optional<double> soft_cap;
  std::optional<int64_t> window;  ///< the positions that a token sees, its own included
  std::optional<size_t> rope;     ///< an index into the model's `rotaries`

  std::vector<std::string> qkv;  ///< the name of one fused module, or of three
  int64_t qkv_groups = 1;        ///< a fused module interleaves this many groups of q, k and v
  bool qkv_bias = false;
  std::string output;
  bool output_bias = false;

  /// They come before RoPE.
  std::string query_norm;
  std::string key_norm;
  bool norms_span_heads = false;  ///< one RMSNorm over all heads, as in OLMo 2
  bool norms_values = false;      ///< an RMSNorm without a weight on each head of v
  bool values_are_keys = false;   ///< v is k before its norm, and has no module

  /// q's module gives each head its query and then a gate, whose sigmoid multiplies its output.
  bool has_output_gate = false;
  std::string sinks;  ///< a score for each head that joins every softmax, and has no value
  /// q is multiplied by 1 + query_growth × ln(1 + ⌊position / query_growth_period⌋).
  double query_growth = 0;
  int64_t query_growth_period = 1;

  /// The name in `SharedTensors` of k and v before RoPE, which this layer publishes or reads.
  std::string shared_keys;
  bool reads_shared_keys = false;  ///< it then has only q's module and norm

  HeadSizes sizes() const { return {heads, kv_heads, head_dim}; }
  TpSection queries() const { return {heads, head_dim}; }
  TpSection keys() const { return {kv_heads, head_dim, heads / kv_heads}; }
};

/// Causal self-attention with grouped queries.
class SelfAttention : public Sublayer {
 public:
  explicit SelfAttention(AttentionConfig config) : config_(std::move(config)) {}

  const AttentionConfig& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool supports_shared_prefixes() const override { return true; }
  double sequence_flops(double length, int tp) const override;
  CacheSpec cache_spec(const CacheContext& context) const override;

 protected:
  /// Applies RoPE in place to this rank's q, k and v, which lie side by side, and attends. With a
  /// cache there is no backward pass.
  Tensor attend(const Tensor& qkv, const ForwardContext& context) const;

 private:
  AttentionConfig config_;
};

/// The config of each attention layer, in the model's order.
std::vector<AttentionConfig> attention_layers(const Architecture& model);

/// Without duplicates, for the attention kernels' self-checks.
std::vector<HeadSizes> distinct_head_sizes(const Architecture& model);

/// The most heads that an attention layer has, which is as far as tp can split it.
std::optional<int64_t> most_attention_heads(const Architecture& model);

}  // namespace weft
