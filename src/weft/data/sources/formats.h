#pragma once

#include <memory>
#include <string>

#include "weft/data/sources/input.h"
#include "weft/data/sources/row_source.h"

/// One reader for each format. The readers of text formats take UTF-8, with any line ends.
namespace weft::sources {

/// How many bytes at the start of a file are used to detect its layout.
constexpr size_t sample_bytes = 1 << 20;

/// JSON Lines, an array, or objects one after another.
std::unique_ptr<RowSource> open_json(Input input);

/// `usual_delimiter` is used if the content does not determine the delimiter.
std::unique_ptr<RowSource> open_csv(Input input, char usual_delimiter);

std::unique_ptr<RowSource> open_text(Input input, const std::string& sample_by);

enum class Columnar { parquet, arrow_file, arrow_stream };

/// These formats need random access. Reads `file` if given, otherwise a temporary copy of `input`.
std::unique_ptr<RowSource> open_columnar(Input input, const std::optional<Path>& file,
                                         Columnar format);

}  // namespace weft::sources

/// The only entry point of libweft_arrow.so.
extern "C" void weft_open_columnar(const weft::Path& path, const std::string& name,
                                   weft::sources::Columnar format,
                                   std::unique_ptr<weft::RowSource>& rows);
