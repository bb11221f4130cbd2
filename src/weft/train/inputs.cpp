#include "weft/train/inputs.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/device.h"
#include "weft/model/config_edits.h"
#include "weft/model/config_reader.h"
#include "weft/model/easydel_names.h"
#include "weft/store/easy_weights.h"
#include "weft/store/file_names.h"
#include "weft/store/stored_weights.h"
#include "weft/train/model_record.h"

namespace weft {
namespace {

constexpr double fine_tuning_rate = 2e-5;
constexpr double lora_rate = 2e-4;
constexpr double preference_rate = 1e-6;
constexpr double lora_preference_rate = 1e-5;
constexpr double from_scratch_rate = 6e-4;

constexpr std::array float_types{std::pair{"float32", at::kFloat}, std::pair{"float16", at::kHalf},
                                 std::pair{"bfloat16", at::kBFloat16}};

/// A base in a folder may have been trained on since. A run's checksum starts with its base's.
void warn_of_changed_base(const ModelSource& source, const Architecture& base) {
  const auto run = recorded_run(source.adapter_folder());
  if (!run || (!run->model.commit.empty() && run->model.commit == source.commit())) return;
  if (run->model.checksum.starts_with(StoredWeights(source.weights_path(), base).checksum()))
    return;
  log::warn(
      "{} has other weights than the adapter was trained on.\n--base_model names the right ones.",
      source.base_name());
}

}  // namespace

ModelInput::ModelInput(const Settings& settings, Command command)
    : source_(ModelSource::open(settings.model, settings.model_revision, settings.base_model)) {
  read_config(settings);
  read_text(settings);
  // Many models have more rows than tokens, and keep them.
  const int64_t rows = text_->added_tokens().empty() ? 0 : text_->tokenizer().size();
  adapter_ = AdapterInput::open(settings, command, source_, source_architecture_, rows);
  if (rows > source_architecture_.vocabulary) config_["vocab_size"] = rows;
  config_.update(adapter_.model_fields);
  files_.config = config_;
  files_.adapter = adapter_.adapter;
  // The weights have the last word, but memory is counted before they are downloaded.
  const Json type = config_.value("dtype", config_.value("torch_dtype", Json()));
  if (type == "bfloat16" || type == "float16") files_.adapter.base_type = at::kBFloat16;
  files_.seed = settings.seed;
  if (source_.has_adapter()) {
    files_.adapter_weights = source_.adapter_folder();
    if (const auto run = recorded_run(source_.adapter_folder()))
      files_.seed = settings_from_json(run->settings).seed;
  }
  architecture_ = files_.architecture();
}

void ModelInput::read_config(const Settings& settings) {
  const Json& fields = settings.model_config.values;
  const Json original = read_json_object(source_.config_file());
  config_ =
      source_.has_adapter() ? config_under_adapter(source_, source_.adapter_folder()) : original;
  if (!fields.empty()) check_config_fields(config_, fields);
  files_.source_config = edit_config(config_, fields);
  source_architecture_ = read_architecture({files_.source_config, source_.config_file().string()});
  config_ = with_positions(files_.source_config, settings.max_length.value_or(0));
  const Json unchanged = edit_config(original);
  for (const Json* side : {&unchanged, &std::as_const(config_)}) {
    for (const auto& [key, value] : side->items()) {
      const Json now = config_.value(key, Json());
      if (!are_equal_in_any_order(unchanged.value(key, Json()), now)) config_changes_[key] = now;
    }
  }
  files_.interleaved_rotary = settings.interleaved_rotary;
  if (settings.interleaved_rotary &&
      (!source_.is_easy() || !may_be_interleaved(source_architecture_))) {
    reject(
        "interleaved_rotary is for .easy files of models that are laid out like Llama, and {} is "
        "none.\n"
        "Leave out --interleaved_rotary.",
        settings.model);
  }
}

Json config_under_adapter(const ModelSource& source, const Path& folder) {
  Json config = edit_config(read_json_object(source.config_file()));
  if (std::filesystem::exists(folder / config_changes_file))
    config.update(read_json_object(folder / config_changes_file));
  return config;
}

std::optional<Path> ModelInput::fetch_weights(Command command) const {
  if (!source_.has_weights()) {
    if (command != Command::train || has_adapter()) {
      log::warn("{} comes without weights, so they are random.", source_.config_file().string());
    }
    return std::nullopt;
  }
  source_.fetch_weights();
  const log::Activity activity("checking the weights");
  const Path& path = source_.weights_path();
  const Architecture& stored = source_architecture_;
  StoredWeights(path, stored, files_.interleaved_rotary).check_spare_tensors(stored);
  if (source_.has_adapter()) warn_of_changed_base(source_, stored);
  if (source_.is_easy()) report_easy_file(path, stored, config_, files_.interleaved_rotary);
  if (const Names added = text_->added_tokens(); !added.empty() && command != Command::train) {
    log::warn("the model has not been trained on {}, such as {}.",
              counted(std::ssize(added), "new token"), added.front());
  }
  return path;
}

double resolve_learning_rate(const Settings& settings, const ModelInput& model, bool has_pairs) {
  if (settings.learning_rate) return *settings.learning_rate;
  if (model.has_adapter()) return has_pairs ? lora_preference_rate : lora_rate;
  if (!model.source().has_weights()) return from_scratch_rate;
  return has_pairs ? preference_rate : fine_tuning_rate;
}

DType compute_type(const Settings& settings) {
  if (settings.dtype != "auto") return float_type(settings.dtype);
  const bool is_native =
      own_gpu() != nullptr ? own_gpu()->card().has_bfloat16() : cpu_multiplies_bfloat16();
  return is_native ? at::kBFloat16 : at::kFloat;
}

DType float_type(std::string_view name) {
  for (const auto& [known, type] : float_types) {
    if (known == name) return type;
  }
  fail("{} is no float type.", name);
}

std::string_view float_type_name(DType type) {
  for (const auto& [name, known] : float_types) {
    if (known == type) return name;
  }
  return {};
}

}  // namespace weft
