#include "weft/settings/settings_text.h"

#include <algorithm>
#include <fstream>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/wide_text.h"
#include "weft/settings/yaml.h"

namespace weft {
namespace {

constexpr size_t npos = std::string_view::npos;

std::string read_as_utf8(const Path& path) {
  std::string text = read_start_of(path, largest_yaml + 1);
  if (text.size() > largest_yaml) {
    reject("{} is larger than a settings file may be, which is {}.\nPass data as --dataset FILE.",
           path.string(), format_bytes(largest_yaml));
  }
  if (const auto encoding = WideEncoding::detect(text)) {
    const std::string wide = std::exchange(text, "");
    if (encoding->convert(wide, text) < wide.size()) {
      encoding->damaged(path.string(), std::ranges::count(text, '\n') + 1);
    }
  }
  while (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

bool is_utf8(std::string_view text) {
  const Json value = text;
  return value.dump(-1, ' ', false, Json::error_handler_t::ignore) ==
         value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The error message for a bad line; empty for a good one.
std::string_view fault_of(std::string_view line, bool may_be_in_brackets) {
  constexpr std::string_view no_break_space = "\u00A0";
  const size_t start = line.find_first_not_of(" \t");
  if (start == npos || line[start] == '#') return "";
  line = line.substr(0, line.find(" #"));
  if (line.find('\0') != npos) return "the file is binary, and not YAML.\nName a settings file.";
  if (!is_utf8(line)) return "this is not UTF-8, and may be Windows-1252.\nSave the file as UTF-8.";
  if (line.starts_with("```")) return "this is a Markdown code fence.\nRemove the lines of ```.";
  if (line.starts_with('\t') && !may_be_in_brackets) {
    return "the line is indented with a tab, which YAML forbids.\nUse spaces.";
  }
  const size_t colon = line.find(':');
  if (line.substr(start).starts_with(no_break_space) ||
      (colon != npos && line.substr(colon + 1).starts_with(no_break_space))) {
    return "this has a no-break space, as text from a web page may.\nType a plain space instead.";
  }
  return "";
}

}  // namespace

std::string read_start_of(const Path& path, size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 16> block;
  while (file && text.size() < most_bytes) {
    file.read(block.data(), std::min(block.size(), most_bytes - text.size()));
    text.append(block.data(), file.gcount());
  }
  if (!file && !file.eof()) {
    reject("cannot read {}: {}. Check the path.", path.string(), system_error_text());
  }
  return text;
}

std::string read_settings_text(const Path& path) {
  const std::string saved = read_as_utf8(path);
  const size_t first_bracket = saved.find_first_of("[{");
  std::string text;
  std::string_view rest = saved;
  for (int64_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (const std::string_view fault = fault_of(line, saved.size() - rest.size() > first_bracket);
        !fault.empty()) {
      reject("{}, line {}: {}", path.string(), number, fault);
    }
    // libyaml refuses a tab even before a comment, or on a blank line.
    const std::string_view content = trimmed(line);
    const bool is_empty = content.empty() || content.starts_with('#');
    text += is_empty && line.starts_with('\t') ? content : line;
    rest.remove_prefix(line.size());
    if (rest.empty()) break;
    text += '\n';
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  }
  return text;
}

}  // namespace weft
