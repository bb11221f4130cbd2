#include "weft/data/sources/csv_layout.h"

#include <map>
#include <span>
#include <tuple>

#include "weft/base/format.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/input.h"

namespace weft::sources {
namespace {

constexpr size_t records_sampled = 100;
constexpr size_t longest_title = 20;
constexpr size_t longest_wide_title = 5;

/// Whether the cell looks like a column name: a short identifier.
bool is_name(std::string_view cell) {
  const auto in_name = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte >= 0x80 || byte == '_' || byte == '-' || byte == '.';
  };
  const std::string_view name = trimmed(cell);
  return cell.size() <= 40 && cell.find_first_of("\r\n") == npos &&
         name.find_first_of("0123456789") != 0 && !name.ends_with('.') &&
         std::ranges::all_of(name, in_name);
}

bool has_only_names(const CsvRecord& record) {
  return record.used() > 1 && std::ranges::all_of(record.cells, is_name);
}

bool has_usual_column(const CsvRecord& record) {
  return std::ranges::any_of(record.cells, [](const std::string& cell) {
    return is_name(cell) && is_usual_column(trimmed(cell));
  });
}

struct Sampled {
  std::vector<CsvRecord> records;
  std::vector<size_t> starts;
};

Sampled first_records(std::string_view text, bool is_all, const CsvDialect& dialect) {
  Sampled sampled;
  for (size_t start = 0; start < text.size() && sampled.records.size() < records_sampled;) {
    const size_t size = record_size(text.substr(start), is_all, dialect);
    if (size == npos) break;
    if (const auto record = text.substr(start, size); !is_blank_record(record, dialect)) {
      sampled.records.push_back(split_record(record, dialect));
      sampled.starts.push_back(start);
    }
    start += size + 1;
  }
  return sampled;
}

size_t commonest_width(std::span<const CsvRecord> records) {
  std::map<size_t, int, std::greater<>> counts;
  for (const CsvRecord& record : records) ++counts[record.used()];
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

/// Whether this is a row above the header whose cells each span several spreadsheet columns.
bool groups_columns(const CsvRecord& record) {
  return !has_usual_column(record) &&
         std::count(record.cells.begin() + 1, record.cells.end(), "") > 0;
}

/// Finds the header below a title that is as wide as the table. A data row may also hold a word
/// such as "question", but usually next to a sentence or a number, or in a list of words.
std::optional<size_t> find_usual_header(std::span<const CsvRecord> records, size_t width) {
  const bool starts_with_word = is_name(records[0].cells[0]);
  for (size_t index = 0; index < std::min(records.size(), longest_wide_title + 1); ++index) {
    const CsvRecord& record = records[index];
    if (!has_usual_column(record)) continue;
    if (index == 0 && record.used() == 1) return index;
    if (index + 1 == records.size()) break;
    const bool heads_next = records[index + 1].cells.size() == record.cells.size();
    const bool is_alone = width == 1 && record.used() == 1 && (index == 1 || !starts_with_word);
    if (is_alone || (has_only_names(record) && heads_next)) return index;
  }
  return std::nullopt;
}

/// A multi-line cell below the first record shows that the data has begun.
std::span<const CsvRecord> where_header_may_be(std::span<const CsvRecord> records) {
  const auto has_lines = [](const std::string& cell) { return cell.find('\n') != npos; };
  const size_t most = std::min(records.size(), longest_title + 1);
  for (size_t index = 1; index < most; ++index) {
    if (std::ranges::any_of(records[index].cells, has_lines)) return records.first(index + 1);
  }
  return records.first(most);
}

/// A title is usually narrower than the table, or fills only its first cell.
size_t find_header(std::span<const CsvRecord> records) {
  const size_t width = commonest_width(records);
  const auto is_surely_header = [](const CsvRecord& record) {
    return has_only_names(record) || (record.used() > 1 && has_usual_column(record));
  };
  const auto is_wide = [&](const CsvRecord& record) {
    return record.used() > 1 && (record.cells.size() >= width || is_surely_header(record));
  };
  const auto top = where_header_may_be(records);
  const auto wide = std::ranges::find_if(top, is_wide);
  const size_t first = width > 1 && wide != top.end() ? wide - top.begin() : 0;
  if (is_surely_header(records[first]) && !groups_columns(records[first])) return first;
  return find_usual_header(top, width).value_or(first);
}

/// A delimiter's score: greater is better. First, no stray quotes: the wrong delimiter leaves
/// quotes inside cells, and may split a multi-line cell into records. Next, a plausible header.
/// Last, the number of rows that match the header's width.
using Fit = std::tuple<bool, bool, bool, bool, int64_t>;

Fit fit_of(std::span<const CsvRecord> records, size_t header_index) {
  const CsvRecord& header = records[header_index];
  const auto has_stray_quote = [](const CsvRecord& each) { return each.stray_quote.has_value(); };
  const auto agrees = [&](const CsvRecord& record) {
    return !record.stray_quote && record.cells.size() == header.cells.size();
  };
  return {std::ranges::none_of(records.first(header_index + 1), has_stray_quote),
          has_usual_column(header), has_only_names(header), header.cells.size() > 1,
          std::ranges::count_if(records.subspan(header_index), agrees)};
}

bool is_spaced(const CsvRecord& header) {
  return header.used() > 1 &&
         std::all_of(header.cells.begin() + 1, header.cells.begin() + header.used(),
                     [](const std::string& cell) { return cell.starts_with(' '); });
}

}  // namespace

CsvLayout find_csv_layout(std::string_view sample, bool is_all, std::string_view delimiters) {
  const CsvDialect usual{.delimiter = delimiters[0], .allows_stray_quotes = delimiters[0] == '\t'};
  CsvLayout best{usual};
  std::optional<Fit> best_fit;
  for (const char delimiter : delimiters) {
    CsvDialect dialect{.delimiter = delimiter, .allows_stray_quotes = delimiter == '\t'};
    const auto [records, starts] = first_records(sample, is_all, dialect);
    if (records.empty()) continue;
    const size_t header = find_header(records);
    const Fit fit = fit_of(records, header);
    if (best_fit >= fit) continue;
    dialect.skips_spaces = is_spaced(records[header]);
    if (records[header].cells.size() == 1) {
      dialect = {.delimiter = CsvDialect::no_delimiter,
                 .allows_stray_quotes = usual.allows_stray_quotes};
    }
    best = {dialect, header > 0 ? starts[header] : 0};
    best_fit = fit;
  }
  return best;
}

bool is_csv_header(std::string_view line) {
  return std::ranges::any_of(std::string_view(",;\t"), [&](char delimiter) {
    const CsvRecord record = split_record(line, {.delimiter = delimiter});
    return has_only_names(record) && has_usual_column(record) && !is_spaced(record);
  });
}

}  // namespace weft::sources
