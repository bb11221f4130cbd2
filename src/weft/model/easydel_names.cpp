#include "weft/model/easydel_names.h"

#include <map>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/model/layers/self_attention.h"

namespace weft {

bool may_be_interleaved(const Architecture& model) {
  const std::vector<AttentionConfig> layers = attention_layers(model);
  return !model.rotaries.empty() && !layers.empty() && layers.front().qkv.size() == 3;
}

std::vector<std::string> easydel_names(const StoredTensor& tensor, const Architecture& model) {
  std::vector<std::string> path;
  for (const auto word : std::views::split(tensor.name, '.')) {
    path.emplace_back(word.begin(), word.end());
  }
  if (tensor.role == Role::table) path.back() = "embedding";
  if (tensor.role == Role::linear) path.back() = "kernel";
  if (tensor.role == Role::norm) path.back() = model.norm == NormKind::layer ? "scale" : "kernel";
  std::vector<std::string> names{fmt::format("{}", fmt::join(path, "/"))};
  if (model.family != "llama") return names;

  static const std::map<std::string, std::string> older{{"model", "transformer"},
                                                        {"embed_tokens", "wte"},
                                                        {"layers", "h"},
                                                        {"self_attn", "attention"},
                                                        {"q_proj", "wq"},
                                                        {"k_proj", "wk"},
                                                        {"v_proj", "wv"},
                                                        {"o_proj", "wo"},
                                                        {"mlp", "feed_forward"},
                                                        {"gate_proj", "w1"},
                                                        {"down_proj", "w2"},
                                                        {"up_proj", "w3"},
                                                        {"input_layernorm", "attention_norm"},
                                                        {"post_attention_layernorm", "ffn_norm"},
                                                        {"norm", "ln_f"}};
  for (std::string& word : path) {
    if (const auto found = older.find(word); found != older.end()) word = found->second;
  }
  names.push_back(fmt::format("{}", fmt::join(path, "/")));
  return names;
}

}  // namespace weft
