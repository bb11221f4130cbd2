// Detects a file's format: from its first bytes if they are conclusive, otherwise from its name.

#include "weft/data/sources/row_source.h"

#include "weft/base/format.h"
#include "weft/data/sources/compression.h"
#include "weft/data/sources/csv_layout.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/other_formats.h"

namespace weft {
namespace {

using namespace std::string_view_literals;
using namespace sources;

/// A server may compress a file that is compressed already.
constexpr int most_compressions = 2;
constexpr size_t start_bytes = 4096;

std::optional<Columnar> columnar_format(std::string_view start) {
  if (start.starts_with("PAR1\x15")) return Columnar::parquet;
  if (start.starts_with("ARROW1\0"sv)) return Columnar::arrow_file;
  if (start.starts_with("\xff\xff\xff\xff")) return Columnar::arrow_stream;
  return std::nullopt;
}

void check_is_text(const std::string& name, std::optional<FileKind> kind, std::string_view start) {
  const bool has_columns = kind && kind != FileKind::text;
  if (kind == FileKind::parquet || kind == FileKind::arrow) {
    reject("{} {}.\nCopy it again, or name it after its format.", name,
           start.empty() ? "is empty" : "does not start as a Parquet or Arrow file does");
  }
  if (start.substr(0, has_columns ? start.find('\n') : npos).find('\0') != npos) {
    reject(
        "{} has a NUL byte, so it is binary, or UTF-16 without a byte-order mark.\n"
        "weft reads JSON, CSV, TSV, text, Parquet and Arrow. Save text as UTF-8.",
        name);
  }
}

/// The file's kind, if its content is conclusive.
std::optional<FileKind> kind_by_content(std::string_view start) {
  std::string tokens(start);
  std::erase_if(tokens, [](char byte) { return " \t\r\n"sv.find(byte) != npos; });
  if (tokens.starts_with("{\"") || tokens.starts_with("[{\"") || tokens.starts_with("[[{\""))
    return FileKind::json;
  start = trimmed(start);
  if (is_csv_header(start.substr(0, start.find_first_of("\r\n")))) return FileKind::csv;
  return std::nullopt;
}

FileKind choose_kind(std::optional<FileKind> named, std::optional<FileKind> seen) {
  if (named == FileKind::tsv && seen != FileKind::json) return *named;
  return seen.value_or(named.value_or(FileKind::text));
}

}  // namespace

std::unique_ptr<RowSource> open_rows(const Path& path, const std::string& name,
                                     const std::string& sample_by) {
  Input input = Input::open(path, name);
  std::error_code ignored;
  std::optional<Path> seekable;
  if (std::filesystem::is_regular_file(path, ignored)) seekable = path;
  for (int layer = 0; layer < most_compressions && is_compressed(input); ++layer) {
    input = decompressed(std::move(input));
    seekable.reset();
  }
  if (is_compressed(input)) {
    reject("{} is compressed more than {} times, which is the limit.\nUnpack it first.", name,
           most_compressions);
  }
  if (const auto format = columnar_format(input.peek(start_bytes))) {
    return open_columnar(std::move(input), seekable, *format);
  }
  refuse_binary_formats(name, input.peek(start_bytes));

  input = as_utf8(std::move(input));
  const std::optional<FileKind> named = kind_by_name(name);
  const std::optional<FileKind> seen = kind_by_content(input.peek(start_bytes));
  if (!seen) refuse_markup(name, input.peek(start_bytes));
  check_is_text(name, named, input.peek(start_bytes));
  switch (choose_kind(named, seen)) {
    case FileKind::json: return open_json(std::move(input));
    case FileKind::csv: return open_csv(std::move(input), ',');
    case FileKind::tsv: return open_csv(std::move(input), '\t');
    default: return open_text(std::move(input), sample_by);
  }
}

}  // namespace weft
