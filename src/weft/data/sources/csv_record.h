#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// A record is a line of a table, or several where a quoted cell has line breaks (RFC 4180).
namespace weft::sources {

struct CsvDialect {
  static constexpr char no_delimiter = '\n';

  char delimiter = ',';
  bool skips_spaces = false;  ///< after a delimiter
  /// Many TSV files use no quoting. If set, a cell with an unmatched opening quote is read
  /// literally.
  bool allows_stray_quotes = false;
};

/// The size of the first record in `text`, without its line end. npos if the record may continue
/// past `text`. If `is_all` (the text ends the file), npos means that a quote is never closed.
size_t record_size(std::string_view text, bool is_all, const CsvDialect& dialect);

struct CsvRecord {
  std::vector<std::string> cells;  ///< At most one more than `most_columns`.
  /// The first cell that opens a quote and does not end with it.
  std::optional<size_t> stray_quote;

  /// The number of cells, not counting trailing blank ones.
  size_t used() const;
};

CsvRecord split_record(std::string_view record, const CsvDialect& dialect);

/// An empty line, or a spreadsheet's empty row.
bool is_blank_record(std::string_view record, const CsvDialect& dialect);

}  // namespace weft::sources
