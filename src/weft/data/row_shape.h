#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// `chosen` is a preference pair of which only the chosen side is trained on.
enum class RowKind {
  tokens,
  messages,
  sharegpt,
  prompt_completion,
  alpaca,
  text,
  pair,
  chosen,
  classified
};

/// What becomes of a row: targets to learn, an answer with a rating, or a prompt to sample for.
enum class RowUse { usual, rated, prompt };

/// The format of a file's rows, and the names of their columns.
struct RowShape {
  RowKind kind;
  Mapping columns;  ///< from weft's name to the file's, for each column that this kind can use
  bool is_renamed = false;
  bool is_table = false;  ///< CSV or TSV, where an empty cell is the only way to omit a value
  RowUse use = RowUse::usual;

  /// Null if the row lacks the column, or its value is null.
  const Json* find(const Json& row, const std::string& column) const;
  /// Like `find`, but also null for an empty string, which is how a table omits a value.
  const Json* find_filled(const Json& row, const std::string& column) const;
  /// Throws an InputError if `find` returns null, or if a table's prompt or answer is empty.
  const Json& get(const Json& row, const std::string& column) const;
  /// Like `get`, as a string.
  std::string text(const Json& row, const std::string& column) const;

  Names unused_columns(const Json& row) const;
};

/// Refuses a `columns` setting that renames something other than weft's columns.
void check_renamed_columns(const Mapping& renamed);

/// Detects the format from a row's columns. Columns that the user has renamed take precedence.
/// `objective` is auto, sft, classify, reward, or dpo for any other method on preference pairs.
RowShape detect_shape(const Json& row, const Mapping& renamed, std::string_view objective);

/// Like `detect_shape`, for a row that is only generated for, and so may lack its answer.
RowShape detect_prompt_shape(const Json& row, const Mapping& renamed);

}  // namespace weft
