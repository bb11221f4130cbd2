#pragma once

#include "weft/job/model_input.h"
#include "weft/weights/stored_weights.h"

namespace weft {

/// The values that an export writes: the source's weights, passed through NF4 under `load_in_4bit`,
/// and with the adapter merged in under `merge`. Without `merge`, an adapter's base is never
/// opened.
class MergedWeights {
 public:
  MergedWeights(const ModelInput& model, const Settings& settings);

  /// Null if only the adapter is exported.
  const StoredWeights* base() const { return base_ ? &*base_ : nullptr; }

  /// As float32.
  Tensor read(const StoredTensor& tensor, Range rows) const;

 private:
  bool is_adapted(const StoredTensor& tensor) const {
    return tensor.feeds_matmul() && adapter_.modules.contains(tensor.module());
  }
  Tensor read_with_lora(const StoredTensor& tensor, Range rows) const;
  Tensor read_with_trained_token_rows(const StoredTensor& tensor, Range rows) const;

  Adapter adapter_;
  std::optional<StoredWeights> base_;
  std::optional<StoredWeights> adapter_weights_;
  std::map<std::string, const WeightFormat*> formats_;  ///< of tensors that loading quantizes
};

}  // namespace weft
