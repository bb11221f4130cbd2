#pragma once

#include "weft/tokenizer/field.h"

namespace weft::gguf {

/// One of the ways in which llama.cpp splits text for a byte-level BPE. It knows them only by name.
struct PreTokenizer {
  std::string_view name;
  std::vector<std::string> patterns;  ///< as tokenizer.json has them, in order
  bool ignores_merges = false;        ///< a word that is in the vocabulary is taken whole
  bool knows_only_ascii_case = false;
};

/// The one that splits as tokenizer.json's "pre_tokenizer" does, preferably with that
/// `ignores_merges`. Null if there is none.
const PreTokenizer* find_pre_tokenizer(const tokenizer::Field& field, bool ignores_merges);

}  // namespace weft::gguf
