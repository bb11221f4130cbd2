#include "weft/train/model_card.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/train/inputs.h"

namespace weft {
namespace {

std::string describe_training(const RunState& run) {
  Names files;
  for (const Path file : settings_from_json(run.settings).dataset) files.push_back(file.filename());
  std::string text = fmt::format(
      "\n## Training\n\nTrained with weft for {} of {}, each of {}, on {}: {} with {}.\n\n"
      "| setting | value |\n|---|---|\n",
      format_count(run.step_of_weights()), counted(run.schedule.updates, "update"),
      counted(run.rows_per_update, "row"), fmt::join(files, ", "),
      counted(run.data.examples, "row"), counted(run.data.tokens, "token"));
  for (const char* key : {"optimizer", "learning_rate", "scheduler", "warmup_steps", "weight_decay",
                          "max_grad_norm", "max_length", "dtype", "seed"}) {
    text += fmt::format("| {} | {} |\n", key, as_shown(run.settings.value(key, Json())));
  }
  return text;
}

}  // namespace

std::string hub_id_of(const ModelInput& model) {
  const ModelSource& source = model.source();
  return source.commit().empty() || source.is_easy() ? "" : source.base_name();
}

std::string model_card(const std::string& title, const std::string& family, int64_t weights,
                       const std::string& hub_id, const std::optional<RunState>& run,
                       bool is_adapter) {
  std::string base = hub_id;
  if (run && !run->model.commit.empty()) base = settings_from_json(run->settings).model;
  const char* library = is_adapter ? "peft" : "transformers";
  std::string card = fmt::format("---\nlibrary_name: {}\npipeline_tag: text-generation\n", library);
  if (!base.empty()) card += fmt::format("base_model: {}\n", Json(base).dump());
  card += fmt::format("tags:\n- weft\n---\n\n# {}\n\nA {}{} model of {}{}.\n", title,
                      is_adapter ? "LoRA adapter for a " : "", family, counted(weights, "weight"),
                      base.empty() ? "" : ", from " + base);
  card +=
      fmt::format("\n```python\nfrom {0} import {1}\n\nmodel = {1}.from_pretrained({2:?})\n```\n",
                  library, is_adapter ? "AutoPeftModelForCausalLM" : "AutoModelForCausalLM", title);
  return run ? card + describe_training(*run) : card;
}

}  // namespace weft
