#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "weft/kernels/constants.h"

namespace weft {

/// A prompt, and how to continue it.
struct Request {
  int64_t id = 0;
  std::vector<int32_t> prompt;  ///< not empty
  int64_t samples = 1;
  int64_t max_new_tokens = 1;
  std::vector<int32_t> stop_tokens;
  SamplingCuts cuts;
  float repetition_penalty = 1;
  /// Subtracted from the logit of each token that the sample has: once, and once for each time.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;
  /// Unless it is negative, each `NewToken` has `scores`, with this many of the likeliest tokens.
  int64_t top_log_probs = -1;
  /// Whether the prompt's tokens after its first are reported too, with their `scores`.
  bool scores_prompt = false;
  /// A token's random numbers depend on this, the sample's number and the token's place.
  uint64_t random_key = 0;
};

enum class Finish { none, stop, length };

/// The model's own log-probabilities: at temperature 1, and before any penalty or cut.
struct ModelLogProbs {
  float log_prob = 0;
  std::vector<std::pair<int32_t, float>> likeliest;
};

/// In place of a sample's number: a token of the prompt, and all samples of a request.
inline constexpr int64_t in_prompt = -1;
inline constexpr int64_t all_samples = -2;

/// The next token of one sample.
struct NewToken {
  int64_t request;
  int64_t sample;
  int32_t token;
  float log_prob;  ///< see `SampledTokens`
  Finish finish;
  float entropy;
  ModelLogProbs scores;
};

/// The sizes that the memory plan allows one rank's engine. They change speed, never the result.
struct EngineLimits {
  int64_t sequences = 0;       ///< decoded at once
  int64_t prefill_tokens = 0;  ///< in one pass; a multiple of `recurrence_chunk`
  int64_t longest = 0;         ///< a sample ends when it has this many tokens with its prompt
  int64_t pages = 0;           ///< at least `least_pages(longest)`
};

/// A prefill pass gathers at most this many cached tokens for each that it may compute, or else one
/// prompt's.
inline constexpr int64_t gathered_per_prefill_token = 8;

constexpr int64_t pages_for(int64_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// The sizes of the CUDA graph that serves a decoding pass.
constexpr int64_t padded_sequences(int64_t sequences) {
  return sequences > 32 ? (sequences + 31) / 32 * 32
                        : static_cast<int64_t>(std::bit_ceil<uint64_t>(sequences));
}
constexpr int64_t padded_pages(int64_t pages) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(pages, 16)));
}

/// One sequence, and its prompt's last page for the next sample.
constexpr int64_t least_pages(int64_t longest) { return pages_for(longest) + 1; }

}  // namespace weft
