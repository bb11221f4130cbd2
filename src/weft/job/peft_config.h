#pragma once

#include "weft/model/architecture.h"
#include "weft/settings/settings.h"

// PEFT's adapter_config.json. A new adapter's config is built from the settings, and then read the
// same way as a saved one.

namespace weft {

/// Whether the settings ask for LoRA.
bool wants_lora(const LoraSettings& settings);

/// Targets and modules that the model does not have are an InputError.
Json new_peft_config(const LoraSettings& settings, const Architecture& model);

/// Applies `lora_dropout` to the config. Throws an InputError if any other LoRA setting differs
/// from the config.
void check_against_settings(Json& config, const Settings& settings, const Architecture& model);

/// Adds the embedding and the head to "modules_to_save", so that they are fully trained.
void add_vocabulary_modules(Json& config, const Architecture& model);

/// The field that lists the tokens whose rows train in a frozen embedding or head.
inline constexpr const char* trainable_tokens_field = "trainable_token_indices";

/// The value of that field with `tokens` appended to the adapter's existing ones.
Json with_trainable_tokens(const Architecture& model, const std::set<int64_t>& tokens);

/// Reads that field into the model's adapter. As in PEFT, a tied head follows the embedding unless
/// it lists different tokens. The adapter then has an entry for the head, and the model must be
/// untied.
void read_trainable_tokens(const Json& config, const std::string& where, Architecture& model,
                           bool base_is_tied);

/// Rejects fields that weft does not implement. `where` names the file in errors. The model must
/// have an untied head, so that the config can refer to it.
Adapter read_peft_config(const Json& config, const std::string& where, const Architecture& model);

/// The distinct last components of the adapted modules' names, such as q_proj.
Names short_names(const Adapter& adapter, const Architecture& model);

}  // namespace weft
