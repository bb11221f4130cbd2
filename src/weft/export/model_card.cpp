#include "weft/export/model_card.h"

#include <fstream>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/job/model_input.h"
#include "weft/model/layers/moe.h"
#include "weft/model/weight_table.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

/// Names come from the user's files, and must not become HTML, links or lines of their own.
std::string as_markdown_text(std::string_view text) {
  std::string escaped;
  for (const char each : text) {
    if (static_cast<unsigned char>(each) < ' ' || each == '\x7f') {
      escaped += ' ';
    } else if (std::string_view("<>&[]`*|\\").find(each) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(each));
    } else {
      escaped += each;
    }
  }
  return escaped;
}

constexpr const char* nf4_config =
    "nf4 = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type=\"nf4\")\n";

std::string how_to_load(const std::string& title, bool is_adapter, bool is_nf4) {
  if (!is_adapter) {
    return fmt::format(
        "from transformers import AutoModelForCausalLM\n\n"
        "model = AutoModelForCausalLM.from_pretrained({:?})\n",
        title);
  }
  return fmt::format(
      "from peft import AutoPeftModelForCausalLM\n"
      "from transformers import {1}GenerationConfig\n\n{2}"
      "model = AutoPeftModelForCausalLM.from_pretrained({0:?}{3})\n"
      "# PEFT would keep the stop tokens of the base model.\n"
      "model.get_base_model().generation_config = GenerationConfig.from_pretrained({0:?})\n",
      title, is_nf4 ? "BitsAndBytesConfig, " : "", is_nf4 ? nf4_config : "",
      is_nf4 ? ", quantization_config=nf4" : "");
}

std::string how_to_load_classifier(const std::string& title, const Architecture& model,
                                   bool is_adapter, bool is_nf4) {
  if (!is_adapter) {
    return fmt::format(
        "from transformers import AutoModelForSequenceClassification\n\n"
        "model = AutoModelForSequenceClassification.from_pretrained({:?})\n",
        title);
  }
  const std::optional<int64_t> pad = model.classifier_pad_token;
  return fmt::format(
      "from peft import AutoPeftModelForSequenceClassification\n{}\n{}"
      "model = AutoPeftModelForSequenceClassification.from_pretrained({:?}, num_labels={}, "
      "pad_token_id={}{})\n",
      is_nf4 ? "from transformers import BitsAndBytesConfig\n" : "", is_nf4 ? nf4_config : "",
      title, model.classes, pad ? std::to_string(*pad) : "None",
      is_nf4 ? ", quantization_config=nf4" : "");
}

/// AutoModelForCausalLM would take the text model out of some wrappers, and rename its modules.
std::string how_to_load_wrapped(const std::string& title, bool is_adapter, bool is_nf4) {
  if (!is_adapter) {
    return fmt::format(
        "from transformers import AutoModelForImageTextToText\n\n"
        "model = AutoModelForImageTextToText.from_pretrained({:?})\n",
        title);
  }
  return fmt::format(
      "from peft import PeftConfig, PeftModel\n"
      "from transformers import AutoModelForImageTextToText, {1}GenerationConfig\n\n{2}"
      "name = PeftConfig.from_pretrained({0:?}).base_model_name_or_path\n"
      "base = AutoModelForImageTextToText.from_pretrained(name{3})\n"
      "base.generation_config = GenerationConfig.from_pretrained({0:?})\n"
      "model = PeftModel.from_pretrained(base, {0:?})\n",
      title, is_nf4 ? "BitsAndBytesConfig, " : "", is_nf4 ? nf4_config : "",
      is_nf4 ? ", quantization_config=nf4" : "");
}

std::string describe_scores(const Json& scores) {
  if (scores.empty()) return "";
  std::string text =
      "\n## Scores\n\nAt the step of these weights. Those that start with eval_ are on the "
      "evaluation data, "
      "and the others on that step's batch.\n\n| metric | value |\n|---|---|\n";
  for (const auto& [name, value] : scores.items()) {
    text += fmt::format(
        "| {} | {} |\n", as_markdown_text(name),
        value.is_number_float() ? fmt::format("{:.4g}", value.get<double>()) : value.dump());
  }
  return text;
}

std::string describe_training(const std::optional<TrainingRecord>& training) {
  if (!training) return "";
  const RunState& run = training->run;
  Names files;
  for (const Path file : settings_from_json(run.settings).dataset)
    files.push_back(as_markdown_text((file / "x").parent_path().filename().string()));
  std::string text = fmt::format(
      "\n## Training\n\nTrained with weft for {} of {}, each of {}, on {}: {} with {}.\n\n"
      "| setting | value |\n|---|---|\n",
      format_count(run.step_of_weights()), counted(run.schedule.total_steps, "step"),
      counted(run.rows_per_step, "row"), fmt::join(files, ", "), counted(run.data.examples, "row"),
      counted(run.data.tokens, "token"));
  if (run.has_pairs) {
    text += fmt::format("| objective | {} |\n",
                        settings_from_json(run.settings).method(*run.has_pairs));
  }
  for (const char* key : {"beta", "simpo_gamma", "lmbda", "num_generations", "temperature",
                          "lora_rank", "lora_alpha", "load_in_4bit"}) {
    if (const Json value = run.settings.value(key, Json()); !value.is_null())
      text += fmt::format("| {} | {} |\n", key, as_shown(value));
  }
  for (const char* key : {"optimizer", "learning_rate", "scheduler", "warmup_steps", "weight_decay",
                          "max_grad_norm", "max_length", "dtype", "seed"}) {
    text += fmt::format("| {} | {} |\n", key, as_shown(run.settings.value(key, Json())));
  }
  return text + describe_scores(training->scores);
}

/// The front matter, the title and the first sentence.
std::string start_of_card(const std::string& title, const char* library, std::string_view what,
                          const Architecture& model, std::string base,
                          const std::optional<TrainingRecord>& training) {
  if (training && !training->run.model.commit.empty())
    base = settings_from_json(training->run.settings).model;
  std::string card = fmt::format("---\nlibrary_name: {}\npipeline_tag: {}\n", library,
                                 model.is_classifier() ? "text-classification" : "text-generation");
  if (!base.empty()) card += fmt::format("base_model: {}\n", Json(base).dump());
  return card + fmt::format("tags:\n- weft\n---\n\n# {}\n\nA {}{} model of {}{}.\n",
                            as_markdown_text(title), what, model.family,
                            counted(WeightTable(model).parameter_count(), "parameter"),
                            base.empty() ? "" : ", from " + base);
}

}  // namespace

std::string hub_id_of(const ModelInput& model) {
  const ModelSource& source = model.source();
  return source.commit().empty() || source.is_easy() ? "" : source.base_name();
}

std::optional<TrainingRecord> TrainingRecord::of(const Path& folder,
                                                 const std::optional<RunState>& run) {
  if (!run) return std::nullopt;
  TrainingRecord record{*run};
  std::ifstream lines(folder / metrics_file);
  for (std::string text; std::getline(lines, text);) {
    const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.is_object() || line.value("step", Json()) != run->step_of_weights()) continue;
    for (const auto& [name, value] : line.items()) {
      if (value.is_number() && (name.starts_with("eval_") || name == "loss" || name == "reward"))
        record.scores[name] = value;
    }
  }
  return record;
}

std::string gguf_card(const std::string& file_name, std::string_view quantization,
                      const Architecture& model, const std::string& hub_id,
                      const std::optional<TrainingRecord>& training) {
  return start_of_card(Path(file_name).stem(), "gguf",
                       fmt::format("GGUF file, in {}, of a ", quantization), model, hub_id,
                       training) +
         fmt::format("\n```sh\nllama-server -m {}\n```\n", shell_word(file_name)) +
         describe_training(training);
}

std::string model_card(const std::string& title, const Architecture& model,
                       const std::string& hub_id, const std::optional<TrainingRecord>& training,
                       bool is_adapter) {
  std::string card =
      start_of_card(title, is_adapter ? "peft" : "transformers",
                    is_adapter ? "LoRA adapter for a " : "", model, hub_id, training);
  const bool is_nf4 = training && settings_from_json(training->run.settings).load_in_4bit == true;
  // transformers quantizes other tensors of an MoE than weft, and no model a second time.
  const bool has_own_nf4 = model.quantization.method == Quantization::Method::nf4;
  const bool needs_nf4 = is_nf4 && !has_own_nf4;
  if (is_adapter && needs_nf4 &&
      (!model.sublayers<Moe>().empty() ||
       model.quantization.method != Quantization::Method::none)) {
    card += fmt::format(
        "\nIt was trained over NF4 weights that transformers cannot reproduce. Merge it, and load "
        "the result:\n\n```sh\nweft export {} merged --merge\n```\n",
        shell_word(title));
    return card + describe_training(training);
  }
  card += fmt::format(
      "\n```python\n{}```\n",
      model.is_classifier()
          ? how_to_load_classifier(title, model, is_adapter, needs_nf4)
          : (model.is_wrapped ? how_to_load_wrapped : how_to_load)(title, is_adapter, needs_nf4));
  if (is_adapter) card += "\nIt needs PEFT 0.22 or later.\n";
  return card + describe_training(training);
}

}  // namespace weft
