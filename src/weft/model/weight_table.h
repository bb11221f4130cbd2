#pragma once

#include <functional>

#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

namespace weft {

/// LoRA on one part of a linear's weight. `down` and `up` are the table indices of A and B.
struct LoraModule {
  size_t part;
  size_t down;
  size_t up;
  double scale;
  std::optional<size_t> magnitude;  ///< of DoRA
};

/// A linear or a norm: the table indices of its weight and its bias.
struct Module {
  size_t weight;
  std::optional<size_t> bias;
  std::vector<LoraModule> lora;
  std::optional<double> epsilon;  ///< of a norm that does not use the model's
};

/// The table indices of weights that are gathered together.
using WeightGroup = std::vector<size_t>;

/// Sums over some linears, for FLOPs and memory.
struct LinearTotals {
  WeightGroup weights;  ///< including LoRA's A and B
  double elements = 0;  ///< excluding them
  double lora_ranks = 0;
  /// The outputs that DoRA scales: those that tp splits, and those that each tp rank has in full.
  double dora_split_outputs = 0;
  double dora_whole_outputs = 0;
};

/// The weights of a `Branch`: its sublayer's and its norms'.
struct BranchWeights {
  std::map<std::string, Module> modules;  ///< by their names within the block
  LinearTotals dense;
  LinearTotals experts;
};

/// Every weight of a model and its role. It allocates no tensors.
struct WeightTable {
  /// The same linear of all a layer's experts becomes one weight, where `can_stack` allows it.
  using CanStack = std::function<bool(const WeightSpec& of_all_experts)>;

  explicit WeightTable(const Architecture& model, const CanStack& can_stack = nullptr);

  /// The parts of an `ExpertStack` follow each other.
  std::vector<StoredTensor> all_tensors() const;
  /// These two leave out an adapter's own tensors.
  std::vector<StoredTensor> stored_tensors() const;
  int64_t parameter_count() const;

  std::vector<WeightSpec> specs;

  size_t token_embedding;
  std::optional<size_t> position_embedding;
  std::vector<std::vector<BranchWeights>> blocks;
  Module final_norm;
  size_t head;  ///< the token embedding itself where the two are tied
  /// An adapter's trainable tokens in the embedding and the head; one weight if they are tied.
  std::optional<size_t> embedding_token_rows;
  std::optional<size_t> head_token_rows;

  WeightGroup embedding_group;
  std::vector<WeightGroup> block_groups;
  WeightGroup head_group;
};

/// What a run's checkpoints and its final model hold: the adapter's tensors, or all tensors without
/// one.
std::vector<StoredTensor> saved_tensors(const Architecture& model);

}  // namespace weft
