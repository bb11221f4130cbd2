#pragma once

#include <array>

namespace weft {

/// The files of a Hugging Face folder that belong to its tokenizer.
inline constexpr std::array tokenizer_files{"tokenizer.json",
                                            "tokenizer_config.json",
                                            "special_tokens_map.json",
                                            "added_tokens.json",
                                            "vocab.json",
                                            "merges.txt",
                                            "tokenizer.model",
                                            "chat_template.jinja"};

/// Holds the chat templates other than the default one, such as tool_use.jinja.
inline constexpr const char* template_folder = "additional_chat_templates";

/// PEFT's files, and what stands before the name of each tensor in them.
inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";
inline constexpr const char* adapter_prefix = "base_model.model.";

/// Beside an adapter: the fields in which its base's config.json was changed.
inline constexpr const char* config_changes_file = "config_changes.json";

inline constexpr const char* card_file = "README.md";

/// Lies beside a run's final model, and says how far the run had come.
inline constexpr const char* model_record_file = "training_state.json";

/// The records of a run.
inline constexpr const char* settings_file = "run.yaml";
inline constexpr const char* metrics_file = "metrics.jsonl";
inline constexpr const char* status_file = "status.json";
inline constexpr const char* report_file = "report.html";

}  // namespace weft
