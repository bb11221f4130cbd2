#pragma once

#include <optional>

#include "weft/base/json.h"
#include "weft/model/architecture.h"

namespace weft {

/// All that a rank needs to build a model and fill it.
struct ModelFiles {
  Json config;
  Json source_config;  ///< as the weights are stored; new tokens may have outgrown it
  Adapter adapter;
  std::optional<Path> weights;          ///< their folder; none to start from scratch, or to resume
  std::optional<Path> adapter_weights;  ///< none for a new adapter
  std::optional<bool> interleaved_rotary;
  int64_t seed = 0;  ///< of the weights that are drawn or rounded
  bool was_trained_over_nf4 = false;

  Architecture architecture() const;

  Json to_json() const;
  static ModelFiles from_json(const Json& files);
};

}  // namespace weft
