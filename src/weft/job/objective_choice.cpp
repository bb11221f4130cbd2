#include "weft/job/objective_choice.h"

#include "weft/base/log.h"
#include "weft/data/prompt_encoder.h"
#include "weft/job/classes.h"
#include "weft/settings/method_keys.h"

namespace weft {
namespace {

/// By the first row that can be read as a prompt. A pipe cannot be looked into.
bool has_only_prompts(const Settings& settings, const ModelInput& model) {
  constexpr int most_rows = 16;
  const DataFile file = first_training_file(settings, model);
  if (!std::filesystem::is_regular_file(file.fetch())) return false;
  const PromptEncoder encoder(model.text(), settings, model.architecture());
  const auto source = file.open(std::string(settings.sample_by.name()));
  std::optional<RawRow> raw;
  for (int count = 0; count < most_rows && (raw = source->next()); ++count) {
    Json row;
    if (attempt([&] { row = source->parse(*raw); })) continue;
    if (const auto has_answer = encoder.has_answer(row, source->is_table())) return !*has_answer;
  }
  return false;
}

/// Without GRPO, rewards are for evaluations alone.
void settle_reward_evaluation(Settings& settings) {
  if (settings.objective == "grpo") {
    settings.do_eval = settings.do_eval.value_or(has_own_eval(settings));
  } else if (settings.do_eval == false) {
    log::info(
        "note: reward_funcs has no effect: evaluation is turned off, and the objective is not "
        "grpo.");
    settings.reward_funcs.clear();
    settings.reward_weights.clear();
  } else {
    settings.do_eval = true;
  }
}

/// The defaults are those of TRL's GKDTrainer, or of its DistillationTrainer for prompts alone.
void settle_distillation(Settings& settings, const Examples& rows) {
  bool has_answers = false;
  bool has_prompts = false;
  for (int64_t index = 0; index < rows.size() && !(has_answers && has_prompts); ++index) {
    has_answers |= rows.entry(index).targets > 0;
    has_prompts |= rows.entry(index).targets == 0 || rows[index].answer_start() > 1;
  }
  if (!settings.beta) settings.beta = has_answers ? 0.5 : 1;
  if (!settings.lmbda) settings.lmbda = !has_answers ? 1 : has_prompts ? 0.5 : 0;
  if (settings.lmbda > 0 && !has_prompts) {
    reject("lmbda is {}, and the rows have no prompts for the student to answer.\nSet it to 0.",
           *settings.lmbda);
  }
  if (settings.lmbda < 1 && !has_answers)
    reject("lmbda is {}, and the rows have no answers.\nSet it to 1.", *settings.lmbda);
}

}  // namespace

void choose_objective(Settings& settings, const ModelInput& model, Command command) {
  if (settings.answers_one_user(command) || command == Command::serve) return;
  const Architecture& shape = model.architecture();
  if (settings.objective == "auto" && shape.is_classifier()) {
    settings.objective = "reward";
    if (shape.classes > 1) settings.objective = "classify";
  }
  const bool trains = command == Command::train || command == Command::data;
  const bool may_sample = !settings.reward_funcs.empty() || command == Command::generate;
  if (settings.objective == "auto" && may_sample && (trains || settings.eval_split > 0) &&
      has_only_prompts(settings, model)) {
    settings.objective = "grpo";
  }
  if (command != Command::train) return;
  if (!settings.reward_funcs.empty()) settle_reward_evaluation(settings);
  if (settings.objective == "grpo") settle_sampling(settings);
}

void settle_objective(Settings& settings, ModelInput& model, const DataInput& data,
                      Command command) {
  const bool trains = command == Command::train;
  const bool is_rated =
      data.train.has_rows_for(RowUse::rated) || data.eval.has_rows_for(RowUse::rated);
  if (is_rated && !data.train.sources.empty() && !data.eval.sources.empty() &&
      data.train.has_rows_for(RowUse::rated) != data.eval.has_rows_for(RowUse::rated)) {
    reject(
        "only one of dataset and eval_dataset rates its answers with a label.\nEvaluate on rows of "
        "the kind that is trained on.");
  }
  if (settings.objective == "auto" && is_rated) {
    if (settings.on_bad_row == "skip") {
      reject(
          "the rows rate their answers, and on_bad_row is skip.\nPass --objective sft to learn "
          "only the "
          "good answers, or --objective kto to learn from both kinds.");
    }
    settings.objective = "kto";
  }
  const Examples& rows = trains ? data.train.examples : data.eval.examples;
  if (settings.objective == "distill") {
    if (!trains) settings.lmbda.reset();  // It is for training: an evaluation keeps every answer.
    settle_distillation(settings, rows);
    if (settings.trains_on_samples() && (trains || data.eval.has_rows_for(RowUse::prompt)))
      settle_sampling(settings);
  }
  if (!settings.wants_classifier() || rows.has_pairs()) return;
  settings.objective = "classify";
  if (model.has_new_head()) model.set_classes(find_classes(rows));
}

}  // namespace weft
