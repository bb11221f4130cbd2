#include <ATen/ops/tensor.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/mesh/json_messages.h"
#include "weft/objective/policy_gradient.h"
#include "weft/train/methods/advantages.h"
#include "weft/train/methods/built_examples.h"
#include "weft/train/methods/methods.h"
#include "weft/train/methods/reference_model.h"

namespace weft::methods {
namespace {

/// In a checkpoint between two steps on the same samples.
constexpr const char* rollouts_file = "rollouts.cbor";

/// Group relative policy optimization, as in TRL's GRPOTrainer. Its options give DAPO, Dr. GRPO,
/// GSPO and CISPO.
class Grpo final : public Method {
 public:
  using Method::Method;

  void check_settings() const override {
    require_loss_among("dapo grpo dr_grpo bnpo cispo");
    const std::string& reference = settings().ref_model;
    if (!reference.empty() && beta() == 0)
      reject(
          "ref_model is set, and beta is 0, so there is no KL penalty.\nSet --beta, or leave "
          "ref_model out.");
    summarize_loss(fmt::format(
        "GRPO, {}, {}", settings().loss_type == "auto" ? "dapo" : format_as(settings().loss_type),
        beta() == 0 ? "with no KL penalty"
                    : fmt::format("with a KL penalty of {:g} against {}", beta(),
                                  reference.empty() ? "the model as it starts" : reference)));
  }

  LearningRates default_learning_rates() const override { return {.full = 1e-6, .lora = 1e-5}; }
  bool needs_starting_weights() const override { return beta() > 0; }

  bool prepare(const Preparation& context) override {
    task_ = context.task;
    if (beta() > 0) reference_.emplace(job(), context);
    const Progress& progress = context.run->progress;
    const int64_t batches_left =
        divide_up(context.run->schedule.total_steps - progress.step, settings().num_iterations);
    patience_ = std::min(patience_, batches_left);
    if (progress.position.iteration == 0) return true;
    const Path file = context.checkpoint / rollouts_file;
    const bool is_here = context.mesh.is_first() && std::filesystem::exists(file);
    stored_ = from_rank_zero(context.mesh, is_here ? from_bytes(read_file(file)) : Json());
    return true;
  }

  std::map<Path, std::string> checkpoint_files(const Progress& progress) const override {
    if (progress.position.iteration == 0 || !samples_.has_old_policy) return {};
    const Tensor values = samples_.of_old_policy.values().cpu();
    const std::span old_policy(values.const_data_ptr<float>(), values.numel());
    return {{rollouts_file,
             to_bytes({{"batch", batch_},
                       {"rollouts", rollouts_.to_json()},
                       {"old_policy", std::vector(old_policy.begin(), old_policy.end())}})}};
  }

  std::optional<StepExamples> examples_for(Decoder& decoder, const Examples& data, const Rows& rows,
                                           const Progress* before) override {
    // Samples are used again only for the same prompts, in the same number.
    Json batch = {data.tokens(), before->position.epoch, before->position.row, rows,
                  settings().group_size()};
    const Json stored = std::exchange(stored_, Json());
    if (stored.is_object() && stored["batch"] == batch) {
      use_rollouts(Rollouts::from_json(stored["rollouts"]), decoder, data, rows);
      samples_.of_old_policy.values().copy_(
          at::tensor(stored["old_policy"].get<std::vector<float>>()));
      samples_.has_old_policy = true;
    } else if (batch != batch_) {
      std::optional<Rollouts> sampled =
          TaskEnvironment::roll_out(task_, decoder, data, rows, before->step + 1);
      if (!sampled) return std::nullopt;
      use_rollouts(*std::move(sampled), decoder, data, rows);
      warn_if_nothing_is_learnt();
    }
    batch_ = std::move(batch);
    return StepExamples{&examples_, rows_to_compute(decoder), metrics_,
                        std::exchange(rollouts_.lines, Json::array())};
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    PassOptions pass = pass_options_for(decoder);
    pass.temperature = *settings().temperature;
    if (reference_ && !samples_.of_reference.values().defined())
      samples_.of_reference = reference_->log_probs(decoder, examples, share, pass);
    const bool is_cispo = settings().loss_type == "cispo";
    const double high = settings().epsilon_high.value_or(is_cispo ? 5 : settings().epsilon);
    return std::make_unique<PolicyGradientLoss>(
        decoder, pass,
        PolicyOptions{.is_cispo = is_cispo,
                      .has_sequence_ratios = settings().importance_sampling_level == "sequence",
                      .lowest_ratio = 1 - settings().epsilon,
                      .highest_ratio = is_cispo ? high : 1 + high,
                      .beta = beta(),
                      .corrects_kl = settings().use_bias_correction_kl},
        samples_);
  }

 private:
  double beta() const { return settings().beta.value_or(0); }

  void use_rollouts(Rollouts rollouts, const Decoder& decoder, const Examples& data,
                    const Rows& rows) {
    rollouts_ = std::move(rollouts);
    const int64_t group = settings().group_size();
    Advantages advantages(rollouts_.samples, group, settings());
    for (size_t index = 0; index < rollouts_.lines.size(); ++index)
      rollouts_.lines[index]["advantage"] = advantages.values[index];
    metrics_ = std::move(advantages.metrics);
    metrics_.update(rollouts_.metrics);

    BuiltExamples built;
    std::vector<float> log_probs;
    for (size_t index = 0; const Sample& sample : rollouts_.samples) {
      const std::span prompt = data[rows[index++ / group]].ids;
      built.add(prompt, sample);
      log_probs.resize(log_probs.size() + prompt.size());
      std::ranges::copy(sample.log_probs, std::back_inserter(log_probs));
    }
    examples_ = built.finish();
    const auto table = [&] {
      return TokenTable(
          all_rows(examples_), [&](int64_t row) { return examples_.entry(row).length; },
          decoder.device());
    };
    samples_ = {.advantages = std::move(advantages.values),
                .of_sampler = table(),
                .of_old_policy = table()};
    samples_.of_sampler.values().copy_(at::tensor(log_probs));
    weigh_tokens();
  }

  /// The loss types differ in what they divide the sum over tokens by.
  void weigh_tokens() {
    double all_targets = 0;
    for (int64_t index = 0; index < examples_.size(); ++index) {
      const bool is_masked =
          settings().mask_truncated_completions && rollouts_.samples[index].is_cut;
      all_targets += samples_.targets.emplace_back(is_masked ? 0 : examples_.entry(index).targets);
    }
    for (const double targets : samples_.targets) {
      const double divisor = settings().loss_type == "grpo" ? targets * examples_.size()
                             : settings().loss_type == "dr_grpo"
                                 ? 1.0 * new_token_limit(settings()) * examples_.size()
                                 : all_targets;
      samples_.token_weights.push_back(static_cast<float>(1 / std::max(1.0, divisor)));
    }
  }

  bool has_advantage(int64_t sample) const {
    return samples_.targets[sample] > 0 && samples_.advantages[sample] != 0;
  }

  /// A sample without an advantage has a gradient only from a penalty.
  Rows rows_to_compute(const Decoder& decoder) const {
    const bool has_penalty = beta() > 0 || pass_options_for(decoder).load_balancing_weight != 0;
    Rows rows = all_rows(examples_);
    std::erase_if(rows, [&](int64_t row) {
      return has_penalty ? samples_.targets[row] == 0 : !has_advantage(row);
    });
    return rows;
  }

  void warn_if_nothing_is_learnt() {
    constexpr int64_t later_patience = 10;
    if (std::ranges::any_of(all_rows(examples_), [&](int64_t row) { return has_advantage(row); })) {
      batches_without_advantage_ = 0;
      patience_ = std::max(patience_, later_patience);
    } else if (++batches_without_advantage_ == patience_) {
      log::warn("the run cannot learn. No sample had a nonzero advantage in the last {}: {}",
                counted(batches_without_advantage_ * settings().num_iterations, "step"),
                why_nothing_is_learnt(rollouts_.samples, settings().group_size(), settings()));
      patience_ = INT64_MAX;
    }
  }

  const TaskEnvironment* task_ = nullptr;
  std::optional<ReferenceModel> reference_;
  Json stored_;  ///< from the checkpoint, until the first step
  Json batch_;   ///< identifies the prompts of `rollouts_`
  Rollouts rollouts_;
  Examples examples_;
  PolicySamples samples_;
  Json metrics_;
  int64_t batches_without_advantage_ = 0;  ///< in a row
  int64_t patience_ = 3;                   ///< that many give a warning
};

}  // namespace

std::unique_ptr<Method> grpo(const Job& job) { return std::make_unique<Grpo>(job); }

}  // namespace weft::methods
