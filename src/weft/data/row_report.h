#pragma once

#include <set>

#include "weft/data/row_shape.h"

namespace weft {

struct RowCounts {
  int64_t rows = 0;
  int64_t bad = 0;
  int64_t without_targets = 0;  ///< dropped
  int64_t too_long = 0;         ///< dropped, as `on_long_row` asks
  int64_t chats_in_parts = 0;   ///< chats that became several examples
  int64_t split = 0;
  int64_t cut = 0;
  int64_t lost_targets = 0;  ///< targets lost to `max_length`
};

/// Statistics on the rows of some files. They are cached with the tokens.
struct RowReport {
  RowCounts counts;
  std::set<RowKind> kinds;
  std::set<RowUse> uses;
  bool has_chats = false;
  bool has_text_files = false;
  bool has_renamed_columns = false;
  std::set<std::string> unused_columns;
  Names remarks;  ///< the first few warnings from opening the files
  Names units;    ///< for each file, up to the last that has a row: "line" or "row"

  struct BadRow {
    int32_t file = 0;
    int64_t line = 0;
    std::string fault;
  } first_bad;

  Json to_json() const;
  static RowReport from_json(const Json& report);
};

}  // namespace weft
