// Tells a file's format: by its first bytes where they settle it, and otherwise by its name.

#include "weft/data/sources/row_source.h"

#include <array>

#include "weft/base/format.h"
#include "weft/data/sources/compression.h"
#include "weft/data/sources/csv_layout.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/formats.h"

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

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view save_as_csv = "Save the sheet as CSV UTF-8.";
constexpr std::string_view unpack = "Unpack it first; weft unpacks only gzip and zstd.";
constexpr std::array<Signature, 10> unreadable_formats{{
    {0, "version https://git-lfs", "a Git LFS pointer, and not the data",
     "Run `git lfs pull` in its repository."},
    {0, "\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", save_as_csv},
    {0, "PK\x03\x04", "a zip archive", unpack},
    {257, "ustar\0"sv, "a tar archive", unpack},
    {257, "ustar  \0"sv, "a tar archive", unpack},
    {4, "1AY&SY", "compressed with bzip2", unpack},
    {0, "\xfd\x37zXZ", "compressed with xz", unpack},
    {0, "\x04\x22\x4d\x18", "compressed with lz4", unpack},
    {0, "7z\xbc\xaf", "a 7z archive", unpack},
    {0, "%PDF-", "a PDF", "Extract its text first."},
}};

/// Names a format that would otherwise be trained on as text, or fail with a puzzling message.
void refuse_other_formats(const std::string& name, std::string_view start) {
  const auto holds = [&](std::string_view part) { return start.find(part) != npos; };
  if (start.starts_with("PK\x03\x04") &&
      (lower_case(name).ends_with(".xlsx") || holds("xl/") || holds("opendocument.spreadsheet"))) {
    reject("{} is an Excel workbook or another spreadsheet.\n{}", name, save_as_csv);
  }
  for (const auto& [offset, bytes, what, remedy] : unreadable_formats) {
    if (start.substr(std::min(offset, start.size())).starts_with(bytes)) {
      reject("{} is {}.\n{}", name, what, remedy);
    }
  }
}

void refuse_other_text(const std::string& name, std::optional<FileKind> kind,
                       std::string_view start) {
  const bool has_columns = kind && kind != FileKind::text;
  const std::string opening = lower_case(trimmed(start).substr(0, 16));
  if (has_columns && (opening.starts_with("<!doctype html") || opening.starts_with("<html"))) {
    reject("{} is a web page, and not the data.\nDownload it again, from its raw address.", name);
  }
  if (has_columns && opening.starts_with("```")) {
    reject("{} starts with a Markdown code fence.\nRemove the lines of ```.", name);
  }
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

/// What the content of a file shows beyond doubt.
std::optional<FileKind> kind_by_content(std::string_view start) {
  std::string tokens(start);
  std::erase_if(tokens, [](char byte) { return " \t\r\n"sv.find(byte) != npos; });
  if (tokens.starts_with("{\"") || tokens.starts_with("[{")) return FileKind::json;
  start = trimmed(start);
  if (is_csv_header(start.substr(0, start.find_first_of("\r\n")))) return FileKind::csv;
  return std::nullopt;
}

FileKind choose_kind(std::optional<FileKind> named, std::optional<FileKind> seen) {
  if (named == FileKind::text || (named == FileKind::tsv && seen != FileKind::json)) return *named;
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
  if (const auto format = columnar_format(input.peek(start_bytes))) {
    return open_columnar(std::move(input), seekable, *format);
  }
  refuse_other_formats(name, input.peek(start_bytes));

  input = as_utf8(std::move(input));
  const std::optional<FileKind> named = kind_by_name(name);
  refuse_other_text(name, named, input.peek(start_bytes));
  const std::optional<FileKind> seen = kind_by_content(input.peek(start_bytes));
  switch (choose_kind(named, seen)) {
    case FileKind::json: return open_json(std::move(input));
    case FileKind::csv: return open_csv(std::move(input), ',');
    case FileKind::tsv: return open_csv(std::move(input), '\t');
    default: break;
  }
  std::unique_ptr<RowSource> text = open_text(std::move(input), sample_by);
  if (seen) {
    const bool is_json = seen == FileKind::json;
    text->remarks.push_back(
        fmt::format("{} is read as plain text, but starts like {}. If it is, name it {}.", name,
                    is_json ? "JSON" : "a table", is_json ? ".jsonl" : ".csv"));
  }
  return text;
}

}  // namespace weft
