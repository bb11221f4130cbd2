#pragma once

#include "weft/backend/backend.h"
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
  std::optional<ModelFiles> reference;  ///< DPO's reference, unless it is the model itself
  Examples train;
  Examples eval;
  std::string reference_checksum;  ///< of the reference's weights; on rank 0 only
  MemoryBudget budget;
  std::string kept_from_training;  ///< see `Split`; on the ranks that read the data only

  bool has_pairs() const { return train.has_pairs() || eval.has_pairs(); }
  MicroBatchLimit micro_batch() const {
    return {budget.execution.micro_batch_tokens, settings.micro_batch_size};
  }
};

/// Sets this process up to compute, and allocates this rank's shards of the model.
std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, const Backend& backend);

/// Like `allocate_decoder`, and also loads or randomly initializes the weights.
std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, const Backend& backend);

/// Like `load_decoder`, for the job's reference model, which is frozen.
std::unique_ptr<Decoder> load_reference_model(const Job& job, const Mesh& mesh,
                                              const Backend& backend);

}  // namespace weft
