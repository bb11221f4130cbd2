#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/json.h"
#include "weft/base/range.h"

namespace weft {

/// A split's name and a slice of its rows, as `datasets` writes them: train[:10%] or test[100:].
struct SplitSlice {
  struct Bound {
    int64_t value;  ///< from the end, if it is negative
    bool is_percent;
  };

  /// Throws an InputError that says only what was expected.
  static SplitSlice parse(std::string_view text);

  bool is_whole() const { return !begin && !end; }
  /// `count` gives the split's number of rows, and is called only if that is needed.
  Range rows(const std::function<int64_t()>& count) const;

  std::string name;  ///< empty for the usual split
  std::optional<Bound> begin;
  std::optional<Bound> end;
};

/// A text with columns in braces, such as "Q: {question}". {{ and }} stand for braces.
class RowFormat {
 public:
  /// Throws an InputError that says only what was expected.
  explicit RowFormat(std::string_view text);

  /// A format that gives exactly this text.
  static std::string escaped(std::string_view text);

  const std::vector<std::string>& columns() const { return columns_; }
  std::string fill(const std::function<std::string(const std::string& column)>& value_of) const;

 private:
  std::vector<std::string> texts_{1};  ///< before, between and after the columns
  std::vector<std::string> columns_;
};

/// An item of `dataset_options`. The members apply in this order; docs/sources.md explains them.
struct SourceOptions {
  using Names = std::vector<std::string>;
  using Mapping = std::map<std::string, std::string>;

  /// Throws an InputError that says only what was expected.
  static SourceOptions parse(const Json& value);
  /// Without the members that are not set.
  Json to_json() const;

  bool selects_rows() const { return sample || !SplitSlice::parse(split).is_whole(); }
  bool changes_rows() const;

  /// Without the selection of files and rows.
  SourceOptions for_other_split() const;

  std::string config;
  Names files;
  std::string split;
  std::optional<double> sample;  ///< a fraction below 1, or a number of rows
  Mapping rename;                ///< from the new name to the file's
  std::map<std::string, Names> format;
  Mapping message_keys;  ///< from the new key to the file's
  Mapping roles;         ///< from the file's role to the new one
  bool drop_system = false;
  std::string default_system;
  Names keep;
};
using OptionsOfSources = std::vector<SourceOptions>;

/// From a list of mappings, one mapping, or either as YAML text.
OptionsOfSources parse_options_of_sources(const Json& value);

}  // namespace weft
