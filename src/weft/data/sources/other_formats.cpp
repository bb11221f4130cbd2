#include "weft/data/sources/other_formats.h"

#include <array>
#include <ranges>

#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/input.h"

namespace weft::sources {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view save_as_csv = "Save the sheet as CSV UTF-8.";
constexpr std::string_view save_as_text = "Save it as plain text, in UTF-8.";
constexpr std::string_view save_as_rows = "Write its rows as JSON Lines, CSV or Parquet.";
constexpr std::string_view unpack = "Unpack it first; weft unpacks only gzip and zstd.";
constexpr std::string_view text_only =
    "weft trains on text: JSON, CSV, TSV, .txt, Parquet or Arrow.";
constexpr std::string_view convert_or_rename =
    "Convert it to JSON Lines or plain text. To train on its syntax too, name it .txt.";

struct NamedFormat {
  std::string_view extensions;
  std::string_view what;
  std::string_view remedy;
};

constexpr auto binary_formats = std::to_array<NamedFormat>({
    {".xlsx .xlsm .xlsb .ods .numbers", "an Excel workbook or another spreadsheet", save_as_csv},
    {".doc .docx .odt .pages .ppt .pptx .odp .epub .mobi", "an office document or an e-book",
     save_as_text},
    {".ipynb", "a Jupyter notebook", "Convert it by `jupyter nbconvert --to markdown`."},
    {".pkl .pickle .npy .npz .pt .pth .safetensors .h5 .hdf5 .avro .orc .tfrecord .sqlite .db "
     ".msgpack .bson .rds .rdata .sav .dta .mat",
     "binary, in a format that weft does not read", save_as_rows},
    {".png .jpg .jpeg .gif .webp .bmp .tif .tiff .mp3 .wav .flac .ogg .mp4 .mov",
     "an image or a recording", text_only},
});

constexpr auto markup_formats = std::to_array<NamedFormat>({
    {".yaml .yml", "YAML", convert_or_rename},
    {".toml .ini .json5 .jsonc .plist", "a configuration file", convert_or_rename},
    {".xml .tmx .xlf .xliff .tei .sgml .rss .atom .svg .fb2 .fodt .fods", "XML", convert_or_rename},
    {".html .htm .xhtml .mht .mhtml", "a web page", convert_or_rename},
    {".srt .vtt .ass", "a file of subtitles", convert_or_rename},
    {".eml .mbox", "e-mail with its headers and encodings", convert_or_rename},
    {".conll .conllu .arff .po .ps", "in a format that weft does not read", convert_or_rename},
});

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
  std::string_view remedy;
};

constexpr auto signatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer, and not the data",
     "Run `git lfs pull` in its repository."},
    {0, "\xd0\xcf\x11\xe0", "an Excel workbook or another Office file",
     "Save a sheet as CSV UTF-8, and a document as plain text."},
    {0, "PK\x03\x04", "a zip archive", unpack},
    {257, "ustar\0"sv, "a tar archive", unpack},
    {257, "ustar  \0"sv, "a tar archive", unpack},
    {4, "1AY&SY", "compressed with bzip2", unpack},
    {0, "\xfd\x37zXZ", "compressed with xz", unpack},
    {0, "\x04\x22\x4d\x18", "compressed with lz4", unpack},
    {0, "7z\xbc\xaf", "a 7z archive", unpack},
    {0, "Rar!\x1a", "a RAR archive", unpack},
    {0, "%PDF-", "a PDF", "Extract its text first."},
    {0, "{\\rtf", "in Rich Text Format", save_as_text},
});

bool has_extension(std::string_view name, std::string_view extensions) {
  const std::string extension = extension_of(name);
  return std::ranges::any_of(std::views::split(extensions, ' '),
                             [&](const auto& each) { return std::ranges::equal(each, extension); });
}

void refuse_by_extension(const std::string& name, std::span<const NamedFormat> formats) {
  for (const auto& [extensions, what, remedy] : formats) {
    if (has_extension(name, extensions)) reject("{} is {}.\n{}", name, what, remedy);
  }
}

}  // namespace

void refuse_binary_formats(const std::string& name, std::string_view start) {
  refuse_by_extension(name, binary_formats);
  const auto holds = [&](std::string_view part) { return start.find(part) != npos; };
  if (start.starts_with("PK\x03\x04") && (holds("xl/") || holds("opendocument.spreadsheet"))) {
    reject("{} is an Excel workbook or another spreadsheet.\n{}", name, save_as_csv);
  }
  for (const auto& [offset, bytes, what, remedy] : signatures) {
    if (start.substr(std::min(offset, start.size())).starts_with(bytes)) {
      reject("{} is {}.\n{}", name, what, remedy);
    }
  }
}

void refuse_markup(const std::string& name, std::string_view start) {
  refuse_by_extension(name, markup_formats);
  if (has_extension(name, ".rtf")) reject("{} is in Rich Text Format.\n{}", name, save_as_text);
  const std::optional<FileKind> kind = kind_by_name(name);
  if (kind == FileKind::text) return;
  const std::string opening = lower_case(trimmed(start).substr(0, 16));
  if (opening.starts_with("<!doctype html") || opening.starts_with("<html")) {
    reject("{} is a web page{}", name,
           kind ? ", and not the data.\nDownload it again, from its raw URL."
                : fmt::format(".\n{}", convert_or_rename));
  }
  if (opening.starts_with("<?xml")) reject("{} is XML.\n{}", name, convert_or_rename);
  if (kind && opening.starts_with("```")) {
    reject("{} starts with a Markdown code fence.\nRemove the lines of ```.", name);
  }
}

bool is_document(std::string_view name) {
  return has_extension(name,
                       ".md .markdown .rst .tex .text .pdf .doc .docx .odt .rtf .epub .html .htm");
}

}  // namespace weft::sources
