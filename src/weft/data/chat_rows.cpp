#include "weft/data/chat_rows.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/data/tools.h"

namespace weft {
namespace {

Json tools_in(const Json& row, const RowShape& shape) {
  const Json* tools = shape.find_filled(row, "tools");
  return tools != nullptr ? read_tools(tools, shape.columns.at("tools")) : Json();
}

Json template_variables_in(const Json& row, const RowShape& shape) {
  const Json* value = shape.find_filled(row, "chat_template_kwargs");
  if (value == nullptr) return {};
  const Json given = parsed_cell(*value).value_or(*value);
  if (!given.is_object()) {
    reject(R"("{}" is {}; expected an object such as {{"enable_thinking": false}}.)",
           shape.columns.at("chat_template_kwargs"), describe(*value));
  }
  Json variables = Json::object();
  for (const auto& [name, each] : given.items()) {
    if (!each.is_null())
      variables[name] = each;  // In a table, every row has the keys of all other rows.
  }
  return variables;
}

}  // namespace

Chat chat_of(Json messages, const Json& row, const RowShape& shape) {
  if (shape.find_filled(row, "system") != nullptr) {
    const std::string system = shape.text(row, "system");
    if (messages.front()["role"] != "system") {
      messages.insert(messages.begin(), message("system", system));
    } else if (as_shown(messages.front()["content"]).find(trimmed(system)) == std::string::npos) {
      reject(
          "\"{}\" differs from the chat's own system turn.\nKeep one of them, or add system= to "
          "--columns to leave the column out.",
          shape.columns.at("system"));
    }
  }
  name_tool_results(messages);
  Json variables = template_variables_in(row, shape);
  if (const Json* documents = shape.find_filled(row, "documents"))
    variables["documents"] = as_list(*documents, shape.columns.at("documents"), "documents");
  return {std::move(messages), tools_in(row, shape), std::move(variables)};
}

Json history_messages(const Json& row, const RowShape& shape) {
  Json messages = Json::array();
  if (const Json* history = shape.find_filled(row, "history")) {
    const std::string& name = shape.columns.at("history");
    for (const Json& pair : as_list(*history, name, "pairs of an instruction and its answer")) {
      if (!pair.is_array() || pair.size() != 2) {
        reject("\"{}\" holds {}; expected pairs of an instruction and its answer.", name,
               describe(pair));
      }
      messages.push_back(message("user", as_text(pair[0], name)));
      messages.push_back(message("assistant", as_text(pair[1], name)));
    }
  }
  return messages;
}

std::string alpaca_request(const Json& row, const RowShape& shape) {
  std::string request = shape.text(row, "instruction");
  if (shape.find_filled(row, "input") != nullptr) {
    request += (request.empty() ? "" : "\n\n") + shape.text(row, "input");
  }
  return request;
}

Json alpaca_messages(const Json& row, const RowShape& shape) {
  Json messages = history_messages(row, shape);
  messages.push_back(message("user", alpaca_request(row, shape)));
  messages.push_back(message("assistant", shape.text(row, "output")));
  return messages;
}

void require_no_chat_columns(const Json& row, const RowShape& shape, const std::string& prompt,
                             const std::string& columns) {
  const auto refuse = [&](const char* column) {
    reject(
        "the prompt is plain text, which has no place for \"{}\".\nPass --columns {} to put the "
        "rows in the chat template, or add {}= to --columns to leave that out.",
        shape.columns.at(column), shell_word(columns), column);
  };
  if (shape.find_filled(row, "system") != nullptr &&
      prompt.find(trimmed(shape.text(row, "system"))) == std::string::npos) {
    refuse("system");
  }
  for (const Json& tool : tools_in(row, shape)) {
    const Json name = tool.contains("function") ? tool["function"].value("name", Json()) : Json();
    if (prompt.find(as_shown(name)) == std::string::npos) refuse("tools");
  }
}

}  // namespace weft
