#pragma once

#include <ctime>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"
#include "weft/chat/chat.h"

namespace weft {

/// What a template needs to know about its model and the run.
struct TemplateContext {
  std::map<std::string, std::string> named;  ///< "bos_token" and the like, as template variables
  std::vector<std::string> special;          ///< special tokens; any may end a turn
  std::vector<std::string> other_added;      ///< the added tokens that are not special
  std::vector<std::string> stops;            ///< stop tokens from the generation config
  Json variables;                            ///< `chat_template_kwargs`; a chat can override them
  std::optional<std::tm> now;                ///< the time for strftime_now; default: the clock
};

/// A Jinja chat template, rendered as transformers renders it. Thread-safe. Errors in the template,
/// and chats that it refuses, throw InputError.
class ChatTemplate {
 public:
  /// `name` says where the source came from, for error messages.
  ChatTemplate(std::string_view source, std::string name, const TemplateContext& context);

  /// From chat_template.jinja, else tokenizer_config.json; nothing if the model has no template.
  static std::optional<ChatTemplate> load(const Path& folder, const TemplateContext& context);

  /// Renders the chat, followed by the generation prompt.
  ChatText render_prompt(const Chat& chat) const;

  /// The training texts; usually there is one. Each answer follows exactly the prompt that
  /// generation would use, and ends with a stop token. Refuses a chat if the template would drop
  /// any part of it.
  std::vector<ChatText> render_examples(const Chat& chat, const ChatTargets& targets = {}) const;

  /// The tokens that end an answer: the one after text, then the one after tool calls if it
  /// differs.
  std::vector<std::string> end_tokens() const;

  /// Whether the template, or the tool-use template, has a variable, an attribute or a string that
  /// equals `name`.
  bool mentions(std::string_view name) const;

  /// The Jinja text. The second is that of the tool-use template, if there is one.
  const std::string& text() const;
  std::optional<std::string> tool_use_text() const;

  /// Whether the text may depend on TemplateContext::now.
  bool uses_clock() const { return mentions("strftime_now"); }

 private:
  struct Parts;
  const Parts& parts_for(const Chat& chat) const;

  std::shared_ptr<const Parts> parts_;
  /// A model may have a second template for chats with tools. An error in it is thrown only when
  /// such a chat is rendered.
  std::shared_ptr<const Parts> tool_parts_;
  std::exception_ptr tool_error_;
};

}  // namespace weft
