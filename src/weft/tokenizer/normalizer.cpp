#include "weft/tokenizer/normalizer.h"

#include "weft/tokenizer/character_maps.h"
#include "weft/tokenizer/normal_forms.h"
#include "weft/tokenizer/pattern.h"
#include "weft/tokenizer/precompiled.h"

namespace weft::tokenizer {
namespace {

using Joints = Normalizer::Joints;

Normalizer::Step each_character(std::string (*map)(char32_t)) {
  const auto rewrite = [map](AlignedView text, AlignedText& result) {
    for (int64_t at = 0; at < text.size();) {
      const auto [code, size] = character_at(text.text(), at);
      result.append(map(code), text.origin_at(at));
      at += size;
    }
  };
  return {rewrite, [map](Joint joint) { return joint_between(map(joint.left), map(joint.right)); }};
}

Normalizer::Step normal_form(NormalForm form) {
  return {[form](AlignedView text, AlignedText& result) { to_normal_form(text, form, result); },
          [form](Joint joint) { return keeps(form, joint) ? Joints{joint} : Joints{}; }};
}

Normalizer::Step read_prepend(const Field& field) {
  const auto rewrite = [prefix = field["prepend"].text()](AlignedView text, AlignedText& result) {
    result.append(prefix, text.origin_at(0));
    result.append(text);
  };
  return {rewrite, [](Joint joint) { return Joints{joint}; }};
}

Normalizer::Step read_strip(const Field& field) {
  const bool left = field["strip_left"].flag_or(true);
  const bool right = field["strip_right"].flag_or(true);
  const auto rewrite = [=](AlignedView text, AlignedText& result) {
    const int64_t begin = left ? skip_spaces(text.text(), 0) : 0;
    const int64_t end = right ? size_without_spaces(text.text()) : text.size();
    result.append(text.slice({begin, std::max(begin, end)}));
  };
  return {rewrite, [](Joint joint) { return is_space(joint.left) ? Joints{} : Joints{joint}; }};
}

Normalizer::Step read_replace(const Field& field) {
  const Pattern pattern = read_pattern(field["pattern"]);
  const std::string content = field["content"].text();
  const auto rewrite_joint = [=](Joint joint) -> Joints {
    if (pattern->may_cross(joint) || pattern->matches(joint.left) != Matched::never) return {};
    const Matched right = pattern->matches(joint.right);
    if (right == Matched::never) return {joint};
    Joints joints = joint_between(to_utf8(joint.left), content);
    if (right == Matched::maybe && !joints.empty()) joints.insert(joint);
    return joints;
  };
  return {[=](AlignedView text, AlignedText& result) { replace(text, pattern, content, result); },
          rewrite_joint};
}

void add_bert_steps(const Field& field, std::vector<Normalizer::Step>& steps) {
  const bool lowercase = field["lowercase"].flag_or(true);
  if (field["clean_text"].flag_or(true)) steps.push_back(each_character(cleaned_for_bert));
  if (field["handle_chinese_chars"].flag_or(true)) steps.push_back(each_character(spaced_if_han));
  if (field["strip_accents"].flag_or(lowercase)) {
    steps.push_back(normal_form({.compatibility = false, .composed = false}));
    steps.push_back(each_character(unless_nonspacing_mark));
  }
  if (lowercase) steps.push_back(each_character(in_lower_case));
}

Normalizer::Step read_normalizer_step(std::string_view type, const Field& field) {
  if (type == "Lowercase") return each_character(in_lower_case);
  if (type == "StripAccents") return each_character(unless_mark);
  if (type == "Nmt") return each_character(cleaned_for_translation);
  if (type == "ByteLevel") return each_character(in_byte_alphabet);
  if (type == "Prepend") return read_prepend(field);
  if (type == "Replace") return read_replace(field);
  if (type == "Strip") return read_strip(field);
  if (type == "Precompiled") return read_precompiled(field);
  return normal_form({.compatibility = type.starts_with("NFK"), .composed = type.ends_with('C')});
}

}  // namespace

Normalizer::Normalizer(const Field& field) {
  for (const Field& step : field.steps("normalizers")) {
    const std::string_view type = step["type"].one_of(
        {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Prepend", "Replace", "Strip", "StripAccents",
         "Precompiled", "Nmt", "ByteLevel", "BertNormalizer", "Sequence"});
    if (type == "BertNormalizer") {
      add_bert_steps(step, steps_);
    } else {
      steps_.push_back(read_normalizer_step(type, step));
    }
  }
}

AlignedView Normalizer::normalize(AlignedView text, AlignedText& storage) const {
  const size_t limit = growth_limit(text.size());
  for (const Step& step : steps_) {
    if (text.empty()) break;
    AlignedText result(text, limit);
    step.rewrite(text, result);
    storage = std::move(result);
    text = storage.view();
  }
  return text;
}

Joints Normalizer::normalize(Joint joint) const {
  Joints joints{joint};
  for (const Step& step : steps_) {
    for (const Joint before : std::exchange(joints, {})) {
      Joints after = step.rewrite_joint(before);
      if (after.empty()) return {};
      joints.merge(after);
    }
  }
  return joints;
}

Joints joint_between(std::string_view left, std::string_view right) {
  if (left.empty() || right.empty()) return {};
  return {Joint{character_before(left, left.size()).code, character_at(right, 0).code}};
}

}  // namespace weft::tokenizer
