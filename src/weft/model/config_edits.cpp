#include "weft/model/config_edits.h"

#include <algorithm>
#include <array>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/architecture.h"
#include "weft/model/config_reader.h"
#include "weft/model/layers/self_attention.h"
#include "weft/model/wrapped_config.h"

namespace weft {
namespace {

constexpr const char* original_positions = "original_max_position_embeddings";

/// These lie among the fields of RoPE's scaling, and transformers needs them under any scaling.
constexpr std::array fields_beside_scaling{"mrope_section", "mrope_interleaved",
                                           "llama_4_scaling_beta"};

/// Two names of one field.
struct Synonym {
  std::string_view family;
  const char* usual;
  const char* own;  ///< in transformers 4
};

constexpr std::array synonyms{
    Synonym{"gpt2", "hidden_size", "n_embd"},
    Synonym{"gpt2", "max_position_embeddings", "n_positions"},
    Synonym{"gpt2", "num_attention_heads", "n_head"},
    Synonym{"gpt2", "num_hidden_layers", "n_layer"},
    Synonym{"gpt_neox", "partial_rotary_factor", "rotary_pct"},
    Synonym{"gpt_neox", "rope_theta", "rotary_emb_base"},
    Synonym{"gpt_oss", "num_experts", "num_local_experts"},
    Synonym{"mixtral", "num_experts", "num_local_experts"},
    Synonym{"qwen3_moe", "num_local_experts", "num_experts"},
};

bool is_family(const Json& config, std::string_view family) {
  return config.value("model_type", Json()) == family;
}

/// The name that transformers 4 reads comes last.
std::vector<std::string> names_of_field(const Json& config, const std::string& key) {
  for (const auto& [family, usual, own] : synonyms) {
    if (is_family(config, family) && (key == usual || key == own)) return {usual, own};
  }
  return {key};
}

/// transformers 5 refuses a whole number in a field that it has declared as a float.
Json as_declared(const std::string& key, const Json& value) {
  constexpr std::array endings{"_coef",     "_eps",    "_epsilon",     "_noise",
                               "_pct",      "_range",  "_softcapping", "beta_fast",
                               "beta_slow", "dropout", "factor",       "pdrop"};
  const bool is_float =
      std::ranges::any_of(endings, [&](const char* end) { return key.ends_with(end); });
  return is_float && value.is_number() ? Json(value.get<double>()) : value;
}

void set_field(Json& config, const std::string& key, const Json& given) {
  const Json value = as_declared(key, given);
  const std::vector<std::string> names = names_of_field(config, key);
  if (config.contains(names.front())) config[names.front()] = value;
  config[names.back()] = value;
}

Json take_field(Json& object, const std::string& key) {
  if (!object.contains(key)) return nullptr;
  Json value = std::move(object[key]);
  object.erase(key);
  return value;
}

Json object_at(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_object() ? object[key] : Json::object();
}

/// Makes `rope` the config's "rope_scaling", except for the fields that belong at the top level.
void set_scaling(Json& config, Json rope) {
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (const Json value = take_field(rope, key); !value.is_null()) set_field(config, key, value);
  }
  const Json older_name = take_field(rope, "type");
  if (!rope.contains("rope_type") && !older_name.is_null()) rope["rope_type"] = older_name;
  for (const auto& [key, value] : rope.items()) value = as_declared(key, value);
  config["rope_scaling"] = std::move(rope);
}

void to_version_4(Json& config) {
  const bool by_layer = is_family(config, "gemma3_text");
  const Json all = object_at(config, "rope_parameters");
  const Json scaling = object_at(config, "rope_scaling");
  Json rope = by_layer ? object_at(all, "full_attention") : scaling.empty() ? all : scaling;
  rope.update(scaling);
  set_scaling(config, rope);
  if (const Json local = object_at(all, "sliding_attention"); local.contains("rope_theta")) {
    config["rope_local_base_freq"] = local["rope_theta"];
  }
  if (config.contains("_sliding_window_pattern")) {
    config.emplace("sliding_window_pattern", Json(config["_sliding_window_pattern"]));
  }
  if (config.contains("num_local_experts")) {
    set_field(config, "num_local_experts", Json(config["num_local_experts"]));
  }
}

/// Writes out the defaults that some version of transformers lacks when RoPE is scaled.
void spell_out_defaults(Json& config, Json& rope) {
  const auto size = [&](const char* key) {
    const Json value = config.value(key, Json());
    return value.is_number_integer() ? value.get<int64_t>() : 0;
  };
  if (rope["rope_type"] == "default") return;
  if ((is_family(config, "mistral") || is_family(config, "mixtral")) &&
      config.value("head_dim", Json()).is_null() && size("hidden_size") > 0 &&
      size("num_attention_heads") > 0) {
    config["head_dim"] = size("hidden_size") / size("num_attention_heads");
  }
  if (rope["rope_type"] == "llama3" && size("max_position_embeddings") > 0) {
    rope.emplace(original_positions, size("max_position_embeddings"));
  }
  if (is_family(config, "phi3") && (rope["rope_type"] == "su" || rope["rope_type"] == "yarn")) {
    rope["rope_type"] = "longrope";
  }
  if (rope["rope_type"] == "longrope" && rope.contains(original_positions) &&
      !is_family(config, "phi3")) {
    config.emplace(original_positions, Json(rope[original_positions]));
  }
}

/// Updates "rope_parameters", if present, to match the version 4 fields.
void finish_rotary_fields(Json& config) {
  Json rope = config["rope_scaling"];
  rope.emplace("rope_type", "default");
  spell_out_defaults(config, rope);
  Json scaling = rope;
  scaling["type"] = rope["rope_type"];
  if (is_family(config, "phi3")) {  // version 4 counts its keys
    for (const char* key : {"rope_type", original_positions}) scaling.erase(key);
  }
  const bool has_more = std::ranges::any_of(fields_beside_scaling,
                                            [&](const char* key) { return rope.contains(key); });
  config["rope_scaling"] = rope["rope_type"] == "default" && !has_more ? Json() : scaling;
  if (!config.contains("rope_parameters")) return;

  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    const std::string name = names_of_field(config, key).back();
    if (config.contains(name)) rope[key] = config[name];
  }
  if (is_family(config, "gemma3_text")) {
    Json local = object_at(config["rope_parameters"], "sliding_attention");
    if (!local.contains("type")) local.emplace("rope_type", "default");
    local["rope_theta"] = config.value("rope_local_base_freq", Json(10000));
    rope = {{"full_attention", rope}, {"sliding_attention", local}};
  }
  config["rope_parameters"] = rope;
}

/// The name that a `model_config` key has in transformers 4.
std::string usual_key(std::string key) {
  constexpr std::string_view wrapper = "text_config.";
  if (key.starts_with(wrapper)) key.erase(0, wrapper.size());
  for (const std::string_view newer : {"rope_parameters.full_attention", "rope_parameters"}) {
    if (key.starts_with(newer)) key.replace(0, newer.size(), "rope_scaling");
  }
  return key == "rope_scaling.type" ? "rope_scaling.rope_type" : key;
}

void apply_field(Json& config, const std::string& key, const Json& value) {
  constexpr std::string_view inside = "rope_scaling.";
  if (key == "rope_scaling") {
    if (!value.is_object() && !value.is_null()) {
      reject("model_config: rope_scaling is {}; expected an object such as {}, or null.",
             describe(value), R"({"rope_type": "yarn", "factor": 4})");
    }
    Json rope = value.is_null() ? Json::object() : value;
    const Json before = object_at(config, "rope_scaling");
    for (const char* kept : fields_beside_scaling) {
      if (before.contains(kept)) rope.emplace(kept, Json(before[kept]));
    }
    set_scaling(config, rope);
  } else if (key.starts_with(inside)) {
    Json rope = config["rope_scaling"];
    rope[key.substr(inside.size())] = value;
    set_scaling(config, rope);
  } else {
    set_field(config, key, value);
  }
  // The top-level original_max_position_embeddings takes precedence, so update it too.
  const Json rope = object_at(config, "rope_scaling");
  const bool sets_original = key == "rope_scaling"
                                 ? value.contains(original_positions)
                                 : key.ends_with(original_positions) && key.starts_with(inside);
  if (sets_original && config.contains(original_positions))
    config[original_positions] = rope[original_positions];
}

/// transformers 5 derives "layer_types" from these fields, saves it, and then reads only that list.
void update_layer_types(Json& config, const Json& fields) {
  if (fields.contains("layer_types") || !config.value("layer_types", Json()).is_array()) return;
  const Json layers = fields.value("num_hidden_layers", Json());
  Json& types = config["layer_types"];
  if (layers.is_number_integer() && layers > 0 && layers < types.size()) {
    types.erase(types.begin() + layers.get<int64_t>(), types.end());
  }
  if (fields.value("sliding_window", Json(0)).is_null()) {
    for (Json& type : types) type = "full_attention";
  }
  for (const char* key :
       {"use_sliding_window", "max_window_layers", "sliding_window_pattern", "no_rope_layers",
        "no_rope_layer_interval", "full_attention_interval", "full_attn_idxs"}) {
    if (fields.contains(key)) config.erase("layer_types");
  }
}

/// Likewise, SmolLM3's saved list hides the interval that it was derived from.
void update_no_rope_layers(Json& config, const Json& fields) {
  if (fields.contains("no_rope_layer_interval") && !fields.contains("no_rope_layers"))
    config.erase("no_rope_layers");
}

bool edits_rotary(const Json& fields) {
  return std::ranges::any_of(fields.items(),
                             [](const auto& field) { return field.key().starts_with("rope_"); });
}

bool is_noise(const std::string& key) {
  return key.ends_with("dropout") || key.ends_with("pdrop") || key == "router_jitter_noise";
}

/// Rejects overrides that would do nothing, or give a config that transformers cannot run.
void check_outcome(const Json& config, const Json& fields, const Architecture& model) {
  const bool has_window =
      std::ranges::any_of(attention_layers(model),
                          [](const AttentionConfig& layer) { return layer.window.has_value(); });
  if (fields.value("use_sliding_window", Json()) == true && !has_window) {
    reject(
        "model_config sets use_sliding_window, but no layer gets a window.\nSet sliding_window, "
        "and for Qwen max_window_layers to the number of layers that have none.");
  }
  if (model.family.starts_with("gemma") && fields.value("sliding_window", Json(0)).is_null()) {
    reject(
        "model_config sets sliding_window to null, and transformers cannot run Gemma without "
        "one.\nSet it to at least max_length.");
  }
  if (model.rotaries.empty() || !edits_rotary(fields)) return;
  const Rotary& rotary = model.rotaries.front();
  if (model.family == "phi3" && rotary.scaling != "default" && rotary.scaling != "longrope") {
    reject(
        "model_config asks for {} scaling, and transformers knows only longrope for Phi-3.\nUse "
        "that, with short_factor and long_factor.",
        rotary.scaling);
  }
  if (rotary.scaling == "yarn" && rotary.factor == 1 &&
      !object_at(config, "rope_scaling").contains("factor")) {
    reject("model_config asks for yarn scaling without a factor.\nAdd rope_scaling.factor.");
  }
}

/// For families that have no form in transformers 4, and a RoPE for each type of layer. A scaling
/// is that of the layers without a window.
bool has_only_rope_by_layer(const Json& config) {
  return is_family(config, "gemma4_text") ||
         (!is_family(config, "gemma3_text") &&
          object_at(config, "rope_parameters").contains("full_attention"));
}

void apply_field_by_layer(Json& config, const std::string& key, const Json& value) {
  if (!key.starts_with("rope_")) {
    set_field(config, key, value);
    return;
  }
  const Json all = object_at(config, "rope_parameters");
  if (!all.contains("full_attention") || (key == "rope_scaling" && !value.is_object()))
    reject(
        "model_config sets {}, but this model's RoPE differs by layer.\nEdit rope_parameters in "
        "its config.json.",
        key);
  const Json fields = key == "rope_scaling" ? value : Json{{key.substr(key.rfind('.') + 1), value}};
  for (const auto& [name, item] : fields.items())
    config["rope_parameters"]["full_attention"][name] = as_declared(name, item);
}

Json edit_text_part(Json config, const Json& fields) {
  const auto is_sound = [&](const char* key) {
    return config.value(key, Json()).is_null() || config[key].is_object();
  };
  config.erase("_name_or_path");  // It may be a local path.
  // transformers 4 and 5 write this default in ways that the other cannot read.
  if (config.value("time_step_limit", Json()) == Json::array({0, json_infinity()}))
    config.erase("time_step_limit");
  const bool is_by_layer = has_only_rope_by_layer(config);
  const bool is_version_5 = !object_at(config, "rope_parameters").empty();
  // A field of the wrong type is left for ConfigReader to report.
  const bool converts =
      !is_by_layer && (edits_rotary(fields) ||
                       (is_version_5 && is_sound("rope_scaling") && is_sound("rope_parameters")));
  if (converts) to_version_4(config);
  // The layer for multi-token prediction is copied only from right after the last one.
  if (config.contains("num_nextn_predict_layers") && fields.contains("num_hidden_layers") &&
      fields["num_hidden_layers"] != config.value("num_hidden_layers", Json()))
    config["num_nextn_predict_layers"] = 0;
  for (const auto& [key, value] : fields.items())
    (is_by_layer ? apply_field_by_layer : apply_field)(config, usual_key(key), value);
  update_layer_types(config, fields);
  update_no_rope_layers(config, fields);
  if (converts) finish_rotary_fields(config);
  return config;
}

/// `model_config` names a wrapped model's fields with or without "text_config.".
Json without_wrapper(const Json& fields) {
  Json plain = Json::object();
  for (const auto& [key, value] : fields.items()) {
    if (key == "text_config" && value.is_object()) {
      plain.update(value);
    } else {
      plain[key.starts_with("text_config.") ? key.substr(key.find('.') + 1) : key] = value;
    }
  }
  return plain;
}

}  // namespace

Json edit_config(Json config, const Json& fields) {
  // Saved models have no remote code, since transformers implements every family.
  for (const char* key : {"auto_map", "custom_pipelines", "_name_or_path"}) config.erase(key);
  const Json plain = without_wrapper(fields);
  Json text = edit_text_part(text_part(config), plain);
  for (const char* key : {"tie_word_embeddings", "bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (plain.contains(key)) config[key] = plain[key];
  }
  return with_text_part(std::move(config), std::move(text));
}

void check_config_fields(const Json& whole, const Json& given) {
  const Json source = text_part(whole);
  const Json fields = without_wrapper(given);
  const Json edited = edit_config(whole, fields);
  const ConfigReader reader(edited, "config.json with model_config");
  const Architecture model = read_architecture(reader);
  std::vector<std::string> known(reader.asked().begin(), reader.asked().end());
  for (const std::string& key : reader.asked()) {
    if (key.starts_with("text_config.") || has_only_rope_by_layer(source))
      known.push_back(usual_key(key));
  }
  known.insert(known.end(), {"bos_token_id", "eos_token_id", "pad_token_id", "use_cache",
                             "rope_scaling.rope_type", "rope_scaling.rope_theta"});
  const auto check = [&](const std::string& key, const Json& value) {
    if (std::ranges::count(known, names_of_field(source, key).back()) > 0) return;
    if (is_noise(key)) {
      if (value == 0) return;
      reject("model_config sets {} to {}, but weft trains without dropout or noise.\nLeave it out.",
             key, describe(value));
    }
    if (source.contains(key)) {
      log::warn("model_config's {} has no effect on this run, but is saved in config.json.", key);
    } else if (key.starts_with("rope_scaling.") &&
               text_part(edited).value("rope_scaling", Json()).is_null()) {
      reject(
          "model_config sets {}, but the model has no RoPE scaling.\nAdd rope_scaling.rope_type.",
          key);
    } else {
      reject("model_config sets {}, which this model does not have. The nearest is {}.", key,
             nearest(key, known).value_or(""));
    }
  };
  for (const auto& [name, value] : fields.items()) {
    const std::string key = usual_key(name);
    check(key, value);
    if (key != "rope_scaling") continue;
    for (const auto& [inner, item] : value.items()) check(usual_key("rope_scaling." + inner), item);
  }
  check_outcome(text_part(edited), fields, model);
}

Json with_positions(Json config, int64_t positions) {
  const Architecture model = read_architecture({config, "config.json"});
  const auto depends_on_length = [](const Rotary& rotary) {
    return rotary.short_length < INT64_MAX;
  };
  if (positions <= model.positions || model.has_learned_positions() ||
      std::ranges::any_of(model.rotaries, depends_on_length)) {
    return config;
  }
  Json fields = {{"max_position_embeddings", positions}};
  if (!model.rotaries.empty()) {
    const Rotary& rotary = model.rotaries.front();
    // transformers 4.51 computes yarn's factor as the ratio of the maximum to the original
    // positions.
    if (rotary.scaling == "yarn")
      fields["max_position_embeddings"] = std::max(positions, model.context_length());
    // The defaults of these two depend on max_position_embeddings, so pin them.
    if (rotary.scaling == "yarn" || rotary.scaling == "llama3") {
      fields["rope_scaling.original_max_position_embeddings"] = rotary.unscaled_positions;
      fields["rope_scaling.factor"] = rotary.factor;
    }
  }
  return edit_config(std::move(config), fields);
}

}  // namespace weft
