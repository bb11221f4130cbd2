#pragma once

#include <ggml.h>

#include "weft/base/json.h"
#include "weft/export/gguf/lazy_tensor.h"

namespace weft::gguf {

struct FileTensor {
  std::string name;
  LazyTensor values;  ///< in PyTorch's order of dimensions, which is the reverse of ggml's
  ggml_type type = GGML_TYPE_F32;
};

/// What a GGUF file holds.
struct Contents {
  /// Numbers are stored in 32 bits: as floats, as unsigned integers, or in a list as signed ones.
  Json metadata = Json::object();
  std::vector<FileTensor> tensors;

  int64_t tensor_bytes() const;
};

/// The values that a row of that type must be a multiple of.
int64_t block_size(ggml_type type);

/// Quantizes and writes a part of a tensor at a time, and shows the progress. The caller commits.
void write(const Contents& contents, AtomicFile& file);

/// A string of a file's metadata; empty if it has none. Throws an InputError unless the file is a
/// whole GGUF.
std::string read_text_field(const Path& file, const char* key);

}  // namespace weft::gguf
