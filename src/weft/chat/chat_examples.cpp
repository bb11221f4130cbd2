#include "weft/chat/chat_examples.h"

#include <algorithm>
#include <ranges>

#include "weft/chat/answers.h"

namespace weft {
namespace {

using jinja::Run;
using jinja::Text;

/// Sorts the ranges, and merges any that touch or overlap.
std::vector<Range> united(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Range> joined;
  for (const Range range : ranges) {
    if (range.empty()) continue;
    if (!joined.empty() && range.begin <= joined.back().end) {
      joined.back() = joined.back().hull(range);
    } else {
      joined.push_back(range);
    }
  }
  return joined;
}

ChatText with_quoted_tokens(const Text& text, const TemplateStyle& style) {
  std::vector<Range> from_chat;
  for (const Run& run : text.runs()) {
    if (is_from_chat(run)) from_chat.push_back(bytes_of(run));
  }
  ChatText result{text.bytes()};
  for (const Range range : united(std::move(from_chat))) {
    std::ranges::copy(style.turn_delimiters.find(text.bytes(), range),
                      std::back_inserter(result.quoted_tokens));
  }
  return result;
}

/// The range that each {% generation %} block wrote.
std::vector<Range> generation_blocks(const Text& text) {
  std::vector<Range> blocks;
  int tag = jinja::no_label;
  for (const Run& run : text.runs()) {
    if (run.tag == jinja::no_label) continue;
    if (std::exchange(tag, run.tag) == run.tag && blocks.back().end == bytes_of(run).begin) {
      blocks.back().end = bytes_of(run).end;
    } else {
      blocks.push_back(bytes_of(run));
    }
  }
  return blocks;
}

class ExampleMaker {
 public:
  ExampleMaker(const jinja::Template& source, const TemplateStyle& style,
               const ChatRenderer& renderer, const Json& messages, const ChatTargets& targets)
      : source_(source),
        style_(style),
        renderer_(renderer),
        messages_(messages),
        targets_(targets),
        finder_(renderer, style, source.name()) {}

  std::vector<ChatText> make() {
    std::vector<Example> examples = place_answers();
    std::vector<ChatText> texts;
    for (const Example& example : examples) {
      ChatText& text = texts.emplace_back(with_quoted_tokens(example.text, style_));
      for (const Answer& answer : example.answers) text.answers.push_back(answer.bytes);
      const Example* previous = &example == examples.data() ? nullptr : &example - 1;
      text.targets = targets_.every_turn ? all_turns(example, previous) : answers_only(example);
    }
    return texts;
  }

 private:
  struct Example {
    Text text;
    std::vector<Answer> answers;
    bool is_whole_chat = false;
  };

  bool is_wanted(size_t message) const {
    return message >= targets_.first_message && message < messages_.size() &&
           messages_[message].value("weight", Json()) != 0;
  }

  /// Works from the last answer to the first, because a later answer's text may contain earlier
  /// ones.
  std::vector<Example> place_answers() const {
    std::vector<size_t> wanted;
    for (size_t message = 0; message < messages_.size(); ++message) {
      if (is_answer(messages_[message]) && is_wanted(message)) wanted.push_back(message);
    }
    std::vector<Example> examples{{renderer_.render_all(), {}, true}};
    if (wanted.empty() && targets_.every_turn) {
      finder_.require_shown(examples[0].text, {0, std::ssize(messages_)});
    }
    for (; !wanted.empty() && wanted.back() > 0; wanted.pop_back()) {
      const size_t message = wanted.back();
      Text prompt = renderer_.render(message, true);
      // Older messages are checked in the previous answer's prompt.
      const size_t first_new = wanted.size() > 1 ? wanted.end()[-2] + 1 : 0;
      finder_.require_shown(prompt,
                            {static_cast<int64_t>(first_new), static_cast<int64_t>(message)});
      const Text& later = examples.back().text;
      std::optional<Answer> answer;
      if (later.bytes().starts_with(prompt.bytes())) {
        answer = finder_.find(later, message, static_cast<int64_t>(prompt.size()));
      }
      // If the template does not end turns, the stop token that was found may be the next answer's.
      const std::vector<Answer>& next = examples.back().answers;
      if (!answer || (!next.empty() && answer->bytes.end > next.back().bytes.begin)) {
        answer = finder_.append(prompt, message);
        if (examples.back().answers.empty()) examples.pop_back();
        examples.push_back({std::move(prompt)});
      }
      examples.back().answers.push_back(*answer);
    }
    if (!wanted.empty()) add_opening_answer(examples.back());
    for (Example& example : examples) std::ranges::reverse(example.answers);
    std::ranges::reverse(examples);
    return examples;
  }

  /// An answer that opens the chat has no generation prompt, so it is a target only if it is
  /// already valid in the rendered text.
  void add_opening_answer(Example& example) const {
    const Text& text = example.text;
    const auto first = std::ranges::find_if(text.runs(), [&](const Run& run) {
      return run.source != jinja::no_label && renderer_.message_of(run) == 0;
    });
    const size_t content = first == text.runs().end() ? 0 : first->begin;
    const size_t header = std::string_view(text.bytes()).substr(0, content).rfind(style_.header);
    const size_t begin = header == jinja::npos ? content : header + style_.header.size();
    const auto answer = finder_.find(text, 0, static_cast<int64_t>(begin));
    if (answer && first != text.runs().end()) {
      example.answers.push_back(*answer);
    } else {
      finder_.require_shown(text, {0, 1});
    }
  }

  /// The range from a message's first byte to its last; empty if the text has none of it.
  Range extent_of(size_t message, const Text& text) const {
    Range extent;
    for (const Run& run : text.runs()) {
      if (!is_from_chat(run) || renderer_.message_of(run) != message) continue;
      extent = extent.empty() ? bytes_of(run) : extent.hull(bytes_of(run));
    }
    return extent;
  }

  /// {% generation %} tags select the targets as in transformers, but the stop token is always a
  /// target.
  std::vector<Range> answers_only(const Example& example) const {
    const std::vector<Range> blocks = generation_blocks(example.text);
    std::vector<Range> targets;
    for (const Answer& answer : example.answers) {
      if (!source_.has_generation_tags() || answer.is_edited) {
        targets.push_back(answer.bytes);
        continue;
      }
      for (const Range block : blocks) {
        const bool is_inside = block.begin >= answer.bytes.begin && block.end <= answer.stop.begin;
        if (!is_inside && !block.overlaps(answer.bytes)) continue;
        targets.push_back(without_other_messages(block, answer, example.text));
        targets.push_back(answer.stop);
      }
    }
    if (example.is_whole_chat) add_tagged_turns(example.text, blocks, targets);
    return united(std::move(targets));
  }

  /// Trims a generation block that runs on into a tool result, or starts in the previous turn.
  Range without_other_messages(Range block, const Answer& answer, const Text& text) const {
    for (const Run& run : text.runs()) {
      const Range bytes = bytes_of(run);
      if (!is_from_chat(run) || !bytes.overlaps(block)) continue;
      if (bytes.end <= answer.bytes.begin) block.begin = answer.bytes.begin;
      if (bytes.begin >= answer.bytes.end) block.end = answer.bytes.end;
    }
    return block;
  }

  /// A template may put {% generation %} tags around the turns of other roles too.
  void add_tagged_turns(const Text& text, const std::vector<Range>& blocks,
                        std::vector<Range>& targets) const {
    for (const Range block : blocks) {
      const auto first = std::ranges::find_if(text.runs(), [&](const Run& run) {
        return is_from_chat(run) && bytes_of(run).overlaps(block);
      });
      if (first == text.runs().end()) continue;
      const size_t message = renderer_.message_of(*first);
      if (is_wanted(message) && !is_answer(messages_[message])) targets.push_back(block);
    }
  }

  /// Targets everything that the previous example did not cover, except messages with a weight of
  /// 0.
  std::vector<Range> all_turns(const Example& example, const Example* previous) const {
    const Text& text = example.text;
    const auto size = static_cast<int64_t>(text.size());
    const auto through_stop = [&](Range extent) {
      const auto next = std::ranges::find_if(text.runs(), [&](const Run& run) {
        return is_from_chat(run) && bytes_of(run).begin >= extent.end;
      });
      const int64_t limit = next == text.runs().end() ? size : bytes_of(*next).begin;
      const std::vector<Range> stops = style_.stop_tokens.find(text.bytes(), {extent.end, limit});
      return extent.empty() || stops.empty() ? extent : extent.hull(stops.front());
    };
    const int64_t first_answer = example.answers.empty() ? size : example.answers[0].bytes.begin;
    int64_t begin = targets_.first_message > 0 ? first_answer : 0;
    if (previous != nullptr) {
      const Range covered = through_stop(extent_of(previous->answers.back().message, text));
      begin = covered.empty() ? first_answer : std::min(covered.end, first_answer);
    }
    std::vector<Range> targets;
    for (size_t message = targets_.first_message; message < messages_.size(); ++message) {
      if (is_wanted(message)) continue;
      const Range marked = through_stop(extent_of(message, text));
      if (marked.end <= begin) continue;
      targets.push_back({begin, marked.begin});
      begin = marked.end;
    }
    targets.push_back({begin, size});
    return united(std::move(targets));
  }

  const jinja::Template& source_;
  const TemplateStyle& style_;
  const ChatRenderer& renderer_;
  const Json& messages_;
  ChatTargets targets_;
  AnswerFinder finder_;
};

}  // namespace

std::vector<ChatText> make_examples(const jinja::Template& source, const TemplateStyle& style,
                                    const ChatRenderer& renderer, const Json& messages,
                                    const ChatTargets& targets) {
  return ExampleMaker(source, style, renderer, messages, targets).make();
}

ChatText make_prompt(const jinja::Template& source, const TemplateStyle& style,
                     const ChatRenderer& renderer, size_t messages) {
  const Text prompt = renderer.render(messages, true);
  AnswerFinder(renderer, style, source.name())
      .require_shown(prompt, {0, static_cast<int64_t>(messages)});
  return with_quoted_tokens(prompt, style);
}

}  // namespace weft
