#include "weft/chat/jinja/template.h"

#include <algorithm>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/interpreter.h"

namespace weft::jinja {

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  constexpr size_t largest_source = 4'000'000;
  if (source.size() > largest_source) {
    reject("{} is over {} MB; expected a chat template.", name_, largest_source / 1'000'000);
  }
  int line = 1;
  try {
    body_ = parse(source, line);
    hide_names_until_set(body_);
  } catch (const Fault& error) {
    reject("{}, line {}: {}", name_, line, error.what());
  }
  for_each_statement(body_, [&](const Statement& statement) {
    has_generation_tags_ = has_generation_tags_ || statement.action == Action::generation;
  });
  for_each_node(body_, [&](Expression& node) {
    if (node.value.is_string()) words_.insert(node.value.bytes());
    node.value = constants_.emplace_back(node.value).borrowed();
  });
}

bool Template::has_text(std::string_view part) const {
  return std::ranges::any_of(words_,
                             [&](const std::string& word) { return word.find(part) != npos; });
}

Text Template::render(Entries variables) const {
  return interpret(body_, std::move(variables), name_);
}

}  // namespace weft::jinja
