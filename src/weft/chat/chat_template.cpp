#include "weft/chat/chat_template.h"

#include <algorithm>
#include <exception>

#include "weft/base/error.h"
#include "weft/chat/chat_examples.h"
#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"

namespace weft {
namespace {

using jinja::Value;

/// Each answer's prompt is rendered separately, so the time is quadratic in the number of messages.
constexpr size_t most_messages = 2000;

void check_variable_names(const Json& variables) {
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (variables.contains(name)) {
      reject("chat_template_kwargs sets \"{}\", which comes from the row.\nRemove that key.", name);
    }
  }
}

/// The variables shared by all chats. If a name occurs twice, the first entry wins.
jinja::Entries default_variables(const TemplateContext& context) {
  check_variable_names(context.variables);
  jinja::Entries variables;
  try {
    if (context.variables.is_object()) variables = Value::from_json(context.variables).entries();
  } catch (const jinja::Fault& error) {
    reject("in chat_template_kwargs, {}", error.what());
  }
  variables.emplace_back(Value::string("documents"), Value::none());
  variables.emplace_back(Value::string("strftime_now"), jinja::strftime_now(context.now));
  for (const auto& [name, token] : context.named) {
    variables.emplace_back(Value::string(name), Value::string(token));
  }
  return variables;
}

bool holds_text(const Json& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return value.is_structured() && std::ranges::any_of(value, holds_text);
}

struct TemplateSource {
  std::string text;
  std::string name;
};

/// Finds the model's template called `name`. Template files take precedence over
/// tokenizer_config.json, and that over a processor's chat_template.json.
std::optional<TemplateSource> find_source(const Path& folder, const std::string& name) {
  const Path main = folder / "chat_template.jinja";
  const Path file =
      name == "default" ? main : folder / "additional_chat_templates" / (name + ".jinja");
  if (exists(file)) return TemplateSource{read_file(file), file.string()};
  if (exists(main)) return {};

  Path path;
  Json templates;
  for (const char* config : {"tokenizer_config.json", "chat_template.json"}) {
    if (!templates.is_null() || !exists(folder / config)) continue;
    path = folder / config;
    templates = read_json_object(path).value("chat_template", Json());
  }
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
  Parts(std::string_view jinja, std::string name, const TemplateContext& context)
      : text(jinja),
        source(jinja, std::move(name)),
        variables(default_variables(context)),
        style(learn_style(source, variables, context)) {}

  ChatRenderer renderer_of(const Chat& chat) const {
    if (chat.messages.size() > most_messages) {
      reject("the chat has {} messages, and the limit is {}. Split it into several rows.",
             chat.messages.size(), most_messages);
    }
    check_variable_names(chat.variables);
    for (const auto& [name, value] : chat.variables.items()) {
      // An unused switch is harmless, but unused text would be silently lost.
      if (holds_text(value) && !source.mentions(name)) {
        reject("chat_template_kwargs has text in \"{}\", which {} never reads.", name,
               source.name());
      }
    }
    return {source, variables, style.format, chat};
  }

  std::string text;
  jinja::Template source;
  jinja::Entries variables;
  TemplateStyle style;
};

ChatTemplate::ChatTemplate(std::string_view source, std::string name,
                           const TemplateContext& context)
    : parts_(std::make_shared<Parts>(source, std::move(name), context)) {}

std::optional<ChatTemplate> ChatTemplate::load(const Path& folder, const TemplateContext& context) {
  const std::optional<TemplateSource> usual = find_source(folder, "default");
  if (!usual) return {};
  ChatTemplate result(usual->text, usual->name, context);
  if (const std::optional<TemplateSource> tool_use = find_source(folder, "tool_use")) {
    try {
      result.tool_parts_ = std::make_shared<Parts>(tool_use->text, tool_use->name, context);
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

const std::string& ChatTemplate::text() const { return parts_->text; }

std::optional<std::string> ChatTemplate::tool_use_text() const {
  return tool_parts_ ? std::optional(tool_parts_->text) : std::nullopt;
}

bool ChatTemplate::mentions(std::string_view name) const {
  return parts_->source.mentions(name) || (tool_parts_ && tool_parts_->source.mentions(name));
}

ChatText ChatTemplate::render_prompt(const Chat& chat) const {
  const Parts& parts = parts_for(chat);
  return make_prompt(parts.source, parts.style, parts.renderer_of(chat), chat.messages.size());
}

std::vector<ChatText> ChatTemplate::render_examples(const Chat& chat,
                                                    const ChatTargets& targets) const {
  const Parts& parts = parts_for(chat);
  return make_examples(parts.source, parts.style, parts.renderer_of(chat), chat.messages, targets);
}

std::vector<std::string> ChatTemplate::end_tokens() const {
  std::vector<std::string> tokens;
  for (const Parts* parts : {parts_.get(), tool_parts_.get()}) {
    if (parts == nullptr) continue;
    for (const std::string& token : {parts->style.end_of_turn, parts->style.end_of_calls}) {
      if (!token.empty() && std::ranges::count(tokens, token) == 0) tokens.push_back(token);
    }
  }
  return tokens;
}

}  // namespace weft
