#include "weft/train/inputs.h"

#include <fmt/chrono.h>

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

constexpr int64_t longest_default = 2048;
constexpr double fine_tuning_rate = 2e-5;
constexpr double lora_rate = 2e-4;
constexpr double preference_rate = 1e-6;
constexpr double lora_preference_rate = 1e-5;
constexpr double from_scratch_rate = 6e-4;

constexpr std::array float_types{std::pair{"float32", at::kFloat}, std::pair{"float16", at::kHalf},
                                 std::pair{"bfloat16", at::kBFloat16}};

void add_template(ModelText::Source& text, const std::string& name) {
  text.template_name = name;
  if (is_template_text(name)) {
    text.template_name = "chat_template";
    text.template_source = name;
  } else if (name == "chatml" && !std::filesystem::is_regular_file(name)) {
    text.template_source = chatml_template;
    text.new_special_tokens.insert(text.new_special_tokens.end(), {"<|im_start|>", "<|im_end|>"});
  } else if (std::filesystem::exists(name)) {
    text.template_source = read_file(name);
  } else {
    reject("chat_template is {}, and there is no such file.\nName a Jinja file, or chatml.",
           excerpt(name));
  }
}

std::string suggest_scaling(const Architecture& model, int64_t length) {
  if (model.rotaries.empty()) return "";
  const Rotary& rotary = model.rotaries.front();
  if (rotary.scaling == "longrope" || model.rereads_long_text) {
    return "\nExpect a high loss at first, unless --model_config gives a longrope scaling that "
           "far.";
  }
  const double factor = std::ceil(100.0 * length / rotary.unscaled_positions) / 100;
  return fmt::format(
      "\nIt learns the new ones sooner with a rotary scaling: --model_config "
      "{}rope_scaling.factor={}",
      rotary.scaling == "default" ? "rope_scaling.rope_type=yarn," : "", factor);
}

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

void ModelInput::read_text(const Settings& settings) {
  const Json& fields = settings.model_config.values;
  const ConfigReader config(config_, source_.config_file().string());
  const Path& adapter = source_.adapter_folder();
  const bool adapter_has_own = source_.has_adapter() && Tokenizer::exists_in(adapter);
  ModelText::Source text{.name = source_.is_easy() ? settings.base_model : settings.model,
                         .folder = adapter_has_own ? adapter : source_.folder(),
                         .end_tokens = config.token_ids("eos_token_id"),
                         .new_tokens = settings.add_tokens,
                         .new_special_tokens = settings.add_special_tokens,
                         .time = resolve_template_time(settings)};
  if (!settings.chat_template.empty()) add_template(text, settings.chat_template);
  Path generation_file = adapter / "generation_config.json";
  if (!source_.has_adapter() || !std::filesystem::exists(generation_file)) {
    generation_file = source_.folder() / generation_file.filename();
  }
  if (std::filesystem::exists(generation_file)) {
    generation_config_ = read_json_object(generation_file);
    for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
      if (fields.contains(key)) generation_config_[key] = fields[key];
    }
  }
  stop_tokens_ = ConfigReader(generation_config_, generation_file).token_ids("eos_token_id");
  if (stop_tokens_.empty()) stop_tokens_ = text.end_tokens;

  if (!settings.tokenizer.empty()) {
    const TokenizerSource other = open_tokenizer(settings.tokenizer, settings.tokenizer_revision);
    text.name = settings.tokenizer;
    text.folder = other.folder;
    tokenizer_commit_ = other.commit;
  } else if (!settings.tokenizer_revision.empty()) {
    reject("tokenizer_revision is given without tokenizer. Use --model_revision for the model's.");
  }
  text_ = std::make_unique<ModelText>(std::move(text));
  // The output carries these even if no row needs them, so they must be right.
  if (!settings.tokenizer.empty()) text_->tokenizer();
  if (!settings.chat_template.empty()) text_->chat_template();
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

int64_t resolve_max_length(const Settings& settings, const ModelInput& input) {
  const Architecture& model = input.source_architecture();
  const int64_t length = settings.max_length.value_or(std::min(model.positions, longest_default));
  if (length > model.positions && model.has_learned_positions()) {
    reject("max_length is {}, and {} has learned only {} positions. Try --max_length {}.", length,
           settings.model, model.positions, model.positions);
  }
  if (length > model.reach()) {
    const bool is_raised = input.architecture().positions == length;
    log::warn("max_length is {}, and {} was made for {} positions{}.{}", length, settings.model,
              model.reach(),
              is_raised ? fmt::format("; a saved model's config will say {}", length) : "",
              suggest_scaling(model, length));
  }
  return length;
}

double resolve_learning_rate(const Settings& settings, const ModelInput& model, bool has_pairs) {
  if (settings.learning_rate) return *settings.learning_rate;
  if (model.has_adapter()) return has_pairs ? lora_preference_rate : lora_rate;
  if (!model.source().has_weights()) return from_scratch_rate;
  return has_pairs ? preference_rate : fine_tuning_rate;
}

std::string resolve_template_time(const Settings& settings) {
  const std::string& given = settings.chat_template_time;
  if (given.empty()) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    return fmt::format("{:%Y-%m-%d}", *localtime_r(&now, &local));
  }
  if (parse_time(given)) return given;
  reject("chat_template_time is {}; expected a date such as 2025-07-26, or 2025-07-26T09:30:00.",
         excerpt(given));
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
