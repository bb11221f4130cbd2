#pragma once

#include "weft/model/architecture.h"
#include "weft/weights/safetensors.h"

namespace weft {

/// What an adapter was trained over. PEFT's config has no field for it, so it lies in the metadata
/// of adapter_model.safetensors, and survives an export and the Hub.
struct AdapterBase {
  std::string checksum;  ///< starts with `StoredWeights::checksum`; empty if unknown
  bool is_nf4 = false;
  std::string config;  ///< from `describe_config`; empty if unknown

  /// From the record of the adapter's run, or else from that metadata.
  static AdapterBase of(const Path& adapter_folder);

  safetensors::Metadata to_metadata() const;
};

/// The fields of a config that change what the model computes and leave its weights' shapes alone.
/// Adapters store this text, so its form must stay.
std::string describe_config(const Architecture& model);

}  // namespace weft
