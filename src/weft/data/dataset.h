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
};

/// The tokens of some files.
struct Dataset {
  std::string name;  ///< of their sources, for messages
  Examples::Part part;
  RowReport report;
  bool was_cached = false;
  bool shows_time = false;  ///< the chat template may have written it

  int64_t size() const { return std::ssize(part.tokens->entries()); }

  /// Its file, line and fault.
  std::string first_bad_row() const;
};

/// From the cache, or else tokenized into it. A data set without examples is an InputError.
Dataset read_dataset(std::string name, std::span<const DataFile> files,
                     const DatasetOptions& options, const ModelText& text, const TokenCache& cache);

}  // namespace weft
