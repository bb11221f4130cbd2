// The table holds the size of a trie, the trie as a Darts double array of 32-bit units, and then
// the NUL-terminated replacements.

#include "weft/tokenizer/precompiled.h"

#include <cstring>

#include <utf8proc.h>

#include "weft/tokenizer/base64.h"

namespace weft::tokenizer {
namespace {

int grapheme_class(char32_t code) {
  return utf8proc_get_property(static_cast<int32_t>(code))->boundclass;
}

int64_t grapheme_size(std::string_view text) {
  if (text.size() == 1 || (text[0] != '\r' && ((text[0] | text[1]) & 0x80) == 0)) return 1;
  Character last = character_at(text, 0);
  int32_t state = 0;
  int64_t size = last.size;
  for (; size < std::ssize(text); size += last.size) {
    const char32_t previous = std::exchange(last, character_at(text, size)).code;
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(previous),
                                         static_cast<int32_t>(last.code), &state)) {
      break;
    }
  }
  return size;
}

/// The few characters that form one grapheme with whatever follows them.
const std::vector<std::string>& prefix_characters() {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> found;
    for (char32_t code = 0; code < 0x20000; ++code) {
      if (grapheme_class(code) == UTF8PROC_BOUNDCLASS_PREPEND) found.push_back(to_utf8(code));
    }
    return found;
  }();
  return all;
}

class Table {
 public:
  explicit Table(const Field& field) {
    const std::optional<std::string> bytes = from_base64(field.text());
    if (!bytes) field.refuse("is not base64");
    uint32_t trie_bytes = 0;
    if (bytes->size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, bytes->data(), 4);
    units_.resize(std::min<size_t>(trie_bytes, bytes->size()) / 4);
    if (units_.empty() || trie_bytes > bytes->size() - 4) field.refuse("is cut short");
    std::memcpy(units_.data(), bytes->data() + 4, units_.size() * 4);
    replacements_ = bytes->substr(4 + units_.size() * 4);
    if (valid_utf8_size(replacements_) < replacements_.size()) field.refuse("is not UTF-8");
  }

  void rewrite(AlignedView text, AlignedText& result) const {
    constexpr int64_t longest_whole_grapheme = 5;
    int64_t done = 0;
    const auto replace = [&](Range bytes) {
      const auto replacement = look_up(text.text().substr(bytes.begin, bytes.size())).replacement;
      if (!replacement) return false;
      result.append(text.slice({done, bytes.begin}));
      append_in_place_of(text.slice(bytes), *replacement, result);
      done = bytes.end;
      return true;
    };
    for (int64_t at = 0; at < text.size();) {
      const int64_t end = at + grapheme_size(text.text().substr(at));
      const bool is_done =
          end - at <= longest_whole_grapheme && (replace({at, end}) || end - at == 1);
      for (int size = 0; !is_done && at < end; at += size) {
        size = character_at(text.text(), at).size;
        replace({at, at + size});
      }
      at = end;
    }
    result.append(text.slice({done, text.size()}));
    // Metaspace checks whether the text still starts at offset 0, and in `tokenizers` it does.
    result.stretch_start(text.origin_at(0).begin);
  }

  Normalizer::Joints rewrite(Joint joint) const {
    const auto stands_alone = [](char32_t code) {
      const int kind = grapheme_class(code);
      return kind == UTF8PROC_BOUNDCLASS_OTHER || kind == UTF8PROC_BOUNDCLASS_LF ||
             kind == UTF8PROC_BOUNDCLASS_LV || kind == UTF8PROC_BOUNDCLASS_LVT;
    };
    const auto starts_key = [&](const std::string& text) { return look_up(text).may_match; };
    if (joint.left == '\n' || !stands_alone(joint.left) || !stands_alone(joint.right) ||
        std::ranges::any_of(prefix_characters(), starts_key)) {
      return {};
    }
    const std::string left = to_utf8(joint.left);
    const std::string right = to_utf8(joint.right);
    const Entry next = look_up(right);
    // Together with marks that follow it, the right character may form a key.
    if (next.may_match && !next.replacement) return {};
    return joint_between(look_up(left).replacement.value_or(left),
                         next.replacement.value_or(right));
  }

 private:
  struct Entry {
    std::optional<std::string_view> replacement;
    bool may_match = false;  ///< the text starts with a key, or is a prefix of one
  };

  /// As in `tokenizers`, the shortest key that the text starts with replaces the whole text.
  Entry look_up(std::string_view text) const {
    const auto unit_at = [&](size_t node) { return node < units_.size() ? units_[node] : 0; };
    const auto offset = [](uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); };
    constexpr uint32_t value_flag = 0x8000'0000;
    constexpr uint32_t leaf_flag = 0x100;
    size_t node = offset(units_[0]);
    for (const uint8_t byte : text) {
      node ^= byte;
      const uint32_t unit = unit_at(node);
      if (byte == 0 || (unit & (value_flag | 0xFF)) != byte) return {};
      node ^= offset(unit);
      if ((unit & leaf_flag) != 0) return {replacement_at(unit_at(node) & ~value_flag), true};
    }
    return {std::nullopt, true};
  }

  std::string_view replacement_at(size_t start) const {
    if (start > replacements_.size() || is_continuation(replacements_[start])) {
      reject_damaged("the precompiled_charsmap of tokenizer.json points outside its replacements");
    }
    return replacements_.c_str() + start;
  }

  /// Aligns old and new characters one to one from the left. Extra new ones map to the last old
  /// one.
  static void append_in_place_of(AlignedView old, std::string_view fresh, AlignedText& result) {
    int64_t source = 0;
    for (size_t at = 0; at < fresh.size();) {
      const int size = character_at(fresh, at).size;
      result.append(fresh.substr(at, size), old.origin_at(std::min(source, old.size() - 1)));
      if (source < old.size()) source += character_at(old.text(), source).size;
      at += size;
    }
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer::Step read_precompiled(const Field& field) {
  const auto table = std::make_shared<const Table>(field["precompiled_charsmap"]);
  return {[table](AlignedView text, AlignedText& result) { table->rewrite(text, result); },
          [table](Joint joint) { return table->rewrite(joint); }};
}

}  // namespace weft::tokenizer
