#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"
#include "weft/weights/tensor_info.h"

/// A safetensors file is an 8-byte length, a JSON header of that length, and the tensors' data.
namespace weft::safetensors {

inline constexpr const char* single_file = "model.safetensors";
inline constexpr const char* index_file = "model.safetensors.index.json";

struct StoredTensor {
  TensorInfo info;
  Range bytes;  ///< Counted from the start of the file.
};

/// Throws an InputError unless the tensors fill the rest of the file exactly.
std::vector<StoredTensor> read_header(const InputFile& file);

/// The header's "__metadata__", without non-string values.
using Metadata = std::map<std::string, std::string>;
Metadata read_metadata(const InputFile& file);

/// Everything before the data of a file that holds these tensors, in this order.
std::string header(std::span<const TensorInfo> tensors, const Metadata& metadata = {});

/// Maps each tensor's name to its shard, a file inside the index's folder.
using Index = std::map<std::string, std::string>;

Index read_index(const Path& path);
void write_index(const Path& path, const Index& index, int64_t total_bytes);

int64_t byte_count(const TensorInfo& tensor);

/// The safetensors name of a dtype, such as "BF16".
std::string_view type_name(DType dtype);

}  // namespace weft::safetensors
