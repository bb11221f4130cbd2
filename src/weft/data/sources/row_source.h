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
  std::string bytes;  ///< In the source's own form; their number is a fair measure of the row.
  /// A long text comes in parts of about 1 MB, cut after a line end where there is one, and always
  /// between characters. All have the text's `line`, and all but the last have this set.
  bool continues = false;
};

/// The rows of one file, in order.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// A fault of the whole file is an InputError that names the file.
  virtual std::optional<RawRow> next() = 0;

  /// An object with the row's columns. Any thread may call this, at any time. A fault of the row is
  /// an InputError that leaves it to the caller to say where.
  virtual Json parse(const RawRow& row) const = 0;

  virtual bool is_text() const = 0;

  /// Whether it is CSV or TSV, which have no null but the empty cell.
  virtual bool is_table() const { return false; }

  /// What `RawRow::line` counts: "line" or "row".
  virtual std::string_view unit() const { return "line"; }

  /// What was assumed in opening the file, for the caller to warn of.
  std::vector<std::string> remarks;
};

/// Opens a file or pipe of any format in docs/sources.md. `name` stands for it in messages, and its
/// extension helps to tell the format. `sample_by` says whether a text file's rows are each a
/// document, paragraph or line.
std::unique_ptr<RowSource> open_rows(const Path& path, const std::string& name,
                                     const std::string& sample_by);

}  // namespace weft
