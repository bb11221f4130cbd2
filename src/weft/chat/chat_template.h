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

/// What a template needs to know of its model and of the run.
struct TemplateContext {
  std::map<std::string, std::string> named;  ///< "bos_token" and the like, as template variables
  std::vector<std::string> special;          ///< any of these may end a turn
  std::vector<std::string> other_added;      ///< the added tokens that are not special
  std::vector<std::string> stops;            ///< where the model's generation config stops
  Json variables;                            ///< `chat_template_kwargs`; a chat's own win
  std::optional<std::tm> now;                ///< what strftime_now formats; else the clock
};

/// The built-in template. Its only special tokens are <|im_start|> and <|im_end|>.
inline constexpr std::string_view chatml_template = R"jinja({% if tools %}
<|im_start|>system
You may call these tools. Write each call as JSON between <tool_call> and </tool_call>.
<tools>
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
</tools><|im_end|>
{% endif %}
{% for message in messages %}
  {% if message.content and message.content is not string %}
    {{- raise_exception('ChatML needs the content of each message to be a string.') }}
  {% endif %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.content is string %}{{ message.content }}{% endif %}
  {% for call in message.tool_calls or [] %}
    {% set function = call.function or call %}
    {% set arguments = function.arguments or {} %}
    {% if message.content or not loop.first %}{{ '\n' }}{% endif %}
    {{- '<tool_call>\n{"name": ' + function.name | tojson + ', "arguments": ' }}
    {{- arguments if arguments is string else arguments | tojson }}
    {{- '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>' }}
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
)jinja";

/// A Jinja chat template, rendered as transformers renders it. Any thread may use one. Faults in
/// the template, and chats that it refuses, are InputErrors.
class ChatTemplate {
 public:
  /// `name` says where the source came from, for error messages.
  ChatTemplate(std::string_view source, std::string name, const TemplateContext& context);

  /// From chat_template.jinja, else tokenizer_config.json; nothing if the model has no template.
  static std::optional<ChatTemplate> load(const Path& folder, const TemplateContext& context);

  /// The chat, followed by what opens the assistant's next turn.
  ChatText render_prompt(const Chat& chat) const;

  /// The texts to train on; as a rule one. Each answer follows exactly the prompt that generating
  /// it would use, and ends with a stop token. A chat of which a part would be lost is refused.
  std::vector<ChatText> render_examples(const Chat& chat, const ChatTargets& targets = {}) const;

  /// The tokens at which answers stop: that of words, and then that of tool calls if it differs.
  std::vector<std::string> end_tokens() const;

  /// Whether the source, or that of the template for tools, has a variable, an attribute or a
  /// string of exactly this name.
  bool mentions(std::string_view name) const;

  /// Whether the text may depend on TemplateContext::now.
  bool uses_clock() const { return mentions("strftime_now"); }

 private:
  struct Parts;
  const Parts& parts_for(const Chat& chat) const;

  std::shared_ptr<const Parts> parts_;
  /// A model may have a second template, for chats with tools. A fault in it waits for one.
  std::shared_ptr<const Parts> tool_parts_;
  std::exception_ptr tool_error_;
};

}  // namespace weft
