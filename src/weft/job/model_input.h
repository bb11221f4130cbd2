#pragma once

#include "weft/data/model_text.h"
#include "weft/job/adapter_input.h"
#include "weft/job/model_files.h"
#include "weft/job/model_source.h"
#include "weft/model/sharing.h"
#include "weft/settings/settings.h"

namespace weft {

class StoredWeights;

/// The model that the settings name, with its config and tokenizer but not yet its weights.
class ModelInput {
 public:
  ModelInput(const Settings& settings, Command command);

  const ModelSource& source() const { return source_; }
  /// With `model_config` applied, and enlarged for any new tokens and for `max_length`.
  const Json& config() const { return config_; }
  /// With the adapter, if there is one.
  const Architecture& architecture() const { return architecture_; }
  /// Without that enlargement, so it matches the stored weights.
  const Architecture& source_architecture() const { return source_architecture_; }
  const ModelText& text() const { return *text_; }

  bool has_adapter() const { return architecture_.adapter.exists(); }
  const Json& adapter_config() const { return adapter_.config; }
  /// The base model that the source's adapter was trained on.
  const AdapterBase& adapter_base() const { return adapter_.base; }
  /// Sets the adapter's "trainable_token_indices", which depend on the data. Null clears them.
  void set_trainable_tokens(const Json& field);
  /// Whether the classifier's head is new, so that its classes are the data's.
  bool has_new_head() const { return has_new_head_; }
  void set_classes(const Names& classes);
  /// The fields of `config` that differ from the source's file, except those that an adapter
  /// implies.
  const Json& config_changes() const { return config_changes_; }

  /// Without the paths of the weights, which `fetch_weights` gives.
  const ModelFiles& files() const { return files_; }

  /// generation_config.json; an empty object if there is none.
  const Json& generation_config() const { return generation_config_; }

  /// The tokens that transformers stops generating at.
  const std::vector<int64_t>& stop_tokens() const { return stop_tokens_; }

  /// Empty unless `tokenizer` names a Hub repository.
  const std::string& tokenizer_commit() const { return tokenizer_commit_; }

  /// Downloads and checks the weights. Returns their folder or .easy file, or nothing for a bare
  /// config.
  std::optional<Path> fetch_weights(Command command) const;

 private:
  void read_config(const Settings& settings);
  void check_adapter_base(const StoredWeights& base) const;
  void read_text(const Settings& settings, Command command);
  void add_classifier_head(const Settings& settings, Command command);
  void set_head_fields(const Json& fields);

  ModelSource source_;
  bool is_base_given_ = false;
  bool has_new_head_ = false;
  Json config_;
  Json generation_config_ = Json::object();
  std::vector<int64_t> stop_tokens_;
  Architecture source_architecture_;
  Architecture architecture_;
  Json config_changes_ = Json::object();
  Json edited_fields_ = Json::object();  ///< by `model_config`, in this run or the adapter's
  AdapterInput adapter_;
  ModelFiles files_;
  std::string tokenizer_commit_;
  std::unique_ptr<ModelText> text_;
};

/// `max_length`, or its default for this model.
int64_t resolve_max_length(const Settings& settings, const ModelInput& input);

/// If `load_in_4bit` is unset, turns it on for an adapter that was trained on an NF4 base.
void resolve_load_in_4bit(LoraSettings& settings, const ModelInput& model);

/// Resolves `dtype` auto to float32 for a model that needs more precision than bfloat16.
void avoid_unsafe_dtype(ComputeSettings& settings, const ModelInput& model);

/// The source's config.json, with the config changes saved beside the adapter in `folder`.
Json config_under_adapter(const ModelSource& source, const Path& folder);

/// `chat_template_time`, or else today's date.
std::string resolve_template_time(const ModelSettings& settings);

/// Convert between a dtype and its name in the settings and in config.json.
DType float_type(std::string_view name);
std::string_view float_type_name(DType type);

}  // namespace weft
