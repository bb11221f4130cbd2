#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// `chosen` is a pair of which that side alone is learnt.
enum class RowKind { tokens, messages, sharegpt, prompt_completion, alpaca, text, pair, chosen };

/// What a file's rows hold, and under which names.
struct RowShape {
  RowKind kind;
  Mapping columns;  ///< from weft's name to the file's, for each column that this kind can use
  bool is_renamed = false;
  bool is_table = false;  ///< CSV or TSV, in which an empty cell is the only way to leave one out

  /// Null if the row lacks it, or holds null there.
  const Json* find(const Json& row, const std::string& column) const;
  /// Also null for an empty string, which is how a table leaves a cell out.
  const Json* find_filled(const Json& row, const std::string& column) const;
  /// Throws an InputError where `find` gives null, and for a table's empty answer.
  const Json& get(const Json& row, const std::string& column) const;
  /// The same, as a string.
  std::string text(const Json& row, const std::string& column) const;

  Names unused_columns(const Json& row) const;
};

/// Refuses a `columns` setting that renames something other than weft's columns.
void check_renamed_columns(const Mapping& renamed);

/// Chooses by a row's columns; those that the user has renamed come first. `objective` is the
/// setting.
RowShape detect_shape(const Json& row, const Mapping& renamed, std::string_view objective);

}  // namespace weft
