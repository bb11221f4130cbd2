#include "weft/train/job.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include "weft/base/log.h"
#include "weft/kernels/device.h"
#include "weft/mesh/launch.h"
#include "weft/model/config_reader.h"
#include "weft/store/stored_weights.h"
#include "weft/train/inputs.h"

namespace weft {
namespace {

Examples receive_examples(Mesh& mesh) {
  Tensors tensors = Examples().to_tensors();
  for (Tensor& tensor : tensors) tensor = mesh.broadcast(tensor);
  return Examples::from_tensors(tensors);
}

}  // namespace

void send_job(Mesh& mesh, const Job& job) {
  if (mesh.size() == 1) return;
  // CBOR, unlike JSON, takes paths that are not UTF-8.
  const Json header = {{"command", job.command},
                       {"settings", to_json(job.settings, job.command)},
                       {"config", job.config},
                       {"weights", job.weights ? Json(job.weights->string()) : Json()}};
  mesh.broadcast(at::tensor(Json::to_cbor(header), at::kByte));
  for (const Examples* examples : {&job.train, &job.eval}) {
    for (const Tensor& tensor : examples->to_tensors()) mesh.broadcast(tensor);
  }
}

Job receive_job(Mesh& mesh) {
  const Tensor bytes = mesh.broadcast(at::empty({0}, at::kByte));
  const uint8_t* first = bytes.data_ptr<uint8_t>();
  const Json header = Json::from_cbor(first, first + bytes.numel());
  Job job{header["command"], settings_from_json(header["settings"]), header["config"]};
  if (header["weights"].is_string()) job.weights = header["weights"].get<std::string>();
  job.train = receive_examples(mesh);
  job.eval = receive_examples(mesh);
  return job;
}

std::unique_ptr<Decoder> load_decoder(const Job& job, Mesh& mesh) {
  const log::Activity activity(job.weights ? "loading the weights" : "drawing the weights");
  prepare_cpu(threads_per_rank(mesh.size()));
  const DecoderOptions options{compute_type(job.settings), job.command == Command::train};
  auto decoder = std::make_unique<Decoder>(read_architecture({job.config, "config.json"}), mesh,
                                           cpu_kernels(), options);
  if (job.weights) {
    StoredWeights(*job.weights, decoder->architecture()).load_into(*decoder);
  } else {
    decoder->initialize(job.settings.seed);
  }
  return decoder;
}

PassOptions pass_options(const Settings& settings) {
  const PassOptions automatic;
  return {.loss_chunk = settings.loss_chunk.value_or(automatic.loss_chunk),
          .recompute = settings.gradient_checkpointing.value_or(automatic.recompute)};
}

}  // namespace weft
