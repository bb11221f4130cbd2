#include "weft/text/chat_template.h"

#include <exception>

#include "weft/base/error.h"
#include "weft/text/answer_finder.h"
#include "weft/text/jinja/builtins.h"
#include "weft/text/jinja/fault.h"
#include "weft/text/jinja/template.h"

namespace weft {
namespace {

using jinja::Value;

/// Labels what a message says with its index. Who says it counts as part of the header.
Value labelled_message(const Json& message, int index) {
  const auto role = message.find("role");
  if (role == message.end() || !role->is_string()) {
    reject("message {} has no \"role\"; expected an object with one, such as \"user\".", index + 1);
  }
  jinja::Entries entries;
  entries.reserve(message.size());
  for (const auto& [key, field] : message.get_ref<const Json::object_t&>()) {
    const bool is_header = key == "role" || (key == "name" && *role == "assistant");
    entries.emplace_back(Value::string(key),
                         Value::from_json(field, is_header ? jinja::no_label : index));
  }
  return Value::dict(std::move(entries), index);
}

/// The variables that are the same for all chats.
jinja::Entries fixed_variables(const TemplateTokens& tokens) {
  jinja::Entries variables{{Value::string("documents"), Value::none()},
                           {Value::string("strftime_now"), jinja::strftime_now(tokens.now)}};
  for (const auto& [name, token] : tokens.named) {
    variables.emplace_back(Value::string(name), Value::string(token));
  }
  return variables;
}

const Value messages_name = Value::string("messages");
const Value tools_name = Value::string("tools");
const Value prompt_name = Value::string("add_generation_prompt");

/// Renders a chat, or its first messages, with the variables that transformers passes.
class ChatRenderer {
 public:
  ChatRenderer(const jinja::Template& source, const Chat& chat, const jinja::Entries& fixed)
      : source_(source), fixed_(fixed) {
    if (!chat.messages.is_array()) {
      reject("the messages are {}; expected a list.", describe(chat.messages));
    }
    try {
      for (const Json& message : chat.messages) {
        messages_.push_back(labelled_message(message, static_cast<int>(messages_.size())));
      }
      tools_ = Value::from_json(chat.tools);
    } catch (const jinja::Fault& error) {
      reject("{} cannot take this chat: {}", source.name(), error.what());
    }
  }

  jinja::Text operator()(size_t count, bool add_generation_prompt) const {
    jinja::Entries variables;
    variables.reserve(fixed_.size() + 12);  // The template adds some of its own.
    variables.emplace_back(messages_name.borrowed(),
                           jinja::Items(messages_.begin(), messages_.begin() + count));
    variables.emplace_back(tools_name.borrowed(), tools_);
    variables.emplace_back(prompt_name.borrowed(), add_generation_prompt);
    for (const auto& [name, value] : fixed_) {
      variables.emplace_back(name.borrowed(), value.borrowed());
    }
    return source_.render(std::move(variables));
  }

 private:
  const jinja::Template& source_;
  const jinja::Entries& fixed_;
  jinja::Items messages_;
  Value tools_;
};

AnswerStyle learn_style(const jinja::Template& source, const jinja::Entries& variables,
                        const Markers& markers) {
  Chat sample{.messages = Json::array()};
  for (const char* role : {"user", "assistant", "user"}) {
    sample.messages.push_back({{"role", role}, {"content", "Hello"}});
  }
  try {
    return AnswerFinder(sample.messages, ChatRenderer(source, sample, variables), markers,
                        source.name())
        .learn_style();
  } catch (const InputError&) {
    return {};  // The template may well take other chats, which then stand on their own.
  }
}

struct TemplateSource {
  std::string text;
  std::string name;
};

/// The model's template of that name. Files hide those in tokenizer_config.json.
std::optional<TemplateSource> find_source(const Path& folder, const std::string& name) {
  const Path main = folder / "chat_template.jinja";
  const Path file =
      name == "default" ? main : folder / "additional_chat_templates" / (name + ".jinja");
  if (exists(file)) return TemplateSource{read_file(file), file.string()};
  const Path path = folder / "tokenizer_config.json";
  if (exists(main) || !exists(path)) return {};

  const Json templates = read_json_object(path).value("chat_template", Json());
  const std::string where = fmt::format("the chat template in {}", path.string());
  if (templates.is_null() || (templates.is_string() && name != "default")) return {};
  if (templates.is_string()) return TemplateSource{templates.get<std::string>(), where};
  if (!templates.is_array()) {
    reject("{} is {}; expected a string or a list.", where, describe(templates));
  }
  for (const Json& entry : templates) {
    if (!entry.contains("name") || !entry.contains("template") || !entry["template"].is_string()) {
      reject("{} lists {}; expected objects with \"name\" and \"template\".", where,
             describe(entry));
    }
    if (entry["name"] == name) {
      return TemplateSource{entry["template"].get<std::string>(),
                            fmt::format("{} ({})", where, name)};
    }
  }
  if (name != "default") return {};
  reject("{} has no entry named \"default\". Give one of them that name.", where);
}

}  // namespace

struct ChatTemplate::Parts {
  Parts(std::string_view text, std::string name, const TemplateTokens& tokens)
      : source(text, std::move(name)),
        variables(fixed_variables(tokens)),
        markers(tokens),
        style(learn_style(source, variables, markers)) {}

  jinja::Template source;
  jinja::Entries variables;
  Markers markers;
  AnswerStyle style;
};

ChatTemplate::ChatTemplate(std::string_view source, std::string name, const TemplateTokens& tokens)
    : parts_(std::make_shared<Parts>(source, std::move(name), tokens)) {}

std::optional<ChatTemplate> ChatTemplate::load(const Path& folder, const TemplateTokens& tokens) {
  const std::optional<TemplateSource> usual = find_source(folder, "default");
  if (!usual) return {};
  ChatTemplate result(usual->text, usual->name, tokens);
  if (const std::optional<TemplateSource> tool_use = find_source(folder, "tool_use")) {
    try {
      result.tool_parts_ = std::make_shared<Parts>(tool_use->text, tool_use->name, tokens);
    } catch (const InputError&) {
      result.tool_error_ = std::current_exception();
    }
  }
  return result;
}

const ChatTemplate::Parts& ChatTemplate::parts_for(const Chat& chat) const {
  if (chat.tools.is_null()) return *parts_;
  if (tool_error_) std::rethrow_exception(tool_error_);
  return tool_parts_ ? *tool_parts_ : *parts_;
}

bool ChatTemplate::mentions(std::string_view name) const {
  return parts_->source.mentions(name) || (tool_parts_ && tool_parts_->source.mentions(name));
}

std::string ChatTemplate::render_prompt(const Chat& chat) const {
  const Parts& parts = parts_for(chat);
  return ChatRenderer(parts.source, chat, parts.variables)(chat.messages.size(), true).bytes();
}

RenderedChat ChatTemplate::render(const Chat& chat) const {
  const Parts& parts = parts_for(chat);
  AnswerFinder finder(chat.messages, ChatRenderer(parts.source, chat, parts.variables),
                      parts.markers, parts.source.name());
  return {finder.text(), parts.source.has_generation_tags() ? finder.follow_tags(parts.style)
                                                            : finder.find_all(parts.style)};
}

}  // namespace weft
