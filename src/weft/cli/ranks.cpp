#include "weft/cli/ranks.h"

#include <csignal>
#include <unistd.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/signals.h"
#include "weft/cli/commands.h"
#include "weft/job/data_summary.h"
#include "weft/job/frozen_models.h"
#include "weft/job/model_record.h"
#include "weft/job/objective_choice.h"
#include "weft/job/prompt_input.h"
#include "weft/job/sharding.h"
#include "weft/job/summary.h"
#include "weft/plan/fitting.h"
#include "weft/plan/static_shapes.h"
#include "weft/report/progress.h"
#include "weft/train/evaluate.h"

namespace weft::cli {
namespace {

/// For the plan of a job that computes no loss.
constexpr RowSizes no_rows{.longest = 1, .mean = 1};

void choose_best_by_reward(EvalSettings& settings) {
  if (settings.metric_for_best_model == "reward") return;
  if (settings.metric_for_best_model != "loss" || settings.greater_is_better == false) {
    reject(
        "the best checkpoint would be chosen by {}, and the evaluation has only rewards.\nPass "
        "--metric_for_best_model reward.",
        settings.metric_for_best_model);
  }
  settings.metric_for_best_model = "reward";
  summarize("", "the best checkpoint is the one with the highest reward");
}

}  // namespace

Ending run_job(Command command, const Settings& settings,
               const std::function<Ending(JobSetup&)>& body) {
  const Placement placement = placement_of(settings, command);
  if (placement.process == 0) announce(command, settings);
  if (placement.process == 0 && !settings.num_processes && leaves_slurm_tasks_idle(placement)) {
    log::warn("Slurm has allocated more than this job uses. Put srun before the command.");
  }
  Ending ending{};
  run_on_all_ranks({placement, settings.timeout.seconds, std::string(name_of(command))},
                   [&](ProcessGroup& process_group) {
                     JobSetup setup(process_group, command, &settings);
                     mesh_of(settings, process_group.size());
                     check_partition_rules(settings);
                     ending = setup.prepares() ? body(setup) : follow(setup, setup.receive());
                   });
  return ending;
}

void worker() {
  const Launch launch = become_worker();
  run_on_all_ranks(launch, [&](ProcessGroup& process_group) {
    if (launch.command == name_of(Command::doctor)) {
      examine(process_group);
    } else {
      const JobSetup setup(process_group, {}, nullptr);
      follow(setup, setup.receive());
    }
  });
  _exit(0);
}

ModelInput open_model(const JobSetup& setup, Settings& settings, Command command) {
  // A server outlives the day, and only rank 0 renders its chats.
  if (command != Command::serve)
    settings.chat_template_time = setup.from_first("time", resolve_template_time(settings));
  ModelInput model(settings, command);
  resolve_load_in_4bit(settings, model);
  avoid_unsafe_dtype(settings, model);
  if (settings.load_in_4bit == true && !setup.backend().supports_quantized_weights()) {
    reject(
        "{} was trained over NF4 weights, which TPUs do not have.\nMerge it by `weft export "
        "--merge`, or pass --load_in_4bit false for the exact weights.",
        settings.model);
  }
  setup.backend().check_model(model.architecture());
  if (!settings.answers_one_user(command)) summarize_model(model);
  setup.compare_config(model.config());
  if (!settings.answers_one_user(command))
    settings.max_length = resolve_max_length(settings, model);
  setup.backend().resolve_dtype(settings);
  choose_objective(settings, model, command);
  return model;
}

bool add_data(Job& job, ModelInput& model) {
  Settings& settings = job.settings;
  const bool trains = job.command == Command::train;
  const bool only_prompts = job.command == Command::generate;
  const bool has_prompts = only_prompts || job.evaluates_rewards();
  // Which rows are held out is known only from their tokens.
  const bool holds_out = settings.eval_split > 0;
  if (has_prompts && !holds_out)
    job.prompts = std::make_shared<PromptInput>(settings, model, job.command);
  const bool may_have_loss = !only_prompts && settings.objective != "grpo";
  const bool has_loss = may_have_loss && (!job.prompts || job.prompts->have_answers ||
                                          settings.objective == "distill");
  if (may_have_loss && !has_loss)
    summarize("", "they have no answers, so there is no loss to evaluate");
  if (!has_loss && !trains) settings.ref_model.clear();
  if (!has_loss && !trains && !holds_out) return false;

  const DataInput data(settings, model, job.command, has_loss);
  if (has_prompts && holds_out)
    job.prompts = std::make_shared<PromptInput>(settings, model, job.command, &data.eval.examples);
  if (!has_loss && !trains) return false;
  if (!has_loss && has_prompts) choose_best_by_reward(settings);
  settle_objective(settings, model, data, job.command);
  job.model = model.files();
  const Examples train = trains ? in_rows(data.train, settings) : data.train.examples;
  summarize_data("data", data.train, train, settings);
  if (trains) {
    job.train = train;
    job.kept_from_training = data.train.kept_from_training;
    check_template(data.train, model.text());
  }
  if (!has_loss) return data.train.has_chats();
  job.eval = in_rows(data.eval, settings);
  summarize_data(train.size() > 0 ? "eval" : "data", data.eval, job.eval, settings);
  return data.train.has_chats();
}

void check_job(const JobSetup& setup, const Job& job, const ModelInput& model) {
  setup.compare_data(job);
  const MeshShape mesh = mesh_of(job.settings, setup.process_group().size());
  const Sharding sharding(job.settings, model.architecture());
  if (setup.process_group().is_first()) report_sharding(sharding, mesh, job.settings, job.command);
}

void fit_job(const JobSetup& setup, Job& job, const ModelInput& model, const Method& method,
             bool computes) {
  if (setup.process_group().is_first() && computes) {
    const MeshShape mesh = mesh_of(job.settings, setup.process_group().size());
    const bool trains = job.command == Command::train;
    const Device device = Device::claimed(setup.hardware(), mesh.ranks());
    // Each example has its own dropout mask, and a compiled step has no room for other shapes.
    PrefixSharing sharing = (trains && method.has_random_noise()) || device.is_tpu
                                ? PrefixSharing()
                                : PrefixSharing(model.architecture());
    const Settings& settings = job.settings;
    const std::vector<FrozenModel> frozen = frozen_models(settings, model);
    for (const FrozenModel& other : frozen) {
      if (other.use == FrozenModel::Use::teacher)
        sharing = sharing.limited_by(PrefixSharing(other.model));
    }
    const auto sizes_of = [&](const Examples& examples, int64_t per_step, bool is_shuffled) {
      // A row that is alone in its micro-batch shares only within itself.
      return RowSizes::of(examples, sharing, settings.micro_batch_size == 1 ? 1 : per_step,
                          is_shuffled);
    };
    const RowSizes eval = sizes_of(job.eval, job.eval.rows(), /*is_shuffled=*/true);
    Workload work{job.command,
                  settings,
                  model.architecture(),
                  mesh,
                  device,
                  trains ? sizes_of(job.train, settings.rows_per_step(), settings.shuffle) : eval,
                  trains ? eval : RowSizes()};
    work.frozen = frozen;
    if (job.prompts)
      work.generated =
          GenerationSizes::of(job.prompts->prompts, for_evaluation(settings), work.model);
    work.add_method(sharing.is_on() && settings.micro_batch_size != 1);
    if (work.rows.count == 0) work.rows = no_rows;
    work.device.add_what_is_allocated();
    job.budget = fit_to_memory(work, setup.backend().room(job.settings));
    if (work.device.is_tpu)
      choose_static_shape(work, trains ? job.train : job.eval, job.budget.execution);
  }
  job.budget = budget_from_json(setup.from_first("fit", budget_to_json(job.budget)));
}

void fit_generation(const JobSetup& setup, Job& job, const ModelInput& model,
                    const GenerationSizes& sizes) {
  if (setup.process_group().is_first()) {
    const MeshShape mesh = mesh_of(job.settings, setup.process_group().size());
    Workload work{job.command,
                  job.settings,
                  model.architecture(),
                  mesh,
                  Device::claimed(setup.hardware(), mesh.ranks()),
                  no_rows,
                  {},
                  sizes};
    work.device.add_what_is_allocated();
    job.budget = fit_to_memory(work, setup.backend().room(job.settings));
  }
  job.budget = budget_from_json(setup.from_first("fit", budget_to_json(job.budget)));
}

void add_weights(const JobSetup& setup, Job& job, const ModelInput& model) {
  job.model.weights = model.fetch_weights(job.command);
  setup.compare_weights(job.model, model, "model");
  const std::optional<ModelInput> other = open_reference(job.settings, model);
  if (!other) return;
  const ModelInput& reference = *other;
  ModelFiles files = reference_files(reference, job.settings, model);
  files.weights = reference.fetch_weights(Command::train);
  setup.compare_weights(files, reference, "reference");
  if (setup.process_group().is_first())
    job.reference_checksum = identify_model(reference, files.weights, {}).checksum;
  job.reference = std::move(files);
}

void report_sharding(const Sharding& sharding, const MeshShape& mesh, const Settings& settings,
                     Command command) {
  sharding.warn();
  if (!settings.print_sharding) return;
  std::string table = sharding.table(mesh);
  if (command == Command::train || (command == Command::plan && !settings.json)) {
    print(table);
  } else {  // standard output is reserved for the JSON result
    table.pop_back();
    log::write(log::Level::info, table);
  }
}

Ending follow(const JobSetup& setup, const Job& job) {
  if (job.command == Command::train) {
    for (const char* key : {"start", "start again"}) {
      const Start start = Start::from_json(setup.from_first(key, {}));
      if (start.is_finished) break;
      const Outcome outcome = run_training(setup, job, start, nullptr, nullptr, {});
      if (!outcome.has_damaged_checkpoint) return outcome.ending;
    }
    return Ending::finished;
  }
  const Mesh mesh = setup.make_mesh(job.settings);
  if (job.command == Command::chat) std::signal(SIGINT, SIG_IGN);     // Ctrl-C ends only an answer.
  if (job.command == Command::serve) note_stop_signals(Reply::none);  // Rank 0 ends the job.
  try {
    if (only_generates(job.command)) {
      follow_engine(*load_decoder(job, mesh, setup.backend()));
    } else {
      load_and_evaluate(job, *make_method(job), nullptr, mesh, setup.backend());
    }
  } catch (const UserCodeError&) {  // NOLINT(bugprone-empty-catch): rank 0 reports it
  }
  return Ending::finished;
}

}  // namespace weft::cli
