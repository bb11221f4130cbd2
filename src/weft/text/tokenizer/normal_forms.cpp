// utf8proc normalizes whole strings only, which loses the offsets, so the steps of Unicode's
// algorithm are taken here with its tables.

#include "weft/text/tokenizer/normal_forms.h"

#include <algorithm>
#include <array>
#include <optional>

#include <utf8proc.h>

namespace weft::tokenizer {
namespace {

struct CodePoint {
  int32_t code;
  int combining_class;
  /// How many of the source's characters it stands for: none for the later parts of a
  /// decomposition, and several after composing.
  int sources;
};

std::vector<CodePoint> decompose(std::string_view text, bool compatibility) {
  const auto options = compatibility ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE;
  std::vector<CodePoint> points;
  points.reserve(text.size());
  std::array<int32_t, 18> parts{};  // Unicode's longest decomposition, that of U+FDFA
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text, at);
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(),
                                static_cast<utf8proc_option_t>(options), nullptr);
    for (int index = 0; index < count; ++index) {
      const int32_t part = parts.at(index);
      points.push_back({part, utf8proc_get_property(part)->combining_class, index == 0 ? 1 : 0});
    }
    at += size;
  }
  return points;
}

void sort_marks(std::vector<CodePoint>& points) {
  const auto is_starter = [](const CodePoint& point) { return point.combining_class == 0; };
  for (auto run = points.begin(); run != points.end();) {
    run = std::find_if_not(run, points.end(), is_starter);
    const auto end = std::find_if(run, points.end(), is_starter);
    std::ranges::stable_sort(run, end, {}, &CodePoint::combining_class);
    run = end;
  }
}

std::optional<int32_t> composite(int32_t starter, int32_t next) {
  constexpr int32_t first_mark = 0x300;
  if (next < first_mark) return std::nullopt;
  std::array pair{starter, next};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), pair.size(), options) != 1) return std::nullopt;
  return pair[0];
}

void compose(std::vector<CodePoint>& points) {
  size_t kept = 0;
  CodePoint* starter = nullptr;
  for (const CodePoint point : points) {
    const bool reaches_starter =
        starter != nullptr &&
        (starter == &points[kept - 1] || points[kept - 1].combining_class < point.combining_class);
    if (const auto code = reaches_starter ? composite(starter->code, point.code) : std::nullopt) {
      starter->code = *code;
      starter->sources += point.sources;
      continue;
    }
    if (point.combining_class == 0) starter = &points[kept];
    points[kept++] = point;
  }
  points.resize(kept);
}

}  // namespace

AlignedText to_normal_form(AlignedView text, NormalForm form) {
  if (std::ranges::none_of(text.text(), is_continuation)) return AlignedText(text);
  std::vector<CodePoint> points = decompose(text.text(), form.compatibility);
  sort_marks(points);
  if (form.composed) compose(points);

  // Origins go by position, so that they stay in order even where marks have changed places.
  AlignedText result;
  result.reserve(text.size());
  int64_t next = 0;
  for (const CodePoint& point : points) {
    const int64_t source = point.sources > 0 ? next : std::max<int64_t>(next - 1, 0);
    result.append(to_utf8(point.code), text.origin_at(source));
    for (int count = 0; count < point.sources; ++count) {
      next += character_at(text.text(), next).size;
    }
  }
  return result;
}

AlignedText to_lowercase(AlignedView text) {
  AlignedText result;
  result.reserve(text.size());
  for (int64_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.text(), at);
    // The one capital whose small form is two characters.
    const bool is_dotted_i = code == U'İ';
    result.append(is_dotted_i ? "i\u0307" : to_utf8(utf8proc_tolower(static_cast<int32_t>(code))),
                  text.origin_at(at));
    at += size;
  }
  return result;
}

}  // namespace weft::tokenizer
