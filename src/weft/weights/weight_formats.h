#pragma once

#include <array>
#include <span>
#include <string>

#include "weft/weights/file_names.h"
#include "weft/weights/safetensors.h"

namespace weft {

/// The entry point to a folder's weights: a single file that holds them all, or a shard index.
struct WeightsEntry {
  const char* file;
  bool is_index;
  bool is_pickled;
};

/// In order of precedence, as in transformers.
inline constexpr std::array weights_entries{
    WeightsEntry{safetensors::single_file, false, false},
    WeightsEntry{safetensors::index_file, true, false},
    WeightsEntry{"pytorch_model.bin", false, true},
    WeightsEntry{"pytorch_model.bin.index.json", true, true},
};

inline constexpr std::array adapter_entries{
    WeightsEntry{adapter_weights_file, false, false},
    WeightsEntry{"adapter_model.bin", false, true},
};

/// Whether these file names are those of an adapter, with no full model in the same folder.
bool is_adapter(std::span<const std::string> files);

/// Whether a model's files, given by name, include weights. Weights that weft cannot read are an
/// InputError that starts with `model` and says how to convert them.
bool has_readable_weights(const std::string& model, std::span<const std::string> files);

}  // namespace weft
