#pragma once

#include <memory>
#include <optional>
#include <string>

#include "weft/base/json.h"

namespace weft {

/// A row that has been read but not yet parsed, so that parsing can run on all cores.
struct RawRow {
  int64_t line;
  std::string bytes;
};

/// The rows of one file, in order.
class RowSource {
 public:
  virtual ~RowSource() = default;

  virtual std::optional<RawRow> next() = 0;

  /// An object with the row's columns. Any thread may call this. A fault is an InputError that
  /// leaves it to the caller to say where.
  virtual Json parse(const RawRow& row) const = 0;

  virtual bool is_text() const = 0;
};

/// Opens JSON Lines, or text whose rows are each a document, paragraph or line.
std::unique_ptr<RowSource> open_rows(const Path& path, const std::string& sample_by);

}  // namespace weft
