#include "weft/model/classifier.h"

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr std::string_view class_suffix = "ForSequenceClassification";

std::string class_for(const Architecture& model) {
  static const std::map<std::string, std::string> prefixes{{"deepseek_v3", "DeepseekV3"},
                                                           {"falcon", "Falcon"},
                                                           {"gemma", "Gemma"},
                                                           {"gemma2", "Gemma2"},
                                                           {"gemma3_text", "Gemma3Text"},
                                                           {"gpt2", "GPT2"},
                                                           {"gpt_neox", "GPTNeoX"},
                                                           {"gpt_oss", "GptOss"},
                                                           {"llama", "Llama"},
                                                           {"ministral3", "Ministral3"},
                                                           {"mistral", "Mistral"},
                                                           {"mixtral", "Mixtral"},
                                                           {"olmo2", "Olmo2"},
                                                           {"olmo3", "Olmo3"},
                                                           {"phi3", "Phi3"},
                                                           {"qwen2", "Qwen2"},
                                                           {"qwen3", "Qwen3"},
                                                           {"qwen3_5_text", "Qwen3_5Text"},
                                                           {"qwen3_moe", "Qwen3Moe"},
                                                           {"qwen3_next", "Qwen3Next"},
                                                           {"smollm3", "SmolLM3"}};
  const auto found = prefixes.find(model.family);
  if (found != prefixes.end()) return found->second + std::string(class_suffix);
  reject("a {} model cannot be a classifier or a reward model.\nThese families can: {}.",
         model.family, fmt::join(std::views::keys(prefixes), ", "));
}

}  // namespace

bool names_classifier(const ConfigReader& config) {
  const Json names = config.list("architectures", [](const Json&) { return true; }, "class names");
  return std::ranges::any_of(
      names, [](const Json& name) { return as_shown(name).ends_with(class_suffix); });
}

void read_classifier_head(const ConfigReader& config, Architecture& model) {
  // A class with another name is remote code, whose head and pooling may differ.
  config.require("architectures", Json::array({class_for(model)}));
  if (config.is("problem_type", "multi_label_classification"))
    config.refuse("problem_type", "single_label_classification or regression");
  const ConfigReader labels = config.section("id2label");
  model.classes = 0;
  while (labels.has(std::to_string(model.classes))) ++model.classes;
  if (model.classes == 0) model.classes = config.size("num_labels", 2);
  const std::vector<int64_t> pad = config.token_ids("pad_token_id");
  if (!pad.empty()) model.classifier_pad_token = pad.front();
  model.names.head = classifier_head;
  model.tied_head = false;
  model.output_router_logits = false;
}

std::vector<std::string> class_names(const Json& config) {
  std::vector<std::string> names =
      unnamed_classes(read_architecture({config, "config.json"}).classes);
  const Json given = config.value("id2label", Json());
  for (size_t id = 0; id < names.size() && given.contains(std::to_string(id)); ++id)
    names[id] = as_shown(given[std::to_string(id)]);
  return names;
}

Json describe_classifier(const Architecture& model, const std::vector<std::string>& classes,
                         std::optional<int64_t> pad_token) {
  Json fields = {
      {"architectures", Json::array({class_for(model)})},
      {"problem_type", classes.size() == 1 ? "regression" : "single_label_classification"},
      {"pad_token_id", pad_token ? Json(*pad_token) : Json()}};
  for (size_t id = 0; id < classes.size(); ++id) {
    fields["id2label"][std::to_string(id)] = classes[id];
    fields["label2id"][classes[id]] = id;
  }
  return fields;
}

std::vector<std::string> unnamed_classes(int64_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (int64_t id = 0; id < count; ++id) names.push_back(fmt::format("LABEL_{}", id));
  return names;
}

}  // namespace weft
