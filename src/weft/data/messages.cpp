#include "weft/data/messages.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/chat/chat.h"
#include "weft/chat/think_tags.h"
#include "weft/data/fields.h"
#include "weft/data/marks.h"
#include "weft/data/tools.h"

namespace weft {
namespace {

using Synonym = std::pair<std::string_view, std::string_view>;

constexpr auto roles = std::to_array<Synonym>({
    {"system", "system"},
    {"user", "user"},
    {"assistant", "assistant"},
    {"tool", "tool"},
    {"developer", "system"},
    {"human", "user"},
    {"gpt", "assistant"},
    {"chatgpt", "assistant"},
    {"model", "assistant"},
    {"function_call", "assistant"},
    {"function", "tool"},
    {"function_response", "tool"},
    {"observation", "tool"},
    {"ipython", "tool"},
});

/// Other keys, which are normalized to the spelling that chat templates expect.
constexpr std::array known_keys{
    "tool_calls",     "tool_call_id",      "name",      "weight",  "function_call",
    "tool_responses", "reasoning_content", "reasoning", "thinking"};

struct Field {
  const char* key;
  const Json* value;

  bool is_absent() const { return value == nullptr || value->is_null(); }

  [[noreturn]] void refuse(std::string_view expected) const {
    reject("\"{}\" is {}; expected {}.", key, value != nullptr ? describe(*value) : "missing",
           expected);
  }
};

Field either(const Json& message, const char* key, const char* sharegpt_key) {
  const Field usual{key, find_field(message, key)};
  const Field other{sharegpt_key, find_field(message, sharegpt_key)};
  if (other.value == nullptr) return usual;
  return usual.value == nullptr || (usual.is_absent() && !other.is_absent()) ? other : usual;
}

const Synonym& read_role(const Field& role) {
  if (!role.is_absent() && role.value->is_string()) {
    for (const Synonym& known : roles) {
      if (equals_ignoring_case(role.value->get_ref<const std::string&>(), known.first))
        return known;
    }
  }
  role.refuse("system, user, assistant or tool");
}

/// The text of a content part whose type ends in `kind`, such as "text" or "input_text" for "text".
const Json* text_in_part(const Json& part, std::string_view kind) {
  if (!part.is_object()) return nullptr;
  const Json* type = find_field(part, "type");
  if (type == nullptr) return part.size() == 1 ? find_field(part, kind) : nullptr;
  if (!type->is_string() || !lower_case(type->get_ref<const std::string&>()).ends_with(kind)) {
    return nullptr;
  }
  for (const std::string_view key : {kind, {"text"}, {"value"}, {"content"}}) {
    const Json* text = find_field(part, key);
    if (text != nullptr && !text->is_null()) return text;
  }
  return nullptr;
}

const Json* reasoning_in_part(const Json& part) {
  for (const char* kind : {"thinking", "reasoning", "reasoning_text"}) {
    if (const Json* text = text_in_part(part, kind)) return text;
  }
  return nullptr;
}

bool is_text_part(const Json& part) { return text_in_part(part, "text") != nullptr; }

std::string text_of_part(const Json& part) {
  if (part.is_string()) return part;
  if (const Json* text = text_in_part(part, "text")) return as_text(*text, "text");
  const Json* type = part.is_object() ? find_field(part, "type") : nullptr;
  reject(R"("content" has a part {}; expected {{"type": "text", "text": …}}.)",
         type != nullptr ? "of the type " + describe(*type) : "that is " + describe(part));
}

/// Mistral's reasoning is itself a list of parts.
std::string joined_text(const Json& value, std::string_view name) {
  if (!value.is_array()) return as_text(value, name);
  std::string joined;
  for (const Json& part : value) joined += text_of_part(part);
  return joined;
}

/// Most templates would print a list of parts as a Python repr, so the parts are joined. Parts that
/// hold an answer's reasoning are appended to `reasoning` instead.
std::string read_content(const Field& content, std::string* reasoning) {
  if (content.is_absent()) content.refuse("a string");
  if (auto text = text_of(*content.value)) return *std::move(text);
  if (!content.value->is_array()) content.refuse("a string, or a list of text parts");
  std::string joined;
  for (const Json& part : *content.value) {
    refuse_marked_part(part);
    if (const Json* thought = reasoning != nullptr ? reasoning_in_part(part) : nullptr) {
      *reasoning += joined_text(*thought, "thinking");
    } else {
      joined += text_of_part(part);
    }
  }
  return joined;
}

/// Moves an answer's reasoning into `reasoning_content`, whichever key it came under.
void gather_reasoning(Json& answer, std::string reasoning) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (!answer.contains(key) || answer[key].is_boolean()) continue;
    const std::string text = joined_text(answer[key], key);
    answer.erase(key);
    if (trimmed(text).empty() || trimmed(text) == trimmed(reasoning)) continue;
    if (!reasoning.empty())
      reject("\"{}\" differs from the message's other reasoning; expected only one.", key);
    reasoning = text;
  }
  if (!reasoning.empty()) answer["reasoning_content"] = std::move(reasoning);
}

/// Whether a tool's result is structured data rather than text. The template formats such data.
bool is_structured(const Json& content) {
  if (!content.is_array()) return content.is_object() || content.is_boolean();
  return content.empty() || !std::ranges::all_of(content, is_text_part);
}

/// ShareGPT's turn of "function_call" holds one call or a list of them. LLaMA-Factory's may have
/// reasoning before them.
void read_calls_in_content(Json& message, const Field& content) {
  Json calls = content.is_absent() ? Json() : *content.value;
  message["content"] = "";
  if (calls.is_string()) {
    const std::string text = calls;
    const size_t block = think_block_size(text, false);
    message["content"] = text.substr(0, block);
    calls = parsed_cell(text.substr(block)).value_or(Json());
  }
  if (!calls.is_structured()) content.refuse("a call in JSON, with name and arguments");
  message["tool_calls"] = read_tool_calls(calls, content.key);
}

Json read_message(const Json& given) {
  const Field role = either(given, "role", "from");
  const Field content = either(given, "content", "value");
  const auto& [written_role, usual_role] = read_role(role);
  // Keep the key order, which matters if a template prints a whole message.
  Json message = Json::object();
  for (const auto& [key, value] : given.get_ref<const Json::object_t&>()) {
    const auto* known = std::ranges::find_if(
        known_keys, [&](const char* each) { return equals_ignoring_case(key, each); });
    if (&value == role.value) {
      message["role"] = usual_role;
    } else if (&value == content.value) {
      message["content"] = nullptr;
    } else if (!value.is_null()) {  // In a table, every message has the keys of all others.
      message[known != known_keys.end() ? *known : key] = value;
    }
  }
  // "function_call" is OpenAI's older format.
  for (const char* key : {"tool_calls", "function_call"}) {
    if (!message.contains(key)) continue;
    Json calls = is_blank_text(message[key]) ? Json() : read_tool_calls(message[key], key);
    if (calls.empty() || key != std::string_view("tool_calls")) message.erase(key);
    if (!calls.empty()) message["tool_calls"] = std::move(calls);
  }
  const bool answers = usual_role == "assistant";
  std::string reasoning;
  if (written_role == "function_call") {
    read_calls_in_content(message, content);
  } else if (usual_role == "tool" && !content.is_absent() && is_structured(*content.value)) {
    message["content"] = *content.value;
  } else if (!content.is_absent() || !message.contains("tool_calls")) {
    message["content"] = read_content(content, answers ? &reasoning : nullptr);
  }
  if (answers) gather_reasoning(message, std::move(reasoning));
  read_loss_marks(message);
  return message;
}

/// Splits a message in Gemma 4's format, which holds a tool call, its results and the final answer.
void append_message(Json& messages, Json message) {
  const Json results = message.value("tool_responses", Json::array());
  if (results.empty() || !is_answer(message)) {
    messages.push_back(std::move(message));
    return;
  }
  Json answer = {{"role", "assistant"}, {"content", std::exchange(message["content"], "")}};
  if (message.contains("weight")) answer["weight"] = message["weight"];
  message.erase("tool_responses");
  messages.push_back(std::move(message));
  for (const Json& result : as_list(results, "tool_responses", "results")) {
    if (!result.contains("response")) reject(R"("tool_responses" has an item without "response".)");
    messages.push_back(read_message({{"role", "tool"},
                                     {"name", result.value("name", Json())},
                                     {"content", result["response"]}}));
  }
  if (!answer["content"].is_null() && !is_blank_text(answer["content"])) {
    messages.push_back(std::move(answer));
  }
}

}  // namespace

Json read_messages(const Json& value, const std::string& name) {
  const Json parsed = value.is_array() ? Json() : as_list(value, name, "messages");
  const Json& list = value.is_array() ? value : parsed;
  if (list.empty()) reject("\"{}\" is an empty list; expected a list of messages.", name);
  Json messages = Json::array();
  size_t number = 0;
  for (const Json& item : list) {
    ++number;
    const std::optional<Json> cell = parsed_cell(item);
    const Json& given = cell ? *cell : item;
    if (!given.is_object()) {
      reject("message {} of \"{}\" is {}; expected an object with role and content.", number, name,
             describe(item));
    }
    try {
      append_message(messages, read_message(given));
    } catch (const InputError& fault) {
      reject("in message {} of \"{}\", {}", number, name, fault.what());
    }
  }
  return messages;
}

Json read_turns(const Json& value, const std::string& name, const char* role) {
  if (value.is_array() || is_cell_of_messages(value)) return read_messages(value, name);
  // The prompt of OpenAI's preference pairs.
  if (value.contains("messages")) {
    if (!value.value("tools", Json()).empty())
      reject("\"{}\" has tools in it. Move them to a \"tools\" column.", name);
    return read_messages(value["messages"], name);
  }
  if (value.is_object()) return read_messages(Json::array({value}), name);
  return Json::array({message(role, as_text(value, name))});
}

bool is_cell_of_messages(const Json& value) {
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  const bool is_pythons = text.starts_with("[{'role': ") || text.starts_with("[{'content': ");
  if (is_pythons && text.ends_with("}]")) return true;
  const std::optional<Json> cell = parsed_cell(value);
  const auto is_message = [](const Json& item) {
    return item.is_object() && find_field(item, "role") != nullptr &&
           (find_field(item, "content") != nullptr || find_field(item, "tool_calls") != nullptr);
  };
  return cell && cell->is_array() && !cell->empty() && std::ranges::all_of(*cell, is_message);
}

}  // namespace weft
