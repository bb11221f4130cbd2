#include "weft/tokenizer/regex.h"

#include <array>
#include <stdexcept>
#include <vector>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string error_text(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// Null on failure. As in Oniguruma, ^ and $ match at every line, and classes nest and intersect.
Owned<pcre2_code> compile(std::string_view expression, int& error) {
  constexpr uint32_t options =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_ALT_EXTENDED_CLASS | PCRE2_NEVER_BACKSLASH_C;
  PCRE2_SIZE place = 0;
  return {
      pcre2_compile(code_units(expression), expression.size(), options, &error, &place, nullptr),
      pcre2_code_free};
}

/// Translates the syntax that Oniguruma and PCRE2 interpret differently.
class Translator {
 public:
  explicit Translator(std::string_view oniguruma) : rest_(oniguruma) {}

  std::string translate() {
    while (!rest_.empty()) {
      if (class_depth_ > 0) {
        class_member();
      } else {
        element();
      }
    }
    return pcre_;
  }

 private:
  /// PCRE2's \s also matches U+180E, which Unicode no longer counts as a space.
  static constexpr std::string_view spaces =
      R"(\t-\r\x20\x85\xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
  static constexpr std::string_view word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  /// Outside a class, Oniguruma treats Latin-1's superscripts and fractions as word characters.
  static constexpr std::string_view latin_numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_character() {
    return take(rest_.empty() ? 0 : character_at(rest_, 0).size);
  }
  std::string_view take_through(char last) {
    return take(std::min(rest_.find(last), rest_.size()) + 1);
  }

  void element() {
    if (rest_.starts_with('{') && interval()) return;
    if (rest_.starts_with(')') && !groups_.empty()) {
      atom_ = groups_.back();
      groups_.pop_back();
    } else {
      atom_ = pcre_.size();
    }
    if (rest_.starts_with('\\')) return escape();
    if (rest_.starts_with('[')) return open_class();
    if (rest_.starts_with('(')) groups_.push_back(atom_);
    if (rest_.starts_with("(?")) return group_options();
    pcre_ += take_character();
  }

  /// Oniguruma's (?m) lets a dot match a line end, which is PCRE2's (?s).
  void group_options() {
    pcre_ += take(2);
    for (const char option : take(rest_.find_first_not_of("imx-"))) {
      pcre_ += option == 'm' ? 's' : option;
    }
  }

  /// In Oniguruma's x{1,3}+ and x{3}?, the last character is a second quantifier, not a modifier.
  bool interval() {
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == 1 || close == std::string_view::npos || rest_[close] != '}') return false;
    const std::string_view bounds = take(close + 1);
    pcre_ += bounds;
    const bool exact = bounds.find(',') == std::string_view::npos;
    if (rest_.starts_with('+') || (exact && rest_.starts_with('?'))) {
      pcre_.insert(atom_, "(?:");
      pcre_ += ')';
    }
    return true;
  }

  void open_class() {
    ++class_depth_;
    pcre_ += take(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) pcre_.append("\\").append(take(1));
  }

  void class_member() {
    if (rest_.starts_with('\\')) return escape();
    if (rest_.starts_with("[:")) {
      pcre_ += take_through(']');
      return;
    }
    if (rest_.starts_with('[')) return open_class();
    const char next = rest_.front();
    if (next == ']') --class_depth_;
    // PCRE2 would read ||, ~~ and -- as operators on sets.
    if (next == '|' || next == '~' || (next == '-' && pcre_.ends_with('-'))) pcre_ += '\\';
    pcre_ += take_character();
  }

  void escape() {
    take(1);
    const std::string_view letter = take_character();
    if (letter == "s" || letter == "S") {
      add_set(spaces, letter == "S");
    } else if (letter == "w" || letter == "W") {
      add_set(fmt::format("{}{}", word, class_depth_ > 0 ? "" : latin_numbers), letter == "W");
    } else if (letter == "h" || letter == "H") {
      add_set(R"(A-Fa-f0-9)", letter == "H");
    } else if ((letter == "b" || letter == "B") && class_depth_ == 0) {
      pcre_ += fmt::format("(?{0}(?<=[{1}{2}])(?![{1}{2}])|(?<![{1}{2}])(?=[{1}{2}]))",
                           letter == "b" ? ':' : '!', word, latin_numbers);
    } else if (letter == "u") {
      pcre_ += fmt::format("\\x{{{}}}", take(4));
    } else if (letter == "v") {
      pcre_ += "\\x0B";
    } else if ((letter == "p" || letter == "P") && rest_.starts_with('{')) {
      add_property(letter, take_through('}'));
    } else {
      pcre_.append("\\").append(letter);
      if (letter == "x") pcre_ += rest_.starts_with('{') ? take_through('}') : take_hex_digits();
    }
  }

  std::string_view take_hex_digits() {
    return take(std::min<size_t>(rest_.find_first_not_of("0123456789abcdefABCDEF"), 2));
  }

  void add_set(std::string_view members, bool negated) {
    const bool inline_members = class_depth_ > 0 && !negated;
    pcre_ += inline_members ? members : fmt::format("[{}{}]", negated ? "^" : "", members);
  }

  /// PCRE2's \p{Han} also matches the punctuation that is used with Han; \p{sc:Han} does not.
  void add_property(std::string_view letter, std::string_view braced_name) {
    const std::string script = fmt::format("\\{}{{sc:{}", letter, braced_name.substr(1));
    int error = 0;
    pcre_ += compile(script, error) ? script : fmt::format("\\{}{}", letter, braced_name);
  }

  std::string_view rest_;
  std::string pcre_;
  int class_depth_ = 0;
  size_t atom_ = 0;             ///< where in `pcre_` the operand of a following quantifier starts
  std::vector<size_t> groups_;  ///< where each open group starts
};

/// Per-thread state for matching. A repeated group uses stack for each repetition, so the stack may
/// grow large; only the pages that are used take memory.
struct MatchWorkspace {
  Owned<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 256 << 20, nullptr),
                               pcre2_jit_stack_free};

  MatchWorkspace() {
    if (!match || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }
};

/// Grows with the text, so that it stops only runaway backtracking.
uint32_t match_limit(size_t text_size) {
  return std::min<size_t>(1'000'000 + 64 * text_size, UINT32_MAX);
}

}  // namespace

struct Regex::Compiled {
  std::string expression;
  Owned<pcre2_code> code;
  /// pcre2_jit_match skips checks that cost as much as a short match does.
  decltype(&pcre2_match) match;
};

Regex::Regex(std::string_view expression) {
  int error = 0;
  Owned<pcre2_code> code = compile(Translator(expression).translate(), error);
  if (!code) throw std::invalid_argument(error_text(error));
  // If the system forbids JIT code, this generates none, and pcre2_match interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  size_t generated_bytes = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_JITSIZE, &generated_bytes);
  const auto match = generated_bytes > 0 ? pcre2_jit_match : pcre2_match;
  compiled_ = std::make_shared<Compiled>(Compiled{std::string(expression), std::move(code), match});
}

std::optional<Range> Regex::find(std::string_view text, int64_t from) const {
  thread_local const MatchWorkspace per_thread;
  const MatchWorkspace& workspace = per_thread;
  pcre2_set_match_limit(workspace.context.get(), match_limit(text.size()));
  const int result =
      compiled_->match(compiled_->code.get(), code_units(text), text.size(), from,
                       PCRE2_NO_UTF_CHECK, workspace.match.get(), workspace.context.get());
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    reject("the tokenizer's pattern {} gave up on the text {}: {}.\nSplit or remove that text.",
           excerpt(compiled_->expression), excerpt(text.substr(from)), error_text(result));
  }
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(workspace.match.get());
  return Range{static_cast<int64_t>(bounds[0]), static_cast<int64_t>(bounds[1])};
}

}  // namespace weft::tokenizer
