#include <cmath>

#include "weft/base/format.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/data/local_cache.h"
#include "weft/job/model_record.h"
#include "weft/job/optimizer_choice.h"
#include "weft/job/prompt_input.h"
#include "weft/job/recall.h"
#include "weft/job/summary.h"
#include "weft/job/turn_tokens.h"
#include "weft/job/weight_storage.h"
#include "weft/report/caller.h"
#include "weft/report/progress.h"
#include "weft/settings/run_folder_name.h"
#include "weft/train/hub_resume.h"
#include "weft/train/loop.h"
#include "weft/train/method.h"
#include "weft/train/save_eval_schedule.h"

namespace weft::cli {
namespace {

std::string describe_rate(const Settings& settings, const Schedule& schedule) {
  std::string text = fmt::format("{} at {:g}, {} schedule", optimizer_title(settings),
                                 schedule.peak, settings.scheduler);
  if (schedule.end > 0 && schedule.end < schedule.peak) {
    text += fmt::format(" to {:g}", schedule.end);
  }
  if (schedule.warmup_steps > 0) {
    text += fmt::format(" after {} of warm-up", counted(schedule.warmup_steps, "step"));
  }
  if (schedule.has_plateau) {
    text += fmt::format(", with {} of decay", counted(schedule.decay_steps, "step"));
  }
  return text;
}

void summarize_plan(const Settings& settings, const RunState& plan, const MeshShape& mesh) {
  const int64_t examples = plan.data.examples;
  const Schedule& schedule = plan.schedule;
  const double epochs =
      std::ceil(100.0 * schedule.total_steps / divide_up(examples, plan.rows_per_step) /
                settings.num_iterations) /
      100;
  const int64_t rows = std::min(plan.rows_per_step, examples);
  const std::string batch = settings.objective == "grpo"
                                ? fmt::format("{} × {}", counted(rows, "prompt"),
                                              counted(settings.group_size(), "sample"))
                                : counted(rows, "row");
  summarize("steps",
            fmt::format("{}, with a batch size of {} ({} epoch{})",
                        format_count(schedule.total_steps), batch, epochs, epochs == 1 ? "" : "s"));
  summarize("", describe_rate(settings, schedule));
  if (const std::string times = SaveEvalSchedule(settings, plan).describe_evaluations();
      !times.empty()) {
    summarize("", "an evaluation " + times);
  }
  if (const int ranks = mesh.size(data_axes); plan.rows_per_step * settings.group_size() < ranks) {
    summarize("", fmt::format("dp × fsdp{} is {}, so some ranks have no row to work on",
                              mesh.size(Axis::ep) > 1 ? " × ep" : "", ranks));
  }
  if (schedule.warmup_steps >= schedule.total_steps) {
    log::warn("the run ends before its warm-up does. Lower --warmup_steps.");
  } else if (schedule.has_plateau && schedule.decay_start < schedule.warmup_steps) {
    log::warn("the decay starts before the warm-up ends. Lower --decay_steps or --warmup_steps.");
  } else if (schedule.decay_start + schedule.decay_steps > schedule.total_steps) {
    log::warn("the run ends before its decay does. Lower num_stable_steps, or leave it out.");
  }
}

void say_how_to_try(const Settings& settings, const ModelInput& model) {
  if (caller::exists()) return;
  // ./run passes its own name, since a checkout does not put `weft` on the PATH.
  const char* launcher = std::getenv("WEFT_LAUNCHER");
  const std::string program = shell_word(launcher != nullptr ? launcher : "weft");
  const std::string folder = shell_word(settings.output_dir);
  if (model.architecture().is_classifier() && model.has_adapter())
    log::info(
        "transformers does not load an adapter's head. Merge it first:  {} export {} FOLDER "
        "--merge",
        program, folder);
  if (model.text().has_tokenizer() && !model.architecture().is_classifier()) {
    log::info("Try it:  {} generate --model {} --prompt \"Hello\"", program, folder);
  } else {
    log::info("Try it:  {} eval --model {} --dataset {}", program, folder,
              shell_word(settings.dataset.front()));
  }
}

void say_finished(const Settings& settings, const RunState& state) {
  if (state.stopped_early > 0) {
    log::info(
        "This run stopped early, after step {}; nothing is changed. The model is in {}\nTo go on, "
        "pass a higher --early_stopping_patience. To start from scratch, pass --resume never.",
        format_count(state.progress.step), settings.output_dir);
    return;
  }
  log::info(
      "This run has finished its {}; nothing is changed. The model is in {}\n"
      "To extend it, pass --output_dir {} and a higher --{}{}. To start from scratch, pass "
      "--resume never.",
      counted(state.schedule.total_steps, "step"), settings.output_dir,
      shell_word(settings.output_dir), settings.max_steps ? "max_steps" : "num_train_epochs",
      warmup_advice(settings, state));
  if (settings.objective == "grpo")
    log::info(
        "weft compares only the names of rewards and tools, and does not notice edits to them.");
  if (const std::string advice = plateau_advice(settings, state); !advice.empty()) {
    log::info("{}.", advice);
  }
}

void say_how_it_ended(const Outcome& outcome, const Settings& settings, const ModelInput& model,
                      int64_t total_steps, double seconds) {
  if (outcome.ending == Ending::finished) {
    log::info("Done in {}. The {} is in {}", format_duration(seconds),
              model.has_adapter() ? "adapter" : "model", settings.output_dir);
    say_how_to_try(settings, model);
    return;
  }
  const bool signalled = outcome.ending == Ending::signalled;
  log::info("Stopped by {} after step {} of {}, in {}.{} The same command resumes the run{}.",
            signalled                ? "a signal"
            : caller::wants_a_stop() ? "the caller"
                                     : "training_time",
            format_count(outcome.step), format_count(total_steps), format_duration(seconds),
            signalled ? "" : fmt::format(" The model so far is in {}.", settings.output_dir),
            outcome.step == total_steps ? ", with the evaluation" : "");
  if (settings.resume == "never") log::info("Leave out --resume never to resume.");
}

/// Without a shared disk, the checkpoints are on whichever host was process 0.
void refuse_checkpoints_missing_on_rank_zero(const JobSetup& setup, const Settings& settings) {
  const int64_t here = newest_step_in(settings.output_dir);
  const Json first = setup.from_first("newest", settings.resume == "auto" ? here : INT64_MAX);
  if (setup.process_group().is_first() || here <= first) return;
  reject(
      "this host has {}/{}, which {} lacks.\nMake this host process 0, copy the folder there, or "
      "start from scratch with --resume never.",
      settings.output_dir, checkpoint_name(here), setup.process_group().name_of(0));
}

/// Refuses a model folder that has a newer checkpoint. Other commands use that checkpoint instead.
/// Training cannot: it needs its starting model for the whole run, and the checkpoint will be
/// deleted.
void refuse_outdated_model(const std::string& model) {
  const Path newest = newest_weights_in(model);
  if (newest == model) return;
  reject(
      "the model in {} is older than its checkpoint {}.\nFinish that run, or make a model of the "
      "checkpoint with `weft export {} FOLDER`.",
      model, newest.filename().string(), shell_word(model));
}

void record_eval_data(const Job& job, Start& start) {
  start.state.best_checkpoint.set_eval_data(job.eval,
                                            job.prompts ? job.prompts->prompts.digest() : "",
                                            job.settings, start.state.progress.step);
}

/// DPO is not checked, since it scores its pairs again for other weights.
void record_reference(const Job& job, Start& start) {
  const Settings& settings = job.settings;
  const bool has_teacher = !settings.teacher_model.empty();
  if (!job.reference || !(has_teacher || settings.keeps_reference())) return;
  const std::string before = std::exchange(start.state.reference_checksum, job.reference_checksum);
  if (before.empty() || before == job.reference_checksum || settings.resume_with_changes) return;
  reject(
      "the {} has other weights than when {} was saved.\nRestore them, pass --resume_with_changes "
      "to resume anyway, or --resume never to start from scratch.",
      has_teacher ? "teacher " + settings.teacher_model : "reference " + settings.ref_model,
      start.checkpoint);
}

void open_run_outputs(Settings& settings, RunOutputs& outputs, const Stopwatch& stopwatch) {
  outputs.output = std::make_shared<OutputFolder>(settings.output_dir);
  OutputFolder& output = *outputs.output;
  output.lock_if_present();
  check_output(settings, output);
  outputs.dashboards.emplace(settings, stopwatch);
  if (settings.push_to_hub) outputs.uploader = std::make_shared<Uploader>(settings);
  resume_from_hub(settings, output, outputs.uploader ? &outputs.uploader->repository() : nullptr);
}

/// If a signal stopped the run, a failed push is only a warning. This keeps the exit status that
/// tells a scheduler to restart the job.
void push_what_is_left(const RunOutputs& outputs, Ending ending) {
  // A run that ended because its callback failed is incomplete, so its model is not published.
  const bool has_model =
      ending == Ending::finished || (ending != Ending::signalled && !caller::has_failed());
  try {
    outputs.uploader->finish(has_model);
  } catch (const std::runtime_error& error) {
    const std::string message = fmt::format(
        "the push failed: {}\nEverything is saved in {}, and the same command pushes again.",
        error.what(), outputs.output->path().string());
    if (ending != Ending::signalled) throw std::runtime_error(message);
    log::warn("{}", message);
  }
  if (outputs.prune) outputs.prune();
}

Ending prepare_and_train(JobSetup& setup, Settings settings, RunOutputs& outputs,
                         const Stopwatch& stopwatch) {
  if (setup.process_group().is_first()) open_run_outputs(settings, outputs, stopwatch);
  const std::shared_ptr<OutputFolder>& output = outputs.output;
  refuse_checkpoints_missing_on_rank_zero(setup, settings);
  apply_recalled(setup.from_first("recalled", output ? recall_settings(settings) : Json()),
                 settings);
  const bool dtype_is_auto = settings.dtype == "auto";
  ModelInput model = open_model(setup, settings, Command::train);
  if (output && model.has_adapter()) refuse_to_replace_base(model.source(), output->path());
  summarize_frozen(settings, model.architecture());
  if (!settings.frozen_weights.empty() || settings.trainable_layers)
    require_trained_embedding(settings, model.architecture(), model.text().added_tokens());
  if (output) warn_of_unused_optimizer_settings(settings);

  Job job{Command::train, settings, model.files()};
  const bool has_chats = add_data(job, model);
  // Trim here too, since a long run may be killed before the trim at its end.
  LocalCache(settings.cache_dir).trim(settings.cache_limit.bytes);
  const std::unique_ptr<Method> method = make_method(job);
  job.settings.learning_rate = resolve_learning_rate(settings, model, *method);
  method->check_settings();
  std::optional<TaskEnvironment> task;
  if (output && job.generates()) task.emplace(job, model, setup.backend());
  summarize_mesh(job, model.architecture(), setup);
  check_job(setup, job, model);

  const Json own_tokens = output ? assume_saved_tokens(job.settings, model) : Json();
  Start start;
  if (output) start = choose_start(job, dtype_is_auto, model, *output, Verify::before_loading);
  settle_trainable_tokens(setup, job, model, own_tokens, has_chats, !start.checkpoint.empty());
  fit_job(setup, job, model, *method, !start.is_finished);
  if (output && !start.is_finished) {
    record_eval_data(job, start);
    summarize_plan(settings, start.state, mesh_of(settings, setup.process_group().size()));
  }
  const bool is_from_scratch = start.checkpoint.empty();
  if (output && is_from_scratch && !trains_in_place(model, output->path()))
    refuse_outdated_model(settings.model);
  if (outputs.uploader) outputs.uploader->begin(model, start.checkpoint);
  const bool needs_source =
      is_from_scratch ||
      (!start.is_finished && (model.has_adapter() || method->needs_starting_weights()));
  if (setup.from_first("needs source", needs_source) == true) add_weights(setup, job, model);
  if (output && is_from_scratch)
    start.state.model = identify_model(model, job.model.weights, settings);
  if (output) record_reference(job, start);
  if (!job.reference) job.reference_checksum = start.state.model.checksum;
  setup.hand_out(job);
  if (!output) return follow(setup, job);

  const auto train_from_start = [&](const char* key) -> Outcome {
    setup.from_first(key, start.to_json());
    if (start.is_finished) return {Ending::finished};
    RunFolder folder(outputs, job, model, start, has_chats);
    if (outputs.uploader) outputs.uploader->repository().create();
    return run_training(setup, job, start, &folder, task ? &*task : nullptr, stopwatch);
  };
  Outcome outcome = train_from_start("start");
  if (outcome.has_damaged_checkpoint) {
    start = choose_start(job, dtype_is_auto, model, *output, Verify::all);
    // The ranks are not prepared to start from scratch.
    if (start.checkpoint.empty())
      reject("no intact checkpoint fits this run.\nPass --resume never to start from scratch.");
    record_eval_data(job, start);
    record_reference(job, start);
    outcome = train_from_start("start again");
  }
  if (start.is_finished) {
    say_finished(settings, start.state);
    return Ending::finished;
  }
  print(outcome.profile);
  say_how_it_ended(outcome, settings, model, start.state.schedule.total_steps, stopwatch.seconds());
  return outcome.ending;
}

}  // namespace

void train(Settings settings) {
  Settings named = settings;
  name_the_run(named);
  caller::tell({{"output_dir", named.output_dir}});
  if (settings.prepare_only) {
    apply_recalled(recall_settings(named), settings);
    prepare(Command::train, std::move(settings));
    return;
  }
  const Stopwatch stopwatch;
  RunOutputs outputs;
  const Ending ending = run_job(Command::train, settings, [&](JobSetup& setup) {
    return prepare_and_train(setup, named, outputs, stopwatch);
  });
  if (outputs.uploader) push_what_is_left(outputs, ending);
  if (ending == Ending::signalled) throw StoppedBySignal();
}

}  // namespace weft::cli
