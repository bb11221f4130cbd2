#pragma once

#include "weft/model/architecture.h"
#include "weft/model/config_reader.h"

// transformers' …ForSequenceClassification models: a decoder with a small `score` head in place of
// the language model's. A reward model is one with a single output.

namespace weft {

inline constexpr const char* classifier_head = "score";

/// The fields of config.json that make a language model a classifier.
inline constexpr std::array classifier_fields{"architectures", "id2label", "label2id",
                                              "problem_type", "pad_token_id"};

bool names_classifier(const ConfigReader& config);

/// Replaces the model's head by the one that the config describes.
void read_classifier_head(const ConfigReader& config, Architecture& model);

/// By id.
std::vector<std::string> class_names(const Json& config);

/// Values for `classifier_fields`. An InputError if transformers has no classifier of that family.
Json describe_classifier(const Architecture& model, const std::vector<std::string>& classes,
                         std::optional<int64_t> pad_token);

/// LABEL_0 and so on, as transformers names classes by default.
std::vector<std::string> unnamed_classes(int64_t count);

}  // namespace weft
