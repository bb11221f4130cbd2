#pragma once

#include "weft/data/row_encoder.h"
#include "weft/data/row_feed.h"
#include "weft/data/row_report.h"
#include "weft/data/token_file_writer.h"

namespace weft {

struct TokenizeOptions {
  ReadOptions reading;
  int64_t max_length;
  /// If set, only plain text is split at `max_length`. Any other row is kept whole, or is a bad row
  /// if it has more tokens than this.
  std::optional<int64_t> context_length;
  bool skip_bad_rows = false;
  decltype(DataSettings::on_long_row) on_long_row = "auto";
};

/// Reads, encodes on all cores, and writes the examples in the files' order. A bad row is an
/// InputError that names its file and line, unless such rows are skipped.
RowReport tokenize(std::span<const DataFile> files, const TokenizeOptions& options,
                   const RowEncoder& encoder, TokenFileWriter& writer);

}  // namespace weft
