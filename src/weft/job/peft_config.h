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

/// The field that lists the tokens whose rows train in a frozen embedding or head.
inline constexpr const char* trainable_tokens_field = "trainable_token_indices";

/// That field with these tokens too, after those that the adapter has.
Json with_trainable_tokens(const Architecture& model, const std::set<int64_t>& tokens);

/// Reads that field into the model's adapter. As in PEFT, a tied head follows the embedding unless
/// it has other tokens; the adapter then has an entry for the head, and the model must be untied.
void read_trainable_tokens(const Json& config, const std::string& where, Architecture& model,
                           bool base_is_tied);

/// Refuses the fields that weft does not implement. `where` names the file. The model must have a
/// head of its own, so that a config can name that.
Adapter read_peft_config(const Json& config, const std::string& where, const Architecture& model);

/// The last parts of the adapted modules' names, such as q_proj, each once.
Names short_names(const Adapter& adapter, const Architecture& model);

}  // namespace weft
