#include "weft/cli/commands.h"
#include "weft/mesh/launch.h"
#include "weft/train/evaluate.h"
#include "weft/train/final_model.h"
#include "weft/train/loop.h"

namespace weft::cli {

void worker() {
  run_as_worker([](Mesh& mesh) {
    const Job job = receive_job(mesh);
    const auto decoder = load_decoder(job, mesh);
    if (job.command == Command::train) {
      const FinalWeights weights(decoder->architecture(), job);
      run_updates(*decoder, job, [](const UpdateMetrics& /*update*/) {});
      weights.save(*decoder, {});
    }
    if (job.eval.size() > 0) evaluate(*decoder, job);
  });
}

}  // namespace weft::cli
