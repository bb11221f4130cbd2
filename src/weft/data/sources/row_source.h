#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/json.h"

namespace weft {

/// A row that has been read but not yet parsed, so that parsing can run on all cores.
struct RawRow {
  int64_t line;       ///< Where it starts, from 1, in the source's `unit`.
  std::string bytes;  ///< In the source's own format. Its size approximates the row's cost.
  /// A long text comes in parts of about 1 MB, split after a line end if possible, and never inside
  /// a character. All parts have the text's `line`, and all except the last have this set.
  bool continues = false;
};

/// The rows of one file, in order.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// A problem with the file as a whole is an InputError that names the file.
  virtual std::optional<RawRow> next() = 0;

  /// Returns an object with the row's columns. Any thread may call this, at any time. A bad row is
  /// an InputError without a location, which the caller adds.
  virtual Json parse(const RawRow& row) const = 0;

  virtual bool is_text() const = 0;

  /// Whether the file is CSV or TSV, where an empty cell is the only null.
  virtual bool is_table() const { return false; }

  /// What `RawRow::line` counts: "line" or "row".
  virtual std::string_view unit() const { return "line"; }

  /// Assumptions made while opening the file, which the caller should log as warnings.
  std::vector<std::string> remarks;
};

/// Opens a file or pipe of any format in docs/sources.md. `name` identifies it in messages, and its
/// extension helps to detect the format. `sample_by` says whether each row of a text file is a
/// document, a paragraph or a line.
std::unique_ptr<RowSource> open_rows(const Path& path, const std::string& name,
                                     const std::string& sample_by);

}  // namespace weft
