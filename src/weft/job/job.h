#pragma once

#include "weft/backend/backend.h"
#include "weft/data/batching.h"
#include "weft/job/execution_plan.h"
#include "weft/job/model_files.h"
#include "weft/model/decoder.h"
#include "weft/settings/settings.h"

namespace weft {

struct PromptInput;

/// All that a rank needs to train, evaluate or generate. One process on each host prepares it for
/// the others.
struct Job {
  Command command;
  Settings settings;  ///< with the defaults that depend on the model resolved
  ModelFiles model;
  std::optional<ModelFiles> reference;  ///< `ref_model` or `teacher_model`
  Examples train;
  Examples eval;
  std::string reference_checksum;  ///< of the reference's weights; on rank 0 only
  MemoryBudget budget;
  std::string kept_from_training;        ///< see `Split`; on the ranks that read the data only
  std::shared_ptr<PromptInput> prompts;  ///< on the ranks that read the data only

  bool evaluates_rewards() const {
    return !settings.reward_funcs.empty() &&
           (command != Command::train || settings.do_eval == true);
  }
  bool evaluates() const { return eval.size() > 0 || evaluates_rewards(); }
  bool generates() const { return evaluates_rewards() || settings.trains_on_samples(); }
  bool has_pairs() const { return train.has_pairs() || eval.has_pairs(); }
  MicroBatchLimit micro_batch() const {
    return {budget.execution.micro_batch_tokens, settings.micro_batch_size};
  }
};

/// Sets this process up to compute, and allocates this rank's shards of the model.
std::unique_ptr<Decoder> allocate_decoder(const Job& job, const Mesh& mesh, const Backend& backend);

/// Like `allocate_decoder`, and also loads or randomly initializes the weights.
std::unique_ptr<Decoder> load_decoder(const Job& job, const Mesh& mesh, const Backend& backend);

/// Like `load_decoder`, for the job's reference model or teacher, which is frozen.
std::unique_ptr<Decoder> load_reference_model(const Job& job, const Mesh& mesh,
                                              const Backend& backend);

/// Loads all of a reward model into this rank alone.
std::unique_ptr<Decoder> load_reward_model(const ModelFiles& files, const Job& job,
                                           const Backend& backend);

}  // namespace weft
