#include "weft/job/job.h"

#include <ranges>

#include "weft/base/log.h"
#include "weft/job/computing.h"
#include "weft/job/frozen_models.h"
#include "weft/job/sharding.h"
#include "weft/job/weight_storage.h"
#include "weft/model/config_reader.h"
#include "weft/model/weight_format.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

std::unique_ptr<Decoder> make_decoder(const Architecture& model, const Job& job, Command command,
                                      const Mesh& mesh, const Backend& backend) {
  const Settings& settings = job.settings;
  const Kernels& kernels = backend.prepare_kernels(
      settings, job.model.architecture(), mesh,
      {.limit = job.budget.limit - job.budget.program, .state = job.budget.state});
  DecoderOptions options{computation_of(settings), weight_storage_of(settings, model, command),
                         Sharding(settings, model).storage()};
  options.computation.keeps_matmul_inputs = job.budget.execution.keeps_matmul_inputs;
  options.weight_storage.copies_to_bfloat16 = job.budget.execution.keeps_bfloat16_weights;
  options.weight_storage.on_host = job.budget.execution.offload == Offload::all;
  return std::make_unique<Decoder>(model, mesh, kernels, options);
}

/// Initializes the trainable token rows that the adapter's file lacks from the base model's rows.
void start_token_rows(const Parameter& rows, const Adapter& adapter, const StoredWeights& base,
                      const std::optional<StoredWeights>& own) {
  const std::string& name = rows.stored.name;
  const std::string module = name.substr(0, name.rfind(token_rows_suffix));
  const std::vector<int64_t>& ids = adapter.tokens.at(module);
  const int64_t brought = own && own->has(name) ? own->find(name).shape.front() : 0;
  rows.edit([&](const Parameter& part) {
    for (int64_t row = brought; row < std::ssize(ids); ++row) {
      Piece start = base.read(module + ".weight", {ids[row], ids[row] + 1});
      start.box.front() = {row, row + 1};
      const Tensor target = Piece{part.box, part.value}.within(start.box);
      if (target.defined()) target.copy_(start.within(part.box));
    }
  });
}

/// Sets DoRA's magnitudes to the row norms of the base's weights, as the model stores them, so that
/// a new adapter changes nothing.
void start_magnitudes(const Decoder& decoder, const ModelFiles& files,
                      const std::optional<StoredWeights>& source) {
  std::map<std::string, Parameter> by_name;
  for (const Parameter& parameter : decoder.parameters())
    by_name.emplace(parameter.stored.name, parameter);
  for (const std::string& module : decoder.architecture().adapter.modules | std::views::keys) {
    const Parameter& magnitude = by_name.at(module + dora_magnitude_suffix);
    const Parameter& weight = by_name.at(module + ".weight");
    const StoredTensor& stored = weight.stored;
    const Range own = magnitude.box.front();
    if (own.empty()) continue;
    const ReadRows read = [&](Range rows) {
      return source ? source->read(stored.name, rows).values : draw_rows(stored, rows, files.seed);
    };
    const Range rows = stored.transposed ? Range{0, stored.shape.front()} : own;
    const bool is_quantized_on_loading =
        weight.format != nullptr &&
        decoder.architecture().quantization.format_of(stored) != weight.format;
    Tensor values = is_quantized_on_loading
                        ? weight.format->round_trip(stored, rows, cpu_kernels(), read)
                        : read(rows);
    if (weight.format == nullptr) values = values.to(decoder.compute_type()).to(at::kFloat);
    magnitude.value.copy_(
        (stored.transposed ? rows_of(values.t(), own) : values).square().sum(1).sqrt());
  }
}

std::unique_ptr<Decoder> load_model(const ModelFiles& files, const Job& job, Command command,
                                    const Mesh& mesh, const Backend& backend) {
  const log::Activity activity(files.weights ? "loading the weights" : "initializing the weights");
  Architecture model = files.architecture();
  backend.check_model(model);  // A reference model has not been checked before.
  std::optional<StoredWeights> source;
  if (files.weights) {
    source.emplace(*files.weights, read_architecture({files.source_config, "config.json"}),
                   files.interleaved_rotary);
    model.adapter.base_type = source->type_of_matrices();
  }
  model.quantization.found =
      source && backend.supports_quantized_weights() ? source->formats() : WeightFormats();
  // Mixed-precision training rounds to nearest in each pass. DPO's reference must equal the model,
  // so such a job loads without stochastic rounding.
  std::optional<uint64_t> rounding_seed;
  if (job.command != Command::train || job.settings.param_dtype == "bfloat16")
    rounding_seed = files.seed;
  auto decoder = make_decoder(model, job, command, mesh, backend);
  source ? source->load_into(*decoder, rounding_seed) : decoder->initialize(files.seed);
  std::optional<StoredWeights> adapter;
  if (files.adapter_weights) {
    adapter = StoredWeights::of_adapter(*files.adapter_weights, model);
    adapter->load_into(*decoder, rounding_seed);
  }
  for (const Parameter& parameter : decoder->parameters()) {
    const std::string& name = parameter.stored.name;
    const bool is_new_head = model.is_classifier() && name == model.names.head + ".weight" &&
                             source && !source->has(name);
    if ((parameter.stored.role == Role::lora || is_new_head) && !adapter)
      initialize(parameter, job.settings.seed);
    if (parameter.stored.role == Role::token_rows && source)
      start_token_rows(parameter, model.adapter, *source, adapter);
  }
  if (model.adapter.is_dora && !adapter) start_magnitudes(*decoder, files, source);
  return decoder;
}

}  // namespace

std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh,
                                          const Backend& backend) {
  return make_decoder(job.model.architecture(), job, job.command, mesh, backend);
}

std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, const Backend& backend) {
  return load_model(job.model, job, job.command, mesh, backend);
}

std::unique_ptr<Decoder> load_reference_model(const Job& job, const Mesh& mesh,
                                              const Backend& backend) {
  const ModelFiles& files = job.reference ? *job.reference : job.model;
  Job own = job;
  own.settings =
      frozen_settings(job.settings, files, /*is_reference=*/job.settings.teacher_model.empty());
  if (!backend.supports_quantized_weights()) own.settings.load_in_4bit = false;
  return load_model(files, own, Command::eval, mesh, backend);
}

std::unique_ptr<Decoder> load_reward_model(const ModelFiles& files, const Job& job,
                                           const Backend& backend) {
  Job own = job;
  own.settings = frozen_settings(job.settings, files, /*is_reference=*/false);
  return load_model(files, own, Command::eval, Mesh(), backend);
}

}  // namespace weft
