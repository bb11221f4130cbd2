#pragma once

#include "weft/base/random.h"
#include "weft/generate/request.h"
#include "weft/job/model_input.h"

// What the settings and the model mean for the engine's requests.

namespace weft {

SamplingCuts cuts_of(const GenerationSettings& settings);

/// The tokens that end a sample. A chat also ends at the end of a turn.
std::vector<int32_t> stop_tokens_of(const ModelInput& model, bool has_tokenizer, bool is_chat);

/// An embedding may be padded with rows that no token has.
int64_t usable_tokens_of(const ModelInput& model);

/// The random numbers of `weft generate` and of evaluations.
inline RandomKey sampling_key(uint64_t seed) { return RandomKey(seed).fold("sample"); }

/// Throws an InputError for sampling settings that the model cannot follow.
void check_sampling(const GenerationSettings& settings, const ModelInput& model);

/// Such as "8 samples each at temperature 1, top_p 0.9; at most 256 new tokens".
std::string describe_sampling(const GenerationSettings& settings);

}  // namespace weft
