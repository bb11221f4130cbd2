#include "weft/settings/mesh_values.h"

#include <charconv>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/entries.h"

namespace weft {
namespace {

std::string text_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Rules that were copied from Python say None.
bool is_none(const Json& value) {
  return value.is_null() || (value.is_string() && lower_case(value.get<std::string>()) == "none");
}

[[noreturn]] void refuse_mesh() {
  reject(
      "the sizes of dp, fsdp, tp and sp, such as 1,-1,2,1, or sizes by name, such as fsdp=-1,ep=4, "
      "with one -1 at most");
}

PartitionRule parse_rule(const Json& rule) {
  const auto refuse = [&] {
    reject("rules such as [q_proj, [tp, [fsdp, sp]]] or [norm, [null]], which {} is not",
           text_of(rule));
  };
  if (!rule.is_array() || rule.size() != 2 || !rule[0].is_string() || rule[1].is_object()) refuse();
  PartitionRule parsed{rule[0]};
  // Iterating over a single name yields that name, and iterating over null yields nothing.
  for (const Json& entry : rule[1]) {
    if (entry.is_object()) refuse();
    Names& axes = parsed.spec.emplace_back();
    for (const Json& axis : entry) {
      if (axis.is_structured()) refuse();
      if (!is_none(axis))
        axes.push_back(axis.is_string() ? axis.get<std::string>() : text_of(axis));
    }
  }
  return parsed;
}

}  // namespace

Json PartitionRule::to_json() const {
  Json entries = Json::array();
  for (const Names& axes : spec) {
    entries.push_back(axes.size() > 1 ? Json(axes) : axes.empty() ? Json() : Json(axes.front()));
  }
  return Json::array({pattern, entries});
}

std::string PartitionRule::to_string() const {
  Names entries;
  for (const Names& axes : spec) {
    const std::string joined = fmt::format("{}", fmt::join(axes, ", "));
    entries.push_back(axes.size() > 1 ? '[' + joined + ']' : axes.empty() ? "null" : joined);
  }
  return fmt::format("['{}', [{}]]", pattern, fmt::join(entries, ", "));
}

MeshSizes parse_mesh_sizes(const Json& value) {
  std::string text = value.is_string() ? value.get<std::string>() : text_of(value);
  std::erase_if(text, [](char sign) {
    return std::string_view("[](){}\"' ").find(sign) != std::string::npos;
  });
  std::ranges::replace(text, ':', '=');
  const bool has_names = text.find('=') != std::string::npos;
  MeshSizes sizes{1, 1, 1, 1, 1};
  std::set<Axis> given;
  for (const auto part : std::views::split(text, ',')) {
    std::string_view size(part.begin(), part.end());
    // ep has no position, since other tools disagree on it.
    std::optional<Axis> axis =
        given.size() < 4 ? std::optional(all_axes[given.size()]) : std::nullopt;
    if (has_names) {
      axis = axis_named(size.substr(0, size.find('=')));
      size.remove_prefix(size.find('=') + 1);
    }
    int64_t number = 0;
    if (std::from_chars(size.begin(), size.end(), number).ptr != size.end() || number < -1 ||
        number == 0 || !axis || !given.insert(*axis).second)
      refuse_mesh();
    sizes[static_cast<int>(*axis)] = number;
  }
  if ((!has_names && given.size() < 3) || std::ranges::count(sizes, -1) > 1) refuse_mesh();
  return sizes;
}

MeshSizes sizes_of(const MeshShape& mesh) {
  MeshSizes sizes{};
  std::ranges::transform(all_axes, sizes.begin(), [&](Axis axis) { return mesh.size(axis); });
  return sizes;
}

Json mesh_to_json(const MeshSizes& sizes) {
  return sizes.back() == 1 ? Json(std::vector(sizes.begin(), sizes.end() - 1))
                           : Json(mesh_text(sizes));
}

PartitionRules parse_partition_rules(const Json& value) {
  const std::optional<Json> list =
      value.is_string() ? parse_yaml_value(value) : std::make_optional(value);
  if (!list || !(list->is_structured() || is_none(*list))) {
    reject(
        "a YAML list such as [[q_proj, [tp, fsdp]], ['.*', [fsdp]]], with quotes around a "
        "regex that has brackets or commas");
  }
  PartitionRules rules;
  if (is_none(*list)) return rules;
  for (const auto& [pattern, item] : list->items()) {
    rules.push_back(parse_rule(list->is_object() ? Json::array({pattern, item}) : item));
  }
  return rules;
}

}  // namespace weft
