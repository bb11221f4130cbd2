#pragma once

#include "weft/settings/source_options.h"

namespace weft {

/// Renames, formats and drops a row's columns as its source's options say. Thread-safe.
class RowChanges {
 public:
  explicit RowChanges(SourceOptions options);

  /// A missing column is an InputError without a location, which the caller adds.
  Json apply(Json row) const;

 private:
  void rename(Json& row) const;
  void format(Json& row) const;
  void change_messages(Json& row) const;
  void change_message(Json& message) const;

  SourceOptions options_;
  std::map<std::string, std::vector<RowFormat>> formats_;
};

}  // namespace weft
