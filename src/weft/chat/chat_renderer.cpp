#include "weft/chat/chat_renderer.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/unicode.h"
#include "weft/chat/think_tags.h"

namespace weft {
namespace {

using jinja::Text;
using jinja::Value;
using Kind = ChatPart::Kind;

const Value messages_name = Value::string("messages");
const Value tools_name = Value::string("tools");
const Value prompt_name = Value::string("add_generation_prompt");

bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

int64_t count_visible(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_ascii_space);
}

/// Ignores Unicode white space at both ends, which a template may trim.
int64_t size_to_show(std::string_view text) {
  text = text.substr(0, jinja::skip_backward(text));
  return count_visible(text.substr(jinja::skip_forward(text, 0)));
}

int64_t size_of_strings(const Json& value) {
  if (value.is_string()) return size_to_show(value.get_ref<const std::string&>());
  int64_t size = 0;
  if (value.is_structured()) {
    for (const Json& item : value) size += size_of_strings(item);
  }
  return size;
}

/// Templates read switches such as /no_think from a prompt, and remove them.
int64_t size_of_switches(std::string_view text) {
  int64_t size = 0;
  for (const std::string_view word : {"/no_think", "/nothink", "/think", "/system_override"}) {
    if (text.find(word) != std::string_view::npos) size += std::ssize(word);
  }
  return size;
}

Value as_json_string(const Json& value, int label) {
  return Text(jinja::to_json(Value::from_json(value), {}).bytes(), label);
}

Value content_part(std::string_view type, Text text) {
  return Value::dict(
      {{Value::string("type"), Value::string(type)}, {Value::string(type), std::move(text)}});
}

const Json* function_of(const Json* call) {
  return call->contains("function") ? &(*call)["function"] : call;
}

std::string string_in(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

/// Data sets often describe the tools in the system prompt too, for templates without tool support.
bool is_described_in_prompt(const std::string& name, const Json& messages) {
  return !messages.empty() && string_in(messages[0], "content").find(name) != std::string::npos &&
         messages[0]["role"] == "system";
}

}  // namespace

ChatRenderer::ChatRenderer(const jinja::Template& source, const jinja::Entries& defaults,
                           const MessageFormat& format, const Chat& chat)
    : source_(source), defaults_(defaults), format_(format), tools_(Value::none()) {
  if (!chat.messages.is_array()) {
    reject("the messages are {}; expected a list.", describe(chat.messages));
  }
  try {
    for (const Json& message : chat.messages) {
      messages_.push_back(convert_message(message, messages_.size()));
    }
    if (chat.variables.is_object()) variables_ = Value::from_json(chat.variables).entries();
    if (!chat.tools.is_array()) return;
    jinja::Items tools;
    for (const Json& tool : chat.tools) {
      const std::string name = string_in(*function_of(&tool), "name");
      const int64_t size = is_described_in_prompt(name, chat.messages) ? 0 : size_to_show(name);
      tools.push_back(Value::from_json(tool, add_part(Kind::tool, ChatPart::no_message, size)));
    }
    tools_ = std::move(tools);
  } catch (const jinja::Fault& error) {
    reject("{} cannot take this chat: {}", source.name(), error.what());
  }
}

int ChatRenderer::add_part(Kind kind, size_t message, int64_t size) {
  parts_.push_back({kind, message, size});
  return static_cast<int>(parts_.size()) - 1;
}

Value ChatRenderer::convert_message(const Json& message, size_t index) {
  if (!message.contains("role") || !message["role"].is_string()) {
    reject("message {} has no \"role\"; expected an object with one, such as \"user\".", index + 1);
  }
  // Keep the order of the keys, which is visible if a template prints a whole message.
  jinja::Entries entries;
  jinja::Entries reasoning;
  const Value content = convert_content(message, index, reasoning);
  for (const auto& [key, field] : message.get_ref<const Json::object_t&>()) {
    if (key == "reasoning_content" && is_answer(message)) continue;
    const bool is_header = key == "role" || (key == "name" && is_answer(message));
    entries.emplace_back(
        Value::string(key),
        key == "content" ? content
        : key == "tool_calls" && field.is_array()
            ? convert_calls(field, index)
            : Value::from_json(field,
                               is_header ? jinja::no_label : add_part(Kind::other, index, 0)));
  }
  if (!message.contains("content")) entries.emplace_back(Value::string("content"), content);
  entries.insert(entries.end(), reasoning.begin(), reasoning.end());
  return Value::dict(std::move(entries));
}

/// If the template takes reasoning in separate fields, those fields are added to `entries`.
Value ChatRenderer::convert_content(const Json& message, size_t index, jinja::Entries& entries) {
  using enum MessageFormat::Reasoning;
  if (message.contains("content") && !message["content"].is_string() &&
      !message["content"].is_null()) {
    const Json& data = message["content"];
    const int label = add_part(Kind::content, index, size_of_strings(data));
    return format_.tool_data_as_string && message["role"] == "tool"
               ? as_content(as_json_string(data, label).text())
               : Value::from_json(data, label);
  }
  std::string words = string_in(message, "content");
  if (!is_answer(message)) {
    const int64_t size = size_to_show(words) - size_of_switches(words);
    return as_content(Text(std::move(words), add_part(Kind::content, index, size)));
  }

  std::string reasoning = string_in(message, "reasoning_content");
  const size_t block_size =
      reasoning.empty() ? think_block_size(words, format_.reasoning != none) : 0;
  std::string block = words.substr(0, block_size);
  words.erase(0, block_size);
  if (block_size > 0) reasoning = inside_think_block(block);
  const int label = add_part(Kind::reasoning, index, size_to_show(reasoning));
  if (format_.reasoning == field || format_.reasoning == part) {
    if (block_size > 0) words.erase(0, words.find_first_not_of('\n'));
    block.clear();
  } else if (format_.reasoning == MessageFormat::Reasoning::think_block && block.empty() &&
             !reasoning.empty()) {
    block = fmt::format("{}\n{}\n{}", think_open, reasoning, think_close);
    words.insert(0, "\n\n");
  }
  const bool has_no_words = words.empty() && block.empty() && message.contains("tool_calls");
  Text text;
  if (!block.empty()) text = think_blocks_[index] = Text(block, label);
  text.append(Text(words, add_part(Kind::content, index, size_to_show(words))));

  if (!reasoning.empty() && format_.reasoning == part) {
    jinja::Items parts{content_part("thinking", Text(reasoning, label))};
    if (!words.empty()) parts.push_back(content_part("text", std::move(text)));
    return parts;
  }
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (!reasoning.empty() && block.empty() && source_.mentions(key)) {
      entries.emplace_back(Value::string(key), Text(reasoning, label));
    }
  }
  if (has_no_words && format_.no_content == MessageFormat::NoContent::null) return Value::none();
  return as_content(std::move(text));
}

Value ChatRenderer::as_content(Text text) const {
  if (!format_.content_as_parts) return text;
  return jinja::Items{content_part("text", std::move(text))};
}

Value ChatRenderer::convert_calls(const Json& calls, size_t index) {
  jinja::Items items;
  for (Json call : calls) {
    const Json& function = *function_of(&call);
    const Json arguments = function.contains("arguments") ? function["arguments"] : Json();
    const int64_t size = size_to_show(string_in(function, "name")) + size_of_strings(arguments);
    if (format_.arguments_as_string && arguments.is_structured() && call.contains("function")) {
      call["function"]["arguments"] = as_json_string(arguments, jinja::no_label).bytes();
    }
    items.push_back(Value::from_json(call, add_part(Kind::tool_call, index, size)));
  }
  return items;
}

Text ChatRenderer::render(size_t count, bool add_generation_prompt) const {
  jinja::Entries variables;
  variables.reserve(defaults_.size() + 16);  // The template adds some of its own.
  variables.emplace_back(messages_name.borrowed(),
                         jinja::Items(messages_.begin(), messages_.begin() + count));
  variables.emplace_back(tools_name.borrowed(), tools_);
  variables.emplace_back(prompt_name.borrowed(), add_generation_prompt);
  // If a name occurs twice, the first entry wins.
  for (const jinja::Entries* entries : {&variables_, &defaults_}) {
    for (const auto& [name, value] : *entries) {
      variables.emplace_back(name.borrowed(), value.borrowed());
    }
  }
  return source_.render(std::move(variables));
}

std::vector<int64_t> ChatRenderer::missing_bytes(const Text& text, Range range) const {
  std::vector<int64_t> missing;
  missing.reserve(parts_.size());
  for (const ChatPart& part : parts_) missing.push_back(part.size);
  for (const jinja::Run& run : text.runs()) {
    const Range bytes = range.overlap(bytes_of(run));
    if (run.source == jinja::no_label || bytes.empty() || missing[run.source] <= 0) continue;
    missing[run.source] -=
        count_visible(std::string_view(text.bytes()).substr(bytes.begin, bytes.size()));
  }
  return missing;
}

std::optional<Text> ChatRenderer::think_block(size_t message) const {
  const auto found = think_blocks_.find(message);
  return found == think_blocks_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft
