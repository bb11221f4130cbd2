#include "weft/model/families/families.h"

namespace weft::families {
namespace {

/// Gives a text model the names that it has inside a checkpoint with towers for images or audio.
Architecture wrapped(Architecture model, const ConfigReader& config, bool is_tied_by_default) {
  const std::string base = "model.language_model.";
  ModuleNames& names = model.names;
  for (std::string& name : names.copied) {
    if (name.starts_with(names.base)) name.replace(0, names.base.size(), base);
  }
  for (const std::string tower : {"visual.", "vision_tower.", "audio_tower.", "embed_vision.",
                                  "embed_audio.", "multi_modal_projector."})
    names.copied.insert(names.copied.end(), {tower, "model." + tower});
  names.aliases = {
      {base, "language_model.model."}, {base, "model."}, {"lm_head.", "language_model.lm_head."}};
  names.base = base;
  model.tied_head = config.flag("tie_word_embeddings", is_tied_by_default);
  model.is_wrapped = true;
  return model;
}

ConfigReader text_config(const ConfigReader& config) {
  ConfigReader text = config.section("text_config");
  require_causal(text);
  return text;
}

}  // namespace

Architecture gemma3(const ConfigReader& config) {
  Architecture model = gemma3_text(text_config(config));
  model.logit_soft_cap.reset();  // The wrapper has its own head, which never caps.
  return wrapped(std::move(model), config, true);
}

Architecture gemma4(const ConfigReader& config) {
  return wrapped(gemma4_text(text_config(config)), config, true);
}

Architecture mistral3(const ConfigReader& config) {
  if (!config.has("text_config")) config.refuse("text_config", "an object");
  const ConfigReader text = text_config(config);
  const auto family = text.choose<Family>("model_type", text.text("model_type", "mistral"),
                                          {{"ministral3", ministral3}, {"mistral", mistral}});
  return wrapped(family(text), config, true);
}

/// Its published configs have the text model's fields at the top.
Architecture qwen2_5_vl(const ConfigReader& config) {
  return wrapped(qwen2_5_vl_text(config.has("text_config") ? text_config(config) : config), config,
                 false);
}

Architecture qwen3_vl(const ConfigReader& config) {
  return wrapped(qwen3_vl_text(text_config(config)), config, false);
}

Architecture qwen3_5(const ConfigReader& config) {
  return wrapped(qwen3_5_text(text_config(config)), config, false);
}

Architecture qwen3_5_moe(const ConfigReader& config) {
  return wrapped(qwen3_5_moe_text(text_config(config)), config, false);
}

}  // namespace weft::families
