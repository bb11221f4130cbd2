#pragma once

#include "weft/export/gguf/converter.h"

namespace weft::gguf {

/// Adds all the model's tensors and sizes. Reads no weights. Throws an InputError for a model that
/// llama.cpp would compute differently.
void convert_model(Converter& out);

// Its parts. Each of the first three returns false for a branch with another kind of sublayer.
bool convert_attention(Converter& out, const Branch& branch);
bool convert_recurrent_layer(Converter& out, const Branch& branch);
/// `follows_experts` makes an MLP their shared expert.
bool convert_feed_forward(Converter& out, const Branch& branch, bool follows_experts);

/// The fields that concern all layers of a kind.
void set_attention_sizes(Converter& out);
void set_recurrent_layers(Converter& out);
void set_feed_forward_sizes(Converter& out);
void convert_rope(Converter& out);

/// The factor for a branch's output that llama.cpp does not apply by itself.
double output_scale_to_fold(const Converter& out, const Branch& branch);

/// The factor on RoPE's cos and sin that goes into the queries' weights instead.
double rope_amplitude_to_fold(const Converter& out);

/// The block's first sublayer of that kind, or null.
template <typename Kind>
const Kind* sublayer_in(const Block& block) {
  for (const Branch& branch : block) {
    if (const auto* own = dynamic_cast<const Kind*>(branch.sublayer.get())) return own;
  }
  return nullptr;
}

/// One number if all layers have the same, and otherwise the list.
Json per_layer(const Indices& values);

}  // namespace weft::gguf
