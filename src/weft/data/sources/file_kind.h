#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::sources {

/// In the order in which the `datasets` library prefers them. `unreadable` may well hold data: an
/// archive or a workbook.
enum class FileKind { parquet, arrow, json, csv, tsv, text, unreadable };

/// With its dot, in lower case, and before any that says the file is compressed; or empty.
std::string extension_of(std::string_view name);

/// What that extension says.
std::optional<FileKind> kind_by_name(std::string_view name);

/// Such as "text" or "prompt". They tell a file's layout where its shape does not.
bool is_usual_column(std::string_view name);

}  // namespace weft::sources
