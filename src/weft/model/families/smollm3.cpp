#include "weft/model/families/families.h"

namespace weft::families {

/// Llama, with no RoPE in some layers.
Architecture smollm3(const ConfigReader& config) {
  Transformer model = llama_like(config.with_defaults({{"vocab_size", 128256},
                                                       {"hidden_size", 2048},
                                                       {"num_hidden_layers", 36},
                                                       {"num_attention_heads", 16},
                                                       {"num_key_value_heads", 4},
                                                       {"max_position_embeddings", 32768},
                                                       {"rope_theta", 2e6},
                                                       {"pad_token_id", 128004},
                                                       {"tie_word_embeddings", true}}));
  // Despite its name, a 1 in this list means that the layer has RoPE.
  const Json listed = config.list(
      "no_rope_layers", [](const Json& flag) { return flag == 0 || flag == 1; }, "zeros and ones");
  if (config.has("no_rope_layers") && listed.size() < model.layer_kinds.size())
    config.refuse("no_rope_layers", "one entry for each layer");
  const int64_t interval = config.size("no_rope_layer_interval", 4);
  const auto has_rope = [&](int64_t layer) {
    return listed.empty() ? (layer + 1) % interval != 0 : listed[layer] == 1;
  };
  const bool slides = config.flag("use_sliding_window", false);
  read_layer_types(model, config, read_window(config, nullptr),
                   [&](int64_t layer) { return slides && !has_rope(layer); });
  for (int64_t layer = 0; LayerKind& kind : model.layer_kinds) {
    if (!has_rope(layer++)) kind.rope.reset();
  }
  return model.build();
}

}  // namespace weft::families
