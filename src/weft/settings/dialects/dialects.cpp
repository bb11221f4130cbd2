#include "weft/settings/dialects/dialects.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft {
namespace {

struct Dialect {
  std::string_view name;  ///< the value of the `dialect` setting
  std::string_view title;
  std::string_view telling_keys;
  void (*translate)(dialects::Translation&);
};

/// LLaMA-Factory comes before TRL, whose keys it has too.
constexpr auto all_dialects = std::to_array<Dialect>({
    {"axolotl", "axolotl",
     "sequence_len val_set_size pretraining_dataset sample_packing adapter num_epochs "
     "lora_target_linear lr_scheduler test_datasets",
     dialects::translate_axolotl},
    {"llama_factory", "LLaMA-Factory",
     "stage finetuning_type template cutoff_len dataset_dir lora_target adapter_name_or_path "
     "plot_loss",
     dialects::translate_llama_factory},
    {"easydel", "EasyDeL",
     "trainer mixture loader actions save_directory shuffle_train_dataset clip_grad log_steps",
     dialects::translate_easydel},
    {"trl", "TRL", "model_name_or_path dataset_name datasets dataset_mixture dataset_mixer",
     dialects::translate_trl},
});

const Dialect* dialect_named(std::string_view name) {
  const auto found = std::ranges::find(all_dialects, name, &Dialect::name);
  return found != all_dialects.end() ? &*found : nullptr;
}

/// A file with weft's `model` key is weft's, and one stray key in it is a mistake to point out.
const Dialect* recognize(const std::vector<Entry>& file) {
  const auto has = [&](std::string_view key) {
    return std::ranges::count(file, key, &Entry::key) > 0;
  };
  const bool is_wefts = std::ranges::any_of(
      file, [](const Entry& entry) { return entry.key == "model" && !entry.value.is_object(); });
  if (!is_wefts && has("base_model") && has("datasets")) return dialect_named("axolotl");
  for (const Dialect& dialect : all_dialects) {
    const auto telling = std::ranges::count_if(
        file, [&](const Entry& entry) { return is_among(entry.key, dialect.telling_keys); });
    // These two name the model in their own ways.
    const bool is_sure = dialect.name == "axolotl" ? has("base_model")
                         : dialect.name == "llama_factory"
                             ? has("model_name_or_path")
                             : dialect.name == "trl" || !has("model_name_or_path");
    if (telling >= (is_sure && !is_wefts ? 1 : 3)) return &dialect;
  }
  return nullptr;
}

const Dialect* choose_dialect(const std::vector<Entry>& file, const std::vector<Entry>& flags) {
  Settings settings;
  for (const std::vector<Entry>* layer : {&file, &flags}) {
    for (const Entry& entry : *layer) {
      if (entry.key != "dialect") continue;
      try {
        entry.info->assign(settings, entry.info->respell(entry.value));
      } catch (const InputError&) {
        continue;  // It is reported with the other invalid values.
      }
    }
  }
  return settings.dialect == "auto" ? recognize(file) : dialect_named(settings.dialect.name());
}

}  // namespace

Translated translate(const std::vector<Entry>& file, const std::vector<Entry>& flags,
                     Command command) {
  const Dialect* dialect = choose_dialect(file, flags);
  if (dialect == nullptr) return {file, flags};
  dialects::Translation translation(dialect->title, file, flags, command);
  // All four read text files through `datasets`.
  translation.set_default("sample_by", "line");
  dialect->translate(translation);
  return std::move(translation).finish();
}

}  // namespace weft
