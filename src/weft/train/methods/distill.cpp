#include "weft/base/error.h"
#include "weft/objective/distillation.h"
#include "weft/train/methods/built_examples.h"
#include "weft/train/methods/methods.h"

namespace weft::methods {
namespace {

std::string divergence_name(double beta) {
  if (beta == 0) return "forward KL";
  if (beta == 1) return "reverse KL";
  return fmt::format("Jensen-Shannon divergence with beta {:g}", beta);
}

/// Distillation, as in TRL's GKDTrainer and DistillationTrainer: the divergence from a teacher, on
/// the data's answers or on the student's own samples.
class Distill final : public Method {
 public:
  using Method::Method;

  void check_settings() const override {
    require_loss_among("");
    const double beta = *settings().beta;
    if (beta > 1)
      reject("beta is {}, and distillation takes 0 to 1.\n0 is forward KL, and 1 is reverse KL.",
             beta);
    if (job().command == Command::train && settings().trains_on_samples() &&
        samples_per_prompt(settings()) > 1 && settings().reward_funcs.empty())
      reject(
          "num_generations is set, and distillation takes one sample for each row.\nLeave it out.");
    if (!settings().tools.empty() && job().train.targets() > 0)
      reject(
          "tools is set, and rows with answers keep the prompts that they have.\nGive prompts "
          "alone, or leave tools out.");
    summarize_loss(fmt::format("{} from {}, on {}", divergence_name(beta), settings().teacher_model,
                               describe_answers()));
  }

  LearningRates default_learning_rates() const override { return {.full = 2e-5, .lora = 2e-4}; }
  bool needs_starting_weights() const override { return true; }

  bool prepare(const Preparation& context) override {
    teacher_ = load_reference_model(job(), context.mesh, context.backend);
    task_ = context.task;
    return true;
  }

  BatchOptions batch_options(const Decoder& /*decoder*/) const override {
    return {.teacher = &teacher_->architecture()};
  }

  std::optional<StepExamples> examples_for(Decoder& decoder, const Examples& data, const Rows& rows,
                                           const Progress* before) override {
    const int64_t step = before != nullptr ? before->step + 1 : 0;
    const RandomKey key = RandomKey(settings().seed).fold("lmbda").fold(step);
    const auto is_sampled = [&](int64_t index) {
      return data.entry(index).targets == 0 ||
             (before != nullptr && data[index].answer_start() > 1 &&
              key.uniform(index) < *settings().lmbda);
    };
    const Indices all = data.in_rows(rows);
    Indices sampled;
    std::ranges::copy_if(all, std::back_inserter(sampled), is_sampled);
    if (sampled.empty()) return StepExamples{&data, rows};
    std::optional<Rollouts> rollouts =
        TaskEnvironment::roll_out(task_, decoder, data, sampled, step);
    if (!rollouts) return std::nullopt;
    BuiltExamples built;
    for (auto sample = rollouts->samples.begin(); const int64_t index : all)
      is_sampled(index) ? built.add(prompt_tokens(data[index]), *sample++)
                        : built.add({}, data[index]);
    examples_ = built.finish();
    return StepExamples{&examples_, all_rows(examples_), std::move(rollouts->metrics),
                        std::move(rollouts->lines)};
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& /*examples*/,
                                       const RankShare& share) override {
    PassOptions pass = pass_options_for(decoder);
    // A temperature of 0 is for greedy evaluations with rewards.
    pass.temperature = settings().temperature > 0 ? *settings().temperature : 1;
    const int64_t common =
        std::min(decoder.architecture().vocabulary, job().reference->trained_vocabulary);
    return std::make_unique<DistillationLoss>(
        decoder, *teacher_, pass, DistillationOptions{*settings().beta, common, share.targets});
  }

 private:
  std::string describe_answers() const {
    const double lmbda = *settings().lmbda;
    if (lmbda == 1) return "the student's samples";
    if (lmbda == 0 || job().command != Command::train) return "the data's answers";
    return fmt::format("the student's samples for {:g}% of the rows", 100 * lmbda);
  }

  std::unique_ptr<Decoder> teacher_;
  const TaskEnvironment* task_ = nullptr;
  Examples examples_;
};

}  // namespace

std::unique_ptr<Method> distill(const Job& job) { return std::make_unique<Distill>(job); }

}  // namespace weft::methods
