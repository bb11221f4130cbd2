// utf8proc normalizes only whole strings, which loses the offsets. So this file implements
// Unicode's algorithm on top of utf8proc's tables.

#include "weft/tokenizer/normal_forms.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <mutex>
#include <optional>

#include <utf8proc.h>

#include "weft/tokenizer/unicode_ages.h"

namespace weft::tokenizer {
namespace {

/// The Unicode version of the tables in `tokenizers`, which leave newer characters unchanged.
constexpr int unicode_version = 9;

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
    at += size;
    if (is_newer_than(unicode_version, code)) {
      points.push_back({static_cast<int32_t>(code), 0, 1});
      continue;
    }
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(),
                                static_cast<utf8proc_option_t>(options), nullptr);
    for (int index = 0; index < count; ++index) {
      const int32_t part = parts.at(index);
      points.push_back({part, utf8proc_get_property(part)->combining_class, index == 0 ? 1 : 0});
    }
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
  return is_newer_than(unicode_version, pair[0]) ? std::nullopt : std::optional(pair[0]);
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

std::vector<CodePoint> normalize(std::string_view text, NormalForm form) {
  std::vector<CodePoint> points = decompose(text, form.compatibility);
  sort_marks(points);
  if (form.composed) compose(points);
  return points;
}

/// Origins are assigned by position, so that they stay in order even if marks were reordered.
void append_normalized(AlignedView text, NormalForm form, AlignedText& result) {
  int64_t next = 0;
  for (const CodePoint& point : normalize(text.text(), form)) {
    const int64_t source = point.sources > 0 ? next : std::max<int64_t>(next - 1, 0);
    result.append(to_utf8(point.code), text.origin_at(source));
    for (int count = 0; count < point.sources; ++count) {
      next += character_at(text.text(), next).size;
    }
  }
}

/// How a normalization form affects each character of the Basic Multilingual Plane. All other
/// characters are assumed to change.
class Stability {
 public:
  static const Stability& of(NormalForm form) {
    static std::array<Stability, 4> tables;
    static std::array<std::once_flag, 4> filled;
    const int index = 2 * form.compatibility + form.composed;
    std::call_once(filled[index], [&] { tables[index].fill(form); });
    return tables[index];
  }

  /// The character is already normalized, and nothing before it interacts with it.
  bool is_stable(char32_t code) const { return code < plane_size && stable_[code]; }
  /// The character is stable, and nothing after it changes it either.
  bool is_inert(char32_t code) const { return is_stable(code) && !composes_[code]; }

 private:
  static constexpr char32_t plane_size = 0x10000;

  static bool may_join_previous(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    const bool is_hangul_vowel_or_final = code >= 0x1161 && code <= 0x11C2;
    return is_hangul_vowel_or_final ||
           (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME);
  }

  void fill(NormalForm form) {
    for (int32_t code = 0; code < static_cast<int32_t>(plane_size); ++code) {
      if (utf8proc_category(code) == UTF8PROC_CATEGORY_CS) continue;
      std::vector<CodePoint> points = decompose(to_utf8(code), form.compatibility);
      const int32_t base = points.front().code;
      if (form.composed && points.size() > 1) {
        compose(points);
        if (points.size() == 1) composes_.set(code).set(base);
      }
      stable_[code] = points.size() == 1 && points.front().code == code && !may_join_previous(base);
    }
  }

  std::bitset<plane_size> stable_;
  std::bitset<plane_size> composes_;
};

}  // namespace

void to_normal_form(AlignedView text, NormalForm form, AlignedText& result) {
  const std::string_view bytes = text.text();
  if (is_ascii(bytes)) return result.append(text);
  const Stability& stability = Stability::of(form);
  const auto end_of_run = [&](int64_t at, bool stable) {
    while (at < text.size()) {
      const auto [code, size] = character_at(bytes, at);
      if (stability.is_stable(code) != stable) break;
      at += size;
    }
    return at;
  };
  for (int64_t done = 0; done < text.size();) {
    int64_t begin = end_of_run(done, true);
    const int64_t end = end_of_run(begin, false);
    // The last stable character may compose with the marks that follow it.
    if (begin > done && begin < end) begin -= character_before(bytes, begin).size;
    result.append(text.slice({done, begin}));
    append_normalized(text.slice({begin, end}), form, result);
    done = end;
  }
}

bool keeps(NormalForm form, Joint joint) {
  const Stability& stability = Stability::of(form);
  return stability.is_stable(joint.left) && stability.is_inert(joint.right);
}

}  // namespace weft::tokenizer
