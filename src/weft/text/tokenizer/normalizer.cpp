#include "weft/text/tokenizer/normalizer.h"

#include "weft/text/tokenizer/normal_forms.h"
#include "weft/text/tokenizer/pattern.h"

namespace weft::tokenizer {
namespace {

AlignedText strip(AlignedView text, bool left, bool right) {
  const int64_t begin = left ? skip_spaces(text.text(), 0) : 0;
  const int64_t end = right ? size_without_spaces(text.text()) : text.size();
  return AlignedText(text.slice({begin, std::max(begin, end)}));
}

Normalizer::Step read_step(const Field& field) {
  const std::string_view type = field["type"].one_of(
      {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Prepend", "Replace", "Strip", "Sequence"});
  if (type == "Lowercase") return to_lowercase;
  if (type == "Prepend") {
    return [prefix = field["prepend"].text()](AlignedView text) { return prepend(prefix, text); };
  }
  if (type == "Replace") {
    return [pattern = read_pattern(field["pattern"]), content = field["content"].text()](
               AlignedView text) { return replace(text, pattern, content); };
  }
  if (type == "Strip") {
    const bool left = field["strip_left"].flag_or(true);
    const bool right = field["strip_right"].flag_or(true);
    return [=](AlignedView text) { return strip(text, left, right); };
  }
  const NormalForm form{.compatibility = type.starts_with("NFK"), .composed = type.ends_with('C')};
  return [form](AlignedView text) { return to_normal_form(text, form); };
}

}  // namespace

Normalizer::Normalizer(const Field& field) {
  for (const Field& step : field.steps("normalizers")) steps_.push_back(read_step(step));
}

AlignedView Normalizer::normalize(AlignedView text, AlignedText& storage) const {
  for (const Step& step : steps_) {
    if (text.empty()) break;
    storage = step(text);
    text = storage.view();
  }
  return text;
}

AlignedText prepend(std::string_view prefix, AlignedView text) {
  AlignedText result;
  result.reserve(prefix.size() + text.size());
  result.append(prefix, text.origin_at(0));
  result.append(text);
  return result;
}

}  // namespace weft::tokenizer
