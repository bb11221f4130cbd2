#pragma once

#include <map>
#include <optional>

#include "weft/chat/chat.h"
#include "weft/chat/jinja/template.h"

namespace weft {

/// The form in which a template takes messages. Each drops or garbles some of the others.
struct MessageFormat {
  enum class Reasoning { none, think_block, field, part };
  enum class NoContent { null, empty };

  bool content_as_parts = false;
  bool arguments_as_string = false;
  bool tool_data_as_string = false;        ///< a tool's result that is a list or an object
  NoContent no_content = NoContent::null;  ///< of a message with nothing but tool calls
  Reasoning reasoning = Reasoning::none;
};

/// A part of a chat. What the template writes of it is labelled with its index.
struct ChatPart {
  enum class Kind { content, reasoning, tool_call, tool, other };

  Kind kind;
  size_t message;  ///< `no_message` for a tool's description
  int64_t size;    ///< the bytes that must show, without white space

  static constexpr size_t no_message = SIZE_MAX;
};

/// Renders a chat, or its first messages, with the variables that transformers passes, and tells
/// which of its parts a text shows.
class ChatRenderer {
 public:
  /// `defaults` are the variables that are the same for all chats. Both must outlive this.
  ChatRenderer(const jinja::Template& source, const jinja::Entries& defaults,
               const MessageFormat& format, const Chat& chat);

  jinja::Text render(size_t count, bool add_generation_prompt) const;
  jinja::Text render_all() const { return render(messages_.size(), false); }

  const std::vector<ChatPart>& parts() const { return parts_; }

  /// The message that a run with a source comes from.
  size_t message_of(const jinja::Run& run) const { return parts_[run.source].message; }

  /// For each part, the bytes of it that are missing from that range of the text; 0 or less if it
  /// is whole.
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

/// Whether it has bytes that come from the chat, and not from the template.
inline bool is_from_chat(const jinja::Run& run) {
  return run.source != jinja::no_label && run.begin < run.end;
}

inline Range bytes_of(const jinja::Run& run) {
  return {static_cast<int64_t>(run.begin), static_cast<int64_t>(run.end)};
}

}  // namespace weft
