#include "weft/settings/source_options.h"

#include <charconv>
#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/entries.h"

namespace weft {
namespace {

constexpr const char* split_example = "a split such as train, train[:1000] or train[10%:]";

std::optional<SplitSlice::Bound> parse_bound(std::string_view text) {
  if (text.empty()) return std::nullopt;
  SplitSlice::Bound bound{0, text.ends_with('%')};
  const char* end = text.end() - (bound.is_percent ? 1 : 0);
  const auto [stop, error] = std::from_chars(text.begin(), end, bound.value);
  const int64_t most = bound.is_percent ? 100 : int64_t{1} << 53;
  if (stop != end || error != std::errc() || bound.value > most || bound.value < -most)
    reject(split_example);
  return bound;
}

std::string option_text(const std::string& key, const Json& value) {
  if (value.is_structured() || value.is_null()) reject("text for {}", key);
  return as_shown(value);
}

Names option_list(const std::string& key, const Json& value) {
  if (value.is_object()) reject("a list for {}", key);
  Names names;
  for (const Json& item : value) names.push_back(option_text(key, item));
  return names;
}

const Json::object_t& option_members(std::string_view key, const Json& value) {
  if (!value.is_object()) reject("a mapping for {}", key);
  return value.get_ref<const Json::object_t&>();
}

Mapping option_mapping(const std::string& key, const Json& value) {
  Mapping mapping;
  for (const auto& [name, item] : option_members(key, value))
    mapping[name] = option_text(key, item);
  return mapping;
}

void assign_option(SourceOptions& options, const std::string& key, const Json& value) {
  if (key == "config") {
    options.config = option_text(key, value);
  } else if (key == "files") {
    options.files = option_list(key, value);
  } else if (key == "split") {
    SplitSlice::parse(options.split = option_text(key, value));
  } else if (key == "sample") {
    const double sample = number_of(as_shown(value)).value_or(0);
    if (sample <= 0 || sample > 1e12 || (sample > 1 && sample != std::floor(sample)))
      reject("a fraction or a number of rows for sample");
    options.sample = sample;
  } else if (key == "rename") {
    options.rename = option_mapping(key, value);
  } else if (key == "format") {
    for (const auto& [column, formats] : option_members(key, value)) {
      options.format[column] = option_list(key, formats);
      if (formats.empty()) reject("at least one format for {}", column);
      for (const std::string& text : options.format[column]) std::ignore = RowFormat(text);
    }
  } else if (key == "message_keys") {
    options.message_keys = option_mapping(key, value);
  } else if (key == "roles") {
    options.roles = option_mapping(key, value);
  } else if (key == "drop_system") {
    const std::optional<bool> drops = truth_of(as_shown(value));
    if (!drops) reject("true or false for drop_system");
    options.drop_system = *drops;
  } else if (key == "default_system") {
    options.default_system = option_text(key, value);
  } else if (key == "keep") {
    options.keep = option_list(key, value);
  } else {
    reject(
        "the keys config, files, split, sample, rename, format, message_keys, roles, drop_system, "
        "default_system or keep, and not {}",
        excerpt(key));
  }
}

}  // namespace

SplitSlice SplitSlice::parse(std::string_view text) {
  const size_t open = text.find('[');
  SplitSlice split{std::string(text.substr(0, open))};
  if (split.name.find_first_of("+]%") != std::string::npos) reject(split_example);
  if (open == std::string_view::npos) return split;
  const size_t colon = text.find(':', open);
  if (!text.ends_with(']') || colon == std::string_view::npos) reject(split_example);
  split.begin = parse_bound(text.substr(open + 1, colon - open - 1));
  split.end = parse_bound(text.substr(colon + 1, text.size() - colon - 2));
  return split;
}

Range SplitSlice::rows(const std::function<int64_t()>& count) const {
  const auto place = [&](const Bound& bound) {
    // As in `datasets`, a half goes to the even row.
    const int64_t row = bound.is_percent ? std::llrint(bound.value * count() / 100.0) : bound.value;
    return row < 0 ? std::max<int64_t>(0, count() + row) : row;
  };
  const int64_t first = begin ? place(*begin) : 0;
  return {first, end ? std::max(first, place(*end)) : INT64_MAX};
}

RowFormat::RowFormat(std::string_view text) {
  while (!text.empty()) {
    const size_t close = text.find_first_of("{}", 1);
    if (text.starts_with("{{") || text.starts_with("}}")) {
      texts_.back() += text.front();
      text.remove_prefix(2);
    } else if (text.front() != '{' && text.front() != '}') {
      texts_.back() += text.front();
      text.remove_prefix(1);
    } else if (text.front() == '{' && close != std::string_view::npos && text[close] == '}') {
      columns_.emplace_back(text.substr(1, close - 1));
      texts_.emplace_back();
      text.remove_prefix(close + 1);
    } else {
      reject(
          "a format with columns in braces, such as \"Q: {{question}}\", and other braces doubled");
    }
  }
}

std::string RowFormat::escaped(std::string_view text) {
  std::string format;
  for (const char sign : text) format.append(sign == '{' || sign == '}' ? 2 : 1, sign);
  return format;
}

std::string RowFormat::fill(const std::function<std::string(const std::string&)>& value_of) const {
  std::string text = texts_.front();
  for (size_t index = 0; index < columns_.size(); ++index)
    text += value_of(columns_[index]) + texts_[index + 1];
  return text;
}

SourceOptions SourceOptions::parse(const Json& value) {
  SourceOptions options;
  if (value.is_null()) return options;
  for (const auto& [key, item] : option_members("each source", value)) {
    if (!item.is_null()) assign_option(options, key, item);
  }
  return options;
}

Json SourceOptions::to_json() const {
  Json all = Json::object();
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) all[key] = value;
  };
  add("config", config);
  add("files", files);
  add("split", split);
  if (sample) all["sample"] = *sample;
  add("rename", rename);
  add("format", format);
  add("message_keys", message_keys);
  add("roles", roles);
  if (drop_system) all["drop_system"] = true;
  add("default_system", default_system);
  add("keep", keep);
  return all;
}

bool SourceOptions::changes_rows() const {
  return !rename.empty() || !format.empty() || !message_keys.empty() || !roles.empty() ||
         drop_system || !default_system.empty() || !keep.empty();
}

SourceOptions SourceOptions::for_other_split() const {
  SourceOptions other = *this;
  other.files.clear();
  other.split.clear();
  other.sample.reset();
  return other;
}

OptionsOfSources parse_options_of_sources(const Json& value) {
  const Json given = value.is_string() ? parse_yaml_value(value).value_or(value) : value;
  if (!given.is_array()) return {SourceOptions::parse(given)};
  OptionsOfSources all;
  for (const Json& item : given) all.push_back(SourceOptions::parse(item));
  return all;
}

}  // namespace weft
