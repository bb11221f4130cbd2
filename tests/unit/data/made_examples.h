#pragma once

#include "support.h"
#include "weft/data/examples.h"
#include "weft/data/token_file_writer.h"

namespace weft {

using TokenIds = std::vector<int32_t>;

inline Examples examples_of(const std::vector<TokenIds>& rows) {
  const ScratchFolder folder;
  TokenFileWriter writer(folder.path());
  int64_t line = 0;
  for (const TokenIds& ids : rows) writer.add({ids, ids}, {.line = ++line});
  return Examples({{TokenFile::open(writer.finish({})), {"rows"}, {"line"}}});
}

/// Each example repeats its own index.
inline Examples examples_of_lengths(const Indices& lengths) {
  std::vector<TokenIds> rows;
  for (const int64_t length : lengths) rows.emplace_back(length, rows.size());
  return examples_of(rows);
}

}  // namespace weft
