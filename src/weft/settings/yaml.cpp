// Builds nodes from libyaml's events. Aliases are never copied, but count toward the limits as if
// they were, so a text that would expand too far is refused before it is expanded.

#include "weft/settings/yaml.h"

#include <map>
#include <set>

#include <utf8proc.h>
#include <yaml.h>

#include "weft/base/format.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

constexpr int deepest_yaml = 128;
constexpr size_t most_yaml_keys = 20'000;

/// libyaml refuses some characters that JSON, and so run.yaml, writes unescaped, and treats others
/// as line ends. Their bytes pass through libyaml as private-use characters, starting at this one.
constexpr int32_t first_stand_in = 0x10FF00;

template <typename Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    int32_t code = -1;
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    const auto size = std::max<ssize_t>(1, utf8proc_iterate(bytes, std::ssize(text), &code));
    visit(code, text.substr(0, size));
    text.remove_prefix(size);
  }
}

bool needs_stand_in(int32_t code) {
  if (code < ' ') return code != '\t' && code != '\n' && code != '\r';
  return (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029 || code == 0xFFFE ||
         code == 0xFFFF || code >= first_stand_in;
}

std::string with_stand_ins(std::string_view text) {
  std::string result;
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (!needs_stand_in(code)) {
      result += bytes;
      return;
    }
    for (const uint8_t byte : bytes) {
      std::array<uint8_t, 4> encoded{};
      utf8proc_encode_char(first_stand_in + byte, encoded.data());
      result.append(encoded.begin(), encoded.end());
    }
  });
  return result;
}

std::string without_stand_ins(std::string_view text) {
  std::string result;
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (code < first_stand_in) {
      result += bytes;
    } else {
      result += static_cast<char>(code - first_stand_in);
    }
  });
  return result;
}

std::string string_of(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

int64_t line_of(const yaml_mark_t& mark) { return static_cast<int64_t>(mark.line) + 1; }

class YamlParser {
 public:
  YamlParser(std::string_view text, size_t most_values)
      : text_(with_stand_ins(text)), most_values_(most_values) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text_.data()),
                                 text_.size());
  }
  ~YamlParser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }
  YamlParser(const YamlParser&) = delete;
  YamlParser& operator=(const YamlParser&) = delete;

  std::vector<YamlNode> documents() {
    std::vector<YamlNode> all;
    while (advance() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      advance();
      all.push_back(read_node(0).node);
    }
    return all;
  }

 private:
  /// A node and its size with aliases expanded.
  struct Measured {
    YamlNode node;
    size_t values = 1;
    size_t bytes = 0;
    int levels = 0;
  };

  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    if (parser_.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
    const std::string problem = parser_.problem;
    const std::string context = parser_.context != nullptr ? parser_.context : "";
    const int64_t line = line_of(parser_.problem_mark);
    if (context.ends_with("a quoted scalar") && problem.starts_with("found unexpected")) {
      throw YamlError(line_of(parser_.context_mark), "a quote opens here, and is never closed");
    }
    // An unclosed quote was closed by the opening quote of a later value.
    if (open_quote_ && line == open_quote_->second) {
      throw YamlError(open_quote_->first,
                      fmt::format("a quote opens here, and is not closed before line {}", line));
    }
    if (context.empty()) throw YamlError(line, problem);
    throw YamlError(line, fmt::format("{}, {} that starts on line {}", problem, context,
                                      line_of(parser_.context_mark)));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw YamlError(line_of(event_.start_mark), cause);
  }

  void count(const Measured& added, int depth) {
    values_ += added.values;
    bytes_ += added.bytes;
    if (depth + added.levels > deepest_yaml) {
      refuse(fmt::format("it nests more than {} levels deep, which is the limit", deepest_yaml));
    }
    if (values_ > most_values_ || bytes_ > largest_yaml) {
      refuse(fmt::format("with its aliases expanded, it is past the limit of {} values or {}",
                         format_count(most_values_), format_bytes(largest_yaml)));
    }
  }

  /// Reads the node that starts at the current event.
  Measured read_node(int depth) {
    if (event_.type == YAML_ALIAS_EVENT) return read_alias(depth);
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    const std::string anchor =
        string_of(is_scalar                                 ? event_.data.scalar.anchor
                  : event_.type == YAML_MAPPING_START_EVENT ? event_.data.mapping_start.anchor
                                                            : event_.data.sequence_start.anchor);
    Measured result = is_scalar ? read_scalar(depth) : read_collection(depth);
    if (!anchor.empty()) anchors_[anchor] = result;
    return result;
  }

  Measured read_alias(int depth) {
    const std::string name = string_of(event_.data.alias.anchor);
    const auto anchor = anchors_.find(name);
    if (anchor == anchors_.end()) {
      refuse(fmt::format("*{} names no anchor; text that starts with * needs quotes", name));
    }
    count(anchor->second, depth);
    return anchor->second;
  }

  Measured read_scalar(int depth) {
    const auto& scalar = event_.data.scalar;
    const int64_t line = line_of(event_.start_mark);
    if ((scalar.style == YAML_SINGLE_QUOTED_SCALAR_STYLE ||
         scalar.style == YAML_DOUBLE_QUOTED_SCALAR_STYLE) &&
        line_of(event_.end_mark) > line) {
      open_quote_ = {line, line_of(event_.end_mark)};
    }
    const auto text = std::make_shared<const std::string>(
        without_stand_ins({reinterpret_cast<const char*>(scalar.value), scalar.length}));
    const bool is_null =
        (scalar.plain_implicit != 0 && (text->empty() || is_among(*text, "~ null Null NULL"))) ||
        string_of(scalar.tag) == YAML_NULL_TAG;
    Measured result{{is_null ? YamlNode::Kind::null : YamlNode::Kind::text, line, text}};
    result.bytes = text->size();
    count(result, depth);
    return result;
  }

  Measured read_collection(int depth) {
    const bool is_map = event_.type == YAML_MAPPING_START_EVENT;
    Measured result{
        {is_map ? YamlNode::Kind::map : YamlNode::Kind::list, line_of(event_.start_mark)}};
    result.levels = 1;
    count(result, depth);
    std::vector<YamlNode> children;
    while (advance() != (is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
      if (is_map && children.size() == 2 * most_yaml_keys) {
        refuse(fmt::format("a mapping has more than {} keys, which is the limit",
                           format_count(most_yaml_keys)));
      }
      Measured child = read_node(depth + 1);
      result.values += child.values;
      result.bytes += child.bytes;
      result.levels = std::max(result.levels, child.levels + 1);
      children.push_back(std::move(child.node));
    }
    result.node.children = std::make_shared<const std::vector<YamlNode>>(std::move(children));
    return result;
  }

  std::string text_;
  size_t most_values_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Measured> anchors_;
  /// The first and last line of the latest quoted scalar that spans several lines.
  std::optional<std::pair<int64_t, int64_t>> open_quote_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

std::span<const YamlNode> YamlNode::items() const {
  return kind == Kind::list ? std::span(*children) : std::span<const YamlNode>();
}

std::vector<std::pair<YamlNode, YamlNode>> YamlNode::members() const {
  std::vector<std::pair<YamlNode, YamlNode>> own;
  std::vector<YamlNode> merged;
  std::set<std::string> keys;
  for (size_t index = 0; kind == Kind::map && index < children->size(); index += 2) {
    const YamlNode& key = (*children)[index];
    const YamlNode& value = (*children)[index + 1];
    if (key.text() == "<<" && value.kind == Kind::map) {
      merged.push_back(value);
    } else if (key.text() == "<<" && value.kind == Kind::list) {
      std::ranges::copy(value.items(), std::back_inserter(merged));
    } else {
      own.emplace_back(key, value);
      keys.insert(key.text());
    }
  }
  for (const YamlNode& map : merged) {
    for (auto& member : map.members()) {
      if (keys.insert(member.first.text()).second) own.push_back(std::move(member));
    }
  }
  return own;
}

YamlNode YamlNode::operator[](std::string_view key) const {
  for (const auto& [name, value] : members()) {
    if (name.text() == key) return value;
  }
  return {.line = line};
}

Json YamlNode::to_strings() const {
  if (kind == Kind::null) return nullptr;
  if (kind == Kind::text) return text();
  if (kind == Kind::list) {
    Json list = Json::array();
    for (const YamlNode& item : items()) list.push_back(item.to_strings());
    return list;
  }
  Json::object_t object;
  std::map<std::string, YamlNode> seen;
  for (const auto& [key, value] : members()) {
    if (!key.scalar) throw YamlError(key.line, "text that starts with a bracket needs quotes");
    if (const auto [first, is_new] = seen.emplace(key.text(), value); is_new) {
      object.emplace_back(key.text(), value.to_strings());
    } else if (first->second.to_strings() != value.to_strings()) {
      throw YamlError(key.line, fmt::format("the key {} has two values", excerpt(key.text())));
    }
  }
  return object;
}

std::vector<YamlNode> parse_yaml(std::string_view text, size_t most_values) {
  if (text.size() > largest_yaml) {
    throw YamlError(1,
                    fmt::format("it is larger than the limit of {}", format_bytes(largest_yaml)));
  }
  return YamlParser(text, most_values).documents();
}

}  // namespace weft
