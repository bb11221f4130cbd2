#pragma once

#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

// PEFT's adapter_config.json. A new adapter gets one from the settings, so it is read like any
// other.

namespace weft {

/// Whether the settings ask for LoRA.
bool wants_lora(const Settings& settings);

/// Targets and modules that the model does not have are an InputError.
Json new_peft_config(const Settings& settings, const Architecture& model);

/// Takes `lora_dropout`. Other settings of LoRA that differ from the config are an InputError.
void hold_against_settings(Json& config, const Settings& settings, const Architecture& model);

/// Also trains the embedding and the head whole.
void add_vocabulary_modules(Json& config, const Architecture& model);

/// Refuses the fields that weft does not implement. `where` names the file. The model must have a
/// head of its own, so that a config can name that.
Adapter read_peft_config(const Json& config, const std::string& where, const Architecture& model);

/// The last parts of the adapted modules' names, such as q_proj, each once.
Names short_names(const Adapter& adapter, const Architecture& model);

}  // namespace weft
