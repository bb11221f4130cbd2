#pragma once

#include "weft/settings/settings.h"

namespace weft {

enum class RowKind { tokens, messages, prompt_completion, text };

/// What a file's rows hold, and under which names.
struct RowShape {
  RowKind kind;
  Mapping columns;  ///< from weft's name to the file's, for each column that this kind can use

  /// Null if the row lacks it, or holds null there.
  const Json* find(const Json& row, const std::string& column) const;
  /// Throws an InputError where `find` gives null.
  const Json& get(const Json& row, const std::string& column) const;

  bool uses(const std::string& name_in_file) const;
};

/// Refuses a `columns` setting that renames something other than weft's columns.
void check_renamed_columns(const Mapping& renamed);

/// Chooses by a row's columns; those that the user has renamed come first.
RowShape detect_shape(const Json& row, const Mapping& renamed);

}  // namespace weft
