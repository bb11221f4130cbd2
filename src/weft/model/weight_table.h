#pragma once

#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

namespace weft {

/// LoRA on one part of a product's weight: the places of its two matrices.
struct LoraModule {
  size_t part;
  size_t down;
  size_t up;
  double scale;
};

/// A product or a norm: its weight's place in the table, and its bias's.
struct Module {
  size_t weight;
  std::optional<size_t> bias;
  std::vector<LoraModule> lora;
};

struct MlpModules {
  Module input;
  Module output;
};

struct BlockModules {
  Module attention_norm;
  Module qkv;
  std::optional<Module> query_norm;
  std::optional<Module> key_norm;
  Module attention_output;
  std::optional<Module> attention_output_norm;
  std::optional<Module> mlp_norm;
  std::optional<Module> router;
  std::vector<MlpModules> mlps;  ///< one, or the router's experts
  std::optional<Module> mlp_output_norm;
};

/// The places of the weights that are brought to hand together.
using WeightGroup = std::vector<size_t>;

/// Every weight of a model and what it is for, without any memory behind it.
struct WeightTable {
  explicit WeightTable(const Architecture& model);

  std::vector<StoredTensor> all_tensors() const;
  /// These two leave out an adapter's own tensors.
  std::vector<StoredTensor> stored_tensors() const;
  int64_t parameter_count() const;

  std::vector<WeightSpec> specs;

  size_t token_embedding;
  std::optional<size_t> position_embedding;
  std::vector<BlockModules> blocks;
  Module final_norm;
  size_t head;  ///< the token embedding itself where the two are tied
  /// An adapter's trainable tokens in those two; likewise one weight where they are tied.
  std::optional<size_t> embedding_token_rows;
  std::optional<size_t> head_token_rows;

  WeightGroup embedding_group;
  std::vector<WeightGroup> block_groups;
  WeightGroup head_group;
};

/// What a run's checkpoints and its final model hold: the adapter's tensors, or else all.
std::vector<StoredTensor> saved_tensors(const Architecture& model);

}  // namespace weft
