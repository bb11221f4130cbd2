#include "weft/cli/ranks.h"

#include <unistd.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/job/data_summary.h"
#include "weft/job/model_record.h"
#include "weft/job/sharding.h"
#include "weft/job/summary.h"
#include "weft/plan/fitting.h"
#include "weft/plan/static_shapes.h"
#include "weft/train/evaluate.h"

namespace weft::cli {
namespace {

/// Compares the tokens of a sample text, since different tokenizer files may give the same tokens.
bool tokenize_alike(const ModelText& first, const ModelText& second) {
  if (!first.has_tokenizer() || !second.has_tokenizer()) return true;
  constexpr std::string_view sample = "The quick brown fox, 1234 é 日本語:\n  return x;";
  return first.tokenizer().encode_ids(sample, false) ==
         second.tokenizer().encode_ids(sample, false);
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
  summarize_model(model);
  setup.compare_config(model.config());
  settings.max_length = resolve_max_length(settings, model);
  setup.backend().resolve_dtype(settings);
  return model;
}

bool add_data(Job& job, const ModelInput& model) {
  const DataInput data(job.settings, model, job.command);
  const bool trains = job.command == Command::train;
  const Examples train = trains ? in_rows(data.train, job.settings) : data.train.examples;
  summarize_data("data", data.train, train, job.settings);
  if (trains) {
    job.train = train;
    job.kept_from_training = data.train.kept_from_training;
    check_template(data.train, model.text());
  }
  job.eval = in_rows(data.eval, job.settings);
  summarize_data(train.size() > 0 ? "eval" : "data", data.eval, job.eval, job.settings);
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
    const bool has_dropout =
        trains && model.architecture().adapter.dropout > 0 && method.uses_lora_dropout();
    const PrefixSharing sharing =
        has_dropout || device.is_tpu ? PrefixSharing() : PrefixSharing(model.architecture());
    const Settings& settings = job.settings;
    const auto sizes_of = [&](const Examples& examples, int64_t per_step, bool is_shuffled) {
      // A row that is alone in its micro-batch shares only within itself.
      return RowSizes::of(examples, sharing, settings.micro_batch_size == 1 ? 1 : per_step,
                          is_shuffled);
    };
    const RowSizes eval = sizes_of(job.eval, job.eval.rows(), /*is_shuffled=*/true);
    const int64_t per_step = settings.total_batch_size * settings.gradient_accumulation_steps;
    Workload work{job.command,
                  settings,
                  model.architecture(),
                  mesh,
                  device,
                  trains ? sizes_of(job.train, per_step, settings.shuffle) : eval,
                  trains ? eval : RowSizes()};
    work.device.add_what_is_allocated();
    job.budget = fit_to_memory(work, setup.backend().room(job.settings));
    if (work.device.is_tpu)
      choose_static_shape(work, trains ? job.train : job.eval, job.budget.execution);
  }
  job.budget = budget_from_json(setup.from_first("fit", budget_to_json(job.budget)));
}

void add_weights(const JobSetup& setup, Job& job, const ModelInput& model) {
  job.model.weights = model.fetch_weights(job.command);
  setup.compare_weights(job.model, model, "model");
  if (job.settings.ref_model.empty()) return;
  const ModelInput reference = open_reference(job.settings, model);
  ModelFiles files = reference.files();
  files.weights = reference.fetch_weights(Command::train);
  setup.compare_weights(files, reference, "reference");
  if (setup.process_group().is_first())
    job.reference_checksum = identify_model(reference, files.weights, {}).checksum;
  job.reference = std::move(files);
}

ModelInput open_reference(const Settings& settings, const ModelInput& model) {
  Settings own;
  own.model = settings.ref_model;
  own.add_tokens = settings.add_tokens;
  own.add_special_tokens = settings.add_special_tokens;
  own.max_length = settings.max_length;
  own.seed = settings.seed;
  // If the reference is the model that the earlier run started from, open it as that run did.
  const auto run = recorded_run(settings.model);
  bool may_be_drawn = false;
  if (const Settings earlier = run ? recorded_settings(settings.model, *run) : Settings();
      earlier.model == own.model) {
    own = earlier;
    may_be_drawn = true;
    if (!run->model.commit.empty()) own.model_revision = run->model.commit;
  }
  try {
    ModelInput reference(own, Command::eval);
    const Architecture& shape = reference.architecture();
    if (!reference.source().has_weights() && !may_be_drawn) reject("it has no weights.");
    if (!tokenize_alike(reference.text(), model.text()))
      reject("its tokenizer is not the model's.");
    if (shape.vocabulary < model.architecture().vocabulary) {
      reject("it has {}, and the model {}.", counted(shape.vocabulary, "token"),
             format_count(model.architecture().vocabulary));
    }
    if (shape.has_learned_positions() && shape.positions < settings.max_length) {
      reject("it has learned only {}. Lower --max_length.", counted(shape.positions, "position"));
    }
    return reference;
  } catch (const InputError& error) {
    reject("the reference {} cannot be used: {}\nPass --ref_model to use another.",
           settings.ref_model, error.what());
  }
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
    const Start start = Start::from_json(setup.from_first("start", {}));
    return start.is_finished ? Ending::finished
                             : run_training(setup, job, start, nullptr, {}).ending;
  }
  const Mesh mesh = setup.make_mesh(job.settings);
  load_and_evaluate(job, *make_method(job), mesh, setup.backend());
  return Ending::finished;
}

}  // namespace weft::cli
