#include "weft/train/job.h"

#include "weft/base/log.h"
#include "weft/kernels/device.h"
#include "weft/model/config_reader.h"
#include "weft/store/stored_weights.h"
#include "weft/train/computing.h"
#include "weft/train/keeping.h"
#include "weft/train/sharding.h"

namespace weft {

std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, int threads) {
  prepare_cpu(threads);
  const Architecture model = read_architecture({job.config, "config.json"});
  const DecoderOptions options{computation_of(job.settings),
                               keeping_of(job.settings, model, job.command),
                               Sharding(job.settings, model).storage()};
  return std::make_unique<Decoder>(model, mesh, cpu_kernels(), options);
}

std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, int threads) {
  const log::Activity activity(job.weights ? "loading the weights" : "drawing the weights");
  auto decoder = allocate_decoder(job, mesh, threads);
  if (job.weights) {
    Architecture stored = decoder->architecture();
    stored.vocabulary = job.stored_vocabulary;
    StoredWeights(*job.weights, stored, job.settings.interleaved_rotary).load_into(*decoder);
  } else {
    decoder->initialize(job.settings.seed);
  }
  return decoder;
}

}  // namespace weft
