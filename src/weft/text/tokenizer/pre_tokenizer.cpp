#include "weft/text/tokenizer/pre_tokenizer.h"

#include <fmt/format.h>

#include "weft/text/tokenizer/byte_alphabet.h"
#include "weft/text/tokenizer/metaspace.h"
#include "weft/text/tokenizer/normalizer.h"
#include "weft/text/tokenizer/pattern.h"

namespace weft::tokenizer {
namespace {

using Step = PreTokenizer::Step;

/// The words of GPT-2, which a ByteLevel step implies.
constexpr std::string_view gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of the delimiters.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Field& field) {
  if (!field) return Behavior::isolated;
  const std::string_view name =
      field.one_of({"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  return name == "Contiguous" ? Behavior::contiguous : Behavior::isolated;
}

/// Whether two neighbouring segments make one word.
bool joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Behavior::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Behavior::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

struct Split {
  Pattern pattern;
  Behavior behavior;
  /// The delimiters are what the pattern does not match.
  bool invert = false;

  void operator()(AlignedView text, const WordSink& sink) const {
    Range word;
    bool after_delimiter = false;
    for_each_segment(text.text(), pattern, [&](Range segment, bool is_match) {
      const bool is_delimiter = is_match != invert;
      if (!joins(behavior, after_delimiter, is_delimiter)) {
        if (!word.empty()) sink(text.slice(word));
        word.begin = is_delimiter && behavior == Behavior::removed ? segment.end : segment.begin;
      }
      word.end = segment.end;
      after_delimiter = is_delimiter;
    });
    if (!word.empty()) sink(text.slice(word));
  }
};

void add_prefix_space(AlignedView text, const WordSink& sink) {
  if (text.text().starts_with(' ')) return sink(text);
  sink(prepend(" ", text).view());
}

Step spell_bytes() {
  std::vector<std::string> letters(letter_of_byte.size());
  std::ranges::transform(letter_of_byte, letters.begin(), to_utf8);
  return [letters = std::move(letters)](AlignedView word, const WordSink& sink) {
    const auto spells_itself = [](char byte) { return byte > ' ' && byte <= '~'; };
    if (std::ranges::all_of(word.text(), spells_itself)) return sink(word);
    // The buffer is taken away while in use, in case a later step is of this kind too.
    thread_local AlignedText spare;
    AlignedText spelt = std::move(spare);
    spelt.clear();
    for (int64_t at = 0; at < word.size(); ++at) {
      spelt.append(letters[static_cast<uint8_t>(word.text()[at])], word.origin_at(at));
    }
    sink(spelt.view());
    spare = std::move(spelt);
  };
}

Step spell_spaces(const Metaspace& style) {
  return [style, space = literal_pattern(" ")](AlignedView text, const WordSink& sink) {
    const AlignedText spelt = replace(text, space, style.replacement);
    const bool wants_prefix =
        style.prepend == Metaspace::Prepend::always ||
        (style.prepend == Metaspace::Prepend::first && text.origin_at(0).begin == 0);
    if (wants_prefix && !spelt.view().text().starts_with(style.replacement)) {
      sink(prepend(style.replacement, spelt.view()).view());
    } else {
      sink(spelt.view());
    }
  };
}

Split read_split(std::string_view type, const Field& field) {
  if (type == "Digits") {
    const bool individual = field["individual_digits"].flag_or(false);
    return {character_pattern(is_number), individual ? Behavior::isolated : Behavior::contiguous};
  }
  if (type == "Punctuation") {
    return {character_pattern(is_punctuation), read_behavior(field["behavior"])};
  }
  if (type == "Whitespace") {
    const std::string words = fmt::format(R"({0}+|[^{0}\s]+)", word_characters);
    return {regex_pattern(words), Behavior::removed, true};
  }
  if (type == "WhitespaceSplit") return {character_pattern(is_space), Behavior::removed};
  return {read_pattern(field["pattern"]), read_behavior(field["behavior"]),
          field["invert"].flag_or(false)};
}

void add_steps(const Field& field, std::vector<Step>& steps) {
  const std::string_view type =
      field["type"].one_of({"ByteLevel", "Metaspace", "Split", "Digits", "Punctuation",
                            "Whitespace", "WhitespaceSplit", "Sequence"});
  if (type == "ByteLevel") {
    if (field["add_prefix_space"].flag_or(true)) steps.emplace_back(add_prefix_space);
    if (field["use_regex"].flag_or(true)) {
      steps.emplace_back(Split{regex_pattern(gpt2_words), Behavior::isolated});
    }
    steps.push_back(spell_bytes());
  } else if (type == "Metaspace") {
    const Metaspace style(field);
    steps.push_back(spell_spaces(style));
    if (field["split"].flag_or(true)) {
      steps.emplace_back(Split{literal_pattern(style.replacement), Behavior::merged_with_next});
    }
  } else {
    steps.emplace_back(read_split(type, field));
  }
}

void run(std::span<const Step> steps, AlignedView text, const WordSink& sink) {
  if (steps.empty()) return sink(text);
  if (steps.size() == 1) return steps.front()(text, sink);
  const auto run_the_rest = [&](AlignedView word) { run(steps.subspan(1), word, sink); };
  steps.front()(text, std::cref(run_the_rest));
}

}  // namespace

PreTokenizer::PreTokenizer(const Field& field) {
  for (const Field& step : field.steps("pretokenizers")) add_steps(step, steps_);
}

void PreTokenizer::split(AlignedView text, const WordSink& sink) const {
  if (!text.empty()) run(steps_, text, sink);
}

}  // namespace weft::tokenizer
