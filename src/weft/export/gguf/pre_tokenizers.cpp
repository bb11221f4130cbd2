#include "weft/export/gguf/pre_tokenizers.h"

namespace weft::gguf {
namespace {

using tokenizer::Field;

constexpr const char* gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::vector<PreTokenizer> known_pre_tokenizers() {
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + spaces;
  const std::string words = endings + '|' + lead + R"(\p{L}+|\p{N})";
  const auto by_case = [&](const std::string& ending, const char* digits) {
    constexpr std::string_view upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    constexpr std::string_view lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{5})",
                       lead, upper, lower, ending, digits, spaces);
  };
  return {
      {"gpt-2", {gpt2_pattern}},
      {"smollm", {R"(\p{N})", gpt2_pattern}},
      {"falcon", {"punctuation", gpt2_pattern, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
      {"llama-bpe", {words + "{1,3}" + symbols}, /*ignores_merges=*/true},
      {"dbrx", {words + "{1,3}" + symbols}},
      {"qwen2", {words + symbols}},
      {"qwen35",
       {endings + '|' + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces}},
      {"tekken",
       {by_case("", R"(\p{N})")},
       /*ignores_merges=*/true,
       /*knows_only_ascii_case=*/true},
      {"gpt-4o",
       {by_case(endings + '?', R"(\p{N}{1,3})")},
       /*ignores_merges=*/false,
       /*knows_only_ascii_case=*/true},
      {"deepseek-v3",
       {R"(\p{N}{1,3})", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
        R"(| ?[\p{P}\p{S}]+[\r\n]*)" +
            spaces}},
  };
}

/// Files have line ends in a pattern both as they are and as escapes.
std::string with_escapes(const std::string& pattern) {
  std::string result;
  for (const char each : pattern) {
    if (each == '\r' || each == '\n') result += '\\';
    result += each == '\r' ? 'r' : each == '\n' ? 'n' : each;
  }
  return result;
}

/// The pattern whose matches the step splits off, "" if it splits nothing, or else "unknown".
std::string pattern_of(const Field& step) {
  const std::string type = step["type"].text();
  const std::string behavior = step["behavior"].text_or("Isolated");
  if (type == "ByteLevel" && !step["add_prefix_space"].flag_or(true))
    return step["use_regex"].flag_or(true) ? gpt2_pattern : "";
  if (type == "Digits") return step["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)";
  if (type == "Punctuation" && behavior == "Contiguous") return "punctuation";
  if (type != "Split" || !step["pattern"]["Regex"]) return "unknown";
  const std::string pattern = with_escapes(step["pattern"]["Regex"].text());
  // The patterns that end so match every character, so nothing lies between the matches.
  const bool keeps_matches =
      behavior == "Removed" && step["invert"].flag_or(false) && pattern.ends_with(R"(\s+)");
  return behavior == "Isolated" || keeps_matches ? pattern : "unknown";
}

}  // namespace

const PreTokenizer* find_pre_tokenizer(const Field& field, bool ignores_merges) {
  static const std::vector<PreTokenizer> known = known_pre_tokenizers();
  std::vector<std::string> patterns;
  std::ranges::transform(field.steps("pretokenizers"), std::back_inserter(patterns), pattern_of);
  std::erase(patterns, "");
  const PreTokenizer* found = nullptr;
  for (const PreTokenizer& each : known) {
    if (each.patterns == patterns && (found == nullptr || each.ignores_merges == ignores_merges))
      found = &each;
  }
  return found;
}

}  // namespace weft::gguf
