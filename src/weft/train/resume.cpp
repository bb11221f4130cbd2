#include "weft/train/resume.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/export/final_model.h"
#include "weft/job/changes.h"
#include "weft/job/job.h"
#include "weft/job/model_record.h"
#include "weft/job/optimizer_choice.h"
#include "weft/job/recall.h"
#include "weft/job/streaming.h"
#include "weft/model/config_edits.h"
#include "weft/model/wrapped_config.h"
#include "weft/report/progress.h"
#include "weft/report/run_status.h"
#include "weft/settings/schedule_plan.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"

namespace weft {

// NOLINTNEXTLINE
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Start, checkpoint, is_own, is_finished, has_lost_first_weights,
                                   checks_while_loading)

namespace {

namespace fs = std::filesystem;

bool names_a_path(const CheckpointSettings& settings) {
  return settings.resume != "auto" && settings.resume != "never";
}

/// Resuming on another mesh with the same `per_device_train_batch_size` must not change the global
/// batch size.
void keep_rows_per_step(Settings& settings, const Settings& before) {
  if (settings.per_device_train_batch_size &&
      settings.per_device_train_batch_size == before.per_device_train_batch_size &&
      settings.gradient_accumulation_steps == before.gradient_accumulation_steps) {
    settings.total_batch_size = before.total_batch_size;
  }
}

/// A checkpoint, or a final model with its record, compared with the current run.
struct Candidate {
  RunState saved;
  Start start;
  Settings settings;
  Names changes;
  bool has_same_tensors;

  int64_t steps_left() const { return start.state.schedule.total_steps - saved.progress.step; }
};

void summarize_resume(const Candidate& candidate) {
  const auto& [saved, start, settings, changes, has_same_tensors] = candidate;
  const RunState& state = start.state;
  summarize("resume", fmt::format("{}, after step {} of {}", start.checkpoint,
                                  format_count(state.progress.step),
                                  format_count(state.schedule.total_steps)));
  if (state.cuts_by_default)
    summarize("", fmt::format("rows are truncated at max_length {}, as when the run began",
                              *settings.max_length));
  if (state.schedule.total_steps > saved.schedule.total_steps) {
    const int64_t next = state.progress.step + 1;
    const bool rises = state.schedule.rate(next) > saved.schedule.rate(next);
    summarize("", fmt::format(
                      "the run is extended from {}{}", counted(saved.schedule.total_steps, "step"),
                      rises ? "; the learning rate follows the longer schedule, and so rises again"
                            : ""));
    if (const std::string advice = plateau_advice(settings, saved); rises && !advice.empty()) {
      summarize("", advice);
    }
  }
  if (saved.progress.optimizer_steps == 0 && candidate.steps_left() > 0) {
    log::warn("{} holds only weights, so the optimizer starts from scratch.", start.checkpoint);
  } else if (const auto why =
                 why_optimizer_restarts(settings_from_json(saved.settings), settings)) {
    log::warn("{} {}, so the optimizer starts from scratch.", start.checkpoint, *why);
  }
  if (!changes.empty()) {
    log::warn("resuming with changes:\n{}", fmt::join(changes, "\n"));
  } else if (state.settings["dtype"] != saved.settings.at("dtype")) {
    log::warn("the run computed in {}, and dtype auto is {} here.\nPass --dtype to choose one.",
              as_shown(saved.settings["dtype"]), as_shown(state.settings["dtype"]));
  }
}

/// A finished run is left unchanged, so settings that would change its saved model have no effect.
void refuse_other_output(const Settings& settings, const Path& folder) {
  if (!fs::is_regular_file(folder / settings_file)) return;
  const Settings before = settings_in_file(folder / settings_file);
  const char* key =
      settings.load_best_model_at_end && !before.load_best_model_at_end ? "load_best_model_at_end"
      : settings.save_dtype != "auto" && settings.save_dtype != before.save_dtype ? "save_dtype"
                                                                                  : nullptr;
  if (key == nullptr) return;
  reject(
      "the run in {} has finished, and its model was saved without this {}.\n`weft export "
      "CHECKPOINT FOLDER` makes a model of any of its checkpoints, and takes --save_dtype. "
      "--overwrite_output_dir trains again.",
      folder.string(), key);
}

class Chooser {
 public:
  Chooser(const Job& job, bool dtype_is_auto, const ModelInput& model, const OutputFolder& output,
          Verify extent)
      : job_(job),
        settings_(job.settings),
        dtype_is_auto_(dtype_is_auto),
        model_(model),
        output_(output.path()),
        extent_(extent) {}

  /// Returns nothing to start from scratch.
  std::optional<Candidate> choose() {
    if (settings_.resume == "never") return std::nullopt;
    if (!names_a_path(settings_)) {
      std::optional<Candidate> own = own_run();
      if (!own || is_overwritten(*own)) return std::nullopt;
      return accepted(*std::move(own));
    }
    // Repeating the command must resume from the latest checkpoint, not from the named one again.
    const std::string origin = fs::weakly_canonical(fs::absolute(settings_.resume));
    if (own_origin() == origin) {
      const std::optional<Candidate> own = own_run();
      if (own && own->changes.empty() && !is_overwritten(*own)) return accepted(*own);
    }
    Candidate named = of_checkpoint(named_checkpoint(settings_.resume, extent_));
    named.start.state.origin = origin;
    return accepted(std::move(named));
  }

 private:
  std::string own_origin() const {
    if (const auto checkpoints = Retention{}.removable_in(output_); !checkpoints.empty()) {
      return checkpoints.front().state.at("origin");
    }
    const std::optional<ModelRecord> record = ModelRecord::in(output_);
    return record ? record->state.origin : "";
  }

  /// The final model if the run needs nothing more, and otherwise the newest intact checkpoint.
  std::optional<Candidate> own_run() {
    const std::optional<ModelRecord> record = ModelRecord::in(output_);
    if (record && record->state.progress.step == record->state.schedule.total_steps &&
        record->state.progress.step >= newest_step_in(output_)) {
      Candidate complete = compare(output_, record->state);
      complete.start.is_own = true;
      complete.start.is_finished = RunStatus::has_finished(output_);
      // The final model is rounded and may be from an earlier step, so it cannot replace the last
      // checkpoint.
      const bool needs_checkpoint = settings_.load_best_model_at_end &&
                                    !complete.start.is_finished &&
                                    newest_step_in(output_) == record->state.progress.step;
      if ((complete.steps_left() <= 0 && !needs_checkpoint) || is_overwritten(complete)) {
        return complete;
      }
      if (newest_step_in(output_) == 0) {
        reject(
            "the run in {} has no checkpoint to extend it from.\nPass that folder as --model, with "
            "another --output_dir, or start from scratch with --resume never.",
            output_.string());
      }
    }
    if (record && record->state.progress.step >= newest_step_in(output_) &&
        record->state.stopped_early >= settings_.early_stopping_patience.value_or(INT64_MAX) &&
        RunStatus::has_finished(output_)) {
      Candidate stopped = compare(output_, record->state);
      stopped.start.is_own = stopped.start.is_finished = true;
      stopped.start.state.stopped_early = record->state.stopped_early;
      if (stopped.changes.empty() || is_overwritten(stopped)) return stopped;
    }
    const std::optional<Checkpoint> checkpoint = newest_intact_in(output_, extent_);
    return checkpoint ? std::optional(of_checkpoint(*checkpoint)) : std::nullopt;
  }

  Candidate of_checkpoint(const Checkpoint& checkpoint) {
    Candidate candidate = compare(checkpoint.folder, RunState::from_json(checkpoint.state));
    candidate.start.checks_while_loading =
        extent_ == Verify::before_loading && checkpoint.was_saved_in_parallel();
    std::error_code absent;
    candidate.start.is_own = fs::equivalent(
        checkpoint.folder, output_ / checkpoint_name(candidate.saved.progress.step), absent);
    return candidate;
  }

  Candidate compare(const Path& folder, const RunState& recorded) {
    const RunState saved = with_longer_stream(recorded, settings_, job_.train);
    const Settings before = settings_from_json(saved.settings);
    Settings settings = settings_;
    keep_rows_per_step(settings, before);
    RunState state = plan_run(settings, job_.train, saved.progress);
    if (why_optimizer_restarts(before, settings)) state.progress.optimizer_steps = 0;
    state.origin = saved.origin;
    state.reference_checksum = saved.reference_checksum;
    state.model = identity_of_model(saved.model);
    state.best_checkpoint = {saved.best_checkpoint.checksum, saved.best_checkpoint.restarts};
    state.cuts_by_default = saved.cuts_by_default && settings.truncation == true &&
                            settings.max_length == before.max_length;
    state.finished_steps = saved.finished_steps;
    state.non_finite_at_start = saved.non_finite_at_start;
    if (settings.warmup_steps == before.warmup_steps &&
        state.schedule.total_steps == saved.schedule.total_steps) {
      // A run of the same length keeps its recorded warm-up.
      Settings same_warmup = settings;
      same_warmup.warmup_steps = static_cast<double>(saved.schedule.warmup_steps);
      state.schedule = plan_schedule(same_warmup, state.schedule.total_steps);
    }
    Names changes = changes_of_run(saved, state, dtype_is_auto_);
    if (saved.data != state.data) {
      Names reasons = explain_other_tokens(saved, state);
      if (!job_.kept_from_training.empty())
        reasons.insert(reasons.begin(), job_.kept_from_training);
      changes.insert(changes.begin() + 1, reasons.begin(), reasons.end());
    }
    // Either run may have raised the config's positions to its max_length.
    const int64_t length = std::max(before.max_length, settings.max_length).value_or(0);
    const bool was_adapter = fs::exists(folder / adapter_config_file);
    Json config = was_adapter ? config_under_adapter(model_.source(), folder)
                              : read_json_object(folder / "config.json");
    if (was_adapter) {  // An adapter's tensors determine these.
      for (const char* key : {"vocab_size", "tie_word_embeddings"}) {
        const Json value = text_fields(model_.config()).value(key, Json());
        if (!value.is_null() && value != text_fields(config).value(key, Json()))
          config = with_text_fields(config, {{key, value}});
      }
    } else if (model_.config().contains("quantization_config")) {
      config["quantization_config"] =
          model_.config()["quantization_config"];  // A checkpoint is plain.
    }
    std::ranges::copy(changes_of_config(with_positions(edit_config(config), length),
                                        with_positions(model_.config(), length)),
                      std::back_inserter(changes));
    const bool has_same_tensors =
        was_adapter == model_.has_adapter() && (!was_adapter || holds_this_adapter(folder));
    if (!has_same_tensors) changes.emplace_back("it trains other tensors");
    if (state.model.checksum != saved.model.checksum) {
      changes.push_back(
          fmt::format("the model {} has other weights than the run started from", settings.model));
    }
    return {saved, {state, folder}, settings, changes, has_same_tensors};
  }

  bool holds_this_adapter(const Path& folder) const {
    const StoredWeights file = StoredWeights::of_adapter(folder, model_.architecture());
    const std::vector<StoredTensor> tensors = saved_tensors(model_.architecture());
    return file.names().size() == tensors.size() &&
           std::ranges::all_of(tensors, [&](const StoredTensor& tensor) {
             return file.has(tensor.name) && file.find(tensor.name).shape == tensor.shape;
           });
  }

  ModelIdentity identity_of_model(const ModelIdentity& saved) {
    const std::string commit = model_.source().commit_of_weights();
    // A model that is trained in its own folder is replaced by the run itself.
    if ((!commit.empty() && commit == saved.commit) || trains_in_place(model_, output_)) {
      return saved;
    }
    if (!identity_) {
      identity_ = identify_model(model_, model_.fetch_weights(Command::train), settings_);
    }
    return *identity_;
  }

  bool is_overwritten(const Candidate& own) const {
    // A new run must not inherit the old run's truncation, which was already used to tokenize.
    const bool differs =
        !own.changes.empty() && !settings_.resume_with_changes && !own.start.state.cuts_by_default;
    return settings_.overwrite_output_dir && (own.start.is_finished || differs);
  }

  Candidate accepted(Candidate candidate) const {
    const std::string& folder = candidate.start.checkpoint;
    const char* length = settings_.max_steps ? "max_steps" : "num_train_epochs";
    if (candidate.steps_left() < 0) {
      std::string changes;
      for (const std::string& change : candidate.changes) changes += "\n  " + change;
      reject(
          "{} is at step {}, past the end of a run of {}.{}\nRaise --{}, name an earlier "
          "checkpoint with --resume, or start from scratch with --resume never.",
          folder, candidate.saved.progress.step,
          counted(candidate.start.state.schedule.total_steps, "step"), changes, length);
    }
    if (!candidate.has_same_tensors) {
      reject(
          "this run differs from the one that saved {}:\n  {}\nPass --resume never to start from "
          "scratch, or another --output_dir.",
          folder, fmt::join(candidate.changes, "\n  "));
    }
    const bool is_over = candidate.saved.progress.step == candidate.saved.schedule.total_steps &&
                         candidate.steps_left() == 0;
    if (!candidate.changes.empty() && (is_over || !settings_.resume_with_changes)) {
      reject(
          "this run differs from the one that saved {}:\n  {}\n{} --resume_with_changes to resume "
          "anyway, or --resume never to start from scratch.",
          folder, fmt::join(candidate.changes, "\n  "),
          is_over ? fmt::format("That run has finished. Pass a higher --{} and", length) : "Pass");
    }
    return candidate;
  }

  const Job& job_;
  const Settings& settings_;
  bool dtype_is_auto_;
  const ModelInput& model_;
  Path output_;
  Verify extent_;
  std::optional<ModelIdentity> identity_;
};

/// Extending a finished run replaces its model, so keep the checkpoints with that model's weights.
void keep_finished_state(Start& start, const RunState& saved, const Path& output_dir) {
  const int64_t step = saved.progress.step;
  if (!start.is_own || step < saved.schedule.total_steps ||
      step == start.state.schedule.total_steps)
    return;
  const std::optional<ModelRecord> record = ModelRecord::in(output_dir);
  const int64_t of_model =
      record && record->state.progress.step == step ? record->state.step_of_weights() : step;
  start.state.finished_steps.push_back(step);
  if (of_model != step) start.state.finished_steps.push_back(of_model);
  summarize("", fmt::format("{} stays, and `weft export` makes the finished run's model from it",
                            checkpoint_name(of_model)));
}

}  // namespace

Json Start::to_json() const {
  Json start = *this;
  start["state"] = state.to_json();
  return start;
}

Start Start::from_json(const Json& start) {
  auto result = start.get<Start>();
  result.state = RunState::from_json(start.at("state"));
  return result;
}

void check_output(const Settings& settings, const OutputFolder& output) {
  const bool may_be_superseded = settings.resume != "auto" || newest_step_in(output.path()) > 0 ||
                                 ModelRecord::in(output.path());
  if (!settings.overwrite_output_dir && !(output.holds_run() && may_be_superseded)) {
    output.refuse_to_overwrite();
  }
}

Start choose_start(Job& job, bool dtype_is_auto, const ModelInput& model,
                   const OutputFolder& output, Verify extent) {
  const auto chosen = Chooser(job, dtype_is_auto, model, output, extent).choose();
  Settings& settings = job.settings;
  if (!chosen) {
    if (settings.resume == "auto" && !settings.overwrite_output_dir) output.refuse_to_overwrite();
    return {plan_run(settings, job.train)};
  }
  settings = chosen->settings;
  Start start = chosen->start;
  if (start.checkpoint == output.path()) start.state.progress.optimizer_steps = 0;
  start.has_lost_first_weights =
      trains_in_place(model, output.path()) && ModelRecord::in(output.path());
  if (start.is_finished) {
    refuse_other_output(settings, output.path());
    warn_of_damage(output.path());
  } else {
    summarize_resume(*chosen);
    keep_finished_state(start, chosen->saved, output.path());
  }
  return start;
}

std::string warmup_advice(const OptimizerSettings& settings, const RunState& state) {
  if (settings.warmup_steps == 0 || settings.warmup_steps >= 1) return {};
  return fmt::format(", with --warmup_steps {} in place of the fraction",
                     state.schedule.warmup_steps);
}

std::string plateau_advice(const Settings& settings, const RunState& state) {
  const Path folder = Path(settings.output_dir) / checkpoint_name(state.schedule.decay_start);
  if (!state.schedule.has_plateau || !CheckpointEntry{folder}.is_ours()) return {};
  return fmt::format(
      "--resume {} extends it from before its decay, as if it had been longer all "
      "along{}",
      shell_word(folder), warmup_advice(settings, state));
}

ModelIdentity identify_model(const ModelInput& model, const std::optional<Path>& weights,
                             const ModelSettings& settings) {
  const Architecture& architecture = model.architecture();
  const log::Activity activity("computing the weights' checksum");
  std::optional<StoredWeights> stored;
  if (weights) stored.emplace(*weights, model.source_architecture(), settings.interleaved_rotary);
  std::string checksum = stored ? stored->checksum() : "";
  if (model.source().has_adapter())
    checksum += StoredWeights::of_adapter(model.source().adapter_folder(), architecture).checksum();
  return {model.source().commit_of_weights(), checksum,
          types_to_save(architecture, stored ? &*stored : nullptr)};
}

bool trains_in_place(const ModelInput& model, const Path& output_dir) {
  const ModelSource& source = model.source();
  std::error_code absent;
  return fs::equivalent(source.has_adapter() ? source.adapter_folder() : source.weights_path(),
                        output_dir, absent);
}

std::vector<Path> inputs_of(const Settings& settings) {
  std::vector<Path> inputs;
  for (const SettingInfo& info : all_settings()) {
    if (!info.is_path || is_among(info.key, "output_dir cache_dir logging_dir")) continue;
    for (const std::string path : info.get(settings)) {
      if (!is_template_text(path)) inputs.emplace_back(path);
    }
  }
  return inputs;
}

}  // namespace weft
