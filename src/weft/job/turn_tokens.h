#pragma once

#include "weft/job/job_setup.h"

// LoRA freezes the embedding and the head. A base model never learnt the tokens that frame a chat's
// turns, so it could not learn to end one. The adapter therefore trains those tokens' rows too.

namespace weft {

/// Gives the adapter the trainable tokens of the run that `resume` may continue, so that a run goes
/// on with the tensors that it has. Returns the adapter's own, for `settle_trainable_tokens`.
Json assume_saved_tokens(const Settings& settings, ModelInput& model);

/// Keeps those if the run `resumes`, and else adds the turn tokens of the job's data to the `own`
/// ones. All the ranks that prepare take part, and follow the first.
void settle_trainable_tokens(const JobSetup& setup, Job& job, ModelInput& model, const Json& own,
                             bool has_chats, bool resumes);

/// The same for a plan, which has no data: a template that is given is taken to be used.
void assume_turn_tokens(const Settings& settings, ModelInput& model);

}  // namespace weft
