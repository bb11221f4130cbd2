#pragma once

#include "weft/job/batch_loader.h"
#include "weft/job/job.h"
#include "weft/job/model_input.h"
#include "weft/job/run_state.h"
#include "weft/objective/objective.h"
#include "weft/report/metrics.h"
#include "weft/reward/task_environment.h"

namespace weft {

/// What a method may use before the first step or evaluation.
struct Preparation {
  const Mesh& mesh;
  const Backend& backend;
  const RunState* run = nullptr;        ///< null for `weft eval`
  Path checkpoint;                      ///< the one that the run resumes from, if any
  bool has_lost_first_weights = false;  ///< an in-place run has replaced its starting weights
  /// Collective. Call it periodically during long work.
  std::function<bool()> is_stopped = [] { return false; };
  /// Loads the model with the weights that the run started from. Training then uses that decoder.
  std::function<Decoder&()> load_starting_model;
  /// Returns once the trained weights may be written to, which a running save forbids.
  std::function<void()> release_weights;
  const TaskEnvironment* task = nullptr;  ///< on rank 0, if the job generates
};

/// What a step or an evaluation computes on.
struct StepExamples {
  const Examples* examples;
  Rows rows;
  ExtraMetrics metrics = Json::object();
  Json samples = Json::array();  ///< lines of completions.jsonl; on rank 0 only
};

struct LearningRates {
  double full;
  double lora;
};

/// A training method, such as SFT or DPO. It owns its loss, its metrics, its helper models and what
/// it saves in checkpoints, so the training loop names none. Each is a file in methods/.
class Method {
 public:
  /// The job must outlive the method.
  explicit Method(const Job& job) : job_(job) {}
  virtual ~Method() = default;
  Method(const Method&) = delete;
  Method& operator=(const Method&) = delete;

  /// Rejects settings that do not apply to the method, and adds it to the start-up summary.
  virtual void check_settings() const = 0;

  virtual LearningRates default_learning_rates() const = 0;
  /// Off by default, as in TRL: its noise would be mistaken for a change of the model.
  virtual bool uses_lora_dropout() const { return false; }
  /// Whether training has LoRA dropout or NEFTune, which differ from example to example.
  bool has_random_noise() const {
    return uses_lora_dropout() &&
           (job_.model.adapter.dropout > 0 || job_.settings.neftune_noise_alpha > 0);
  }

  /// Whether a resumed run still reads the weights that it started from.
  virtual bool needs_starting_weights() const { return false; }

  /// For `weft eval` on a model that `run` trained with this method: fills in the settings that the
  /// command leaves unset.
  virtual void recall(const RunState& /*run*/, Settings& /*settings*/) {}

  /// On rank 0, once the job's weights are known.
  virtual void check_weights() const {}

  /// Collective. False if it was stopped.
  virtual bool prepare(const Preparation& /*context*/) { return true; }

  /// The contents of the files that a checkpoint gets, for `prepare` to read on resume.
  virtual std::map<Path, std::string> checkpoint_files(const Progress& /*progress*/) const {
    return {};
  }

  /// Collective. A method that samples replaces these rows of the job's `train` or `eval`. `before`
  /// is null for an evaluation. Returns nothing if a signal stops it.
  virtual std::optional<StepExamples> examples_for(Decoder& /*decoder*/, const Examples& data,
                                                   const Rows& rows, const Progress* /*before*/) {
    return StepExamples{&data, rows};
  }

  virtual BatchOptions batch_options(const Decoder& /*decoder*/) const { return {}; }

  /// Collective. The loss of one step or evaluation, on what `examples_for` gave.
  virtual std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                               const RankShare& share) = 0;

  /// What `weft eval` prints.
  virtual Json scores(const Evaluation& evaluation) const { return evaluation.to_json(); }

 protected:
  const Job& job() const { return job_; }
  const Settings& settings() const { return job_.settings; }
  PassOptions pass_options_for(const Decoder& decoder) const;

  /// `loss_type` must be auto, or among these names.
  void require_loss_among(std::string_view names) const;
  /// `beta`, which is 0.1 unless it is set. Throws an InputError for 0.
  double positive_beta() const;
  /// The start-up summary's line on the loss.
  void summarize_loss(const std::string& description) const;

 private:
  const Job& job_;
};

/// The method that `objective` names or, for auto, the one that suits the job's data.
std::unique_ptr<Method> make_method(const Job& job);

/// Like `make_method`, for `weft eval`: auto means the method and settings that trained the model.
std::unique_ptr<Method> recall_method(Job& job);

/// `learning_rate`, or its default for this model and method.
double resolve_learning_rate(const OptimizerSettings& settings, const ModelInput& model,
                             const Method& method);

std::optional<double> perplexity_in(const Score& score);
std::optional<double> accuracy_in(const Score& score);
ExtraMetrics extra_metrics(const Score& score);

}  // namespace weft
