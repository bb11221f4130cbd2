#include "weft/data/messages.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/text/chat_template.h"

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

/// Further keys, which templates look for in this spelling.
constexpr std::array known_keys{"tool_calls", "tool_call_id", "name", "weight"};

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
      if (is_same_word(role.value->get_ref<const std::string&>(), known.first)) return known;
    }
  }
  role.refuse("system, user, assistant or tool");
}

/// Its type is "text", or such as "input_text".
bool is_text_part(const Json& part) {
  if (!part.is_object() || find_field(part, "text") == nullptr) return false;
  const Json* type = find_field(part, "type");
  if (type == nullptr) return part.size() == 1;
  return type->is_string() && lower_case(type->get_ref<const std::string&>()).ends_with("text");
}

std::string text_of_part(const Json& part) {
  if (is_text_part(part)) return as_text(*find_field(part, "text"), "text");
  const Json* type = part.is_object() ? find_field(part, "type") : nullptr;
  reject(R"("content" has a part {}; expected {{"type": "text", "text": …}}.)",
         type != nullptr ? "of the type " + describe(*type) : "that is " + describe(part));
}

/// Most templates would print a list of parts as Python does, so the parts are joined.
std::string read_content(const Field& content) {
  if (content.is_absent()) content.refuse("a string");
  if (auto text = text_of(*content.value)) return *std::move(text);
  if (!content.value->is_array()) content.refuse("a string, or a list of text parts");
  std::string joined;
  for (const Json& part : *content.value) joined += text_of_part(part);
  return joined;
}

/// A tool's result that is data and not text, which the template shows in its own way.
bool is_structured(const Json& content) {
  if (!content.is_array()) return content.is_object() || content.is_boolean();
  return content.empty() || !std::ranges::all_of(content, is_text_part);
}

/// A list may also hold its objects as strings of JSON.
Json read_objects(const Json& value, const std::string& name, std::string_view items) {
  Json list = as_list(value, name, items);
  for (Json& item : list) {
    if (auto cell = parsed_cell(item)) item = *std::move(cell);
    if (!item.is_object()) reject("\"{}\" holds {}; expected {}.", name, describe(item), items);
  }
  return list;
}

/// OpenAI's arguments are a string of JSON, which a template would quote a second time.
Json read_tool_calls(const Json& value) {
  Json calls = read_objects(value, "tool_calls", "calls");
  for (Json& call : calls) {
    Json& function = call.contains("function") ? call["function"] : call;
    if (!function.contains("arguments")) continue;
    if (auto arguments = parsed_cell(function["arguments"])) function["arguments"] = *arguments;
  }
  return calls;
}

/// ShareGPT's turn of "function_call" holds one call or a list of them.
Json calls_in_content(const Field& content) {
  std::optional<Json> cell = content.is_absent() ? std::nullopt : parsed_cell(*content.value);
  if (!cell) content.refuse("a call in JSON, with name and arguments");
  Json calls = Json::array();
  for (const Json& function : cell->is_array() ? *cell : Json::array({*cell})) {
    calls.push_back({{"type", "function"}, {"function", function}});
  }
  return read_tool_calls(calls);
}

Json read_message(const Json& given) {
  const Field role = either(given, "role", "from");
  const Field content = either(given, "content", "value");
  const auto& [written_role, usual_role] = read_role(role);
  // The keys keep their order, which shows where a template prints a whole message.
  Json message = Json::object();
  for (const auto& [key, value] : given.get_ref<const Json::object_t&>()) {
    const auto* known =
        std::ranges::find_if(known_keys, [&](const char* each) { return is_same_word(key, each); });
    if (&value == role.value) {
      message["role"] = usual_role;
    } else if (&value == content.value) {
      message["content"] = nullptr;
    } else if (!value.is_null()) {  // Tables give each message the keys of all the others.
      message[known != known_keys.end() ? *known : key] = value;
    }
  }
  if (message.contains("tool_calls")) {
    message["tool_calls"] = read_tool_calls(message["tool_calls"]);
    if (message["tool_calls"].empty()) message.erase("tool_calls");
  }
  if (written_role == "function_call") {
    message["content"] = "";
    message["tool_calls"] = calls_in_content(content);
  } else if (usual_role == "tool" && !content.is_absent() && is_structured(*content.value)) {
    message["content"] = *content.value;
  } else if (!content.is_absent() || !message.contains("tool_calls")) {
    message["content"] = read_content(content);
  }
  if (const Json weight = message.value("weight", Json(1)); weight != 0 && weight != 1) {
    reject("\"weight\" is {}; expected 0 or 1.", describe(weight));
  }
  return message;
}

}  // namespace

Json read_messages(const Json& value, const std::string& name) {
  const Json parsed = value.is_array() ? Json() : as_list(value, name, "messages");
  const Json& list = value.is_array() ? value : parsed;
  if (list.empty()) reject("\"{}\" is an empty list; expected a list of messages.", name);
  Json messages = Json::array();
  for (const Json& item : list) {
    const size_t number = messages.size() + 1;
    const std::optional<Json> cell = parsed_cell(item);
    const Json& given = cell ? *cell : item;
    if (!given.is_object()) {
      reject("message {} of \"{}\" is {}; expected an object with role and content.", number, name,
             describe(item));
    }
    try {
      messages.push_back(read_message(given));
    } catch (const InputError& fault) {
      reject("in message {} of \"{}\", {}", number, name, fault.what());
    }
  }
  return messages;
}

Json read_turns(const Json& value, const std::string& name, const char* role) {
  if (value.is_array() || is_cell_of_messages(value)) return read_messages(value, name);
  if (value.is_object()) return read_messages(Json::array({value}), name);
  return Json::array({message(role, as_text(value, name))});
}

Json with_system_column(Json messages, const Json& row, const RowShape& shape) {
  const Json* system = shape.find_filled(row, "system");
  if (system != nullptr && messages.front()["role"] != "system") {
    messages.insert(messages.begin(),
                    message("system", as_text(*system, shape.columns.at("system"))));
  }
  return messages;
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

Json read_tools(const Json* value, const std::string& name) {
  return value != nullptr ? read_objects(*value, name, "descriptions of tools") : Json();
}

}  // namespace weft
