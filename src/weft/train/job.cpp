#include "weft/train/job.h"

#include "weft/base/log.h"
#include "weft/model/config_reader.h"
#include "weft/store/stored_weights.h"
#include "weft/train/computing.h"
#include "weft/train/devices.h"
#include "weft/train/keeping.h"
#include "weft/train/sharding.h"

namespace weft {
namespace {

std::unique_ptr<Decoder> make_decoder(const Architecture& model, const Job& job, Command command,
                                      const Mesh& mesh, int threads) {
  const Settings& settings = job.settings;
  const Kernels& kernels = prepare_kernels(job, mesh, threads);
  DecoderOptions options{computation_of(settings), keeping_of(settings, model, command),
                         Sharding(settings, model).storage()};
  options.computation.keeps_matmul_inputs = job.fit.pace.keeps_matmul_inputs;
  options.keeping.copies_to_bfloat16 = job.fit.pace.keeps_bfloat16_weights;
  options.keeping.on_host = job.fit.pace.offload == Offload::all;
  return std::make_unique<Decoder>(model, mesh, kernels, options);
}

std::unique_ptr<Decoder> load_model(const ModelFiles& files, const Job& job, Command command,
                                    const Mesh& mesh, int threads) {
  const log::Activity activity(files.weights ? "loading the weights" : "drawing the weights");
  Architecture model = files.architecture();
  std::optional<StoredWeights> source;
  if (files.weights) {
    source.emplace(*files.weights, read_architecture({files.source_config, "config.json"}),
                   files.interleaved_rotary);
    model.adapter.base_type = source->type_of_matrices();
  }
  auto decoder = make_decoder(model, job, command, mesh, threads);
  source ? source->load_into(*decoder) : decoder->initialize(files.seed);
  if (files.adapter_weights) {
    StoredWeights::of_adapter(*files.adapter_weights).load_into(*decoder);
    return decoder;
  }
  for (const Parameter& parameter : decoder->parameters()) {
    if (parameter.stored.role == Role::factor) initialize(parameter, job.settings.seed);
  }
  return decoder;
}

}  // namespace

std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, int threads) {
  return make_decoder(job.model.architecture(), job, job.command, mesh, threads);
}

std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, int threads) {
  return load_model(job.model, job, job.command, mesh, threads);
}

std::unique_ptr<Decoder> load_reference_model(const Job& job, const Mesh& mesh, int threads) {
  return load_model(job.reference.value_or(job.model), job, Command::eval, mesh, threads);
}

}  // namespace weft
