#include "weft/chat/template_style.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "weft/base/error.h"
#include "weft/chat/jinja/unicode.h"
#include "weft/chat/think_tags.h"

namespace weft {
namespace {

using jinja::Text;

/// Data sets put these in their messages on purpose, so they are still tokenized as tokens there.
constexpr auto content_tags =
    std::to_array<std::string_view>({think_open, think_close, "<tool_call>", "</tool_call>",
                                     "<tool_response>", "</tool_response>", "<tools>", "</tools>"});

/// The length of the common prefix. It never ends inside a tag, so <think> and </think> share none.
size_t common_start(std::string_view first, std::string_view second) {
  const size_t size = std::ranges::mismatch(first, second).in1 - first.begin();
  if (size == first.size() || size == second.size()) return size;
  const size_t bracket = first.substr(0, size).find_last_of("<>");
  if (bracket != std::string_view::npos && first[bracket] == '<') return bracket;
  size_t whole = size;
  while (whole > 0 && (first[whole] & 0xc0) == 0x80) --whole;
  return whole;
}

/// The end of the last run before `end` that comes from the chat, but not from `answer`.
size_t end_of_history(const ChatRenderer& chat, const Text& text, size_t answer, size_t end) {
  for (const jinja::Run& run : text.runs() | std::views::reverse) {
    if (run.source != jinja::no_label && chat.message_of(run) != answer && run.end <= end)
      return run.end;
  }
  return 0;
}

Json sample_calls(int count) {
  Json turn = {{"role", "assistant"}};
  for (int index = 0; index < count; ++index) {
    turn["tool_calls"].push_back(
        {{"id", fmt::format("call0000{}", index)},
         {"type", "function"},
         {"function", {{"name", "weather"}, {"arguments", {{"city", "Paris"}}}}}});
  }
  return turn;
}

Json sample_result(const Json& content) {
  return {
      {"role", "tool"}, {"tool_call_id", "call00000"}, {"name", "weather"}, {"content", content}};
}

class StyleLearner {
 public:
  StyleLearner(const jinja::Template& source, const jinja::Entries& defaults,
               const TemplateContext& context)
      : source_(source), defaults_(defaults), context_(context) {
    const auto named = [&](const char* role) {
      return context.named.contains(role) ? context.named.at(role) : "";
    };
    bos_ = named("bos_token");
    eos_ = named("eos_token");
    for (const std::string& token : context.special) {
      if (token != bos_ || token == eos_) special_.add(token);
    }
    style_.stop_tokens.add(eos_);
    for (const std::string& token : context.stops) style_.stop_tokens.add(token);
  }

  TemplateStyle learn() && {
    learn_format();
    learn_reasoning();
    learn_header();
    learn_end_of_turn();
    learn_end_of_calls();
    learn_turn_delimiters();
    return std::move(style_);
  }

 private:
  struct Sample {
    ChatRenderer chat;
    Text text;

    /// The template's own text after a message, up to the next one.
    std::string after(size_t message) const {
      size_t begin = jinja::npos;
      for (const jinja::Run& run : text.runs()) {
        if (!is_from_chat(run)) continue;
        if (chat.message_of(run) == message) {
          begin = run.end;
        } else if (begin != jinja::npos) {
          return text.bytes().substr(begin, run.begin - begin);
        }
      }
      return begin == jinja::npos ? "" : text.bytes().substr(begin);
    }
  };

  /// Nothing if the template refuses the chat.
  std::optional<Sample> render(std::vector<Json> messages, bool add_generation_prompt = false,
                               const Json& variables = {}) const {
    try {
      const size_t count = messages.size();
      ChatRenderer chat(source_, defaults_, style_.format, {std::move(messages), {}, variables});
      Text text = chat.render(count, add_generation_prompt);
      return Sample{std::move(chat), std::move(text)};
    } catch (const jinja::RunawayTemplate&) {
      throw;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Whether the template renders all of the chat, with no Python repr such as "None" or "{'".
  bool takes(std::vector<Json> messages, const Json& variables = {}) const {
    const std::optional<Sample> sample = render(std::move(messages), false, variables);
    if (!sample) return false;
    const std::string& text = sample->text.bytes();
    const auto is_missing = [](int64_t bytes) { return bytes > 0; };
    const auto holds = [&](const char* part) { return text.find(part) != std::string::npos; };
    const size_t answer = std::min(text.find("Hello"), text.size());
    return std::ranges::none_of(sample->chat.missing_bytes(sample->text, {0, std::ssize(text)}),
                                is_missing) &&
           !holds("{'") && text.find("None", answer) == std::string::npos;
  }

  /// If the template does not already render the chat, applies the first of `changes` that makes it
  /// do so. Returns whether the chat renders in the end.
  bool choose(const std::vector<Json>& messages,
              std::initializer_list<void (*)(MessageFormat&)> changes) {
    if (takes(messages)) return true;
    const MessageFormat usual = style_.format;
    for (const auto& change : changes) {
      change(style_.format);
      if (takes(messages)) return true;
      style_.format = usual;
    }
    return false;
  }

  void learn_format() {
    using enum MessageFormat::NoContent;
    choose({ask_, answer_}, {[](MessageFormat& format) { format.content_as_parts = true; }});
    const bool takes_calls = choose(
        {ask_, sample_calls(1)}, {[](MessageFormat& format) { format.no_content = empty; },
                                  [](MessageFormat& format) { format.arguments_as_string = true; },
                                  [](MessageFormat& format) {
                                    format.no_content = empty;
                                    format.arguments_as_string = true;
                                  }});
    // Then a row with tool calls is refused because they would be lost, not with a template error.
    if (!takes_calls) style_.format.no_content = empty;
    // Also try without the call, in case the template supports tool results but not calls.
    for (const Json& turn : {sample_calls(1), answer_}) {
      if (!takes({ask_, turn, sample_result("Rain")})) continue;
      choose({ask_, turn, sample_result({{"sky", "Rain"}})},
             {[](MessageFormat& format) { format.tool_data_as_string = true; }});
      break;
    }
  }

  void learn_reasoning() {
    using enum MessageFormat::Reasoning;
    Json reasoned = answer_;
    reasoned["reasoning_content"] = "Clouds";
    Json switches = Json::object();
    for (const char* name : {"enable_thinking", "thinking"}) {
      if (!source_.mentions(name) || !switches.empty()) continue;
      const auto on = render({ask_}, true, {{name, true}});
      const auto off = render({ask_}, true, {{name, false}});
      if (!on || !off || on->text.bytes() == off->text.bytes()) continue;
      switches[name] = true;
      style_.thinking_switch = fmt::format("{}=true", name);
    }
    for (const auto form : {field, part}) {
      style_.format.reasoning = form;
      if (!takes({ask_, reasoned}, switches)) continue;
      learn_reasoning_markup(*render({ask_, reasoned}, false, switches), switches);
      return;
    }
    style_.format.reasoning = source_.has_text("think>") ? think_block : none;
  }

  void learn_reasoning_markup(const Sample& reasoned, const Json& switches) {
    const auto prompt = render({ask_}, true, switches);
    const std::string& text = reasoned.text.bytes();
    if (!prompt || !text.starts_with(prompt->text.bytes())) return;
    const std::string_view answer = std::string_view(text).substr(prompt->text.size());
    const size_t reasoning = answer.find("Clouds");
    const size_t words = answer.find("Welcome");
    if (words == jinja::npos || reasoning > words) return;
    style_.reasoning_start = answer.substr(0, reasoning);
    const std::string_view rest = answer.substr(0, words).substr(reasoning + strlen("Clouds"));
    style_.reasoning_end = rest.substr(jinja::skip_forward(rest, 0));
  }

  void learn_header() {
    const auto bare = render({ask_});
    const auto prompt = render({ask_}, true);
    const auto whole = render({ask_, answer_});
    if (!bare || !prompt || !whole) return;
    const HeaderMismatch mismatch = compare_headers(whole->chat, prompt->text, whole->text, 1);
    if (has_only_think_tags(mismatch.in_answer)) style_.prefill = mismatch.in_prompt;
    const std::string& text = prompt->text.bytes();
    style_.header = text.substr(common_start(text, bare->text.bytes()));
    if (style_.header.ends_with(style_.prefill)) {
      style_.header.resize(style_.header.size() - style_.prefill.size());
    }
  }

  /// The first of the model's stop tokens in the text; empty if there is none.
  std::string first_stop(std::string_view text) const {
    const std::vector<std::string> found = style_.stop_tokens.found_in(text);
    return found.empty() ? "" : found.front();
  }

  void learn_end_of_turn() {
    const auto ended = render({ask_, answer_});
    const auto continued = render({ask_, answer_, ask_});
    const std::string at_end = ended ? ended->after(1) : "";
    const std::string inside = continued ? continued->after(1) : at_end;
    const std::string closing = at_end.substr(0, common_start(at_end, inside));
    style_.trailer = at_end.substr(closing.size());
    std::string& token = style_.end_of_turn;
    token = first_stop(closing);
    if (const auto found = special_.found_in(closing); token.empty() && !found.empty()) {
      // If there is a trailer, `closing` may extend into the next turn's header.
      token = jinja::is_blank(style_.trailer) ? found.back() : found.front();
    }
    // Some templates end the last answer with a token of its own. Do not take the assistant's
    // header for that token.
    for (const std::string& each : special_.found_in(at_end)) {
      const bool is_header = ended->after(0).ends_with(at_end.substr(at_end.find(each)));
      if (token.empty() && first_stop(at_end).empty() && !is_header) token = each;
    }
    // GLM's answers stop at the user's header.
    for (const std::string& text :
         {at_end, inside, eos_, context_.stops.empty() ? "" : context_.stops[0]}) {
      if (token.empty()) token = first_stop(text);
    }
    style_.stop_tokens.add(token);
    // A closing marker that is not a stop token would be printed with every answer, so drop it.
    if (first_stop(at_end).empty()) style_.trailer = at_end;
  }

  void learn_end_of_calls() {
    std::string& token = style_.end_of_calls;
    token = style_.end_of_turn;
    const Json calls = sample_calls(render({ask_, sample_calls(2)}) ? 2 : 1);
    const auto ended = render({ask_, calls});
    if (!ended || !first_stop(ended->after(1)).empty()) return;
    const std::vector<std::string> closing = special_.found_in(ended->after(1));
    const std::string_view text = ended->text.bytes();
    const std::string_view turn = text.substr(std::min(text.rfind("Hello"), text.size()));
    // A token that closes each call, such as </tool_call>, must not stop generation after the
    // first.
    if (!closing.empty() && std::ranges::count(special_.found_in(turn), closing.back()) == 1) {
      token = closing.back();
    } else if (const auto continued = render({ask_, calls, sample_result("Rain")})) {
      if (std::string stop = first_stop(continued->after(1)); !stop.empty()) token = stop;
    }
    style_.stop_tokens.add(token);
  }

  void learn_turn_delimiters() {
    TokenSet added = special_;
    for (const std::string& token : context_.other_added) {
      // DeepSeek's headers are added tokens that are not marked special. Skip ordinary added words.
      if (token.starts_with('<') || token.starts_with('[')) added.add(token);
    }
    std::vector<std::string> tokens = context_.stops;
    tokens.insert(tokens.end(), {bos_, eos_, style_.end_of_turn, style_.end_of_calls});
    const auto take_from = [&](const std::string& text) {
      std::ranges::move(added.found_in(text), std::back_inserter(tokens));
    };
    for (const std::vector<Json>& messages :
         {std::vector{ask_, answer_, ask_}, {message("system", "Be brief"), ask_}}) {
      if (const auto sample = render(messages, true)) take_from(sample->text.bytes());
    }
    // A tool's turn. Its header is the text after the call that appears only if there is a result.
    const auto call = render({ask_, sample_calls(1)});
    if (const auto sample = render({ask_, sample_calls(1), sample_result("Rain"), answer_})) {
      const std::string header = sample->after(1);
      take_from(header.substr(call ? common_start(header, call->after(1)) : 0));
      take_from(sample->after(2));
    }
    for (const std::string& token : tokens) {
      if (std::ranges::count(content_tags, token) == 0) style_.turn_delimiters.add(token);
    }
  }

  const jinja::Template& source_;
  const jinja::Entries& defaults_;
  const TemplateContext& context_;
  const Json ask_ = message("user", "Hello");
  const Json answer_ = message("assistant", "Welcome");
  std::string bos_;
  std::string eos_;
  TokenSet special_;
  TemplateStyle style_;
};

}  // namespace

TemplateStyle learn_style(const jinja::Template& source, const jinja::Entries& defaults,
                          const TemplateContext& context) {
  return StyleLearner(source, defaults, context).learn();
}

HeaderMismatch compare_headers(const ChatRenderer& chat, const Text& prompt,
                               const Text& with_answer, size_t answer) {
  const std::string_view text = with_answer.bytes();
  if (text.starts_with(prompt.bytes())) return {{}, {}, static_cast<int64_t>(prompt.size())};
  const auto first = std::ranges::find_if(with_answer.runs(), [&](const jinja::Run& run) {
    return run.source != jinja::no_label && chat.message_of(run) == answer;
  });
  const size_t end = first == with_answer.runs().end() ? text.size() : first->begin;
  const size_t begin = end_of_history(chat, with_answer, answer, end);
  const std::string_view header = text.substr(begin, end - begin);
  const std::string_view wanted =
      std::string_view(prompt.bytes()).substr(end_of_history(chat, prompt, answer, prompt.size()));
  const size_t common = common_start(wanted, header);
  return {wanted.substr(common), header.substr(common), static_cast<int64_t>(begin + common)};
}

}  // namespace weft
