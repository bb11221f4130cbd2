#include "weft/data/tools.h"

#include "weft/base/error.h"
#include "weft/data/fields.h"

namespace weft {
namespace {

/// A list may also hold its objects as strings of JSON.
Json read_objects(const Json& value, const std::string& name, std::string_view items) {
  const std::optional<Json> cell = parsed_cell(value);
  const Json& given = cell ? *cell : value;
  Json list = given.is_object() ? Json::array({given}) : as_list(given, name, items);
  for (Json& item : list) {
    if (auto parsed = parsed_cell(item)) item = *std::move(parsed);
    if (!item.is_object()) reject("\"{}\" holds {}; expected {}.", name, describe(item), items);
  }
  return list;
}

void rename_key(Json& object, const char* from, const char* to) {
  if (!object.contains(from) || object.contains(to)) return;
  Json value = std::move(object[from]);
  object.erase(from);
  object[to] = std::move(value);
}

/// Adds the "function" wrapper. ShareGPT's items lack it, and OpenAI's Responses API puts the type
/// next to the name.
Json wrapped(Json item) {
  if (item.contains("function")) {
    if (auto function = parsed_cell(item["function"])) item["function"] = *std::move(function);
    item.emplace("type", "function");
    return item;
  }
  if (!item.contains("name")) return item;
  Json outer = Json::object();
  if (item.contains("id")) outer["id"] = item["id"];
  item.erase("id");
  item.erase("type");
  outer["type"] = "function";
  outer["function"] = std::move(item);
  return outer;
}

}  // namespace

Json read_tool_calls(const Json& value, const std::string& name) {
  Json calls = read_objects(value, name, "calls");
  for (Json& call : calls) {
    call = wrapped(std::move(call));
    if (!call.contains("function") || !call["function"].contains("name")) {
      reject("\"{}\" holds a call without a name; expected a name and arguments.", name);
    }
    Json& function = call["function"];
    rename_key(function, "parameters", "arguments");
    Json& arguments = function["arguments"];
    // OpenAI's arguments are a string of JSON, which a template would quote a second time.
    if (auto parsed = parsed_cell(arguments)) arguments = *std::move(parsed);
    if (arguments.is_null() || is_blank_text(arguments)) arguments = Json::object();
  }
  return calls;
}

Json read_tools(const Json* value, const std::string& name) {
  if (value == nullptr || *value == "null") return {};
  Json tools = read_objects(*value, name, "descriptions of tools");
  for (Json& tool : tools) {
    tool = wrapped(std::move(tool));
    if (tool.contains("function")) rename_key(tool["function"], "input_schema", "parameters");
  }
  // With an empty list, some templates demand a call and name no function.
  return tools.empty() ? Json() : tools;
}

void name_tool_results(Json& messages) {
  Json calls = Json::array();
  size_t next = 0;
  for (Json& message : messages) {
    if (message["role"] != "tool") {
      calls = message.value("tool_calls", Json::array());
      next = 0;
    } else if (next++ < calls.size() && !message.contains("tool_call_id") &&
               !message.contains("name")) {
      message["name"] = calls[next - 1]["function"]["name"];
    }
  }
}

}  // namespace weft
