#include "weft/data/sources/data_card.h"

#include <array>
#include <sstream>

#include <yaml-cpp/yaml.h>

#include "weft/base/format.h"
#include "weft/data/sources/encoding.h"

namespace weft::sources {
namespace {

/// The delimiter is found from the file, and the rest changes no row.
constexpr std::array<std::string_view, 9> understood_keys{
    "config_name", "default",  "data_dir", "data_files", "description",
    "version",     "features", "sep",      "delimiter"};

/// What stands between the two lines of "---" that open the text, on its own line numbers.
std::string front_matter(const std::string& readme) {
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
  return "";
}

void expect(bool holds, const YAML::Node& node, const char* what) {
  if (!holds) throw YAML::Exception(node.Mark(), fmt::format("expected {}", what));
}

bool has_text(const YAML::Node& node, const char* key) {
  return node.IsMap() && node[key] && node[key].IsScalar();
}

std::vector<std::string> read_patterns(const YAML::Node& node) {
  if (node.IsScalar()) return {node.Scalar()};
  expect(node.IsSequence(), node, "a path or a list of paths");
  std::vector<std::string> patterns;
  for (const YAML::Node& item : node) {
    expect(item.IsScalar(), item, "a path");
    patterns.push_back(item.Scalar());
  }
  return patterns;
}

std::vector<SplitPatterns> read_splits(const YAML::Node& files) {
  if (!files || files.IsNull()) return {};
  if (!files.IsSequence() || files.size() == 0 || !files[0].IsMap()) {
    return {{"train", read_patterns(files)}};
  }
  std::vector<SplitPatterns> splits;
  for (const YAML::Node& item : files) {
    expect(has_text(item, "split") && item["path"], item, "a split and its path");
    splits.push_back({item["split"].Scalar(), read_patterns(item["path"])});
  }
  return splits;
}

DataConfig read_config(const YAML::Node& node) {
  expect(has_text(node, "config_name"), node, "a config_name");
  DataConfig config{.name = node["config_name"].Scalar(),
                    .is_default = node["default"].as<bool>(false),
                    .folder = has_text(node, "data_dir") ? node["data_dir"].Scalar() : "",
                    .splits = read_splits(node["data_files"])};
  for (const auto& item : node) {
    const std::string& key = item.first.Scalar();
    if (std::ranges::count(understood_keys, key) == 0) config.options.push_back(key);
  }
  return config;
}

}  // namespace

std::vector<DataConfig> read_data_configs(const std::string& readme, const std::string& name) {
  const std::string yaml = front_matter(readme);
  if (yaml.find("configs") == npos) return {};
  try {
    const YAML::Node card = YAML::Load(yaml);
    if (!card.IsMap() || !card["configs"] || card["configs"].IsNull()) return {};
    expect(card["configs"].IsSequence(), card["configs"], "a list of configs");
    std::vector<DataConfig> configs;
    for (const YAML::Node& item : card["configs"]) configs.push_back(read_config(item));
    return configs;
  } catch (const YAML::Exception& error) {
    reject("{}, line {}: cannot read the data set's configs: {}.\nFix them, or name its files.",
           name, error.mark.line + 1, error.msg);
  }
}

}  // namespace weft::sources
