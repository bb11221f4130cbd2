#pragma once

#include "weft/data/batching.h"
#include "weft/job/execution_plan.h"
#include "weft/job/model_files.h"
#include "weft/model/decoder.h"
#include "weft/settings/settings.h"

namespace weft {

/// All that a rank needs to train or evaluate. One process on each host prepares it for the others.
struct Job {
  Command command;
  Settings settings;  ///< with the defaults that depend on the model resolved
  ModelFiles model;
  std::optional<ModelFiles> reference;  ///< DPO's, unless that is the model itself
  Examples train;
  Examples eval;
  std::string reference_checksum;  ///< of its weights; on the first rank only
  MemoryBudget budget;
  std::string kept_from_training;  ///< see `Split`; on the ranks that read the data only

  bool has_pairs() const { return train.has_pairs() || eval.has_pairs(); }
  MicroBatchLimit micro_batch() const {
    return {budget.execution.micro_batch_tokens, settings.micro_batch_size};
  }
};

/// Sets this process up to compute, and makes room for this rank's pieces of the model.
std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, int threads);

/// Also loads or draws them.
std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, int threads);

/// The same for the job's reference, which cannot train.
std::unique_ptr<Decoder> load_reference_model(const Job& job, const Mesh& mesh, int threads);

}  // namespace weft
