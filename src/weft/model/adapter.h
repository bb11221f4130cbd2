#pragma once

#include <map>
#include <set>
#include <string>

#include "weft/model/stored_tensor.h"

namespace weft {

/// LoRA on a model's products, and the model's own tensors that are saved with it.
struct Adapter {
  struct Module {
    int64_t rank;
    double scale;
  };

  std::map<std::string, Module> modules;  ///< by their Hugging Face names
  std::set<std::string> carried;          ///< names of the model's tensors
  std::set<std::string> whole;            ///< those of them that train
  /// PEFT's trainable tokens: the ids whose rows train, by the embedding's or the head's module.
  std::map<std::string, std::vector<int64_t>> tokens;
  double dropout = 0;
  DType base_type = at::kFloat;  ///< that of the model's other matrices, which never change

  bool exists() const { return !modules.empty(); }

  /// Without an adapter, a run saves and trains every tensor.
  bool saves(const StoredTensor& tensor) const {
    return !exists() || tensor.belongs_to_adapter() || carried.contains(tensor.name);
  }
  bool trains(const StoredTensor& tensor) const {
    return !exists() || tensor.belongs_to_adapter() || whole.contains(tensor.name);
  }
};

// After a module's name, as in PEFT.
inline constexpr const char* lora_a_suffix = ".lora_A.weight";
inline constexpr const char* lora_b_suffix = ".lora_B.weight";
inline constexpr const char* token_rows_suffix = ".token_adapter.trainable_tokens_delta";

}  // namespace weft
