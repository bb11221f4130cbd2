#pragma once

#include <map>
#include <set>
#include <string>

#include "weft/model/stored_tensor.h"

namespace weft {

/// LoRA on a model's linear layers, and the base model's tensors that are saved with it.
struct Adapter {
  struct Module {
    int64_t rank;
    double scale;
  };

  std::map<std::string, Module> modules;  ///< by their Hugging Face names
  std::set<std::string> carried;          ///< base model tensors that are saved too
  std::set<std::string> whole;            ///< the saved ones that also train
  /// PEFT's trainable tokens: the ids whose rows train, by module name (embedding or head).
  std::map<std::string, std::vector<int64_t>> tokens;
  double dropout = 0;
  bool is_dora = false;
  DType base_type = at::kFloat;  ///< the dtype of the frozen base matrices

  bool exists() const { return !modules.empty(); }

  /// Without an adapter, a run saves and trains every tensor.
  bool saves(const StoredTensor& tensor) const {
    return !exists() || tensor.belongs_to_adapter() || carried.contains(tensor.name);
  }
  bool trains(const StoredTensor& tensor) const {
    return !exists() || tensor.belongs_to_adapter() || whole.contains(tensor.name);
  }
};

// PEFT's suffixes to a module's name.
inline constexpr const char* lora_a_suffix = ".lora_A.weight";
inline constexpr const char* lora_b_suffix = ".lora_B.weight";
inline constexpr const char* dora_magnitude_suffix = ".lora_magnitude_vector";
inline constexpr const char* token_rows_suffix = ".token_adapter.trainable_tokens_delta";

}  // namespace weft
