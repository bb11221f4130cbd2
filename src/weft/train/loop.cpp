// A step is evaluated before its checkpoint is saved. If the run stops first, the checkpoint lacks
// that evaluation and the next launch runs it. So however a run is interrupted, each metrics line
// appears exactly once.

#include "weft/train/loop.h"

#include <ATen/ops/tensor.h>

#include "weft/base/format.h"
#include "weft/base/signals.h"
#include "weft/report/caller.h"
#include "weft/report/progress.h"
#include "weft/train/checkpoint_loader.h"
#include "weft/train/checkpoint_tensors.h"
#include "weft/train/evaluate.h"
#include "weft/train/finite_weights.h"
#include "weft/train/save_eval_schedule.h"
#include "weft/train/step_monitor.h"

namespace weft {
namespace {

/// What any rank can request of all ranks between steps and evaluations.
struct StopRequests {
  bool signalled;
  bool out_of_time;
  bool checkpoint;

  StopRequests of_any_rank(const Mesh& mesh) const {
    const std::array<int64_t, 3> own{signalled, out_of_time, checkpoint};
    const Tensor all = mesh.stack(at::tensor(at::IntArrayRef(own), at::kLong)).any(0);
    return {all[0].item<bool>(), all[1].item<bool>(), all[2].item<bool>()};
  }
};

int64_t of_rank_zero(int64_t value, const Mesh& mesh) {
  return mesh.stack(at::tensor(value, at::kLong))[0].item<int64_t>();
}

class Training {
 public:
  Training(const JobSetup& setup, const Job& job, const Start& start, RunFolder* folder,
           const TaskEnvironment* task)
      : setup_(setup),
        job_(job),
        start_(start),
        folder_(folder),
        task_(task),
        state_(start.state),
        last_good_(state_.progress),
        save_eval_(job.settings, state_),
        mesh_(setup.make_mesh(job.settings)),
        saver_(setup, mesh_.place()),
        saved_step_(start.is_own ? state_.progress.step : 0) {
    // Nothing in the folder may change until the checkpoint is known to be intact.
    if (folder_ != nullptr && !start.checks_while_loading) folder_->begin();
  }

  Outcome run(const Stopwatch& since_launch) {
    try {
      return train(since_launch);
    } catch (const UserCodeError& error) {
      save_and_fail(error);
      return {};
    }
  }

 private:
  Outcome train(const Stopwatch& since_launch) {
    if (!prepare()) {
      if (folder_ != nullptr) folder_->end(/*is_finished=*/false);
      return {Ending::signalled, state_.progress.step};
    }
    if (!start_.checkpoint.empty() && !resume()) return {.has_damaged_checkpoint = true};
    // A model may ship with non-finite values, in the rows of tokens that it never sees.
    if (!state_.non_finite_at_start)
      state_.non_finite_at_start = non_finite_tensors(*decoder_, mesh_);
    if (folder_ != nullptr && !has_made_all_steps()) {
      monitor_.emplace(*folder_, job_, state_, setup_.process_group(), since_launch);
    }
    std::optional<Ending> ending = run_steps();
    monitor_.reset();
    if (!ending) return {};
    // The last steps were skipped, and no later step shows that the weights are still good.
    if (ending == Ending::finished && last_good_.step < state_.progress.step &&
        best_step_to_load() == 0) {
      give_up();
      return {};
    }
    if (ending != Ending::finished || save_eval_.saves_at_the_end()) {
      save_checkpoint(state_.progress);
    }
    if (const int64_t skipped = state_.progress.step - last_good_.step; skipped > 0) {
      log::warn("the run ends on {} skipped, so its weights may be broken.",
                counted(skipped, "step"));
    }
    saver_.wait();
    if (ending == Ending::finished && !finish()) ending = Ending::signalled;
    if (ending != Ending::finished) {
      if (ending == Ending::out_of_time) {
        load_best_weights();
        save_model();
        say_which_is_best();
      }
      if (folder_ != nullptr) folder_->end(/*is_finished=*/false);
    }
    return {*ending, state_.progress.step, runner_->profile().table()};
  }

  /// Returns false if a signal interrupts the method's preparation.
  bool prepare() {
    const Backend& backend = setup_.backend();
    const bool resumes = !start_.checkpoint.empty();
    const auto load_starting_model = [&]() -> Decoder& {
      decoder_ = load_decoder(job_, mesh_, backend);
      return *decoder_;
    };
    if (!method_->prepare({.mesh = mesh_,
                           .backend = backend,
                           .run = &state_,
                           .checkpoint = start_.checkpoint,
                           .has_lost_first_weights = start_.has_lost_first_weights,
                           .is_stopped = [&] { return is_signalled(); },
                           .load_starting_model = load_starting_model,
                           .release_weights = [this] { saver_.release_originals(job_.budget); },
                           .task = task_})) {
      return false;
    }
    // An adapter's checkpoint lacks the base model's weights.
    const bool needs_source = !resumes || job_.model.adapter.exists();
    if (!decoder_)
      decoder_ = (needs_source ? load_decoder : allocate_decoder)(job_, mesh_, backend);
    runner_.emplace(*decoder_, job_, state_, *method_, backend);
    return true;
  }

  /// Returns false if the checkpoint turns out to be damaged.
  bool resume() {
    Optimizer* optimizer = state_.progress.optimizer_steps > 0 ? &runner_->optimizer() : nullptr;
    if (!start_.checks_while_loading) {
      load_checkpoint(start_.checkpoint, mesh_, *decoder_, optimizer);
      return true;
    }
    if (!load_and_check_checkpoint(start_.checkpoint, mesh_, *decoder_, optimizer)) return false;
    if (folder_ != nullptr) folder_->begin();
    return true;
  }

  /// Collective. Whether any rank got a stop signal.
  bool is_signalled() const {
    return StopRequests{.signalled = stop_signal() != 0}.of_any_rank(mesh_).signalled;
  }

  bool has_made_all_steps() const { return state_.progress.step == state_.schedule.total_steps; }

  /// Collective.
  bool stops_early() {
    const std::optional<int64_t> patience = job_.settings.early_stopping_patience;
    if (!patience || of_rank_zero(folder_ != nullptr && folder_->should_stop_early(), mesh_) == 0)
      return false;
    if (folder_ != nullptr) {
      log::info("Stopping early, after step {}: {} without a new best.",
                format_count(state_.progress.step), counted(*patience, "evaluation"));
    }
    state_.stopped_early = *patience;
    return true;
  }

  /// Runs the steps, with their evaluations and checkpoints. Returns nothing if rank 0 is about to
  /// fail the job.
  std::optional<Ending> run_steps() {
    Progress& progress = state_.progress;
    if (!run_pending_evaluation()) return Ending::signalled;
    if (has_made_all_steps() || stops_early()) return Ending::finished;
    since_save_.lap();
    while (true) {
      const std::optional<StepResult> step_result =
          runner_->next(progress, [&] { saver_.release_originals(job_.budget); });
      if (!step_result) return Ending::signalled;
      if (monitor_) monitor_->report(*step_result);
      const bool is_last = has_made_all_steps();
      if (!step_result->metrics.was_skipped()) {
        last_good_ = progress;
      } else if (progress.step - last_good_.step >= job_.settings.max_skipped_updates ||
                 (is_last && last_good_.step == 0)) {
        give_up();
        return std::nullopt;
      }
      const bool evaluates = save_eval_.evaluates_at(progress);
      if (evaluates || (is_last && job_.evaluates())) {
        if (const auto stop = stop_before(Task::evaluation)) return stop;
      }
      if (evaluates && !evaluate_now()) return Ending::signalled;
      if (is_last || (evaluates && stops_early())) return Ending::finished;
      if (const auto stop = stop_before(Task::step)) return stop;
      owes_checkpoint_ |= save_eval_.saves_at(progress);
      // A skipped step changed nothing, so postpone the checkpoint.
      if (last_good_.step == progress.step && std::exchange(owes_checkpoint_, false)) {
        save_checkpoint(progress);
      }
    }
  }

  /// Collective. Stops if any rank got a signal or ran out of time.
  std::optional<Ending> stop_before(Task task) {
    const StopRequests requests =
        StopRequests{.signalled = stop_signal() != 0,
                     .out_of_time = monitor_ && (caller::wants_a_stop() ||
                                                 monitor_->has_no_time_for(task, saver_)),
                     .checkpoint = is_time_to_save()}
            .of_any_rank(mesh_);
    owes_checkpoint_ |= requests.checkpoint;
    if (requests.signalled) return Ending::signalled;
    return requests.out_of_time ? std::optional(Ending::out_of_time) : std::nullopt;
  }

  /// Runs the evaluation of step 0, or one that an earlier stop prevented. Returns false if a
  /// signal interrupts it.
  bool run_pending_evaluation() {
    if (!save_eval_.evaluates_at(state_.progress)) return true;
    const bool is_done =
        folder_ != nullptr && folder_->metrics().evaluations().contains(state_.progress.step);
    return of_rank_zero(is_done, mesh_) != 0 || evaluate_now();
  }

  /// Evaluates the current weights, and saves a checkpoint if they are the best so far. Returns
  /// false if a signal interrupts it.
  bool evaluate_now() {
    const Stopwatch stopwatch;
    const auto result = evaluate(*decoder_, job_, *method_, task_, [&] { return is_signalled(); });
    if (!result) return false;
    if (monitor_) monitor_->note_evaluation(stopwatch.seconds());
    runner_->restart_clock();
    const bool is_best = folder_ != nullptr && report(*result);
    if (save_eval_.keeps_best() && of_rank_zero(is_best, mesh_) != 0) {
      const bool is_due = owes_checkpoint_ || save_eval_.saves_at(state_.progress) ||
                          has_made_all_steps() || job_.settings.save_strategy == "best";
      save_checkpoint(state_.progress, /*only_as_best=*/!is_due);
    }
    return true;
  }

  /// Rank 0 only. Returns whether the result is the best so far.
  bool report(const Evaluation& result) {
    const int64_t step = state_.progress.step;
    const bool had_best = folder_->best().step() > 0;
    const bool is_best = folder_->record(step, result);
    const std::string of_loss = describe_loss(result);
    const std::string of_reward = describe_reward(result.rewards);
    const std::string when =
        fmt::format(" at step {}{}", step, is_best && had_best ? ", the best so far" : "");
    if (result.has_loss()) log::info("eval {}{}", of_loss, of_reward.empty() ? when : "");
    if (!of_reward.empty()) log::info("eval {} {}", of_reward, when);
    return is_best;
  }

  bool is_time_to_save() {
    return !saver_.is_busy() && mesh_.is_first() && save_eval_.interval() &&
           since_save_.seconds() >= *save_eval_.interval();
  }

  void save_checkpoint(const Progress& progress, bool only_as_best = false) {
    if (progress.step == std::exchange(saved_step_, progress.step)) return;
    if (!only_as_best) since_save_.lap();
    std::vector<Snapshot::Set> sets{decoder_->saved_parameters()};
    Names moments;
    RunState saved = state_;
    saved.progress = progress;
    saved.only_as_best = only_as_best;
    saved.stopped_early = 0;
    if (!job_.settings.save_optimizer_state) saved.progress.optimizer_steps = 0;
    for (const auto& [name, tensors] : runner_->optimizer().state()) {
      if (saved.progress.optimizer_steps == 0) break;
      moments.push_back(name);
      sets.push_back(tensors);
    }
    const Saver::Work send = [count = sets.size()](Snapshot& snapshot, const Mesh& mesh) {
      help_write_checkpoint(snapshot, mesh, count);
    };
    // While steps are being skipped, an older checkpoint may be the only good one.
    const bool may_prune = last_good_.step == state_.progress.step;
    saver_.begin(std::make_shared<Snapshot>(sets),
                 folder_ != nullptr
                     ? folder_->checkpoint_writer(saved, moments,
                                                  method_->checkpoint_files(progress), may_prune)
                     : send);
    if (!job_.settings.save_in_background) saver_.wait();
  }

  /// Only rank 0 throws, because an error on another rank would interrupt rank 0's save.
  void give_up() {
    if (last_good_.step > 0) save_checkpoint(last_good_);
    saver_.wait();
    if (folder_ == nullptr) return;
    const std::string cause = fmt::format("{} in a row had a loss or a gradient that is not finite",
                                          counted(state_.progress.step - last_good_.step, "step"));
    if (last_good_.step == 0)
      fail("{}, starting with the first.\nCheck the model's weights.", cause);
    fail(
        "{}. The weights from before them are in {}.\nCheck their rows, or resume from an earlier "
        "checkpoint with a lower --learning_rate and --resume_with_changes. If the weights are "
        "sound, `weft export` makes a model of them.",
        cause, (folder_->path() / checkpoint_name(last_good_.step)).string());
  }

  /// As in `give_up`, only rank 0 throws.
  void save_and_fail(const UserCodeError& error) {
    monitor_.reset();
    const int64_t step = state_.progress.step;
    if (!has_saved_model_) save_checkpoint(state_.progress);
    saver_.wait();
    if (folder_ == nullptr) return;
    if (step == 0) fail("{}", error.what());
    fail("{}\nThe {} is saved in {}. Fix the function, and give the same command again.",
         error.what(), has_saved_model_ ? "model" : "run",
         (has_saved_model_ ? folder_->path() : folder_->path() / checkpoint_name(step)).string());
  }

  void refuse_broken_weights() const {
    for (const std::string& name : non_finite_tensors(*decoder_, mesh_)) {
      if (std::ranges::count(*state_.non_finite_at_start, name) > 0) continue;
      fail(
          "training has made {} not finite, so no model was saved.\nTrain again with a lower "
          "--learning_rate and --resume never.",
          name);
    }
  }

  /// Rounds the decoder's weights in place, so that a later evaluation matches the saved model.
  void save_model() {
    const log::Activity activity("saving the model");
    refuse_broken_weights();
    const FinalWeights weights(decoder_->architecture(), nullptr, state_.model.types,
                               job_.settings);
    const std::vector<Parameter> parameters = decoder_->saved_parameters();
    for (size_t index = 0; index < parameters.size(); ++index) {
      parameters[index].edit([&](const Parameter& piece) { weights.round(index, piece); });
    }
    decoder_->note_change();
    has_saved_model_ = true;
    Snapshot snapshot({parameters});
    folder_ != nullptr ? folder_->write_model(snapshot, mesh_, state_)
                       : snapshot.stream(mesh_, 0, {});
  }

  /// Returns false if a signal interrupts the last evaluation's generation.
  bool finish() {
    const bool takes_best = job_.settings.load_best_model_at_end;
    load_best_weights();
    if (takes_best && state_.best_checkpoint.best_step == 0) accept_last_weights();
    save_model();
    const bool is_evaluated = takes_best || state_.stopped_early > 0;
    if (!is_evaluated && job_.evaluates() && !evaluate_saved_model()) return false;
    if (folder_ == nullptr) return true;
    // The last evaluation may have beaten a checkpoint that was kept as the best.
    if (last_good_.step == state_.progress.step && job_.evaluates()) folder_->prune();
    say_which_is_best();
    folder_->end(/*is_finished=*/true);
    return true;
  }

  void say_which_is_best() const {
    const bool takes_best = job_.settings.load_best_model_at_end;
    const int64_t best = folder_ != nullptr ? folder_->best().step() : 0;
    if (best > 0 && (takes_best || (best < state_.progress.step && save_eval_.keeps_best()))) {
      log::info("The best evaluation has {}. {} {}.", folder_->best().describe(),
                takes_best ? "The model has the weights of" : "Its weights are in",
                (folder_->path() / checkpoint_name(best)).string());
    }
  }

  /// The fallback when `load_best_model_at_end` has no best evaluation.
  void accept_last_weights() const {
    if (folder_ == nullptr) return;
    const auto& evaluations = folder_->metrics().evaluations();
    if (!evaluations.empty()) {
      const Json loss = evaluations.rbegin()->second.value("eval_loss", Json(0));
      if (!loss.is_number() || !std::isfinite(loss.get<double>()))
        fail(
            "the last evaluation's loss is not finite and none counts as the best, so no model was "
            "saved.\nTrain again with a lower --learning_rate and --resume never.");
    }
    log::warn("no evaluation counts as the best, so the model has the last weights.");
  }

  /// Collective. 0 without `load_best_model_at_end`, or while no evaluation counts as the best.
  int64_t best_step_to_load() const {
    if (!job_.settings.load_best_model_at_end) return 0;
    return of_rank_zero(folder_ != nullptr ? folder_->best().step() : 0, mesh_);
  }

  void load_best_weights() {
    const int64_t best = best_step_to_load();
    state_.best_checkpoint.best_step = best;
    if (best == 0 || best == state_.progress.step) return;
    load_checkpoint(folder_ != nullptr ? folder_->checked_best() : Path(), mesh_, *decoder_,
                    nullptr);
  }

  bool evaluate_saved_model() {
    log::info("Saved the model; evaluating it.");
    const std::optional<Evaluation> result = evaluate(*decoder_, job_, *method_, task_);
    if (!result || folder_ == nullptr) return result.has_value();
    report(*result);
    if (result->has_loss() && !std::isfinite(result->loss)) {
      fail("the saved model's loss is {}. Try a lower --learning_rate.", result->loss);
    }
    return true;
  }

  const JobSetup& setup_;
  const Job& job_;
  const Start& start_;
  RunFolder* folder_;
  const TaskEnvironment* task_;
  RunState state_;
  Progress last_good_;  ///< after the last step that was not skipped
  SaveEvalSchedule save_eval_;
  Mesh mesh_;
  Saver saver_;
  std::unique_ptr<Method> method_ = make_method(job_);
  int64_t saved_step_;
  bool owes_checkpoint_ = false;
  bool has_saved_model_ = false;
  Stopwatch since_save_;
  std::optional<StepMonitor> monitor_;
  std::unique_ptr<Decoder> decoder_;
  std::optional<StepRunner> runner_;
};

}  // namespace

Outcome run_training(const JobSetup& setup, const Job& job, const Start& start, RunFolder* folder,
                     const TaskEnvironment* task, const Stopwatch& since_launch) {
  // Before the communicators are created, so that every rank handles signals by the time
  // status.json says running.
  note_stop_signals(setup.process_group().is_first() ? Reply::printed : Reply::none);
  return Training(setup, job, start, folder, task).run(since_launch);
}

}  // namespace weft
