#pragma once

#include <optional>

#include "weft/base/json.h"
#include "weft/model/architecture.h"

namespace weft {

/// Everything that a rank needs to build a model and load its weights.
struct ModelFiles {
  Json config;
  Json source_config;  ///< matches the stored weights, before new tokens are added
  Adapter adapter;
  std::optional<Path> weights;          ///< their folder; none from scratch or when resuming
  std::optional<Path> adapter_weights;  ///< none for a new adapter
  std::optional<bool> interleaved_rotary;
  int64_t seed = 0;  ///< for random initialization and stochastic rounding
  bool was_trained_over_nf4 = false;
  int64_t trained_vocabulary =
      0;  ///< a teacher's vocab rows, before `config` gave it the student's

  Architecture architecture() const;

  Json to_json() const;
  static ModelFiles from_json(const Json& files);
};

}  // namespace weft
