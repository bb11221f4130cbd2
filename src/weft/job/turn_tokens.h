#pragma once

#include "weft/job/job_setup.h"

// LoRA freezes the embedding and the head. A base model has not been trained on the special tokens
// that delimit chat turns, so it could not learn to end a turn. The adapter therefore also trains
// those tokens' rows.

namespace weft {

/// Gives the adapter the trainable tokens of the run that may be resumed, so that its tensors match
/// the checkpoint's. Returns the adapter's original tokens, for `settle_trainable_tokens`.
Json assume_saved_tokens(const Settings& settings, ModelInput& model);

/// If the run `resumes`, keeps the saved tokens. Otherwise adds the turn tokens in the job's data
/// to the `own` tokens. Collective among the preparers, which all take rank 0's result.
void settle_trainable_tokens(const JobSetup& setup, Job& job, ModelInput& model, const Json& own,
                             bool has_chats, bool resumes);

/// The equivalent for `weft plan`, which has no data: assumes that a given chat template is used.
void assume_turn_tokens(const ModelSettings& settings, ModelInput& model);

}  // namespace weft
