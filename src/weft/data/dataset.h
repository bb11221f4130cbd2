#pragma once

#include <set>

#include "weft/data/row_encoder.h"

namespace weft {

struct DatasetOptions {
  Names files;
  Mapping columns;
  std::string sample_by = "document";
  bool skip_bad_rows = false;
  std::optional<int64_t> max_rows;
  int64_t max_length;
};

/// What became of the files' rows.
struct RowCounts {
  int64_t rows = 0;
  int64_t bad = 0;
  int64_t without_targets = 0;  ///< dropped
  int64_t split = 0;
  int64_t cut = 0;
  int64_t lost_targets = 0;  ///< to `max_length`
  std::string first_bad;     ///< its message
};

struct Dataset {
  Names files;
  Examples examples;
  RowCounts counts;
  std::set<RowKind> kinds;
  bool has_chats = false;
  std::set<std::string> unused_columns;

  /// Such as "chats.jsonl, line 3".
  std::string place(Origin origin) const;
};

/// Reads and tokenizes on all cores. A data set without examples is an InputError.
Dataset read_dataset(const DatasetOptions& options, const RowEncoder& encoder);

}  // namespace weft
