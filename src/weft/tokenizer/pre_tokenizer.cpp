#include "weft/tokenizer/pre_tokenizer.h"

#include <span>

#include <fmt/format.h>

#include "weft/tokenizer/byte_alphabet.h"
#include "weft/tokenizer/metaspace.h"
#include "weft/tokenizer/split.h"
#include "weft/tokenizer/word_patterns.h"

namespace weft::tokenizer {
namespace {

using Step = PreTokenizer::Step;
using Fate = PreTokenizer::Fate;

/// Each rewriting step may double the size of the text.
constexpr int most_rewriting_steps = 6;

Step add_prefix_space() {
  const auto apply = [](AlignedView text, const WordSink& sink) {
    if (text.text().starts_with(' ')) return sink(text);
    AlignedText longer(text);
    longer.append(" ", text.origin_at(0));
    longer.append(text);
    sink(longer.view());
  };
  return {apply, [](Joint&) { return Fate::may_be_in_word; }, true};
}

Step spell_bytes() {
  std::vector<std::string> letters(letter_of_byte.size());
  std::ranges::transform(letter_of_byte, letters.begin(), to_utf8);
  const auto apply = [letters = std::move(letters)](AlignedView word, const WordSink& sink) {
    const auto spells_itself = [](char byte) { return byte > ' ' && byte <= '~'; };
    if (std::ranges::all_of(word.text(), spells_itself)) return sink(word);
    AlignedText spelt(word);
    for (int64_t at = 0; at < word.size(); ++at) {
      spelt.append(letters[static_cast<uint8_t>(word.text()[at])], word.origin_at(at));
    }
    sink(spelt.view());
  };
  const auto follow = [](Joint& joint) {
    joint = {letter_of_byte[static_cast<uint8_t>(to_utf8(joint.left).back())],
             letter_of_byte[static_cast<uint8_t>(to_utf8(joint.right).front())]};
    return Fate::may_be_in_word;
  };
  return {apply, follow, true};
}

Step spell_spaces(const Metaspace& style) {
  using enum Metaspace::Prepend;
  const auto apply = [style, space = literal_pattern(" ")](AlignedView text, const WordSink& sink) {
    const bool wants_prefix =
        style.prepend == always || (style.prepend == first && text.origin_at(0).begin == 0);
    const bool has_prefix =
        text.text().starts_with(' ') || text.text().starts_with(style.replacement);
    AlignedText spelt(text);
    if (wants_prefix && !has_prefix) spelt.append(style.replacement, text.origin_at(0));
    replace(text, space, style.replacement, spelt);
    sink(spelt.view());
  };
  const auto follow = [replacement = character_at(style.replacement, 0).code](Joint& joint) {
    if (joint.left == ' ') joint.left = replacement;
    if (joint.right == ' ') joint.right = replacement;
    return Fate::may_be_in_word;
  };
  return {apply, follow, true, style.prepend == first};
}

Step read_fixed_length(const Field& field) {
  const int length = field ? field.whole_number() : 5;
  if (length == 0) field.refuse("is 0; expected at least 1");
  const auto apply = [length](AlignedView text, const WordSink& sink) {
    for (Range word; word.end < text.size(); word.begin = word.end) {
      for (int count = 0; count < length && word.end < text.size(); ++count) {
        word.end += character_at(text.text(), word.end).size;
      }
      sink(text.slice(word));
    }
  };
  return {apply, [](Joint&) { return Fate::uncertain; }};
}

Step read_split(std::string_view type, const Field& field) {
  using enum Behavior;
  if (type == "Digits") {
    const bool individual = field["individual_digits"].flag_or(false);
    return split_at(character_pattern(is_number), individual ? isolated : contiguous);
  }
  if (type == "Punctuation") {
    return split_at(character_pattern(is_punctuation), read_behavior(field["behavior"]));
  }
  if (type == "Whitespace") {
    const std::string words = fmt::format(R"({0}+|[^{0}\s]+)", word_characters);
    return split_at(regex_pattern(words), removed, true);
  }
  if (type == "WhitespaceSplit") return split_at(character_pattern(is_space), removed);
  if (type == "CharDelimiterSplit") {
    return split_at(literal_pattern(field["delimiter"].character()), removed);
  }
  if (type == "FixedLength") return read_fixed_length(field["length"]);
  return split_at(read_pattern(field["pattern"]), read_behavior(field["behavior"]),
                  field["invert"].flag_or(false));
}

void add_steps(const Field& field, std::vector<Step>& steps) {
  const std::string_view type = field["type"].one_of(
      {"ByteLevel", "Metaspace", "Split", "Digits", "Punctuation", "Whitespace", "WhitespaceSplit",
       "CharDelimiterSplit", "FixedLength", "BertPreTokenizer", "Sequence"});
  if (type == "ByteLevel") {
    if (field["add_prefix_space"].flag_or(true)) steps.push_back(add_prefix_space());
    if (field["use_regex"].flag_or(true)) {
      steps.push_back(split_at(regex_pattern(gpt2_words), Behavior::isolated));
    }
    steps.push_back(spell_bytes());
  } else if (type == "Metaspace") {
    const Metaspace style(field);
    steps.push_back(spell_spaces(style));
    if (field["split"].flag_or(true)) {
      steps.push_back(split_at(literal_pattern(style.replacement), Behavior::merged_with_next));
    }
  } else if (type == "BertPreTokenizer") {
    steps.push_back(split_at(character_pattern(is_space), Behavior::removed));
    steps.push_back(split_at(character_pattern(is_punctuation), Behavior::isolated));
  } else {
    steps.push_back(read_split(type, field));
  }
}

/// The index of the last rewriting step that follows a split. Returns the number of steps if there
/// is none, or if that step or a later one depends on a word's position.
size_t find_first_respelling(const std::vector<Step>& steps) {
  for (size_t end = steps.size(); end > 1 && !steps[end - 1].asks_place; --end) {
    if (steps[end - 1].rewrites && !steps[end - 2].rewrites) return end - 1;
  }
  return steps.size();
}

void run(std::span<const Step> steps, AlignedView text, const WordSink& sink) {
  if (steps.empty()) return sink(text);
  if (steps.size() == 1) return steps.front().apply(text, sink);
  const auto run_the_rest = [&](AlignedView word) { run(steps.subspan(1), word, sink); };
  steps.front().apply(text, std::cref(run_the_rest));
}

}  // namespace

PreTokenizer::PreTokenizer(const Field& field) {
  for (const Field& step : field.steps("pretokenizers")) add_steps(step, steps_);
  if (std::ranges::count_if(steps_, &Step::rewrites) > most_rewriting_steps) {
    field.refuse(fmt::format("rewrites the text more than {} times", most_rewriting_steps));
  }
  first_respelling_ = find_first_respelling(steps_);
}

void PreTokenizer::split(AlignedView text, const WordSink& sink) const {
  if (!text.empty()) run(std::span(steps_).first(first_respelling_), text, sink);
}

void PreTokenizer::respell(AlignedView word, const WordSink& sink) const {
  run(std::span(steps_).subspan(first_respelling_), word, sink);
}

Fate PreTokenizer::follow(Joint& joint) const {
  for (const Step& step : steps_) {
    if (const Fate fate = step.follow(joint); fate != Fate::may_be_in_word) return fate;
  }
  return Fate::may_be_in_word;
}

}  // namespace weft::tokenizer
