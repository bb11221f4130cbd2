#include <set>

#include "weft/base/format.h"
#include "weft/data/sources/csv_layout.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_row.h"

namespace weft::sources {
namespace {

class CsvFile final : public RowSource {
 public:
  CsvFile(Input input, const CsvLayout& layout)
      : input_(std::move(input)), dialect_(layout.dialect) {
    input_.skip(layout.title_bytes);
    std::optional<RawRow> header = next_record();
    if (!header) return;
    try {
      name_columns(header->bytes);
    } catch (const InputError& error) {
      reject("{}, line {}: {}", input_.name(), header->line, error.what());
    }
    if (layout.title_bytes > 0) {
      remarks.push_back(
          fmt::format("{}: line {} is the header; what is above it is taken for a title.",
                      input_.name(), header->line));
    }
    if (columns_.size() > 1) header_ = std::move(header->bytes);
  }

  /// Files that were joined with `cat` repeat their header.
  std::optional<RawRow> next() override {
    std::optional<RawRow> row = next_record();
    while (row && row->bytes == header_) row = next_record();
    return row;
  }

  Json parse(const RawRow& row) const override {
    CsvRecord record = split_record(row.bytes, dialect_);
    check_shape(record);
    Json::object_t members;
    members.reserve(columns_.size());
    for (size_t index = 0; index < columns_.size(); ++index) {
      std::string& cell = record.cells[index];
      if (!is_utf8(cell)) not_utf8(excerpt(columns_[index]), cell);
      members.emplace_back(columns_[index], std::move(cell));
    }
    return members;
  }

  bool is_text() const override { return false; }
  bool is_table() const override { return true; }

 private:
  std::optional<RawRow> next_record() {
    while (true) {
      input_.skip_any_of("\r\n");
      if (!header_.empty() && input_.ahead(byte_order_mark.size()).starts_with(byte_order_mark) &&
          input_.peek(byte_order_mark.size() + header_.size()).ends_with(header_)) {
        input_.skip(byte_order_mark.size());
      }
      if (input_.ahead().empty()) return std::nullopt;
      const auto record = input_.peek_row(
          [&](std::string_view text, bool is_all) { return record_size(text, is_all, dialect_); });
      if (!record) {
        reject(
            "{}, line {}: a quote opens a cell here, and is never closed.\n"
            "If the file is cut short, copy it again. Inside a quoted cell, write a quote as \"\".",
            input_.name(), input_.line());
      }
      const int64_t line = input_.line();
      input_.skip(record->size());
      if (!is_blank_record(*record, dialect_)) return RawRow{line, std::string(*record)};
    }
  }

  void name_columns(std::string_view header) {
    if (!is_utf8(header)) not_utf8("the header", header);
    const CsvRecord record = split_record(header, dialect_);
    if (record.cells.size() > most_columns) {
      reject("the header has more than {} columns, which is the limit.",
             format_count(most_columns));
    }
    std::set<std::string> seen;
    const size_t used = record.used();
    for (size_t index = 0; index < used; ++index) {
      std::string name(trimmed(record.cells[index]));
      if (name.empty()) name = fmt::format("column {}", index + 1);
      if (!seen.insert(name).second) {
        reject("the header has the column {} twice.\nRename or remove one of them.", excerpt(name));
      }
      columns_.push_back(std::move(name));
    }
  }

  void check_shape(const CsvRecord& record) const {
    if (record.stray_quote && !dialect_.allows_stray_quotes) {
      const size_t index = *record.stray_quote;
      reject(
          "{} starts with a quote and does not end with it; inside a quoted cell, write a quote as "
          "\"\".",
          index < columns_.size() ? excerpt(columns_[index]) : fmt::format("cell {}", index + 1));
    }
    if (record.cells.size() > most_columns) {
      reject("the row has more than {} cells, which is the limit.", format_count(most_columns));
    }
    if (record.cells.size() < columns_.size()) {
      reject("{} is missing: the row has {}, and the header {}.",
             excerpt(columns_[record.cells.size()]), counted(std::ssize(record.cells), "cell"),
             columns_.size());
    }
    if (record.used() > columns_.size()) {
      reject("the row has {} cells, and the header {}; a cell that holds {:?} needs quotes.",
             record.used(), columns_.size(), std::string(1, dialect_.delimiter));
    }
  }

  Input input_;
  CsvDialect dialect_;
  std::string header_;
  std::vector<std::string> columns_;
};

/// Whether all line ends are CRLF, or all are CR. If so, line ends inside cells follow the file's
/// convention too, and should be converted. By contrast, spreadsheets and Python end rows with CRLF
/// but leave the line ends inside cells unchanged.
bool has_foreign_line_ends(std::string_view sample) {
  for (size_t at = sample.find('\n'); at != npos; at = sample.find('\n', at + 1)) {
    if (at == 0 || sample[at - 1] != '\r') return false;
  }
  return sample.find('\r') != npos;
}

/// Skips Excel's first line of the form "sep=;", and returns the delimiter that it declares.
std::optional<char> take_declared_delimiter(Input& input) {
  const std::string_view start = input.peek(64);
  const std::string line = lower_case(start.substr(0, start.find_first_of("\r\n")));
  const size_t at = line.starts_with('"') ? 5 : 4;
  if (line.size() <= at || line.compare(at - 4, 4, "sep=") != 0) return std::nullopt;
  if (line[at] == '"' || line.find_first_not_of(std::string{'"', ' ', line[at]}, at) != npos) {
    return std::nullopt;
  }
  input.skip(line.size());
  return line[at];
}

}  // namespace

std::unique_ptr<RowSource> open_csv(Input input, char usual_delimiter) {
  if (has_foreign_line_ends(input.peek(sample_bytes))) input = with_lf_line_ends(std::move(input));
  std::string delimiters = ",;\t|";
  std::erase(delimiters, usual_delimiter);
  delimiters.insert(0, 1, usual_delimiter);
  if (const auto declared = take_declared_delimiter(input)) delimiters = {*declared};
  const std::string_view sample = input.peek(sample_bytes);
  const CsvLayout layout = find_csv_layout(sample, sample.size() < sample_bytes, delimiters);
  return std::make_unique<CsvFile>(std::move(input), layout);
}

}  // namespace weft::sources
