#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::sources {

/// In the `datasets` library's order of preference. `unreadable` is a file that may hold data but
/// that weft cannot read: an archive or a workbook.
enum class FileKind { parquet, arrow, json, csv, tsv, text, unreadable };

/// The lower-case extension with its dot, ignoring a compression suffix such as .gz. May be empty.
std::string extension_of(std::string_view name);

/// The kind that the file's extension indicates.
std::optional<FileKind> kind_by_name(std::string_view name);

/// Whether it is a common column name, such as "text" or "prompt". Such names help to detect a
/// file's layout when its structure is ambiguous.
bool is_usual_column(std::string_view name);

}  // namespace weft::sources
