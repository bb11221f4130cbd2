#include "weft/serve/choice_writer.h"

#include <random>

#include "weft/serve/api_error.h"
#include "weft/tokenizer/unicode.h"

namespace weft {
namespace {

/// JSON has no infinity. This is what OpenAI sends for it.
double shown_log_prob(float value) { return std::max(value, -9999.0F); }

/// OpenAI's spelling of a token that is no whole text.
std::string token_name(const std::string& bytes) {
  if (tokenizer::valid_utf8_size(bytes) == bytes.size()) return bytes;
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

int64_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, std::not_fn(tokenizer::is_continuation));
}

Json finish_reason(Finish finish) {
  if (finish == Finish::none) return {};
  return finish == Finish::stop ? "stop" : "length";
}

/// Enough for any tag that opens the reasoning.
std::string end_of_prompt(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  return tokenizer.decode(ids.last(std::min<size_t>(ids.size(), 32)));
}

}  // namespace

std::string random_id(std::string_view prefix, size_t length) {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local std::mt19937_64 generator(std::random_device{}());
  std::string id(prefix);
  while (length-- > 0) id += letters[generator() % letters.size()];
  return id;
}

ChoiceWriter::ChoiceWriter(const ApiRequest& request, const Tokenizer& tokenizer,
                           const ToolCallParser* parser, std::span<const TokenId> prompt_ids,
                           std::string_view prompt, int64_t index)
    : request_(request),
      tokenizer_(tokenizer),
      prompt_ids_(prompt_ids),
      prompt_(prompt),
      index_(index),
      splitter_(end_of_prompt(tokenizer, prompt_ids), parser) {}

Json ChoiceWriter::write(SampleProgress progress) {
  if (progress.tokens.empty()) return {};
  // The engine always draws a token.
  if (request_.sampling.max_new_tokens == 0 && progress.finish != Finish::none) {
    progress.tokens.pop_back();
    progress = {.tokens = std::move(progress.tokens), .finish = Finish::length};
  }
  generated_tokens_ += std::ssize(progress.tokens) -
                       std::ranges::count(progress.tokens, in_prompt, &NewToken::sample);
  return request_.is_chat() ? write_chat(progress) : write_completion(progress);
}

Json ChoiceWriter::write_chat(const SampleProgress& progress) {
  const auto [reasoning, content, calls] =
      splitter_.push(progress.text, progress.finish != Finish::none);
  Json turn = Json::object();
  if (!std::exchange(has_begun_, true))
    turn = {{"role", "assistant"}, {"content", calls.is_null() ? Json("") : Json()}};
  if (!content.empty()) turn["content"] = content;
  if (!reasoning.empty()) turn["reasoning_content"] = reasoning;
  for (size_t index = 0; index < calls.size() && (index == 0 || request_.allows_parallel_calls);
       ++index) {
    const Json& function = calls[index]["function"];
    // Mistral's templates take only ids of nine letters and digits.
    turn["tool_calls"].push_back(
        {{"id", random_id("", 9)},
         {"type", "function"},
         {"function",
          {{"name", function["name"]}, {"arguments", to_json_text(function["arguments"])}}}});
    if (request_.streams) turn["tool_calls"].back()["index"] = index;
  }
  if (turn.empty() && progress.finish == Finish::none && !request_.top_log_probs) return {};
  const bool ends_with_calls = !calls.is_null() && progress.finish == Finish::stop;
  return {{"index", index_},
          {request_.streams ? "delta" : "message", std::move(turn)},
          {"logprobs", request_.top_log_probs ? chat_log_probs(progress.tokens) : Json()},
          {"finish_reason", ends_with_calls ? Json("tool_calls") : finish_reason(progress.finish)}};
}

Json ChoiceWriter::chat_log_probs(std::span<const NewToken> tokens) const {
  const auto entry = [&](TokenId token, float log_prob) {
    const std::string bytes = tokenizer_.bytes_of(token);
    return Json{{"token", token_name(bytes)},
                {"logprob", shown_log_prob(log_prob)},
                {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json entries = Json::array();
  for (const NewToken& token : tokens) {
    Json& top = entries.emplace_back(entry(token.token, token.scores.log_prob))["top_logprobs"] =
        Json::array();
    for (const auto& [other, log_prob] : token.scores.likeliest)
      top.push_back(entry(other, log_prob));
  }
  return {{"content", std::move(entries)}, {"refusal", nullptr}};
}

Json ChoiceWriter::write_completion(const SampleProgress& progress) {
  const bool echoes = request_.echoes && !std::exchange(has_begun_, true);
  const std::string text = std::string(echoes ? prompt_ : "") + progress.text;
  if (text.empty() && progress.finish == Finish::none && !request_.top_log_probs) return {};
  return {
      {"index", index_},
      {"text", text},
      {"logprobs", request_.top_log_probs ? completion_log_probs(progress.tokens, echoes) : Json()},
      {"finish_reason", finish_reason(progress.finish)}};
}

int64_t ChoiceWriter::pass_token(TokenId token) {
  const std::string bytes = tokenizer_.bytes_of(token);
  std::string_view own = bytes;
  // A tokenizer may add BOS or a space, which the prompt's text lacks.
  if (!prompt_.empty()) {
    if (!prompt_.starts_with(own) && own.starts_with(' ')) own.remove_prefix(1);
    if (!prompt_.starts_with(own)) own = "";
    prompt_.remove_prefix(own.size());
  }
  return std::exchange(offset_, offset_ + characters_in(own));
}

Json ChoiceWriter::completion_log_probs(std::span<const NewToken> tokens, bool starts_with_prompt) {
  Json names = Json::array();
  Json log_probs = Json::array();
  Json tops = Json::array();
  Json offsets = Json::array();
  const auto add = [&](TokenId token, Json log_prob, Json top) {
    names.push_back(token_name(tokenizer_.bytes_of(token)));
    log_probs.push_back(std::move(log_prob));
    tops.push_back(std::move(top));
    offsets.push_back(pass_token(token));
  };
  if (starts_with_prompt) add(prompt_ids_.front(), nullptr, nullptr);
  for (const NewToken& token : tokens) {
    if (token.sample != in_prompt) offset_ += characters_in(std::exchange(prompt_, ""));
    Json top = Json::object();
    for (const auto& [other, log_prob] : token.scores.likeliest)
      top.emplace(token_name(tokenizer_.bytes_of(other)), shown_log_prob(log_prob));
    top.emplace(token_name(tokenizer_.bytes_of(token.token)),
                shown_log_prob(token.scores.log_prob));
    add(token.token, shown_log_prob(token.scores.log_prob), std::move(top));
  }
  return {{"tokens", std::move(names)},
          {"token_logprobs", std::move(log_probs)},
          {"top_logprobs", std::move(tops)},
          {"text_offset", std::move(offsets)}};
}

}  // namespace weft
