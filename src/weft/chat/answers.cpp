#include "weft/chat/answers.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/chat/jinja/unicode.h"
#include "weft/chat/think_tags.h"

namespace weft {
namespace {

using jinja::Text;
using Kind = ChatPart::Kind;

Text after(const Text& text, size_t begin) { return text.slice(begin, text.size()); }

Text joined(Text first, const Text& second) {
  first.append(second);
  return first;
}

Range all_of(const Text& text) { return {0, static_cast<int64_t>(text.size())}; }

bool closes_think_block(std::string_view answer) {
  return answer.find(think_close) != std::string_view::npos;
}

}  // namespace

std::optional<Answer> AnswerFinder::find(const Text& text, size_t message, int64_t begin) const {
  const std::optional<Range> stop = find_stop(text, message, begin);
  if (!stop || first_lost(text, message, {begin, stop->end}) != nullptr) return std::nullopt;
  const std::string_view prompt = std::string_view(text.bytes()).substr(0, begin);
  const std::string_view answer = std::string_view(text.bytes()).substr(begin, stop->end - begin);
  if (ends_with_tag(prompt, think_open) &&
      (!closes_think_block(answer) ||
       answer.substr(jinja::skip_forward(answer, 0)).starts_with(think_open))) {
    return std::nullopt;
  }
  if (ends_with_tag(prompt, think_close) && has_part(message, Kind::reasoning)) return std::nullopt;
  return Answer{message, {begin, stop->end}, *stop};
}

Answer AnswerFinder::append(Text& prompt, size_t message) const {
  const Text whole = chat_.render(message + 1, false);
  const auto [in_prompt, in_answer, start] = compare_headers(chat_, prompt, whole, message);
  // The prompt may open the reasoning block, as Gemma 4's does after a tool result.
  const bool starts_reasoning =
      !has_only_think_tags(in_prompt) && in_prompt == style_.reasoning_start;
  if (!has_only_think_tags(in_prompt) && in_prompt != style_.prefill && !starts_reasoning &&
      !has_only_think_tags(in_answer)) {
    refuse(message, "its header differs from the generation prompt");
  }
  const bool is_thinking_off =
      ends_with_tag(prompt.bytes(), think_close) ||
      (!jinja::is_blank(in_prompt) && !ends_with_tag(prompt.bytes(), think_open));
  if (is_thinking_off && has_part(message, Kind::reasoning)) {
    refuse_lost({Kind::reasoning, message, 0});
  }
  const Text written = with_reasoning(after(whole, start), prompt.bytes(), message);
  if (const ChatPart* lost = first_lost(written, message, all_of(written))) refuse_lost(*lost);
  const Text answer =
      joined(Text(starts_reasoning ? style_.reasoning_end : ""), with_stop(written, message));

  const auto begin = static_cast<int64_t>(prompt.size());
  prompt.append(answer);
  const int64_t end = all_of(prompt).end;
  return {message,
          {begin, end},
          find_stop(prompt, message, begin).value_or(Range{end, end}),
          !whole.bytes().starts_with(prompt.bytes())};
}

/// Restores a <think> block that the template removed, and adjusts the answer if the prompt already
/// opens one.
Text AnswerFinder::with_reasoning(Text answer, std::string_view prompt, size_t message) const {
  const ChatPart* lost = first_lost(answer, message, all_of(answer));
  const std::optional<Text> block = chat_.think_block(message);
  if (block && lost != nullptr && lost->kind == Kind::reasoning) {
    const std::string_view tags =
        std::string_view(answer.bytes()).substr(0, leading_think_tags_size(answer.bytes()));
    const size_t last = tags.rfind('>');
    answer = joined(*block, after(answer, last == std::string_view::npos ? 0 : last + 1));
    if (!ends_with_tag(prompt, think_open) && think_block_size(answer.bytes(), false) == 0) {
      answer = joined(Text(fmt::format("{}\n", think_open)), answer);
    }
  }
  if (!ends_with_tag(prompt, think_open)) return answer;

  const size_t first = jinja::skip_forward(answer.bytes(), 0);
  if (std::string_view(answer.bytes()).substr(first).starts_with(think_open)) {
    if (!closes_think_block(answer.bytes())) {
      reject("message {} opens a <think> block and never closes it.", message + 1);
    }
    const size_t inside = first + think_open.size();
    const bool has_newline_twice = prompt.ends_with('\n') && answer.bytes()[inside] == '\n';
    answer = after(answer, inside + (has_newline_twice ? 1 : 0));
  }
  if (closes_think_block(answer.bytes())) return answer;
  // Close the block, or the answer would be trained as reasoning.
  return joined(Text(prompt.ends_with('\n') ? fmt::format("\n{}\n\n", think_close)
                                            : std::string(think_close)),
                answer);
}

/// Ends the answer at its stop token, and adds one if the template wrote none.
Text AnswerFinder::with_stop(const Text& answer, size_t message) const {
  if (const std::optional<Range> stop = find_stop(answer, message, 0)) {
    if (first_lost(answer, message, {0, stop->end}) != nullptr) {
      refuse(message, "the template writes a stop token inside it");
    }
    return answer.slice(0, stop->end);
  }
  size_t content_end = 0;
  for (const jinja::Run& run : answer.runs()) {
    if (!is_from_chat(run)) continue;
    if (chat_.message_of(run) != message) refuse(message, "another message is written inside it");
    content_end = run.end;
  }
  std::string_view closing = std::string_view(answer.bytes()).substr(content_end);
  if (closing.ends_with(style_.trailer)) closing.remove_suffix(style_.trailer.size());
  Text ended = answer.slice(0, content_end + jinja::skip_backward(closing));
  ended.append(has_part(message, Kind::tool_call) ? style_.end_of_calls : style_.end_of_turn);
  return ended;
}

std::optional<Range> AnswerFinder::find_stop(const Text& text, size_t message,
                                             int64_t begin) const {
  const auto first_before = [&](int64_t end) -> std::optional<Range> {
    const std::vector<Range> stops = style_.stop_tokens.find(text.bytes(), {begin, end});
    return stops.empty() ? std::nullopt : std::optional(stops.front());
  };
  for (const jinja::Run& run : text.runs()) {
    if (!is_from_chat(run) || bytes_of(run).end <= begin) continue;
    if (const auto stop = first_before(bytes_of(run).begin)) return stop;
    if (chat_.message_of(run) != message) return std::nullopt;
    begin = bytes_of(run).end;
  }
  return first_before(all_of(text).end);
}

const ChatPart* AnswerFinder::first_lost(const Text& text, size_t message, Range bytes) const {
  const std::vector<int64_t> missing = chat_.missing_bytes(text, bytes);
  for (size_t index = 0; index < missing.size(); ++index) {
    if (missing[index] > 0 && chat_.parts()[index].message == message) return &chat_.parts()[index];
  }
  return nullptr;
}

bool AnswerFinder::has_part(size_t message, Kind kind) const {
  return std::ranges::any_of(chat_.parts(), [&](const ChatPart& part) {
    return part.message == message && part.kind == kind && part.size > 0;
  });
}

void AnswerFinder::require_shown(const Text& text, Range messages) const {
  const std::vector<int64_t> missing = chat_.missing_bytes(text, all_of(text));
  for (size_t index = 0; index < missing.size(); ++index) {
    const ChatPart& part = chat_.parts()[index];
    if (missing[index] <= 0 || part.kind == Kind::reasoning) continue;
    const auto message = static_cast<int64_t>(part.message);
    if (part.kind == Kind::tool || messages.overlaps({message, message + 1})) refuse_lost(part);
  }
}

void AnswerFinder::refuse_lost(const ChatPart& part) const {
  const size_t number = part.message + 1;
  if (part.kind == Kind::tool) {
    reject(
        "{} does not show the row's tools to the model. Use a template that does, such as chatml.",
        name_);
  }
  if (part.kind == Kind::tool_call) {
    reject(
        "{} leaves out a tool call of message {}. Use a template that writes it, such as chatml.",
        name_, number);
  }
  if (part.kind == Kind::reasoning) {
    const bool has_switch = !style_.thinking_switch.empty() &&
                            style_.format.reasoning != MessageFormat::Reasoning::none;
    reject("{} has no place for the reasoning of message {}{}", name_, number,
           has_switch ? fmt::format(" while thinking is off. Set {} in chat_template_kwargs.",
                                    style_.thinking_switch)
                      : ". Write it into the content, or use a template that takes reasoning.");
  }
  if (has_part(part.message, Kind::tool_call)) {
    reject(
        "{} leaves out the text that accompanies the tool call of message {}.\nMove the text to a "
        "message of its own, or remove it.",
        name_, number);
  }
  const bool may_be_cut = style_.format.reasoning != MessageFormat::Reasoning::none;
  reject("{} leaves out all or part of message {}, which the model would then never see.{}", name_,
         number, may_be_cut ? " It may treat everything before a </think> as reasoning." : "");
}

void AnswerFinder::refuse(size_t message, std::string_view reason) const {
  reject("{} does not write the answer in message {} as the model would generate it: {}.", name_,
         message + 1, reason);
}

}  // namespace weft
