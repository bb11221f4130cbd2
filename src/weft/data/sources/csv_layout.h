#pragma once

#include <string_view>

#include "weft/data/sources/csv_record.h"

namespace weft::sources {

struct CsvLayout {
  CsvDialect dialect;
  size_t title_bytes = 0;  ///< The size of any title above the header; 0 if there is none.
};

/// Infers the layout from the start of a table. `is_all` says that `sample` is the whole file. If
/// several delimiters fit equally well, the first wins.
CsvLayout find_csv_layout(std::string_view sample, bool is_all, std::string_view delimiters);

/// Whether a line from a file of unknown format is certainly a table's header.
bool is_csv_header(std::string_view line);

}  // namespace weft::sources
