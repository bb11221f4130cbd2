#include "weft/completion/sampling.h"

#include "weft/base/format.h"
#include "weft/completion/tool_runner.h"

namespace weft {

SamplingCuts cuts_of(const GenerationSettings& settings) {
  const bool implies_sampling = settings.top_p < 1 || settings.top_k > 0 || settings.min_p > 0 ||
                                samples_per_prompt(settings) > 1;
  const double temperature = settings.temperature.value_or(implies_sampling ? 1 : 0);
  // Below this, dividing a logit by it could overflow.
  constexpr double least_temperature = 1e-20;
  return {static_cast<float>(temperature < least_temperature ? 0 : temperature),
          static_cast<float>(settings.top_k), static_cast<float>(settings.top_p),
          static_cast<float>(settings.min_p)};
}

std::vector<int32_t> stop_tokens_of(const ModelInput& model, bool has_tokenizer, bool is_chat) {
  std::vector<int32_t> tokens(model.stop_tokens().begin(), model.stop_tokens().end());
  if (const auto token = has_tokenizer ? model.text().end_of_text() : std::nullopt)
    tokens.push_back(*token);
  if (is_chat) std::ranges::copy(model.text().end_tokens(), std::back_inserter(tokens));
  return tokens;
}

int64_t usable_tokens_of(const ModelInput& model) {
  const int64_t rows = model.architecture().vocabulary;
  return model.text().has_tokenizer() ? std::min(rows, model.text().tokenizer().size()) : rows;
}

void check_sampling(const GenerationSettings& settings, const ModelInput& model) {
  if (!settings.stop.empty() && !model.text().has_tokenizer())
    reject(
        "stop needs a tokenizer, and the model has none. Pass --tokenizer, or leave out --stop.");
  if (!settings.tools.empty()) make_tool_call_parser(model.text());
}

std::string describe_sampling(const GenerationSettings& settings) {
  const auto [temperature, top_k, top_p, min_p] = cuts_of(settings);
  std::string text = samples_per_prompt(settings) > 1
                         ? counted(samples_per_prompt(settings), "sample") + " each, "
                         : "";
  text += temperature == 0 ? "greedy" : fmt::format("at temperature {:g}", temperature);
  if (temperature > 0 && top_k > 0) text += fmt::format(", top_k {}", settings.top_k);
  if (temperature > 0 && top_p < 1) text += fmt::format(", top_p {:g}", top_p);
  if (temperature > 0 && min_p > 0) text += fmt::format(", min_p {:g}", min_p);
  if (settings.repetition_penalty != 1)
    text += fmt::format(", repetition_penalty {:g}", settings.repetition_penalty);
  if (!settings.tools.empty()) text += ", with " + counted(std::ssize(settings.tools), "tool");
  return fmt::format("{}; at most {}", text, counted(new_token_limit(settings), "new token"));
}

}  // namespace weft
