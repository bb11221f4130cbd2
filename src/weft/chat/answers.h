#pragma once

#include "weft/chat/template_style.h"

// An answer (an assistant message) is valid in a rendered text if it follows exactly the prompt
// that generation would use, contains all of its own message and nothing of another, and ends with
// a stop token.

namespace weft {

/// The location of an answer in a rendered text.
struct Answer {
  size_t message;
  Range bytes;             ///< from the end of the prompt through the stop token
  Range stop;              ///< empty if the model has no stop token
  bool is_edited = false;  ///< it differs from what the template wrote
};

class AnswerFinder {
 public:
  /// `name` is the template's name, for error messages. The arguments must outlive this object.
  AnswerFinder(const ChatRenderer& chat, const TemplateStyle& style, std::string_view name)
      : chat_(chat), style_(style), name_(name) {}

  /// The answer that starts at `begin`, the end of its prompt. Nothing if it is not valid there.
  std::optional<Answer> find(const jinja::Text& text, size_t message, int64_t begin) const;

  /// Appends the answer to its generation prompt. Throws an InputError if it cannot be made valid.
  Answer append(jinja::Text& prompt, size_t message) const;

  /// Throws an InputError unless the text contains the tools and `messages`. The reasoning of
  /// answers may be missing, because templates drop it from the history on purpose.
  void require_shown(const jinja::Text& text, Range messages) const;

 private:
  /// The first stop token that the template wrote from `begin` on. Nothing if another message
  /// starts before it.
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
