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
    const bool training = job.command == Command::train;
    if (training) run_updates(*decoder, job, [](const UpdateMetrics& /*update*/) {});
    if (job.eval.size() > 0) evaluate(*decoder, job);
    if (training) FinalModel::help_save(*decoder);
  });
}

}  // namespace weft::cli
