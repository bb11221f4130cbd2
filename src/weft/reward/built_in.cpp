#include "weft/reward/built_in.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/chat/think_tags.h"
#include "weft/tokenizer/regex.h"

namespace weft {
namespace {

std::string_view after_thinking(std::string_view text) {
  return trimmed(text.substr(think_block_size(text, /*may_lack_opening=*/true)));
}

/// Spelt so that equal numbers are equal strings, however many digits they have.
std::optional<std::string> last_number_in(std::string_view text) {
  // A hyphen after a word or a number is no sign, and commas must group three digits.
  static const tokenizer::Regex number(
      R"((?:(?<![\w)-])[-−]\$?)?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+))"
      R"((?:/[0-9]+|[eE][-+]?[0-9]+)*)");
  std::string_view last;
  for (auto found = number.find(text, 0); found; found = number.find(text, found->end))
    last = text.substr(found->begin, found->size());
  if (last.empty()) return std::nullopt;
  const size_t start = last.find_first_of(".0123456789");
  // A denominator or an exponent is compared as it is written.
  const size_t end = std::min(last.find_first_of("/eE"), last.size());
  std::string digits(last.substr(start, end - start));
  std::erase(digits, ',');
  if (digits.find('.') == std::string::npos) digits += '.';
  digits.erase(0, digits.find_first_not_of('0'));
  digits.erase(digits.find_last_not_of('0') + 1);
  return (start > 0 && digits != "." ? "-" : "") + digits + std::string(last.substr(end));
}

std::optional<bool> has_same_last_number(std::string_view completion, std::string_view reference) {
  const auto expected = last_number_in(after_thinking(reference));
  if (!expected) return std::nullopt;
  return last_number_in(after_thinking(completion)) == expected;
}

BuiltInReward regex_reward(const std::string& pattern) {
  if (pattern.empty())
    reject("reward_funcs has regex: without a pattern, which every answer would pass.");
  try {
    const auto regex = std::make_shared<tokenizer::Regex>(pattern);
    return {"regex", false, [regex](std::string_view completion, std::string_view /*reference*/) {
              return regex->find(after_thinking(completion), 0).has_value();
            }};
  } catch (const std::invalid_argument& reason) {
    reject(
        "reward_funcs has the bad regex '{}': {}.\nPut a backslash before a character that is "
        "meant literally.",
        pattern, reason.what());
  }
}

}  // namespace

std::optional<BuiltInReward> BuiltInReward::named(const std::string& spec) {
  constexpr std::string_view regex_prefix = "regex:";
  if (spec.starts_with(regex_prefix)) return regex_reward(spec.substr(regex_prefix.size()));
  if (spec == "last_number") return BuiltInReward{spec, true, has_same_last_number};
  if (spec == "exact_match") {
    return BuiltInReward{spec, true, [](std::string_view completion, std::string_view reference) {
                           return after_thinking(completion) == after_thinking(reference);
                         }};
  }
  if (spec == "valid_json") {
    return BuiltInReward{spec, false,
                         [](std::string_view completion, std::string_view /*reference*/) {
                           return Json::accept(after_thinking(completion));
                         }};
  }
  return std::nullopt;
}

}  // namespace weft
