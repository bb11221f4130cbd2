#include "weft/export/gguf/gguf_export.h"

#include "weft/base/format.h"
#include "weft/export/gguf/model_conversion.h"
#include "weft/export/gguf/modelfile.h"
#include "weft/export/gguf/tensor_types.h"

namespace weft::gguf {
namespace {

/// llama.cpp changes the tokenizer of a model with certain names.
std::string name_for(const Path& file, bool needs_phi3_name) {
  const std::string name = file.stem();
  const auto has = [&](const char* word) {
    return lower_case(name).find(word) != std::string::npos;
  };
  if (needs_phi3_name) return has("phi3") || has("phi-3") ? name : name + " (Phi-3)";
  return has("phi3") || has("phi-3") || has("modern-bert") ? "model" : name;
}

/// Puts generation_config.json's sampling into the metadata, and returns it under Ollama's names.
Json convert_sampling(const Json& config, Json& metadata) {
  struct Key {
    const char* in_config;
    const char* in_gguf;
    const char* in_ollama;
  };
  // Ollama's default of 1.1 would change answers that the model was taught.
  Json parameters = {{"repeat_penalty", 1}};
  for (const Key key : {Key{"temperature", "temp", "temperature"}, Key{"top_k", "top_k", "top_k"},
                        Key{"top_p", "top_p", "top_p"}, Key{"min_p", "min_p", "min_p"},
                        Key{"repetition_penalty", "penalty_repeat", "repeat_penalty"}}) {
    const Json value = config.value(key.in_config, Json());
    if (!value.is_number() || value < 0) continue;
    const bool is_count = key.in_config == std::string_view("top_k");
    parameters[key.in_ollama] = metadata[fmt::format("general.sampling.{}", key.in_gguf)] =
        is_count ? Json(value.get<int32_t>()) : Json(value.get<double>());
  }
  return parameters;
}

}  // namespace

Export plan_export(const ModelInput& model, const Architecture& merged, const ReadWeight& read,
                   const Path& file, std::string_view quantization) {
  Converter converter(merged, read);
  convert_model(converter);
  ConvertedTokenizer tokenizer = convert_tokenizer(model);
  add_chat_fields(model, tokenizer);

  Export result{.notes = converter.notes};
  if (converter.is("gemma4 nemotron_h nemotron_h_moe") && model.text().has_chat_template()) {
    result.notes.emplace_back(
        "Ollama ignores the chat template of this family, and uses the published model's with "
        "thinking on. If you trained with another, run the file with llama-server.");
  }
  result.contents = std::move(converter).finish();
  Json& metadata = result.contents.metadata;
  metadata["general.type"] = "model";
  metadata["general.name"] = name_for(file, tokenizer.needs_phi3_name);
  if (const int64_t enlarged = choose_tensor_types(result.contents, quantization); enlarged > 0) {
    result.notes.push_back(
        fmt::format("the rows of {} do not divide into the blocks of {}, so they get more bits, as "
                    "in llama-quantize.",
                    counted(enlarged, "tensor"), quantization));
  }
  const Json sampling = convert_sampling(model.generation_config(), metadata);
  result.modelfile = modelfile_text(file.filename(), model.text(), sampling, tokenizer);
  for (const auto& [key, value] : tokenizer.metadata.items()) metadata[key] = std::move(value);
  result.notes.insert(result.notes.end(), tokenizer.notes.begin(), tokenizer.notes.end());
  return result;
}

}  // namespace weft::gguf
