#include "weft/train/run_folder.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"
#include "weft/base/stopwatch.h"
#include "weft/job/model_record.h"
#include "weft/job/weight_storage.h"
#include "weft/report/completions.h"
#include "weft/report/html_report.h"
#include "weft/report/progress.h"
#include "weft/report/samples.h"
#include "weft/train/checkpoint_tensors.h"
#include "weft/train/save_eval_schedule.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

FinalWeights final_weights(const Job& job, const ModelInput& model, const Start& start) {
  std::optional<StoredWeights> source;
  if (model.has_adapter())
    return {model.architecture(), nullptr, start.state.model.types, job.settings,
            start.state.model.checksum};
  if (!start.checkpoint.empty()) {
    source.emplace(start.checkpoint, model.architecture());
  } else if (job.model.weights) {
    source.emplace(*job.model.weights, model.source_architecture());
  }
  return {model.architecture(), source ? &*source : nullptr, start.state.model.types, job.settings};
}

/// The contents of run.yaml: Hub commits are pinned, and one-time overrides are turned off.
std::string repeatable_settings(Settings settings, const ModelInput& model, const RunState& state) {
  if (!model.source().has_adapter()) settings.model_revision = model.source().commit();
  settings.tokenizer_revision = model.tokenizer_commit();
  settings.overwrite_output_dir = false;
  settings.resume_with_changes = false;
  settings.overwrite_cache = false;
  const bool is_fork =
      Path(state.origin).is_absolute() && !is_within(state.origin, settings.output_dir);
  settings.resume = is_fork ? state.origin : "auto";
  return to_yaml(settings, Command::train);
}

void prune_beside_upload(Retention retention, const Path& folder, const Uploader* uploader) {
  if (uploader != nullptr)
    std::ranges::copy(uploader->steps_being_uploaded(), std::back_inserter(retention.steps));
  retention.prune(folder);
}

std::string read_if_present(const Path& path) { return fs::exists(path) ? read_file(path) : ""; }

}  // namespace

RunFolder::RunFolder(RunOutputs& outputs, const Job& job, const ModelInput& model,
                     const Start& start, bool has_chats)
    : outputs_(outputs),
      output_(outputs.output),
      settings_(job.settings),
      start_(start),
      weights_(final_weights(job, model, start)),
      model_files_(final_small_files(model, weights_.dtype(), has_chats)),
      checkpoint_files_(
          final_small_files(model, float_type(settings_.param_dtype.name()), has_chats)),
      checkpoint_bytes_(bytes_in_checkpoint(settings_, model.architecture()) +
                        weights_.copied_bytes()),
      repeatable_settings_(repeatable_settings(settings_, model, start.state)),
      retention_{settings_.checkpoints_to_keep(), inputs_of(settings_), start.state.finished_steps},
      best_(settings_),
      best_of_all_(settings_) {
  if (model.has_adapter()) retention_.inputs.push_back(model.source().folder());
  summarize("output", fmt::format("{}, {}{} in {}", settings_.output_dir,
                                  model.has_adapter() ? "an adapter of " : "",
                                  format_bytes(model_bytes()), float_type_name(weights_.dtype())));
  summarize("", fmt::format("a checkpoint of {} {}", format_bytes(checkpoint_bytes()),
                            SaveEvalSchedule(settings_, start.state).describe()));
  if (settings_.log_completions && fs::exists(path() / completions_file) &&
      !has_completions_log(path()))
    reject("{} was not written by weft.\nMove it, or choose another --output_dir.",
           (path() / completions_file).string());
  output_->claim();
  find_superseded();
  check_room();
}

RunFolder::~RunFolder() {
  if (status_) outputs_.dashboards->end("failed");
}

void RunFolder::find_superseded() {
  const int64_t kept_step = start_.is_own ? start_.state.progress.step : -1;
  for (const CheckpointEntry& entry : checkpoints_in(path())) {
    if (entry.is_ours() && entry.step > kept_step) superseded_.push_back(entry.folder.filename());
  }
  const std::optional<ModelRecord> record = ModelRecord::in(path());
  replaces_records_ =
      !start_.is_own || !superseded_.empty() || (record && record->state.progress.step > kept_step);
  if (!settings_.overwrite_output_dir) {
    Names names = output_->model_files();
    // A resumed run replaces its own earlier model, and nothing else.
    std::erase_if(names, [&](const std::string& name) {
      return record && !replaces_records_ &&
             (name == model_record_file || std::ranges::count(record->files, name) > 0);
    });
    const auto is_this_folder = [&](const Path& input) {
      return input != settings_.resume && is_within(input, path()) && is_within(path(), input);
    };
    if (!output_->holds_run() || std::ranges::any_of(retention_.inputs, is_this_folder)) {
      if (!start_.is_own) output_->refuse_to_overwrite();
      names.clear();
    }
    const bool keeps_records = replaces_records_ && (!names.empty() || !superseded_.empty());
    for (const char* name : {settings_file, metrics_file, samples_file}) {
      if (keeps_records && fs::exists(path() / name)) names.emplace_back(name);
    }
    if (keeps_records && has_completions_log(path())) names.emplace_back(completions_file);
    if (keeps_records && has_html_report(path())) names.emplace_back(report_file);
    // Move the checkpoints last, so that a run that is killed here repeats this cleanup.
    superseded_.insert(superseded_.begin(), names.begin(), names.end());
  }
  for (const std::string& name : superseded_) {
    if (!retention_.holds_input(path() / name)) continue;
    reject("{} is an input of this run, which would move it aside.\nChoose another --output_dir.",
           (path() / name).string());
  }
}

void RunFolder::check_room() const {
  const int64_t present =
      std::ranges::count_if(retention_.removable_in(path()), [&](const Checkpoint& checkpoint) {
        return std::ranges::count(superseded_, checkpoint.folder.filename().string()) == 0;
      });
  // An old checkpoint is removed only once a new one is complete. The model is saved last.
  const auto bytes_for = [&](int64_t count, int64_t spared = 0) {
    const int64_t limit = retention_.limit > 0 ? retention_.limit + spared : INT32_MAX;
    const int64_t more = count > 0 ? std::min(count, limit - present) : 0;
    return std::max(std::min(count, std::max<int64_t>(more + 1, 1)) * checkpoint_bytes(),
                    more * checkpoint_bytes() + model_bytes());
  };
  const SaveEvalSchedule save_eval(settings_, start_.state);
  const int64_t certain =
      std::max<int64_t>(save_eval.certain_count(), settings_.training_time ? 1 : 0);
  const int64_t spared = save_eval.spared_count();
  const int64_t possible = save_eval.interval() || spared > 0
                               ? std::max(certain, retention_.limit) + spared + 1
                               : certain;
  const int64_t free = output_->free_bytes();
  if (bytes_for(possible, spared) <= free) return;
  const bool is_sure = bytes_for(certain) > free;
  const std::string message = fmt::format(
      "the model and the checkpoints {} take {}, and {} has {} free.\nMake room, choose another "
      "--output_dir, lower --save_total_limit, or pass --save_optimizer_state false.",
      is_sure ? "will" : "of a long run may",
      format_bytes(is_sure ? bytes_for(certain) : bytes_for(possible, spared)), path().string(),
      format_bytes(free));
  if (is_sure) throw InputError(message);
  log::warn("{}", message);
}

std::string RunFolder::earlier_metrics() const {
  if (start_.checkpoint.empty()) return {};
  const int64_t step = start_.state.progress.step;
  // At the last step, drop the evaluation, because the saved model will be evaluated again.
  const bool keeps_evaluation = start_.is_own && (step < start_.state.schedule.total_steps ||
                                                  settings_.load_best_model_at_end);
  return metrics_to_keep(read_if_present(Path(start_.checkpoint) / metrics_file),
                         read_if_present(path() / metrics_file), step, keeps_evaluation);
}

void RunFolder::begin() {
  const std::string metrics = earlier_metrics();
  check_claim();
  status_.emplace(path());
  if (!superseded_.empty()) {
    log::info(
        "The earlier run's files are now in {}, so that this run does not overwrite them. Remove "
        "that folder when you no longer need it.",
        output_->move_aside(superseded_).string());
  }
  if (replaces_records_) output_->keep_old_records();
  may_replace_model_ = settings_.overwrite_output_dir || !output_->model_files().empty();
  write_file(path() / settings_file, repeatable_settings_);
  const int64_t kept_step = start_.is_own && !metrics.empty() ? start_.state.progress.step : -1;
  keep_samples_until(path(), kept_step);
  keep_completions_until(path(), kept_step);
  metrics_.emplace(path(), metrics, [this](const Json& line) { outputs_.dashboards->add(line); });
  find_earlier_best();
  const RunState& state = start_.state;
  outputs_.dashboards->begin({settings_.run_name,
                              path(),
                              to_json(settings_, Command::train),
                              state.progress.step,
                              state.schedule.total_steps,
                              state.origin,
                              metrics,
                              {},
                              state.best_checkpoint.last_restart()});
}

void RunFolder::end(bool is_finished) {
  if (!status_) status_.emplace(path());
  is_finished ? status_->finish() : status_->stop();
  outputs_.dashboards->end(is_finished ? "finished" : "stopped");
}

void RunFolder::prune() const { prune_beside_upload(retention(), path(), uploader()); }

/// An earlier checkpoint may have been deleted, or be in the folder that this run was forked from.
void RunFolder::find_earlier_best() {
  const Indices& restarts = start_.state.best_checkpoint.restarts;
  auto restart = restarts.begin();
  const auto restart_before = [&](int64_t step) {
    for (; restart != restarts.end() && *restart < step; ++restart) {
      if (best_.step() > 0) {
        retention_.steps.push_back(best_.step());
        log::warn(
            "evaluations after step {} have other data, another loss or other rewards, so {} no "
            "longer counts as "
            "the best. It is kept.",
            *restart, checkpoint_name(best_.step()));
      }
      best_ = best_of_all_ = BestEvaluation(settings_);
    }
  };
  for (const auto& [step, line] : metrics_->evaluations()) {
    restart_before(step);
    best_of_all_.offer(line);
    if (CheckpointEntry{path() / checkpoint_name(step)}.is_ours()) best_.offer(line);
  }
  restart_before(INT64_MAX);
  if (SaveEvalSchedule(settings_, start_.state).keeps_best() &&
      best_of_all_.step() != best_.step()) {
    log::warn(
        "the best evaluation so far, of step {}, has no checkpoint in {}, so it does not count as "
        "the best.",
        best_of_all_.step(), path().string());
  }
}

void RunFolder::record_samples(int64_t step, const Json& samples) const {
  if (samples.empty()) return;
  if (settings_.log_completions) append_completions(path(), step, samples);
  if (settings_.objective == "grpo") note_groups(step, samples, settings_.group_size());
}

bool RunFolder::record(int64_t step, const Evaluation& evaluation) {
  check_claim();
  if (!evaluation.samples.empty()) append_samples(path(), step, evaluation.samples);
  metrics_->add(step, evaluation);
  const Indices& restarts = start_.state.best_checkpoint.restarts;
  if (!restarts.empty() && step <= restarts.back()) return false;
  best_of_all_.offer(metrics_->evaluations().at(step));
  return best_.offer(metrics_->evaluations().at(step));
}

bool RunFolder::should_stop_early() const {
  return best_of_all_.without_gain() >= settings_.early_stopping_patience.value_or(INT64_MAX);
}

Path RunFolder::checked_best() const {
  Path folder = path() / checkpoint_name(best_.step());
  const log::Activity activity("checking " + folder.string());
  try {
    Checkpoint::open(folder).verify(Verify::without_optimizer);
  } catch (const DamagedCheckpoint& fault) {
    fail("{}\nIt has the best weights. Restore it, or remove it, and give the same command again.",
         fault.what());
  }
  return folder;
}

Retention RunFolder::retention() const {
  Retention retention = retention_;
  if (best_.step() > 0) retention.steps.push_back(best_.step());
  const Schedule& schedule = start_.state.schedule;
  if (schedule.has_plateau) retention.steps.push_back(schedule.decay_start);
  return retention;
}

Saver::Work RunFolder::checkpoint_writer(const RunState& state, const Names& moments,
                                         SmallFiles files, bool may_prune) const {
  files.insert(checkpoint_files_.begin(), checkpoint_files_.end());
  files[metrics_file] = metrics_->text_until(state.progress.step);
  const Retention retention = this->retention();
  if (outputs_.uploader)
    outputs_.prune = [=, folder = path()] {
      if (may_prune) retention.prune(folder);
    };
  const Checkpoint planned{path() / checkpoint_name(state.progress.step), state.to_json()};

  return [=, weights = weights_, output = output_, shard = settings_.max_shard_size.bytes,
          bytes = checkpoint_bytes(), uploader = outputs_.uploader, step = state.progress.step,
          best = best_.step()](Snapshot& snapshot, const Mesh& mesh) {
    const Stopwatch stopwatch;
    try {
      const StagedFolder staged(planned.folder);
      Checkpoint written{staged.path(), planned.state, write_small_files(files, staged.path())};
      written.files.merge(
          write_checkpoint_tensors(snapshot, mesh, staged.path(), weights, moments, shard));
      written.write_manifest();
      output->check_claim();
      if (has_entry(planned.folder)) {
        log::warn("{} was in the way, and is now in {}.", planned.folder.string(),
                  output->move_aside({planned.folder.filename()}).string());
      }
      staged.commit(planned.folder);
    } catch (const std::runtime_error& error) {
      const int64_t last = newest_step_in(output->path());
      fail("{} was not saved: {}{}", planned.folder.filename().string(), error.what(),
           last > 0 ? fmt::format("\n{} is intact, and the same command resumes from it.",
                                  checkpoint_name(last))
                    : "");
    }
    log::info("Saved {} ({} in {})", planned.folder.string(), format_bytes(bytes),
              format_duration(stopwatch.seconds()));
    if (uploader) uploader->offer(step, best);
    if (may_prune) prune_beside_upload(retention, output->path(), uploader.get());
  };
}

void RunFolder::write_model(Snapshot& snapshot, const Mesh& mesh, const RunState& state) const {
  const StagedFolder staged(path() / "model");
  WeightWriter writer = weights_.writer(staged.path(), weights_.tensors());
  FiniteCheck check;
  snapshot.stream(mesh, 0, [&](const StoredTensor& tensor, const Tensor& rows) {
    check(tensor, rows);
    writer.write(rows);
  });
  writer.finish();
  write_small_files(model_files_, staged.path());
  ModelRecord{state, names_in(staged.path())}.write(staged.path());
  output_->publish(staged, may_replace_model_);
}

}  // namespace weft
