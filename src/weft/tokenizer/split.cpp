#include "weft/tokenizer/split.h"

namespace weft::tokenizer {
namespace {

using Fate = PreTokenizer::Fate;

/// Whether two neighbouring segments make one word.
bool joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Behavior::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Behavior::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

bool allows(Matched matched, bool is_match) {
  return matched != (is_match ? Matched::never : Matched::always);
}

struct Split {
  Pattern pattern;
  Behavior behavior;
  bool invert;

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

  /// Whether a word continues across a joint that no match crosses.
  bool spans(bool left_is_match, bool right_is_match) const {
    if (!left_is_match && !right_is_match) return !invert || behavior != Behavior::removed;
    return joins(behavior, left_is_match != invert, right_is_match != invert);
  }

  Fate operator()(Joint& joint) const {
    if (pattern->may_cross(joint)) return Fate::uncertain;
    const Matched left = pattern->matches(joint.left);
    const Matched right = pattern->matches(joint.right);
    Fate fate = Fate::between_words;
    for (const bool right_is_match : {false, true}) {
      if (!allows(right, right_is_match)) continue;
      if (left == Matched::maybe && spans(false, right_is_match) != spans(true, right_is_match)) {
        return Fate::uncertain;
      }
      if (spans(left == Matched::always, right_is_match)) fate = Fate::may_be_in_word;
    }
    return fate;
  }
};

}  // namespace

Behavior read_behavior(const Field& field) {
  if (!field) return Behavior::isolated;
  const std::string_view name =
      field.one_of({"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  return name == "Contiguous" ? Behavior::contiguous : Behavior::isolated;
}

PreTokenizer::Step split_at(Pattern pattern, Behavior behavior, bool invert) {
  const Split split{std::move(pattern), behavior, invert};
  return {.apply = split, .follow = split};
}

}  // namespace weft::tokenizer
