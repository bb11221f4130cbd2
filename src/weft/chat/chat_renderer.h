#pragma once

#include <map>
#include <optional>

#include "weft/chat/chat.h"
#include "weft/chat/jinja/template.h"

namespace weft {

/// The message format that a template expects. Given another format, it drops or garbles content.
struct MessageFormat {
  enum class Reasoning { none, think_block, field, part };
  enum class NoContent { null, empty };

  bool content_as_parts = false;
  bool arguments_as_string = false;
  bool tool_data_as_string = false;        ///< for a tool result that is a list or an object
  NoContent no_content = NoContent::null;  ///< for a message that has only tool calls
  Reasoning reasoning = Reasoning::none;
};

/// A part of a chat. The text that the template writes for it is labelled with the part's index.
struct ChatPart {
  enum class Kind { content, reasoning, tool_call, tool, other };

  Kind kind;
  size_t message;  ///< `no_message` for a tool's description
  int64_t size;    ///< bytes that must appear in the output, not counting white space

  static constexpr size_t no_message = SIZE_MAX;
};

/// Renders a chat, or its first messages, with the variables that transformers passes. Also reports
/// which parts of the chat a rendered text contains.
class ChatRenderer {
 public:
  /// `defaults` are the variables shared by all chats. It and `source` must outlive this object.
  ChatRenderer(const jinja::Template& source, const jinja::Entries& defaults,
               const MessageFormat& format, const Chat& chat);

  jinja::Text render(size_t count, bool add_generation_prompt) const;
  jinja::Text render_all() const { return render(messages_.size(), false); }

  const std::vector<ChatPart>& parts() const { return parts_; }

  /// The message that `run` comes from. The run must have a source.
  size_t message_of(const jinja::Run& run) const { return parts_[run.source].message; }

  /// For each part, how many of its bytes are missing from `range` of the text; 0 or less if the
  /// part is complete.
  std::vector<int64_t> missing_bytes(const jinja::Text& text, Range range) const;

  /// An answer's reasoning as a <think> block, if the template gets it in that form.
  std::optional<jinja::Text> think_block(size_t message) const;

 private:
  int add_part(ChatPart::Kind kind, size_t message, int64_t size);
  jinja::Value convert_message(const Json& message, size_t index);
  jinja::Value convert_content(const Json& message, size_t index, jinja::Entries& entries);
  jinja::Value convert_calls(const Json& calls, size_t index);
  jinja::Value as_content(jinja::Text text) const;

  const jinja::Template& source_;
  const jinja::Entries& defaults_;
  MessageFormat format_;
  std::vector<ChatPart> parts_;
  std::map<size_t, jinja::Text> think_blocks_;
  jinja::Items messages_;
  jinja::Value tools_;
  jinja::Entries variables_;
};

/// Whether the run is non-empty and comes from the chat rather than from the template.
inline bool is_from_chat(const jinja::Run& run) {
  return run.source != jinja::no_label && run.begin < run.end;
}

inline Range bytes_of(const jinja::Run& run) {
  return {static_cast<int64_t>(run.begin), static_cast<int64_t>(run.end)};
}

}  // namespace weft
