#include "weft/job/peft_config.h"

#include <cmath>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/model/config_reader.h"
#include "weft/model/weight_table.h"
#include "weft/settings/setting_info.h"
#include "weft/tokenizer/regex.h"

namespace weft {
namespace {

constexpr int64_t rank_of_trl = 16;
constexpr const char* merge_with_peft =
    "Merge the adapter with PEFT's merge_and_unload, and name the saved folder.";
constexpr const char* all_linear = "all-linear";

/// Fields that weft reads, or that only matter when an adapter is created. Any other field must be
/// empty or false.
constexpr std::string_view understood_fields =
    "alpha_pattern auto_mapping base_model_name_or_path bias ensure_weight_tying eva_config "
    "exclude_modules fan_in_fan_out inference_mode init_lora_weights layers_pattern "
    "layers_to_transform lora_alpha lora_dropout megatron_core modules_to_save peft_type "
    "peft_version qalora_group_size r rank_pattern revision target_modules task_type "
    "trainable_token_indices use_dora use_rslora";

const char* task_type_of(const Architecture& model) {
  return model.is_classifier() ? "SEQ_CLS" : "CAUSAL_LM";
}

bool has_ending(const std::string& module, const std::string& ending) {
  return module == ending || module.ends_with('.' + ending);
}

std::string last_part(const std::string& module) { return module.substr(module.rfind('.') + 1); }

bool matches_whole(const std::string& pattern, const std::string& module) {
  static thread_local std::map<std::string, tokenizer::Regex> compiled;
  try {
    const auto entry = compiled.try_emplace(pattern, fmt::format("\\A(?:{})\\z", pattern)).first;
    return entry->second.find(module, 0).has_value();
  } catch (const std::invalid_argument& reason) {
    reject("'{}' is neither a module's name nor a valid regex: {}.", pattern, reason.what());
  }
}

/// Whether the tensor's module, or one of its parents, has this name.
bool lies_in(const StoredTensor& tensor, const std::string& module) {
  return ('.' + tensor.name).find('.' + module + '.') != std::string::npos;
}

bool can_take_lora(const StoredTensor& tensor) {
  return tensor.is_block_linear() && tensor.takes_lora;
}

Names last_parts(const std::vector<StoredTensor>& tensors,
                 const std::function<bool(const StoredTensor&)>& counts) {
  Names names;
  for (const StoredTensor& tensor : tensors) {
    const std::string name = last_part(tensor.module());
    if (counts(tensor) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

[[noreturn]] void refuse_as_target(std::string_view where, const std::string& module,
                                   std::string_view remedy) {
  reject("{} names {}, and weft has no LoRA for an embedding or the head.\n{}", where, module,
         remedy);
}

bool is_table_or_head(const StoredTensor& tensor) {
  return tensor.role == Role::table || tensor.is_embedding_or_head;
}

/// Matches as PEFT does for `target_modules`: `names` is a list of suffixes, or one regex.
bool is_named_by(const Json& names, const StoredTensor& tensor) {
  if (names == all_linear) return can_take_lora(tensor);
  if (names.is_string()) return matches_whole(names, tensor.module());
  return std::ranges::any_of(names,
                             [&](const Json& name) { return has_ending(tensor.module(), name); });
}

/// PEFT's choice where `target_modules` is not given.
Names default_targets_of_peft(const Architecture& model, const std::vector<StoredTensor>& tensors) {
  if (model.family == "nemotron_h") return {"q_proj", "k_proj", "v_proj", "o_proj"};
  const Names present = last_parts(tensors, can_take_lora);
  for (const char* fused : {"c_attn", "query_key_value", "qkv_proj"}) {
    if (std::ranges::count(present, fused) > 0) return {fused};
  }
  return {"q_proj", "v_proj"};
}

/// Returns short module names if they match only the chosen modules, and otherwise full names.
Json resolve_targets(const LoraSettings& settings, const Architecture& model,
                     const std::vector<StoredTensor>& tensors) {
  std::set<std::string> chosen;
  Names targets = settings.lora_targets.empty() ? Names{all_linear} : settings.lora_targets;
  if (targets == Names{"peft-default"}) targets = default_targets_of_peft(model, tensors);
  for (const std::string& target : targets) {
    bool has_matched = false;
    for (const StoredTensor& tensor : tensors) {
      const bool matches = target == all_linear ? can_take_lora(tensor) && !tensor.is_in_moe
                                                : tensor.feeds_matmul() && tensor.takes_lora &&
                                                      (has_ending(tensor.module(), target) ||
                                                       matches_whole(target, tensor.module()));
      if (!matches) continue;
      if (is_table_or_head(tensor)) {
        refuse_as_target("lora_targets", tensor.module(),
                         fmt::format("Leave it out; --lora_modules_to_save {} trains it fully.",
                                     last_part(tensor.module())));
      }
      chosen.insert(tensor.module());
      has_matched = true;
    }
    if (has_matched) continue;
    reject("'{}' in lora_targets matches no linear module that can have LoRA.\nThis model has {}.",
           target, fmt::join(last_parts(tensors, can_take_lora), ", "));
  }
  const auto is_chosen = [&](const StoredTensor& tensor) {
    return chosen.contains(tensor.module());
  };
  Names brief = last_parts(tensors, is_chosen);
  const bool is_exact = std::ranges::all_of(tensors, [&](const StoredTensor& tensor) {
    return is_chosen(tensor) || std::ranges::count(brief, last_part(tensor.module())) == 0;
  });
  if (!is_exact) return chosen;
  if (!model.is_wrapped) return brief;
  // The towers have modules of the same names.
  return fmt::format(R"(model\.language_model\.(.*\.)?({}))", fmt::join(brief, "|"));
}

/// PEFT would also match a short name in a tower, or inside a module of the same name.
Json resolve_modules_to_save(const Names& modules, const Architecture& model,
                             const std::vector<StoredTensor>& tensors) {
  Json resolved;
  for (const std::string& module : modules) {
    const std::string part = '.' + module + '.';
    std::set<std::string> whole_names;
    bool is_ambiguous = model.is_wrapped && module != model.names.token_embedding;
    for (const StoredTensor& tensor : tensors) {
      const std::string path = '.' + tensor.name;
      const size_t first = path.find(part);
      if (first == std::string::npos) continue;
      whole_names.insert(tensor.name.substr(0, first + module.size()));
      is_ambiguous |= path.rfind(part) != first;
    }
    for (const std::string& name : is_ambiguous ? whole_names : std::set{module})
      resolved.push_back(name);
  }
  return resolved;
}

void check_peft_fields(const Json& config, const ConfigReader& reader, const std::string& where,
                       const Architecture& model) {
  const auto refuse = [&](const std::string& key) {
    reject("{}: \"{}\" is {}, which weft does not implement.\n{}", where, key,
           describe(config[key]), merge_with_peft);
  };
  for (const auto& [key, usual] :
       {std::pair{"peft_type", "LORA"}, {"task_type", task_type_of(model)}, {"bias", "none"}}) {
    if (reader.text(key, usual) != usual) refuse(key);
  }
  // Other initializations, such as PiSSA, also change the base model.
  const Json start = config.value("init_lora_weights", Json(true));
  if (start.is_string() &&
      !is_among(lower_case(start.get<std::string>()), "gaussian eva orthogonal")) {
    refuse("init_lora_weights");
  }
  for (const auto& [key, value] : config.items()) {
    if (!is_among(key, understood_fields) && !value.empty() && value != false) refuse(key);
  }
  for (const char* key : {"target_modules", "exclude_modules", "modules_to_save"}) {
    if (!config.value(key, Json()).is_string()) {
      reader.list(key, [](const Json& name) { return name.is_string(); }, "module names");
    }
  }
}

/// `layers_to_transform` filters on the first number in a module's name. It does not apply to a
/// module that `target_modules` names in full.
bool is_in_layers(const Json& config, const std::string& module) {
  const Json layers = config.value("layers_to_transform", Json());
  const Json targets = config.value("target_modules", Json());
  if (layers.empty() || std::count(targets.begin(), targets.end(), Json(module)) > 0) return true;
  const size_t digit = module.find_first_of("0123456789");
  return digit != std::string::npos &&
         std::count(layers.begin(), layers.end(), Json(std::stoll(module.substr(digit)))) > 0;
}

/// The first key of `rank_pattern` or `alpha_pattern` that the module's name ends with.
std::optional<std::string> pattern_for(const Json& patterns, const std::string& module) {
  for (const auto& [key, value] : patterns.items()) {
    if (matches_whole(fmt::format("(.*\\.)?({})", key), module)) return key;
  }
  return std::nullopt;
}

Adapter::Module describe_module(const Json& config, const ConfigReader& reader,
                                const std::string& module) {
  const ConfigReader ranks = reader.section("rank_pattern");
  const ConfigReader alphas = reader.section("alpha_pattern");
  const auto own_rank = pattern_for(config.value("rank_pattern", Json()), module);
  const auto own_alpha = pattern_for(config.value("alpha_pattern", Json()), module);
  const int64_t rank = own_rank ? ranks.size(*own_rank) : reader.size("r", 8);
  const double alpha = own_alpha ? alphas.number(*own_alpha) : reader.number("lora_alpha", 8);
  return {rank,
          alpha / (reader.flag("use_rslora", false) ? std::sqrt(rank) : static_cast<double>(rank))};
}

/// PEFT writes whole numbers as integers.
Json plain_number(double value) {
  return value == std::floor(value) ? Json(std::llround(value)) : Json(value);
}

}  // namespace

bool wants_lora(const LoraSettings& settings) {
  return settings.lora_rank.value_or(settings.use_peft == true ? 1 : 0) > 0;
}

Json new_peft_config(const LoraSettings& settings, const Architecture& model) {
  const std::vector<StoredTensor> tensors = WeightTable(model).stored_tensors();
  for (const std::string& module : settings.lora_modules_to_save) {
    if (std::ranges::any_of(tensors,
                            [&](const StoredTensor& each) { return lies_in(each, module); }))
      continue;
    reject("'{}' in lora_modules_to_save matches no module.\nThis model has {}.", module,
           fmt::join(last_parts(tensors, [](const StoredTensor&) { return true; }), ", "));
  }
  const int64_t rank = settings.lora_rank.value_or(rank_of_trl);
  Names whole = settings.lora_modules_to_save;
  if (model.is_classifier() && std::ranges::count(whole, model.names.head) == 0)
    whole.push_back(model.names.head);
  return {{"peft_type", "LORA"},
          {"task_type", task_type_of(model)},
          {"base_model_name_or_path", nullptr},
          {"revision", nullptr},
          {"r", rank},
          {"lora_alpha", plain_number(settings.lora_alpha.value_or(2.0 * rank))},
          {"lora_dropout", settings.lora_dropout.value_or(0)},
          {"use_rslora", settings.use_rslora.value_or(false)},
          {"use_dora", settings.use_dora.value_or(false)},
          {"target_modules", resolve_targets(settings, model, tensors)},
          {"modules_to_save", resolve_modules_to_save(whole, model, tensors)},
          {"bias", "none"},
          {"fan_in_fan_out", model.transposed_linears},
          {"init_lora_weights", true},
          {"inference_mode", true}};
}

void check_against_settings(Json& config, const Settings& settings, const Architecture& model) {
  const auto refuse = [&](std::string_view key, const Json& own) {
    reject(
        "{} differs from that of the adapter {}, which is {}.\nLeave it out to continue training "
        "the adapter, or merge the adapter with `weft export --merge` and start from the result.",
        key, settings.model, as_shown(own));
  };
  const Json rank = config.value("r", Json(8));
  const Json alpha = config.value("lora_alpha", Json(8));
  if (settings.lora_rank == 0) {
    reject(
        "LoRA is turned off, and {} is an adapter.\nTo train all the weights, merge it first with "
        "`weft export --merge`.",
        settings.model);
  }
  if (settings.lora_rank && rank != *settings.lora_rank) refuse("lora_rank", rank);
  if (settings.lora_alpha && alpha != *settings.lora_alpha) refuse("lora_alpha", alpha);
  for (const auto& [key, wanted] :
       {std::pair{"use_rslora", settings.use_rslora}, {"use_dora", settings.use_dora}}) {
    const bool is_on = config.value(key, Json()) == true;
    if (wanted && *wanted != is_on) refuse(key, is_on);
  }
  const Adapter own = read_peft_config(config, settings.model, model);
  Json asked = config;
  const Json from_settings = new_peft_config(settings, model);
  if (!settings.lora_targets.empty()) asked["target_modules"] = from_settings["target_modules"];
  if (!std::ranges::equal(
          std::views::keys(own.modules),
          std::views::keys(read_peft_config(asked, settings.model, model).modules))) {
    refuse("lora_targets", config["target_modules"]);
  }
  if (!std::ranges::includes(own.whole,
                             read_peft_config(from_settings, settings.model, model).whole)) {
    refuse("lora_modules_to_save", config["modules_to_save"]);
  }
  if (settings.lora_dropout) config["lora_dropout"] = *settings.lora_dropout;
}

void add_vocabulary_modules(Json& config, const Architecture& model) {
  Json& modules = config["modules_to_save"];
  for (const std::string& name : {model.names.token_embedding, model.names.head}) {
    if (std::count(modules.begin(), modules.end(), Json(name)) == 0) modules.push_back(name);
  }
}

Json with_trainable_tokens(const Architecture& model, const std::set<int64_t>& tokens) {
  const ModuleNames& names = model.names;
  const Adapter& adapter = model.adapter;
  Json field;
  const auto add = [&](const std::string& key, const std::string& module) {
    const auto own = adapter.tokens.find(module);
    std::vector<int64_t> ids = own != adapter.tokens.end() ? own->second : std::vector<int64_t>();
    // A fully trained head can already learn to stop, and PEFT could not tie token rows to it.
    if (!adapter.carried.contains(module + ".weight") &&
        !adapter.whole.contains(names.head + ".weight")) {
      for (const int64_t token : tokens) {
        if (std::ranges::count(ids, token) == 0) ids.push_back(token);
      }
    }
    if (!ids.empty()) field[key] = ids;
  };
  add(names.token_embedding, names.base + names.token_embedding);
  if (!model.tied_head) add(names.head, names.head);
  return field;
}

void read_trainable_tokens(const Json& config, const std::string& where, Architecture& model,
                           bool base_is_tied) {
  const std::string embedding = model.names.base + model.names.token_embedding;
  const std::string& head = model.names.head;
  const auto refuse = [&](const std::string& fault) {
    reject("{}: \"{}\" {}.\n{}", where, trainable_tokens_field, fault, merge_with_peft);
  };
  Json field = config.value(trainable_tokens_field, Json());
  Adapter& adapter = model.adapter;
  adapter.tokens.clear();
  if (field.empty()) return;
  if (!field.is_object()) field = {{embedding, field}};
  const auto is_id = [&](const Json& id) {
    return id.is_number_integer() && id >= 0 && id < model.vocabulary;
  };
  for (const auto& [key, ids] : field.items()) {
    const std::string& module = has_ending(embedding, key) ? embedding : head;
    if (!has_ending(module, key)) refuse("names another module than the embedding or the head");
    if (!ids.is_array() || ids.empty() || !std::ranges::all_of(ids, is_id) ||
        ids.get<std::set<int64_t>>().size() < ids.size()) {
      refuse(fmt::format("must list different ids below {}", model.vocabulary));
    }
    const bool reaches_head = module == head || base_is_tied;
    if (adapter.whole.contains(module + ".weight") ||
        (reaches_head && adapter.whole.contains(head + ".weight"))) {
      refuse("names rows of a module that is fully trained");
    }
    adapter.tokens[module] = ids.get<std::vector<int64_t>>();
  }
  if (base_is_tied && adapter.tokens.size() == 2 &&
      adapter.tokens[head] == adapter.tokens[embedding]) {
    adapter.tokens.erase(head);
  }
}

Adapter read_peft_config(const Json& config, const std::string& where, const Architecture& model) {
  const ConfigReader reader(config, where);
  check_peft_fields(config, reader, where, model);
  Adapter adapter{.dropout = reader.number("lora_dropout", 0),
                  .is_dora = reader.flag("use_dora", false)};
  if (adapter.dropout >= 1) reader.refuse("lora_dropout", "a number below 1");
  const Json whole = reader.list(
      "modules_to_save", [](const Json& name) { return name.is_string(); }, "module names");
  for (const StoredTensor& tensor : WeightTable(model).stored_tensors()) {
    const std::string module = tensor.module();
    if (std::ranges::any_of(whole, [&](const Json& name) { return lies_in(tensor, name); })) {
      adapter.whole.insert(tensor.name);
    } else if (tensor.feeds_matmul() && tensor.takes_lora &&
               is_named_by(config.value("target_modules", Json()), tensor) &&
               !is_named_by(config.value("exclude_modules", Json()), tensor) &&
               is_in_layers(config, module)) {
      if (is_table_or_head(tensor))
        refuse_as_target(where + ": \"target_modules\"", module, merge_with_peft);
      adapter.modules[module] = describe_module(config, reader, module);
    }
  }
  if (!adapter.exists()) {
    reject(
        "{}: no module of the model is left for LoRA.\nCheck its targets, and that the base model "
        "is the right one.",
        where);
  }
  adapter.carried = adapter.whole;
  return adapter;
}

Names short_names(const Adapter& adapter, const Architecture& model) {
  return last_parts(WeightTable(model).stored_tensors(), [&](const StoredTensor& tensor) {
    return adapter.modules.contains(tensor.module());
  });
}

}  // namespace weft
