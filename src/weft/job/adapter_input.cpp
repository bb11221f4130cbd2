#include "weft/job/adapter_input.h"

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/peft_config.h"
#include "weft/model/layers/per_layer_inputs.h"
#include "weft/model/weight_table.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

void check_settings_without_lora(const Settings& settings) {
  if (settings.load_in_4bit == true) {
    reject("load_in_4bit freezes the weights, so it needs LoRA to train.\nAdd --lora_rank 16.");
  }
  Names idle;
  for (const char* key : {"lora_alpha", "lora_dropout", "lora_targets", "lora_modules_to_save",
                          "use_rslora", "use_dora"}) {
    if (!find_setting(key)->get(settings).is_null()) idle.emplace_back(key);
  }
  if (idle.empty()) return;
  log::info("note: {} {} no effect: LoRA is off. --lora_rank turns it on.", fmt::join(idle, ", "),
            idle.size() == 1 ? "has" : "have");
}

/// PEFT also saves a resized embedding or head. Its shape determines the vocabulary size.
void note_saved_embeddings(Architecture& model, const StoredWeights& file) {
  for (const StoredTensor& tensor : WeightTable(model).stored_tensors()) {
    if (!tensor.is_embedding_or_head || !file.has(tensor.name)) continue;
    model.adapter.carried.insert(tensor.name);
    if (const Shape& shape = file.find(tensor.name).shape; shape.size() == 2 && shape[0] > 0)
      model.vocabulary = shape[0];
  }
}

void check_adapter_tensors(const Architecture& model, const StoredWeights& file,
                           const Path& folder) {
  const auto refuse = [&](const std::string& fault) {
    reject(
        "the adapter in {} {}.\nCheck that its files belong together, and that the base model is "
        "the one it was trained on.",
        folder.string(), fault);
  };
  std::set<std::string> spare = file.names();
  for (const StoredTensor& tensor : saved_tensors(model)) {
    if (spare.erase(tensor.name) == 0)
      refuse(fmt::format("lacks {}, which its config calls for", tensor.name));
    if (const Shape& shape = file.find(tensor.name).shape; shape != tensor.shape) {
      refuse(fmt::format("has {} with the shape {}, and not {}", tensor.name, shape, tensor.shape));
    }
  }
  if (!spare.empty()) refuse(fmt::format("has {}, which its config does not use", *spare.begin()));
}

/// An adapter may have been made on a text model that was taken out of its wrapper.
void undo_aliases(Json& config, const ModuleNames& names) {
  for (const char* key : {"target_modules", "exclude_modules", "modules_to_save"}) {
    if (!config.value(key, Json()).is_array()) continue;
    for (Json& module : config[key]) {
      if (module.is_string()) module = names.own_name(module);
    }
  }
  for (const char* key : {"rank_pattern", "alpha_pattern"}) {
    if (!config.value(key, Json()).is_object()) continue;
    Json renamed = Json::object();
    for (const auto& [module, value] : config[key].items()) renamed[names.own_name(module)] = value;
    config[key] = std::move(renamed);
  }
}

bool saves_embedding_or_head(const Architecture& model) {
  return std::ranges::any_of(saved_tensors(model), &StoredTensor::is_embedding_or_head);
}

}  // namespace

AdapterInput AdapterInput::open(const Settings& settings, Command command,
                                const ModelSource& source, const Architecture& base,
                                int64_t needed_rows) {
  const bool trains = command == Command::train;
  if (!source.has_adapter() && !(trains && wants_lora(settings))) {
    if (trains) check_settings_without_lora(settings);
    return {};
  }
  if (source.is_easy()) {
    reject(
        "an adapter needs a base that PEFT can load, and {} is EasyDeL's file.\nConvert it with "
        "`weft export`, and pass that folder.",
        settings.model);
  }
  // PEFT makes a separate copy of an embedding or head that it trains, even if the two are tied.
  Architecture model = base;
  model.tied_head = false;
  AdapterInput input;
  Json& config = input.config;
  std::string where = "the settings";
  if (source.has_adapter()) {
    where = source.adapter_folder() / adapter_config_file;
    config = read_config_file(where);
    undo_aliases(config, model.names);
    model.adapter = read_peft_config(config, where, model);
    const StoredWeights file = StoredWeights::of_adapter(source.adapter_folder(), model);
    if (const auto name = file.trained_tower_tensor();
        name && (trains || command == Command::export_model)) {
      reject(
          "the adapter in {} also changes a tower, as with {}, and weft would lose that.\nMerge it "
          "with PEFT's merge_and_unload, and name the saved folder.",
          source.adapter_folder().string(), *name);
    }
    note_saved_embeddings(model, file);
    read_trainable_tokens(config, where, model, base.tied_head);
    check_adapter_tensors(model, file, source.adapter_folder());
    input.base = AdapterBase::of(source.adapter_folder());
    if (trains) check_against_settings(config, settings, model);
  } else {
    config = new_peft_config(settings, model);
  }
  if (trains && needed_rows > 0) {
    if (!model.adapter.tokens.empty()) {
      reject(
          "new tokens train the whole embedding, and the adapter {} has only some of its "
          "rows.\nMerge it first with `weft export --merge`.",
          settings.model);
    }
    if (needed_rows > base.vocabulary && !base.sublayers<PerLayerEmbedding>().empty()) {
      reject(
          "new tokens would grow this model's per-layer embeddings, which an adapter does not "
          "hold.\nTrain without LoRA, or use tokens that the tokenizer has.");
    }
    add_vocabulary_modules(config, model);
  }
  const std::set<std::string> carried = model.adapter.carried;
  model.adapter = read_peft_config(config, where, model);
  model.adapter.carried.insert(carried.begin(), carried.end());
  read_trainable_tokens(config, where, model, base.tied_head);
  input.adapter = model.adapter;

  if (base.tied_head &&
      (saves_embedding_or_head(model) || model.adapter.tokens.contains(model.names.head))) {
    if (config.value("ensure_weight_tying", Json()) == true) {
      reject(
          "{}: \"ensure_weight_tying\" is true, which weft does not implement.\nSet it to false: "
          "the model is the same, and further training unties its head.",
          where);
    }
    input.model_fields["tie_word_embeddings"] = false;
  }
  if (const int64_t rows = std::max(model.vocabulary, needed_rows); rows != base.vocabulary) {
    input.model_fields["vocab_size"] = rows;
  }
  // PEFT's own targets may name the towers too, whose tensors are not saved again.
  if (model.is_wrapped && source.has_adapter() && !config["target_modules"].is_string()) {
    const auto modules = std::views::keys(model.adapter.modules);
    config["target_modules"] = Names(modules.begin(), modules.end());
  }
  config["base_model_name_or_path"] = source.base_name();
  config["revision"] = source.commit().empty() ? Json() : Json(source.commit());
  return input;
}

void refuse_to_replace_base(const ModelSource& source, const Path& output_dir) {
  std::error_code absent;
  if (!std::filesystem::equivalent(source.folder(), output_dir, absent)) return;
  reject(
      "output_dir {} holds the base model, which the adapter needs.\nChoose another --output_dir.",
      output_dir.string());
}

}  // namespace weft
