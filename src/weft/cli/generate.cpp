#include <set>

#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/cli/commands.h"
#include "weft/data/chat_encoding.h"
#include "weft/data/row_encoder.h"
#include "weft/generate/generation.h"
#include "weft/generate/sampler.h"
#include "weft/job/job.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/plan/fitting.h"

namespace weft::cli {
namespace {

std::vector<TokenId> encode_prompt(const Settings& settings, const ModelInput& model,
                                   bool as_chat) {
  const Tokenizer& tokenizer = model.text().tokenizer();
  std::vector<TokenId> ids;
  if (as_chat) {
    Json messages = Json::array();
    if (!settings.system_prompt.empty())
      messages.push_back(message("system", settings.system_prompt));
    messages.push_back(message("user", settings.prompt));
    ids = encode_chat_prompt(tokenizer, model.text().chat_template().render_prompt({messages}));
  } else if (settings.system_prompt.empty()) {
    ids = encode_plain_text(tokenizer, settings.prompt).ids;
  } else {
    reject("system_prompt needs a chat template. Put its text into --prompt instead.");
  }
  const Architecture& shape = model.architecture();
  if (ids.empty()) reject("the prompt has no tokens. Give --prompt some text.");
  if (std::ssize(ids) >= shape.context_length()) {
    reject("the prompt has {} tokens, and the context length of {} is {}.\nShorten the prompt.",
           ids.size(), settings.model, shape.context_length());
  }
  check_vocabulary(ids, tokenizer, shape.vocabulary);
  return ids;
}

std::set<int64_t> stop_tokens(const ModelInput& model, bool as_chat) {
  const std::vector<int64_t>& listed = model.stop_tokens();
  std::set<int64_t> tokens(listed.begin(), listed.end());
  if (const auto token = model.text().end_of_text()) tokens.insert(*token);
  if (as_chat) std::ranges::copy(model.text().end_tokens(), std::inserter(tokens, tokens.end()));
  return tokens;
}

Sampler make_sampler(const Settings& settings) {
  const double temperature = settings.temperature.value_or(settings.top_p < 1 ? 1 : 0);
  if (temperature == 0 && settings.top_p < 1) {
    log::warn("top_p has no effect at temperature 0, which takes the likeliest token.");
  }
  return {temperature, settings.top_p, RandomKey(settings.seed).fold("sample")};
}

}  // namespace

void generate(Settings settings) {
  if (settings.prompt.empty()) reject("no prompt is given. Pass --prompt with some text.");
  settings.model = checked_newest_weights_in(settings.model);
  announce(Command::generate, settings);
  const ModelInput model(settings, Command::generate);
  resolve_load_in_4bit(settings, model);
  avoid_unsafe_dtype(settings, model);
  const bool as_chat = settings.apply_chat_template ? *settings.apply_chat_template
                                                    : model.text().has_chat_template();
  const std::vector<TokenId> prompt = encode_prompt(settings, model, as_chat);
  const std::set<int64_t> stops = stop_tokens(model, as_chat);
  const Sampler sampler = make_sampler(settings);
  const int64_t positions = model.architecture().context_length();
  const int64_t limit = std::min(settings.max_new_tokens, positions - std::ssize(prompt));

  const Mesh mesh;
  settings.memory_limit.reset();  // In a training file, the limit is for one of many ranks.
  settings.offload = "none";
  // XLA would compile a new program for each sequence length.
  if (uses_tpus(settings)) log::info("note: weft generate computes on the TPU host's CPU.");
  const auto backend = open_backend(ProcessGroup({.on_gpus = usable_gpus(settings) > 0}));
  backend->resolve_dtype(settings);
  Job job{Command::generate, std::move(settings), model.files()};
  const RowSizes rows{std::ssize(prompt), static_cast<double>(prompt.size()), 1};
  job.budget = fit_to_memory({job.command, job.settings, model.architecture(), mesh.shape(),
                              Device::claimed(backend->hardware(), 1), rows},
                             backend->room(job.settings));
  job.model.weights = model.fetch_weights(Command::generate);
  const auto decoder = load_decoder(job, mesh, *backend);
  Generation sequence(*decoder, std::ssize(prompt) + limit);
  Tensor logits = [&] {
    const log::Activity activity("reading the prompt");
    return sequence.append(prompt);
  }();

  const Stopwatch stopwatch;
  StreamDecoder text(model.text().tokenizer(), prompt);
  int64_t count = 0;
  while (count < limit) {
    const TokenId token =
        sampler.pick({logits.data_ptr<float>(), logits.size(0) * size_t{1}}, count);
    if (stops.contains(token)) break;
    print(text.push(token));
    if (++count < limit) logits = sequence.append({&token, 1});
  }
  print(text.finish() + '\n');
  std::string ending =
      fmt::format("{} in {}", counted(count, "token"), format_duration(stopwatch.seconds()));
  if (count == job.settings.max_new_tokens) {
    ending += "; stopped by --max_new_tokens";
  } else if (count == limit) {
    ending += fmt::format("; stopped at the model's context length of {}", positions);
  }
  log::info("{}", ending);
}

}  // namespace weft::cli
