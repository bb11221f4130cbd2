#include "weft/data/sources/data_card.h"

#include <sstream>

#include "weft/base/format.h"
#include "weft/data/sources/encoding.h"
#include "weft/settings/settings_text.h"
#include "weft/settings/yaml.h"

namespace weft::sources {
namespace {

/// Reader options of the `datasets` library that filter or change rows. Of its other options, weft
/// detects the delimiter and `field` from the file, and `sample_by` is a setting.
constexpr std::string_view options_that_change_rows =
    "names column_names header skiprows skipfooter nrows comment quotechar quoting doublequote "
    "escapechar lineterminator usecols columns filters";

/// The YAML between the two "---" lines at the top of the file, with its line numbers preserved.
std::string front_matter(const Path& path) {
  const std::string readme = read_start_of(path, largest_yaml + 1);
  std::istringstream lines(readme.substr(readme.starts_with(byte_order_mark) ? 3 : 0));
  std::string yaml;
  bool is_open = false;
  for (std::string line; std::getline(lines, line); yaml += '\n') {
    if (line.starts_with("---") && trimmed(line) == "---") {
      if (std::exchange(is_open, true)) return yaml;
    } else if (is_open) {
      yaml += line;
    } else if (!trimmed(line).empty()) {
      break;
    }
  }
  // Return oversized front matter, so that the parser rejects it.
  return is_open && readme.size() > largest_yaml ? readme : "";
}

void expect(bool holds, const YamlNode& node, const char* what) {
  if (!holds) throw YamlError(node.line, fmt::format("expected {}", what));
}

bool is_text(const YamlNode& node) { return node.kind == YamlNode::Kind::text; }

bool is_null(const YamlNode& node) { return node.kind == YamlNode::Kind::null; }

std::vector<std::string> read_patterns(const YamlNode& node) {
  if (is_text(node)) return {node.text()};
  expect(node.kind == YamlNode::Kind::list, node, "a path or a list of paths");
  std::vector<std::string> patterns;
  for (const YamlNode& item : node.items()) {
    expect(is_text(item), item, "a path");
    patterns.push_back(item.text());
  }
  return patterns;
}

std::vector<SplitPatterns> read_splits(const YamlNode& files) {
  if (is_null(files)) return {};
  if (files.items().empty() || files.items().front().kind != YamlNode::Kind::map) {
    return {{"train", read_patterns(files)}};
  }
  std::vector<SplitPatterns> splits;
  for (const YamlNode& item : files.items()) {
    expect(is_text(item["split"]) && !is_null(item["path"]), item, "a split and its path");
    splits.push_back({item["split"].text(), read_patterns(item["path"])});
  }
  return splits;
}

/// Whether the option asks for what weft's readers already do.
bool is_usual_option(const std::string& key, const YamlNode& value) {
  if (key == "header") return is_among(value.text(), "0 infer");
  if (key == "quotechar") return value.text() == "\"";
  if (key == "doublequote") return lower_case(value.text()) == "true";
  if (key == "quoting") return is_among(value.text(), "0 1 2");
  return is_null(value) || value.text() == "0";
}

DataConfig read_config(const YamlNode& node) {
  expect(is_text(node["config_name"]), node, "a config_name");
  DataConfig config{.name = node["config_name"].text(),
                    .is_default = is_among(lower_case(node["default"].text()), "true yes y on"),
                    .folder = is_text(node["data_dir"]) ? node["data_dir"].text() : "",
                    .splits = read_splits(node["data_files"]),
                    .sample_by = node["sample_by"].text()};
  for (const auto& [key, value] : node.members()) {
    if (is_among(key.text(), options_that_change_rows) && !is_usual_option(key.text(), value)) {
      config.options.push_back(key.text());
    }
  }
  return config;
}

}  // namespace

std::vector<DataConfig> read_data_configs(const Path& readme, const std::string& name) {
  const std::string yaml = front_matter(readme);
  if (yaml.find("configs") == npos) return {};
  try {
    const std::vector<YamlNode> documents = parse_yaml(yaml);
    const YamlNode listed = documents.empty() ? YamlNode() : documents.front()["configs"];
    expect(is_null(listed) || listed.kind == YamlNode::Kind::list, listed, "a list of configs");
    std::vector<DataConfig> configs;
    for (const YamlNode& item : listed.items()) configs.push_back(read_config(item));
    return configs;
  } catch (const YamlError& error) {
    reject(
        "{}, line {}: cannot read the dataset's configs: {}.\nFix them, or name the data files "
        "themselves, which must be on this machine.",
        name, error.line, error.what());
  }
}

}  // namespace weft::sources
