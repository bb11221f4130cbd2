#include "weft/data/row_shape.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/error.h"

namespace weft {
namespace {

struct Candidate {
  RowKind kind;
  Names required;
  Names optional;

  bool has(const std::string& column) const {
    return std::ranges::count(required, column) + std::ranges::count(optional, column) > 0;
  }
};

/// In order of precedence.
const std::array<Candidate, 4> candidates{{
    {RowKind::tokens, {"input_ids"}, {"attention_mask", "labels"}},
    {RowKind::messages, {"messages"}, {"tools"}},
    {RowKind::prompt_completion, {"prompt", "completion"}, {"tools"}},
    {RowKind::text, {"text"}, {}},
}};

constexpr const char* known_columns = "input_ids, messages, prompt and completion, or text";

bool covers(const Candidate& candidate, const Mapping& renamed) {
  return std::ranges::all_of(renamed | std::views::keys,
                             [&](const std::string& column) { return candidate.has(column); });
}

RowShape shape_of(const Candidate& candidate, const Mapping& renamed) {
  RowShape shape{candidate.kind, renamed};
  for (const Names* names : {&candidate.required, &candidate.optional}) {
    for (const std::string& name : *names) shape.columns.emplace(name, name);
  }
  return shape;
}

Names columns_of(const Json& row) {
  Names names;
  for (const auto& [name, value] : row.items()) names.push_back(name);
  return names;
}

std::string list_columns(const Json& row) {
  return row.empty() ? "none" : fmt::format("{:?}", fmt::join(columns_of(row), ", "));
}

}  // namespace

const Json* RowShape::find(const Json& row, const std::string& column) const {
  const auto found = row.find(columns.at(column));
  return found == row.end() || found->is_null() ? nullptr : &*found;
}

const Json& RowShape::get(const Json& row, const std::string& column) const {
  if (const Json* value = find(row, column)) return *value;
  const std::string& name = columns.at(column);
  if (row.contains(name)) reject("\"{}\" is null.", name);
  reject("\"{}\" is missing; the row's columns are {}.", name, list_columns(row));
}

bool RowShape::uses(const std::string& name_in_file) const {
  return std::ranges::count(columns | std::views::values, name_in_file) > 0;
}

void check_renamed_columns(const Mapping& renamed) {
  const auto fits = [&](const Candidate& candidate) { return covers(candidate, renamed); };
  if (std::ranges::any_of(candidates, fits)) return;
  reject(
      "columns names {}; expected the columns of one kind of row: {}.\n"
      "weft's name comes first, as in --columns prompt=question,completion=answer.",
      fmt::join(renamed | std::views::keys, " and "), known_columns);
}

RowShape detect_shape(const Json& row, const Mapping& renamed) {
  if (renamed.empty() && row.contains("chosen") && row.contains("rejected")) {
    reject(
        "the row is a preference pair, and this version does not train on those.\n"
        "To train on the chosen answers, name them with --columns, such as text=chosen.");
  }
  for (const Candidate& candidate : candidates) {
    if (!covers(candidate, renamed)) continue;
    RowShape shape = shape_of(candidate, renamed);
    if (!renamed.empty()) {
      for (const std::string& column : renamed | std::views::keys) shape.get(row, column);
      return shape;
    }
    const auto present = [&](const std::string& name) { return shape.find(row, name) != nullptr; };
    if (std::ranges::all_of(candidate.required, present)) return shape;
  }
  for (const Candidate& candidate : candidates) {
    if (std::ranges::all_of(candidate.required,
                            [&](const std::string& name) { return row.contains(name); })) {
      return shape_of(candidate, renamed);  // Reading the row will name the column that is null.
    }
  }
  const Names names = columns_of(row);
  const std::string example = names.size() < 2
                                  ? fmt::format("text={}", names.empty() ? "body" : names[0])
                                  : fmt::format("prompt={},completion={}", names[0], names[1]);
  reject("the row's columns are {}; expected {}.\nName yours with --columns, such as --columns {}.",
         list_columns(row), known_columns, example);
}

}  // namespace weft
