#include "weft/tokenizer/regex.h"

#include <array>
#include <oniguruma.h>
#include <stdexcept>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft::tokenizer {
namespace {

const OnigUChar* code_units(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.empty() ? "" : text.data());
}

std::string error_text(int error, OnigErrorInfo* info = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  onig_error_code_to_str(text.data(), error, info);
  return reinterpret_cast<const char*>(text.data());
}

/// Per-thread state for matching.
struct MatchWorkspace {
  MatchWorkspace() {
    if (region == nullptr || limits == nullptr) throw std::bad_alloc();
  }
  ~MatchWorkspace() {
    onig_region_free(region, /*free_self=*/1);
    onig_free_match_param(limits);
  }
  MatchWorkspace(const MatchWorkspace&) = delete;
  MatchWorkspace& operator=(const MatchWorkspace&) = delete;

  OnigRegion* region = onig_region_new();
  OnigMatchParam* limits = onig_new_match_param();
};

/// Grows with the text, so that it stops only runaway backtracking.
size_t retry_limit(size_t text_size) { return 1'000'000 + 64 * text_size; }

}  // namespace

struct Regex::Compiled {
  std::string expression;
  std::unique_ptr<OnigRegexType, void (*)(OnigRegex)> code;
};

Regex::Regex(std::string_view expression) {
  [[maybe_unused]] static const int initialized = [] {
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    return onig_initialize(&encoding, 1);
  }();
  OnigRegex code = nullptr;
  OnigErrorInfo info{};
  const OnigUChar* start = code_units(expression);
  const int status = onig_new(&code, start, start + expression.size(), ONIG_OPTION_NONE,
                              ONIG_ENCODING_UTF8, ONIG_SYNTAX_ONIGURUMA, &info);
  if (status != ONIG_NORMAL) throw std::invalid_argument(error_text(status, &info));
  compiled_ = std::make_shared<Compiled>(Compiled{std::string(expression), {code, onig_free}});
}

std::optional<Range> Regex::find(std::string_view text, int64_t from) const {
  thread_local const MatchWorkspace per_thread;
  const MatchWorkspace& workspace = per_thread;
  onig_set_retry_limit_in_match_of_match_param(workspace.limits, retry_limit(text.size()));
  onig_set_retry_limit_in_search_of_match_param(workspace.limits, retry_limit(text.size()));
  const OnigUChar* start = code_units(text);
  const OnigUChar* end = start + text.size();
  const int result = onig_search_with_param(compiled_->code.get(), start, end, start + from, end,
                                            workspace.region, ONIG_OPTION_NONE, workspace.limits);
  if (result == ONIG_MISMATCH) return std::nullopt;
  if (result < 0) {
    reject("the tokenizer's pattern {} gave up on the text {}: {}.\nSplit or remove that text.",
           excerpt(compiled_->expression), excerpt(text.substr(from)), error_text(result));
  }
  return Range{workspace.region->beg[0], workspace.region->end[0]};
}

}  // namespace weft::tokenizer
