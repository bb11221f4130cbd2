#include "weft/job/classes.h"

#include <set>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/model/classifier.h"

namespace weft {
namespace {

constexpr size_t most_classes = 10'000;
constexpr size_t most_classes_shown = 20;

}  // namespace

Names find_classes(const Examples& examples) {
  std::set<Json> labels;
  bool has_fractions = false;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const Json label = examples.fields(index)["label"];
    has_fractions |= label.is_number_float();
    if (labels.size() <= most_classes) labels.insert(label);
  }
  // Among such numbers a text is a missing value, which `class_targets` reports.
  if (has_fractions) return unnamed_classes(1);
  if (labels.size() < 2 || labels.size() > most_classes) {
    reject(
        "the rows have {} labels; expected 2 to {}.\nCheck that --columns label=NAME names the "
        "right column.",
        labels.size() < 2 ? "no two different" : "too many different", format_count(most_classes));
  }
  Names names;
  std::ranges::transform(labels, std::back_inserter(names), as_shown);
  return names;
}

std::vector<float> class_targets(const Examples& examples, const Names& classes) {
  std::unordered_map<std::string, size_t> ids;
  for (const std::string& name : classes) ids.emplace(name, ids.size());
  // Where classes are named by numbers, another number is no id.
  const bool takes_ids = std::ranges::none_of(classes, [](const std::string& name) {
    return name.find_first_not_of("-0123456789") == std::string::npos;
  });
  std::vector<float> targets;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const Json label = examples.fields(index)["label"];
    const bool is_id =
        takes_ids && label.is_number_integer() && label >= 0 && label < std::ssize(classes);
    if (const auto named = ids.find(as_shown(label)); named != ids.end() && classes.size() > 1) {
      targets.push_back(named->second);
    } else if (classes.size() == 1 ? label.is_number() : is_id) {
      targets.push_back(label);
    } else {
      reject("{}: the label is {}; expected {}.\nFix the row, or train with rows of every class.",
             examples.origin(index).describe(), describe(label),
             classes.size() == 1
                 ? "a number"
                 : fmt::format("one of {}",
                               fmt::join(classes | std::views::take(most_classes_shown), ", ")));
    }
  }
  return targets;
}

}  // namespace weft
