#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/cli/commands.h"
#include "weft/cli/generating.h"
#include "weft/cli/ranks.h"
#include "weft/job/prompt_input.h"
#include "weft/report/caller.h"

namespace weft::cli {
namespace {

void answer_prompt(const Settings& settings) {
  Prompt prompt;
  const auto prepare = [&](Job& job, const ModelInput& model) {
    const Architecture& shape = model.architecture();
    const PromptEncoder encoder(model.text(), job.settings, shape);
    prompt = encoder.from_text(settings.prompt, model.text().has_chat_template());
    encoder.check_length(prompt, "Shorten the prompt.");
    return GenerationSizes::of(1, std::ssize(prompt.ids), settings, shape);
  };
  const auto run = [&](Completer& completer, const Job& job, const ModelInput& /*model*/) {
    const Stopwatch stopwatch;
    const std::vector<Completion> samples = completer.complete(prompt, print).samples;
    print("\n");
    Names texts;
    std::ranges::transform(samples, std::back_inserter(texts), &Completion::text);
    caller::tell({{"samples", texts}});
    for (size_t index = 1; index < samples.size(); ++index)
      print(fmt::format("\n--- sample {} ---\n{}\n", index + 1, samples[index].text));
    const auto cut = std::ranges::find(samples, Finish::length, &Completion::finish);
    log::info("{} in {}{}", counted(completer.tokens(), "token"),
              format_duration(stopwatch.seconds()),
              cut != samples.end() ? "; " + describe_limit(*cut, job) : "");
  };
  run_generation(Command::generate, settings, {prepare, with_completer(run)});
}

std::string line_for(const Completion& sample, const Json& columns, bool has_tokenizer) {
  Json own = {{"completion", has_tokenizer ? Json(sample.text) : Json()}};
  own.update(sample.fields());
  Json line = Json::object();
  for (const auto& [name, value] : columns.items()) {
    std::string free = name;
    while (own.contains(free) || (free != name && columns.contains(free)))
      free.insert(0, "original_");
    line[free] = value;
  }
  line.update(own);
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

void answer_rows(const Settings& settings) {
  const auto prepare = [](Job& job, ModelInput& model) {
    add_data(job, model);
    return GenerationSizes::of(job.prompts->prompts, job.settings, model.architecture());
  };
  const auto run = [](Completer& completer, const Job& job, const ModelInput& model) {
    const Stopwatch stopwatch;
    const bool has_tokenizer = model.text().has_tokenizer();
    int64_t count = 0;
    int64_t cut = 0;
    completer.complete_all(job.prompts->prompts, [&](const Completed& completed) {
      std::string lines;
      for (const Completion& sample : completed.samples) {
        lines += line_for(sample, completed.prompt.columns, has_tokenizer);
        ++count;
        cut += sample.finish == Finish::length ? 1 : 0;
      }
      log::above_activity([&] { print(lines); });
    });
    const double seconds = stopwatch.seconds();
    log::info("{} with {} in {} ({} tokens/s){}", counted(count, "sample"),
              counted(completer.tokens(), "token"), format_duration(seconds),
              format_count(std::llround(completer.tokens() / seconds)),
              cut > 0 ? fmt::format("; {} reached the token limit", format_count(cut)) : "");
  };
  run_generation(Command::generate, settings, {prepare, with_completer(run)});
}

}  // namespace

void generate(Settings settings) {  // NOLINT(performance-unnecessary-value-param): as every command
  if (settings.prompt.empty() && settings.dataset.empty() && settings.eval_dataset.empty())
    reject(
        "no prompt is given. Pass --prompt with some text, or --dataset with a file of prompts.");
  settings.prompt.empty() ? answer_rows(settings) : answer_prompt(settings);
}

}  // namespace weft::cli
