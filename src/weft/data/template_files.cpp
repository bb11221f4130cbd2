#include "weft/data/template_files.h"

#include <functional>

#include <fmt/ranges.h>

namespace weft {
namespace {

void edit_config_template(std::map<Path, std::string>& files,
                          const std::function<void(Json&)>& edit) {
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    const auto file = files.find(name);
    if (file == files.end()) continue;
    Json config = parse_json(file->second, name);
    if (!config.contains("chat_template")) continue;
    edit(config["chat_template"]);
    file->second = config.dump(2) + '\n';
  }
}

std::string jinja_literal(const Json& value) {
  if (value.is_null()) return "none";
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> items;
  for (const auto& [key, item] : value.items()) {
    items.push_back((value.is_object() ? Json(key).dump() + ": " : "") + jinja_literal(item));
  }
  return value.is_object() ? fmt::format("{{ {} }}", fmt::join(items, ", "))
                           : fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

void replace_template(std::map<Path, std::string>& files, const std::string& source) {
  files["chat_template.jinja"] = source;
  edit_config_template(files, [&](Json& old) { old = source; });
}

std::string template_default(const std::string& name, const Json& value) {
  // transformers passes `documents` as none. trim_blocks removes the trailing newline.
  return fmt::format(
      "{{% if {0} is not defined or {0} is none %}}{{% set {0} = {1} %}}{{% endif %}}\n", name,
      jinja_literal(value));
}

void set_template_defaults(std::map<Path, std::string>& files, const Json& variables) {
  std::string defaults;
  for (const auto& [name, value] : variables.items()) defaults += template_default(name, value);
  for (auto& [path, text] : files) {
    if (path.extension() == ".jinja") text.insert(0, defaults);
  }
  const auto prepend = [&](Json& source) {
    if (source.is_string()) source = defaults + source.get<std::string>();
  };
  edit_config_template(files, [&](Json& templates) {
    prepend(templates);
    for (Json& entry : templates) {
      if (entry.contains("template")) prepend(entry["template"]);
    }
  });
}

}  // namespace weft
