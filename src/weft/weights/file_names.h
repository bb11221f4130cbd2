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
                                            "chat_template.jinja",
                                            "chat_template.json"};

/// The files with which a model that has towers prepares images and audio.
inline constexpr std::array processor_files{"preprocessor_config.json", "processor_config.json",
                                            "video_preprocessor_config.json"};

/// Holds the chat templates other than the default one, such as tool_use.jinja.
inline constexpr const char* template_folder = "additional_chat_templates";

/// PEFT's file names, and the prefix of each tensor's name in an adapter.
inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";
inline constexpr const char* adapter_prefix = "base_model.model.";

/// Saved with an adapter: the fields that were overridden in the base model's config.json.
inline constexpr const char* config_changes_file = "config_changes.json";

inline constexpr const char* card_file = "README.md";

/// Saved with a run's final model. Records how far the run had progressed.
inline constexpr const char* model_record_file = "training_state.json";

/// A run's records: its settings, metrics, status and report.
inline constexpr const char* settings_file = "run.yaml";
inline constexpr const char* metrics_file = "metrics.jsonl";
inline constexpr const char* status_file = "status.json";
inline constexpr const char* samples_file = "eval_samples.jsonl";
inline constexpr const char* completions_file = "completions.jsonl";
inline constexpr const char* report_file = "report.html";

}  // namespace weft
