#pragma once

#include "weft/chat/template_style.h"

// An answer is right in a text if it follows exactly the prompt that generating it would use, shows
// all of its message and nothing of another, and ends with a stop token.

namespace weft {

/// Where an answer lies in a text.
struct Answer {
  size_t message;
  Range bytes;             ///< from the prompt's end, up to and with the stop token
  Range stop;              ///< empty if the model has no stop token
  bool is_edited = false;  ///< it is not just as the template wrote it
};

class AnswerFinder {
 public:
  /// `name` is the template's, for error messages. All must outlive this.
  AnswerFinder(const ChatRenderer& chat, const TemplateStyle& style, std::string_view name)
      : chat_(chat), style_(style), name_(name) {}

  /// The answer that starts at `begin`, where its prompt ends, if it is right there.
  std::optional<Answer> find(const jinja::Text& text, size_t message, int64_t begin) const;

  /// Appends the answer to its generation prompt. An InputError if it cannot be made right.
  Answer append(jinja::Text& prompt, size_t message) const;

  /// An InputError unless the text shows the tools and those messages. It need not show the
  /// reasoning of answers, which templates leave out of the history on purpose.
  void require_shown(const jinja::Text& text, Range messages) const;

 private:
  /// The first stop token that the template wrote from `begin` on, unless another message is first.
  std::optional<Range> find_stop(const jinja::Text& text, size_t message, int64_t begin) const;
  const ChatPart* first_lost(const jinja::Text& text, size_t message, Range bytes) const;
  bool has_part(size_t message, ChatPart::Kind kind) const;

  jinja::Text with_reasoning(jinja::Text answer, std::string_view prompt, size_t message) const;
  jinja::Text with_stop(const jinja::Text& answer, size_t message) const;

  [[noreturn]] void refuse_lost(const ChatPart& part) const;
  [[noreturn]] void refuse(size_t message, std::string_view reason) const;

  const ChatRenderer& chat_;
  const TemplateStyle& style_;
  std::string_view name_;
};

}  // namespace weft
