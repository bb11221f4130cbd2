#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/json.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft::tokenizer {

/// Far above any real vocabulary, and low enough for a table indexed by id.
constexpr int64_t largest_id = 9'999'999;

/// A value in a tokenizer's JSON files. Reading it as the wrong type throws an InputError that
/// gives its path, such as `normalizer.normalizers[1].content`. The JSON must outlive the Field.
class Field {
 public:
  Field(const Json& root, const Path& file);

  /// Looks up a member. Both the member and this object may be missing.
  Field operator[](std::string_view key) const;

  const std::string& key() const { return key_; }
  bool is_missing() const { return value_ == nullptr; }
  /// Neither missing nor null.
  explicit operator bool() const;
  bool is_text() const;
  bool is_object() const;
  bool is_list() const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  /// A string of exactly one character.
  const std::string& character() const;
  /// A string that must be one of `names`.
  std::string_view one_of(std::initializer_list<std::string_view> names) const;
  bool flag_or(bool fallback) const;
  double number() const;
  /// An id or a count: from 0 to `largest_id`.
  int32_t whole_number() const;
  std::vector<Field> items() const;
  std::vector<Field> members() const;

  /// The steps of a component: none if it is null, those listed under `list_key` if it is a
  /// Sequence, and otherwise itself.
  std::vector<Field> steps(std::string_view list_key) const;

  /// Throws an InputError with this field's path, `problem`, and advice on repairing the file.
  [[noreturn]] void refuse(std::string_view problem) const;
  /// Throws an InputError for a value that may be valid, but is not one of `supported`.
  [[noreturn]] void unsupported(std::string_view supported) const;

 private:
  Field(const Json* value, std::string place, std::string_view key);
  void expect(bool holds, std::string_view expected) const;

  const Json* value_;
  std::string place_;
  std::string key_;
};

/// Throws an InputError with `problem` and advice on repairing the file.
[[noreturn]] void reject_damaged(std::string_view problem);

}  // namespace weft::tokenizer
