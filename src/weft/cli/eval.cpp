#include <cmath>

#include "weft/cli/commands.h"
#include "weft/mesh/launch.h"
#include "weft/train/evaluate.h"
#include "weft/train/summary.h"

namespace weft::cli {

void eval(Settings settings) {
  announce(Command::eval, settings);
  const ModelInput model(settings);
  summarize_model(model);
  settings.max_length = resolve_max_length(settings, model.architecture());
  Dataset data =
      read_split(settings, model, settings.eval_dataset.empty() ? Split::train : Split::eval);
  summarize_data("data", data, settings);
  summarize_mesh(settings);

  const Job job{.command = Command::eval,
                .settings = settings,
                .config = model.config(),
                .weights = model.fetch_weights(Command::eval),
                .eval = std::move(data.examples)};
  Evaluation result{};
  run_as_first_rank(static_cast<int>(settings.nproc), [&](Mesh& mesh) {
    send_job(mesh, job);
    result = evaluate(*load_decoder(job, mesh), job);
  });
  if (!std::isfinite(result.loss)) fail("the loss is {}. Check the model's weights.", result.loss);
  print(result.to_json().dump() + '\n');
}

}  // namespace weft::cli
