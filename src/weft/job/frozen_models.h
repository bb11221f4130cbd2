#pragma once

#include "weft/job/model_input.h"

// The models that a method uses beside the one that it trains.

namespace weft {

/// Opens `ref_model` or `teacher_model`, which must accept the token ids of `model`. Nothing if the
/// settings name neither.
std::optional<ModelInput> open_reference(const Settings& settings, const ModelInput& model);

/// That model's files, without the paths of its weights. A teacher gets the student's number of
/// vocab rows, so that tp splits both heads alike.
ModelFiles reference_files(const ModelInput& reference, const Settings& settings,
                           const ModelInput& model);

/// Whether an entry of `reward_funcs` is a folder or a Hub id, and not a function.
bool names_reward_model(const std::string& spec);

ModelInput open_reward_model(const std::string& spec);

/// The settings to load a frozen model with. A reference is quantized like the model, with which it
/// must agree. A teacher or a reward model is quantized only if it was trained so.
Settings frozen_settings(Settings settings, const ModelFiles& files, bool is_reference);

/// A model that stays in memory while the job runs.
struct FrozenModel {
  enum class Use { ref_model, teacher, reward };

  Use use;
  Architecture model;
  std::optional<bool> load_in_4bit;
};

/// Those that the settings name. The default reference is not among them.
std::vector<FrozenModel> frozen_models(const Settings& settings, const ModelInput& model);

}  // namespace weft
