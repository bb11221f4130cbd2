#include "weft/job/model_input.h"

#include <cmath>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/checkpoint/search.h"
#include "weft/job/model_record.h"
#include "weft/job/peft_config.h"
#include "weft/model/classifier.h"
#include "weft/model/config_edits.h"
#include "weft/model/config_reader.h"
#include "weft/model/easydel_names.h"
#include "weft/model/wrapped_config.h"
#include "weft/weights/easy_weights.h"
#include "weft/weights/file_names.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

constexpr std::array float_types{std::pair{"float32", at::kFloat}, std::pair{"float16", at::kHalf},
                                 std::pair{"bfloat16", at::kBFloat16}};

Json changes_under_adapter(const Path& folder) {
  const Path file = folder / config_changes_file;
  return std::filesystem::exists(file) ? read_config_file(file) : Json::object();
}

Json head_fields_in(const Json& config) {
  Json fields;
  for (const char* key : classifier_fields) fields[key] = config.value(key, Json());
  return fields;
}

/// As TRL chooses it. transformers cannot classify a batch without one.
std::optional<int64_t> pad_token_of(const ModelText& text, const Json& config) {
  if (const Json own = config.value("pad_token_id", Json()); !text.has_tokenizer())
    return own.is_number_unsigned() ? std::optional(own.get<int64_t>()) : std::nullopt;
  const Mapping& named = text.tokenizer().named_tokens();
  return named.contains("pad_token") ? text.tokenizer().id_of(named.at("pad_token"))
                                     : text.end_of_text();
}

/// Mistral 3 ties its head by default, yet Mistral Small stores one of its own, which then counts.
Json read_model_config(const ModelSource& source) {
  Json config = read_config_file(source.config_file());
  if (config.value("model_type", Json()) != "mistral3" ||
      config.value("tie_word_embeddings", Json()) == false)
    return config;
  const Names names = source.known_tensor_names();
  if (std::ranges::any_of(names,
                          [](const std::string& name) { return name.ends_with("lm_head.weight"); }))
    config["tie_word_embeddings"] = false;
  return config;
}

/// Training or scoring such a model as a language model would drop its head.
void refuse_other_task(const Json& config, const Path& file, bool takes_classifier) {
  if (takes_classifier && names_classifier({config, file.string()})) return;
  for (const Json& entry : config.value("architectures", Json())) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    for (const char* task : {"Classification", "QuestionAnswering", "MultipleChoice", "DoubleHeads",
                             "RewardModel", "ValueHead", "MaskedLM"}) {
      if (name.find(task) == std::string::npos) continue;
      reject(
          "{} describes a {}, and this job takes only causal language models.\nUse the language "
          "model "
          "that it was made from, or correct \"architectures\" if these weights are a causal "
          "language model's.",
          file.string(), excerpt(name));
    }
  }
}

/// The config's position count for a context of `length`. In both vLLM and weft, linear RoPE
/// scaling multiplies that count.
int64_t positions_for(int64_t length, const Architecture& model) {
  if (model.rotaries.empty() || model.rotaries.front().scaling != "linear") return length;
  if (length <= model.context_length()) return model.positions;
  return std::llround(std::ceil(length / std::max(1.0, model.rotaries.front().factor)));
}

}  // namespace

ModelInput::ModelInput(const Settings& settings, Command command)
    : source_(
          settings.from_scratch && find_setting("from_scratch")->used_by(command)
              ? ModelSource::open_without_weights(settings.model, settings.model_revision)
              : ModelSource::open(settings.model, settings.model_revision, settings.base_model)),
      is_base_given_(!settings.base_model.empty()) {
  read_config(settings);
  read_text(settings, command);
  add_classifier_head(settings, command);
  const bool takes_classifier =
      command == Command::export_model || command == Command::push ||
      (!only_generates(command) && (settings.objective == "auto" || settings.wants_classifier()));
  if (command != Command::data) refuse_other_task(config_, source_.config_file(), takes_classifier);
  // Many embeddings have more rows than the tokenizer has tokens. The extra rows are kept.
  const int64_t rows = text_->added_tokens().empty() ? 0 : text_->tokenizer().size();
  Architecture base = source_architecture_;
  if (const ConfigReader own(config_, source_.config_file()); names_classifier(own))
    read_classifier_head(own, base);
  adapter_ = AdapterInput::open(settings, command, source_, base, rows);
  if (const std::string& trained = adapter_.base.config;
      !trained.empty() && !is_base_given_ && settings.model_config.values.empty() &&
      trained != describe_config(source_architecture_)) {
    reject(
        "the config of {} has changed since the adapter was trained on it.\n  then: {}\n  now:  "
        "{}\n"
        "Restore it, or pass --base_model with the model that you mean to apply the adapter to.",
        source_.base_name(), trained, describe_config(source_architecture_));
  }
  if (rows > source_architecture_.vocabulary)
    config_ = with_text_fields(config_, {{"vocab_size", rows}});
  config_ = with_text_fields(config_, adapter_.model_fields);
  files_.config = config_;
  files_.adapter = adapter_.adapter;
  // The stored weights decide the dtype, but memory is planned before they are downloaded.
  const Json fields = text_fields(config_);
  const Json type = fields.value("dtype", fields.value("torch_dtype", Json()));
  if (type == "bfloat16" || type == "float16") files_.adapter.base_type = at::kBFloat16;
  files_.seed = settings.seed;
  if (source_.has_adapter()) files_.adapter_weights = source_.adapter_folder();
  if (source_.has_adapter() || source_.has_weights()) {
    if (const auto run = recorded_run(files_.adapter_weights.value_or(source_.folder())))
      files_.seed = settings_from_json(run->settings).seed;
  }
  files_.was_trained_over_nf4 = adapter_.base.is_nf4;
  architecture_ = files_.architecture();
}

/// A language model gets a head for training, or from an adapter that has one.
void ModelInput::add_classifier_head(const Settings& settings, Command command) {
  if (source_architecture_.is_classifier()) return;
  Names classes;
  if (source_.has_adapter()) {
    const Path& folder = source_.adapter_folder();
    if (const Json changes = changes_under_adapter(folder); changes.contains("architectures")) {
      set_head_fields(head_fields_in(changes));
      return;
    }
    const StoredWeights file = StoredWeights::of_adapter(folder, source_architecture_);
    if (const std::string name = fmt::format("{}.weight", classifier_head); file.has(name))
      classes = unnamed_classes(file.find(name).shape.at(0));
  }
  if (classes.empty()) {
    if (!settings.wants_classifier() || command == Command::data) return;
    if (command != Command::train || source_.has_adapter()) {
      reject("the objective is {}, and {} is a language model{}.\n{}", settings.objective,
             settings.model, source_.has_adapter() ? "'s adapter" : "",
             command == Command::train ? "Merge it first with `weft export --merge`."
                                       : "Name a model that was trained with that objective.");
    }
    has_new_head_ = true;
    classes = unnamed_classes(1);
  }
  set_head_fields(
      describe_classifier(source_architecture_, classes, pad_token_of(*text_, config_)));
}

void ModelInput::set_head_fields(const Json& fields) {
  config_.update(fields);
  config_changes_.update(fields);
}

void ModelInput::set_classes(const Names& classes) {
  set_head_fields(describe_classifier(architecture_, classes, architecture_.classifier_pad_token));
  files_.config = config_;
  architecture_ = files_.architecture();
}

void ModelInput::set_trainable_tokens(const Json& field) {
  Json config = adapter_.config;
  config[trainable_tokens_field] = field;
  if (field.is_null()) config.erase(trainable_tokens_field);
  Architecture model = architecture_;
  read_trainable_tokens(config, adapter_config_file, model, source_architecture_.tied_head);
  adapter_.config = std::move(config);
  adapter_.adapter.tokens = files_.adapter.tokens = model.adapter.tokens;
  architecture_ = std::move(model);
}

/// A base model in a folder or on a Hub branch may have changed since the adapter was trained.
void ModelInput::check_adapter_base(const StoredWeights& base) const {
  const std::string& expected = adapter_.base.checksum;
  if (expected.empty()) return;
  const Json config = read_config_file(source_.adapter_folder() / adapter_config_file);
  const bool is_pinned = config.value("revision", Json()) == source_.commit();
  if ((is_pinned && !source_.commit().empty()) || expected.starts_with(base.checksum())) return;
  if (!is_base_given_) {
    reject(
        "{} has other weights than the adapter was trained on.\nPass --base_model with a copy of "
        "those, or with the model that you mean to apply the adapter to.",
        source_.base_name());
  }
  log::warn("base_model {} has other weights than the adapter was trained on.",
            source_.base_name());
}

void ModelInput::read_config(const Settings& settings) {
  const Json& fields = settings.model_config.values;
  const Json original = read_model_config(source_);
  config_ =
      source_.has_adapter() ? config_under_adapter(source_, source_.adapter_folder()) : original;
  if (!fields.empty()) check_config_fields(config_, fields);
  if (source_.has_adapter()) edited_fields_ = changes_under_adapter(source_.adapter_folder());
  if (edited_fields_.contains("architectures")) {  // The base's weights lack the adapter's head.
    for (const char* key : classifier_fields) {
      edited_fields_.erase(key);
      config_.erase(key);
      if (original.contains(key)) config_[key] = original[key];
    }
  }
  edited_fields_.erase("max_position_embeddings");  // `max_length` raises it automatically
  if (!fields.empty()) edited_fields_.update(fields);
  files_.source_config = edit_config(config_, fields);
  source_architecture_ = read_architecture({files_.source_config, source_.config_file().string()});
  config_ = with_positions(files_.source_config,
                           positions_for(settings.max_length.value_or(0), source_architecture_));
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
        "not one.\nLeave out --interleaved_rotary.",
        settings.model);
  }
}

Json config_under_adapter(const ModelSource& source, const Path& folder) {
  Json config = edit_config(read_model_config(source));
  config.update(changes_under_adapter(folder));
  return config;
}

std::optional<Path> ModelInput::fetch_weights(Command command) const {
  source_.refuse_missing_weights();
  if (!source_.has_weights()) {
    if (command != Command::train || has_adapter()) {
      log::warn("{} comes without weights, so they are random.", source_.config_file().string());
    }
    return std::nullopt;
  }
  source_.fetch_weights();
  const log::Activity activity("checking the weights");
  const Path& path = source_.weights_path();
  // An export has checked all of the folder that it was given.
  const bool is_export = command == Command::export_model;
  if (!is_export || source_.has_adapter()) refuse_damaged_weights(path);
  if (!is_export && source_.has_adapter()) refuse_damaged_weights(source_.adapter_folder());
  const Architecture& stored = source_architecture_;
  const StoredWeights weights(path, stored, files_.interleaved_rotary);
  weights.check_unused_tensors(stored, !edited_fields_.empty());
  check_adapter_base(weights);
  if (source_.is_easy())
    check_easy_file(path, stored, config_, edited_fields_, files_.interleaved_rotary);
  if (const Names added = text_->added_tokens(); !added.empty() && command != Command::train) {
    log::warn("the model has not been trained on {}, such as {}.",
              counted(std::ssize(added), "new token"), added.front());
  }
  return path;
}

void resolve_load_in_4bit(LoraSettings& settings, const ModelInput& model) {
  if (!settings.load_in_4bit && model.adapter_base().is_nf4) settings.load_in_4bit = true;
}

void avoid_unsafe_dtype(ComputeSettings& settings, const ModelInput& model) {
  if (settings.dtype == "auto" && model.architecture().needs_float32) settings.dtype = "float32";
}

DType float_type(std::string_view name) {
  for (const auto& [known, type] : float_types) {
    if (known == name) return type;
  }
  fail("{} is not a floating-point dtype.", name);
}

std::string_view float_type_name(DType type) {
  for (const auto& [name, known] : float_types) {
    if (known == type) return name;
  }
  return {};
}

}  // namespace weft
