#include "weft/job/adapter_input.h"

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/peft_config.h"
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
  for (const char* key :
       {"lora_alpha", "lora_dropout", "lora_targets", "lora_modules_to_save", "use_rslora"}) {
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
    model.adapter = read_peft_config(config, where, model);
    const StoredWeights file = StoredWeights::of_adapter(source.adapter_folder());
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
