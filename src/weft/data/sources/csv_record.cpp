#include "weft/data/sources/csv_record.h"

#include "weft/base/format.h"
#include "weft/data/sources/input.h"

namespace weft::sources {
namespace {

struct Cell {
  enum class Kind { plain, quoted, stray_quote, unclosed };

  Kind kind;
  std::string_view content;
  size_t end;  ///< Where its delimiter or line end is.
};

bool ends_cell(char byte, char delimiter) {
  return byte == delimiter || byte == '\n' || byte == '\r';
}

size_t skip_spaces(std::string_view text, size_t at) {
  return std::min(text.find_first_not_of(' ', at), text.size());
}

/// An opening quote without a match at the cell's end is literal, so it cannot swallow later rows.
Cell cell_at(std::string_view text, size_t start, const CsvDialect& dialect) {
  if (dialect.skips_spaces && start > 0) start = skip_spaces(text, start);
  Cell::Kind kind = Cell::Kind::plain;
  if (text.substr(start).starts_with('"')) {
    size_t quote = text.find('"', start + 1);
    while (quote != npos && text.substr(quote + 1).starts_with('"')) {
      quote = text.find('"', quote + 2);
    }
    if (quote != npos) {
      const size_t end = dialect.allows_stray_quotes ? quote + 1 : skip_spaces(text, quote + 1);
      if (end == text.size() || ends_cell(text[end], dialect.delimiter)) {
        return {Cell::Kind::quoted, text.substr(start + 1, quote - start - 1), end};
      }
    }
    kind = quote == npos ? Cell::Kind::unclosed : Cell::Kind::stray_quote;
  }
  size_t end = start;
  while (end < text.size() && !ends_cell(text[end], dialect.delimiter)) ++end;
  return {kind, text.substr(start, end - start), end};
}

std::string unescape_quotes(std::string_view content) {
  std::string text;
  text.reserve(content.size());
  for (size_t quote = content.find('"'); quote != npos; quote = content.find('"')) {
    text += content.substr(0, quote + 1);
    content.remove_prefix(quote + 2);
  }
  text += content;
  return text;
}

}  // namespace

size_t record_size(std::string_view text, bool is_all, const CsvDialect& dialect) {
  for (size_t start = 0;;) {
    const Cell cell = cell_at(text, start, dialect);
    if (cell.kind == Cell::Kind::unclosed) return npos;
    if (cell.end == text.size()) return is_all ? cell.end : npos;
    if (text[cell.end] == '\n' || text[cell.end] == '\r') return cell.end;
    start = cell.end + 1;
  }
}

size_t CsvRecord::used() const {
  size_t count = cells.size();
  while (count > 0 && trimmed(cells[count - 1]).empty()) --count;
  return count;
}

CsvRecord split_record(std::string_view record, const CsvDialect& dialect) {
  CsvRecord split;
  for (size_t start = 0; start <= record.size() && split.cells.size() <= most_columns;) {
    const Cell cell = cell_at(record, start, dialect);
    const bool is_quoted = cell.kind == Cell::Kind::quoted;
    if (!is_quoted && cell.kind != Cell::Kind::plain && !split.stray_quote) {
      split.stray_quote = split.cells.size();
    }
    split.cells.push_back(is_quoted ? unescape_quotes(cell.content) : std::string(cell.content));
    start = cell.end + 1;
  }
  return split;
}

bool is_blank_record(std::string_view record, const CsvDialect& dialect) {
  const auto is_filler = [&](char byte) {
    return byte == dialect.delimiter || byte == ' ' || byte == '\t' || byte == '"';
  };
  if (!std::ranges::all_of(record, is_filler)) return false;
  if (record.find('"') == npos) return true;
  // In a table of one column, "" is how an empty text differs from an empty line.
  const CsvRecord split = split_record(record, dialect);
  return split.cells.size() > 1 && split.used() == 0;
}

}  // namespace weft::sources
