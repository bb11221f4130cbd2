#pragma once

#include <variant>

#include "weft/chat/chat.h"
#include "weft/settings/settings.h"

namespace weft {

inline constexpr int64_t most_body_bytes = 8'000'000;

/// The body of a request for a chat completion or a completion, checked as far as that needs no
/// model.
struct ApiRequest {
  using TextOrIds = std::variant<std::string, std::vector<int32_t>>;

  bool is_chat() const { return prompts.empty(); }

  std::optional<std::string> model;
  Chat chat;
  std::vector<TextOrIds> prompts;
  GenerationSettings sampling;  ///< without `max_new_tokens`, the context length is the limit
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;
  std::optional<uint64_t> seed;
  std::optional<int64_t> top_log_probs;  ///< set if it wants log-probabilities at all
  bool ignores_eos = false;
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;
  bool allows_parallel_calls = true;
};

/// `defaults` fill in what the body leaves out. Throws an InputError for a parameter that is wrong,
/// unknown, or cannot be honoured.
ApiRequest parse_api_request(std::string_view body, bool is_chat,
                             const GenerationSettings& defaults);

}  // namespace weft
