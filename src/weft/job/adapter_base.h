#pragma once

#include "weft/model/architecture.h"
#include "weft/weights/safetensors.h"

namespace weft {

/// Identifies the base model that an adapter was trained on. PEFT's config has no field for this,
/// so it is stored in the metadata of adapter_model.safetensors, where it survives export and
/// upload.
struct AdapterBase {
  std::string checksum;  ///< starts with `StoredWeights::checksum`; empty if unknown
  bool is_nf4 = false;
  std::string config;  ///< from `describe_config`; empty if unknown

  /// Reads the record of the adapter's run or, if there is none, the safetensors metadata.
  static AdapterBase of(const Path& adapter_folder);

  safetensors::Metadata to_metadata() const;
};

/// Describes the config fields that change the model's output but not its weights' shapes. Adapters
/// store this text, so its format must not change.
std::string describe_config(const Architecture& model);

}  // namespace weft
