#include "weft/model/wrapped_config.h"

namespace weft {
namespace {

constexpr const char* text_key = "text_config";

bool has_text_config(const Json& config) {
  return config.contains(text_key) && config[text_key].is_object();
}

}  // namespace

Json text_part(const Json& config) { return has_text_config(config) ? config[text_key] : config; }

Json text_fields(const Json& config) {
  Json fields = text_part(config);
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id", "dtype", "torch_dtype",
                          "tie_word_embeddings"}) {
    if (!config.value(key, Json()).is_null()) fields[key] = config[key];
  }
  return fields;
}

Json with_text_part(Json config, Json text) {
  if (!has_text_config(config)) return text;
  const Json before = config[text_key];
  for (const auto& [key, value] : text.items()) {
    if (config.contains(key) && before.value(key, Json()) != value) config[key] = value;
  }
  config[text_key] = std::move(text);
  return config;
}

Json with_text_fields(Json config, const Json& fields) {
  Json text = text_part(config);
  for (const auto& [key, value] : fields.items()) {
    if (key == "tie_word_embeddings" || config.contains(key)) config[key] = value;
    text[key] = value;
    constexpr const char* table_rows = "vocab_size_per_layer_input";
    if (key == "vocab_size" && text.contains(table_rows) && text[table_rows] < value)
      text[table_rows] = value;
  }
  return with_text_part(std::move(config), std::move(text));
}

}  // namespace weft
