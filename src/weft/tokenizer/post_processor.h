#pragma once

#include <vector>

#include "weft/tokenizer/field.h"

namespace weft::tokenizer {

/// For a single text, a post-processor only adds ids before and after it.
struct PostProcessor {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

/// Every id must be under `id_limit`.
PostProcessor read_post_processor(const Field& field, int64_t id_limit);

}  // namespace weft::tokenizer
