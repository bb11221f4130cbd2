#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct BuiltInTemplate {
  std::string name;
  std::string source;  ///< Jinja, without BOS
  std::vector<std::string> special_tokens;
};

/// chatml, llama3, gemma, phi3 or alpaca; null for any other name. Only chatml has tools.
const BuiltInTemplate* find_built_in_template(std::string_view name);

}  // namespace weft
