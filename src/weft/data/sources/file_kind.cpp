#include "weft/data/sources/file_kind.h"

#include <algorithm>
#include <array>

#include "weft/base/format.h"

namespace weft::sources {
namespace {

struct Extension {
  std::string_view ending;
  FileKind kind;
};

using enum FileKind;
constexpr auto extensions = std::to_array<Extension>({
    {".parquet", parquet}, {".pq", parquet},     {".arrow", arrow},     {".arrows", arrow},
    {".feather", arrow},   {".jsonl", json},     {".ndjson", json},     {".json", json},
    {".csv", csv},         {".tsv", tsv},        {".txt", text},        {".zip", unreadable},
    {".tar", unreadable},  {".tgz", unreadable}, {".xlsx", unreadable}, {".xls", unreadable},
    {".ods", unreadable},  {".7z", unreadable},  {".rar", unreadable},
});

constexpr std::array<std::string_view, 7> compressed_endings{".gz",  ".gzip", ".zst", ".zstd",
                                                             ".bz2", ".xz",   ".lz4"};

}  // namespace

std::string extension_of(std::string_view name) {
  std::string lower = lower_case(name.substr(name.rfind('/') + 1));
  for (const std::string_view ending : compressed_endings) {
    if (lower.ends_with(ending)) lower.resize(lower.size() - ending.size());
  }
  return lower.substr(std::min(lower.rfind('.'), lower.size()));
}

std::optional<FileKind> kind_by_name(std::string_view name) {
  const auto* found = std::ranges::find(extensions, extension_of(name), &Extension::ending);
  return found == extensions.end() ? std::nullopt : std::optional(found->kind);
}

bool is_usual_column(std::string_view name) {
  constexpr std::array<std::string_view, 8> usual{"text",          "prompt",      "messages",
                                                  "conversations", "instruction", "input_ids",
                                                  "chosen",        "question"};
  return std::ranges::count(usual, lower_case(name)) > 0;
}

}  // namespace weft::sources
