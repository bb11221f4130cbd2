#pragma once

#include "weft/data/model_text.h"
#include "weft/model/sharing.h"
#include "weft/settings/settings.h"
#include "weft/store/model_source.h"

namespace weft {

/// The model that the settings name, with its config and tokenizer but not yet its weights.
class ModelInput {
 public:
  explicit ModelInput(const Settings& settings);

  const ModelSource& source() const { return source_; }
  /// With `model_config`, and room for any new tokens and for `max_length`.
  const Json& config() const { return config_; }
  const Architecture& architecture() const { return architecture_; }
  /// Without that room, as the weights are stored.
  const Architecture& source_architecture() const { return source_architecture_; }
  const ModelText& text() const { return *text_; }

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
  void grow_for_new_tokens();

  ModelSource source_;
  Json config_;
  Json generation_config_ = Json::object();
  std::vector<int64_t> stop_tokens_;
  Architecture source_architecture_;
  Architecture architecture_;
  std::optional<bool> interleaved_rotary_;
  std::string tokenizer_commit_;
  std::unique_ptr<ModelText> text_;
};

/// Throws unless this host can hold what those of its ranks store of the model for that command.
void check_memory(const Settings& settings, const Architecture& model, const Storage& storage,
                  const std::vector<Place>& ranks, Command command);

/// `max_length`, or its default for this model.
int64_t resolve_max_length(const Settings& settings, const ModelInput& input);

/// `learning_rate`, or its default for this model.
double resolve_learning_rate(const Settings& settings, const ModelInput& model);

/// `chat_template_time`, or else today's date.
std::string resolve_template_time(const Settings& settings);

/// `dtype`, or what suits this machine.
DType compute_type(const Settings& settings);

/// By its name in the settings and in config.json.
DType float_type(std::string_view name);
std::string_view float_type_name(DType type);

}  // namespace weft
