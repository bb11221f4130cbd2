#include "weft/export/gguf/model_conversion.h"

#include "weft/model/layers/moe.h"
#include "weft/model/layers/per_layer_inputs.h"
#include "weft/model/layers/self_attention.h"

namespace weft::gguf {
namespace {

constexpr std::string_view granites = "granite granitemoe granitehybrid";
constexpr std::string_view gemmas = "gemma gemma2 gemma3 gemma4";

void set_sizes(Converter& out) {
  constexpr int64_t most_layers = 512;
  const Architecture& model = out.model;
  out.require(model.layers() <= most_layers, fmt::format("more than {} layers", most_layers));
  out.set("block_count", model.layers());
  out.set("embedding_length", model.hidden);
  out.set("vocab_size", model.vocabulary);
  out.set(model.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon"
                                      : "attention.layer_norm_epsilon",
          model.norm_epsilon);
  if (model.logit_soft_cap) out.set("final_logit_softcapping", *model.logit_soft_cap);
  out.require(model.logit_soft_cap || !out.is("gemma2"), "no soft cap on its logits");
  const bool is_parallel = model.blocks.front().back().is_parallel;
  if (out.is("gptneox")) out.set("use_parallel_residual", is_parallel);
  out.require(is_parallel || !out.is("falcon"), "its MLP after attention, and not beside it");
  if (out.is("gemma4")) out.set("embedding_length_per_layer_input", 0);
  if (!out.is(granites)) return;
  out.set("embedding_scale", model.embedding_scale);
  out.set("residual_scale", model.blocks.front().front().scale);
  out.set("logit_scale", 1 / model.logit_scale);
}

void convert_embedding_and_head(Converter& out) {
  const Architecture& model = out.model;
  const ModuleNames& names = model.names;
  const double embedding_scale = out.is(granites) || out.is(gemmas) ? 1 : model.embedding_scale;
  const LazyTensor embedding =
      out.take(names.base + names.token_embedding + ".weight").scaled(embedding_scale);
  out.add("token_embd.weight", embedding);
  if (model.has_learned_positions())
    out.add("position_embd", out.take_linear(names.base + names.position_embedding));

  // The final norm stays in float32, so it takes the logits' factors without rounding.
  const double logit_scale =
      (out.is(granites) ? 1 : model.logit_scale) / (model.tied_head ? embedding_scale : 1);
  out.add(out.is("lfm2") ? "token_embd_norm" : "output_norm",
          out.take_norm(names.base + names.final_norm).scaled(logit_scale));
  out.require(model.tied_head || out.target.head != Target::Head::tied,
              "an LM head that is not tied to its embedding");
  if (!model.tied_head) {
    out.add("output.weight", out.take(names.head + ".weight"));
  } else if (out.target.head == Target::Head::separate) {
    out.add("output.weight", embedding);
  }
}

void convert_per_layer_embedding(Converter& out, const PerLayerConfig& config) {
  const std::string& base = out.model.names.base;
  out.require(config.vocabulary == out.model.vocabulary,
              "per-layer embeddings for another vocabulary");
  out.set("embedding_length_per_layer_input", config.width);
  out.add("per_layer_token_embd", out.take_linear(base + "embed_tokens_per_layer"));
  out.add("per_layer_model_proj", out.take_linear(base + "per_layer_model_projection"));
  out.add("per_layer_proj_norm", out.take_norm(base + "per_layer_projection_norm"));
}

void convert_norms(Converter& out, const Branch& branch, const std::string& before,
                   const std::string& after) {
  if (!branch.input_norm.empty()) {
    const LazyLinear norm = out.take_norm(branch.input_norm);
    // This one name has no suffix.
    out.is("falcon-h1") && before == "ffn_norm" ? out.add(before, norm.weight)
                                                : out.add(before, norm);
  }
  if (!branch.output_norm.empty()) out.add(after, out.take_norm(branch.output_norm));
}

void convert_block(Converter& out, const Block& block) {
  // Where Falcon has two norms, the first is the MLP's.
  const bool has_swapped_norms = out.is("falcon") && !block.back().input_norm.empty();
  const Sublayer* previous = nullptr;
  for (const Branch& branch : block) {
    const bool follows_experts =
        dynamic_cast<const Moe*>(std::exchange(previous, branch.sublayer.get())) != nullptr;
    if (convert_attention(out, branch) || convert_recurrent_layer(out, branch)) {
      convert_norms(out, branch, has_swapped_norms ? "attn_norm_2" : "attn_norm",
                    "post_attention_norm");
    } else if (convert_feed_forward(out, branch, follows_experts)) {
      convert_norms(out, branch, has_swapped_norms ? "attn_norm" : std::string(out.target.mlp_norm),
                    "post_ffw_norm");
    } else if (dynamic_cast<const PerLayerGate*>(previous) != nullptr) {
      out.add("inp_gate", out.take_linear("per_layer_input_gate"));
      out.add("proj", out.take_linear("per_layer_projection"));
      convert_norms(out, branch, "", "post_norm");
    }
    if (!branch.stream_scale.empty())
      out.add("layer_output_scale.weight", out.take(branch.stream_scale));
  }
}

}  // namespace

double output_scale_to_fold(const Converter& out, const Branch& branch) {
  return out.is(granites) ? 1 : branch.scale;
}

Json per_layer(const Indices& values) {
  return std::ranges::count(values, values.front()) == std::ssize(values) ? Json(values.front())
                                                                          : Json(values);
}

void convert_model(Converter& out) {
  const Architecture& model = out.model;
  out.require(!model.is_classifier(), "a classifier's head");
  out.require(!model.sublayers<SelfAttention>().empty(), "no attention layer");
  set_sizes(out);
  set_attention_sizes(out);
  set_recurrent_layers(out);
  set_feed_forward_sizes(out);
  convert_rope(out);
  convert_embedding_and_head(out);
  for (const auto* inputs : model.sublayers<PerLayerEmbedding>())
    convert_per_layer_embedding(out, inputs->config());
  for (int64_t layer = 0; layer < model.layers(); ++layer) {
    out.enter(layer);
    convert_block(out, model.blocks[layer]);
  }
  out.set("context_length", std::min<int64_t>(out.context_length, INT32_MAX));
  if (model.is_wrapped)
    out.notes.emplace_back("the GGUF has only the text model, and no towers for images or audio.");
}

}  // namespace weft::gguf
