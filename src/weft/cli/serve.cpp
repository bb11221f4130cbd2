#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/signals.h"
#include "weft/cli/commands.h"
#include "weft/cli/generating.h"
#include "weft/job/job.h"
#include "weft/report/progress.h"
#include "weft/serve/http_server.h"

namespace weft::cli {
namespace {

GenerationSizes sizes_to_serve(const Settings& settings, const Architecture& model) {
  // The cache has room for a full batch of this length, where memory allows.
  constexpr int64_t usual_length = 2048;
  const int64_t context = model.context_length();
  if (settings.max_model_len > context)
    reject("max_model_len is {}, and the model's context length is {}. Pass at most that.",
           *settings.max_model_len, context);
  const int64_t longest = settings.max_model_len.value_or(std::min(context, usual_length));
  return {.count = INT32_MAX,
          .longest = longest,
          .mean = static_cast<double>(std::min(longest, usual_length)),
          .longest_prompt = longest - 1,
          .longest_wanted = settings.max_model_len.value_or(context)};
}

}  // namespace

void serve(Settings settings) {
  if (settings.served_model_name.empty()) settings.served_model_name = settings.model;
  settings.temperature = settings.temperature.value_or(1);
  std::optional<HttpServer> server;
  const auto prepare = [&](Job& job, const ModelInput& model) {
    model.text().has_chat_template();  // reports a missing tokenizer or a broken template now
    const char* key = std::getenv(api_key_variable);
    if (placement_of(settings, Command::serve).process == 0)
      server.emplace(settings.host, static_cast<int>(settings.port), key != nullptr ? key : "");
    return sizes_to_serve(job.settings, model.architecture());
  };
  const auto run = [&](Decoder& decoder, const Job& job, const ModelInput& model) {
    MeshEngine engine(decoder, job.budget.execution.engine, usable_tokens_of(model));
    Api api(engine, job.settings, model);
    note_stop_signals(Reply::none);
    summarize("server",
              fmt::format("the model {}, {}; a prompt and its answer may have {}",
                          Json(settings.served_model_name).dump(),
                          server->needs_key() ? "with an API key" : "for this machine only",
                          counted(engine.limits().longest, "token")));
    print(server->url() + '\n');
    server->serve(api);
    engine.finish();
  };
  run_generation(Command::serve, settings, {prepare, run});
}

}  // namespace weft::cli
