#include "weft/job/sharding.h"

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/easydel_names.h"
#include "weft/model/weight_table.h"
#include "weft/tokenizer/regex.h"

namespace weft {
namespace {

struct Rule {
  std::string quoted;  ///< the rule's position and text, for messages
  std::string pattern;
  tokenizer::Regex regex;
  Splits splits;
  bool has_matched = false;
  bool has_applied = false;
  std::string too_long_for;

  bool matches(const std::string& name) const { return regex.find(name, 0).has_value(); }
};

Splits read_splits(const PartitionRule& rule, const std::string& quoted) {
  Splits splits;
  Axes seen;
  for (const Names& names : rule.spec) {
    splits.emplace_back();
    for (const std::string& name : names) {
      const std::optional<Axis> axis = axis_named(name);
      if (!axis) {
        reject("{} has the unknown axis {}. Use dp, fsdp, ep, tp, sp or null.", quoted,
               excerpt(name));
      }
      if (std::ranges::count(seen, *axis) > 0) {
        reject("{} uses the axis {} twice. An axis can shard a weight only once.", quoted,
               name_of(*axis));
      }
      seen.push_back(*axis);
      splits.back().push_back(*axis);
    }
  }
  return splits;
}

std::vector<Rule> read_rules(const MeshSettings& settings) {
  const bool custom = !settings.custom_rule.empty();
  std::vector<Rule> rules;
  for (const PartitionRule& rule : custom ? settings.custom_rule : settings.partition_rules) {
    const std::string quoted =
        fmt::format("rule {} of {}, {},", rules.size() + 1,
                    custom ? "custom_rule" : "partition_rules", rule.to_string());
    try {
      rules.push_back(
          {quoted, rule.pattern, tokenizer::Regex(rule.pattern), read_splits(rule, quoted)});
    } catch (const std::invalid_argument& reason) {
      reject("{} has a bad regex: {}.\nPut a backslash before a character that is meant literally.",
             quoted, reason.what());
    }
  }
  return rules;
}

/// A name that rules may match, and whether the dimensions are reversed under that name.
struct Spelling {
  std::string name;
  bool reversed;
};

std::vector<Spelling> spellings_of(const StoredTensor& tensor, const Architecture& model,
                                   bool easydel_first) {
  std::vector<Spelling> spellings;
  for (const std::string& name : easydel_names(tensor, model)) {
    spellings.push_back({name, tensor.role == Role::linear});
  }
  spellings.insert(easydel_first ? spellings.end() : spellings.begin(), {tensor.name, false});
  return spellings;
}

Splits splits_for(Rule& rule, const StoredTensor& tensor, const Spelling& spelling) {
  Splits splits = rule.splits;
  while (!splits.empty() && splits.back().empty()) splits.pop_back();
  if (splits.size() > tensor.shape.size()) rule.too_long_for = spelling.name;
  splits.resize(tensor.shape.size());
  if (spelling.reversed) std::ranges::reverse(splits);
  return splits;
}

std::string describe_splits(const Splits& splits) {
  Names entries;
  for (const Axes& axes : splits) {
    std::vector<std::string_view> names;
    for (const Axis axis : axes) names.push_back(name_of(axis));
    entries.push_back(fmt::format("{}", fmt::join(names, "+")));
    if (axes.empty()) entries.back() = "null";
  }
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

}  // namespace

void check_partition_rules(const MeshSettings& settings) { read_rules(settings); }

Sharding::Sharding(const MeshSettings& settings, const Architecture& model) {
  std::vector<Rule> rules = read_rules(settings);
  for (const StoredTensor& tensor : WeightTable(model).all_tensors()) {
    choices_.push_back({tensor, "built in"});
    if (rules.empty()) continue;
    const auto spellings = spellings_of(tensor, model, !settings.custom_rule.empty());
    for (Rule& rule : rules) {
      const auto matched = std::ranges::find_if(
          spellings, [&](const Spelling& spelling) { return rule.matches(spelling.name); });
      if (matched == spellings.end()) continue;
      rule.has_matched = true;
      if (storage_.contains(tensor.name)) continue;
      rule.has_applied = true;
      storage_[tensor.name] = splits_for(rule, tensor, *matched);
      choices_.back().rule = rule.pattern;
    }
  }
  for (const Rule& rule : rules) {
    if (!rule.has_matched) {
      const bool tied = model.tied_head &&
                        rule.matches(model.names.head + ".weight " + model.names.head + "/kernel");
      warnings_.push_back(fmt::format(
          "{} matches no weight{}.", rule.quoted,
          tied ? ": the head is tied to the embedding" : "; --print_sharding lists their names"));
    } else if (!rule.has_applied) {
      warnings_.push_back(rule.quoted + " has no effect: earlier rules take all that it matches.");
    } else if (!rule.too_long_for.empty()) {
      warnings_.push_back(
          fmt::format("{} has more entries than {} has dimensions; the extra entries are ignored "
                      "for that weight.",
                      rule.quoted, rule.too_long_for));
    }
  }
}

void Sharding::warn() const {
  for (const std::string& warning : warnings_) log::write(log::Level::warning, warning);
}

std::string Sharding::table(const MeshShape& mesh) const {
  using Row = std::array<std::string, 5>;
  std::vector<Row> rows{{"weight", "shape", "sharded by", "rank 0's shard", "rule"}};
  for (const auto& [tensor, rule] : choices_) {
    const Layout layout = layout_of(tensor, storage_, mesh);
    std::string sharded = describe_splits(layout.splits);
    if (layout.ep_index) sharded += fmt::format(" on ep {}", *layout.ep_index);
    rows.push_back({tensor.name, fmt::format("{}", tensor.shape), sharded,
                    fmt::format("{}", shape_of(layout.stored({mesh}))), rule});
  }
  std::array<size_t, 4> widths{};
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size() + 2);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      text += fmt::format("{:{}}", row[column], widths[column]);
    }
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace weft
