#pragma once

#include "weft/data/examples.h"
#include "weft/data/token_cache.h"
#include "weft/data/tokenizing.h"

namespace weft {

struct DatasetOptions {
  TokenizeOptions tokenizing;
  int64_t vocabulary;
  LossScope scope;
  bool overwrite_cache = false;
  const PromptEncoder* prompts = nullptr;  ///< for a method that may use rows as prompts
};

/// The tokenized examples of some data files.
struct Dataset {
  std::string name;  ///< the names of the sources, for messages
  Examples::Part part;
  RowReport report;
  bool was_cached = false;
  bool shows_time = false;  ///< the chat template may have written the current time into the text

  int64_t size() const { return std::ssize(part.tokens->entries()); }

  /// The file, line and error of the first bad row.
  std::string first_bad_row() const;
};

/// Loads the tokens from the cache, or else tokenizes and caches them. A dataset without examples
/// is an InputError.
Dataset read_dataset(std::string name, std::span<const DataFile> files,
                     const DatasetOptions& options, const ModelText& text, const TokenCache& cache);

}  // namespace weft
