#include "weft/plan/generation_costs.h"

#include <ranges>

#include <c10/util/accumulate.h>

#include "weft/backend/backend.h"
#include "weft/model/layers/self_attention.h"

namespace weft {
namespace {

double bytes_of_tensors(const std::vector<CacheTensor>& tensors) {
  double bytes = 0;
  for (const auto& [shape, type] : tensors)
    bytes += static_cast<double>(c10::multiply_integers(shape)) * c10::elementSize(type);
  return bytes;
}

}  // namespace

GenerationCosts::GenerationCosts(const Workload& work, const Activations& activations)
    : work_(work), activations_(activations) {
  const int tp = work.mesh.size(Axis::tp);
  for (int rank = 0; rank < tp && work.generated.count > 0; ++rank) {
    double of_token = 0;
    double of_sequence = 0;
    for (const Branch& branch : work.model.blocks | std::views::join) {
      const CacheSpec spec = branch.sublayer->cache_spec({tp, rank, compute_type(work.settings)});
      of_token += bytes_of_tensors(spec.per_token);
      of_sequence += bytes_of_tensors(spec.per_sequence);
      layer_token_bytes_ = std::max(layer_token_bytes_, bytes_of_tensors(spec.per_token));
      layer_sequence_bytes_ = std::max(layer_sequence_bytes_, bytes_of_tensors(spec.per_sequence));
    }
    token_bytes_ = std::max(token_bytes_, of_token);
    sequence_bytes_ = std::max(sequence_bytes_, of_sequence);
  }
}

double GenerationCosts::cache_bytes(const EngineLimits& limits) const {
  return token_bytes_ * page_tokens * (limits.pages + 1) + sequence_bytes_ * (limits.sequences + 2);
}

double GenerationCosts::buffer_bytes(const EngineLimits& limits) const {
  const bool is_gpu = work_.device.is_gpu;
  const int tp = work_.mesh.size(Axis::tp);
  const auto of_pass = [&](double tokens) {
    double most = 0;
    for (int64_t layer = 0; layer < work_.model.layers(); ++layer)
      most = std::max(most, activations_.kept(layer, tokens, {}));
    return most + activations_.scratch(tokens);
  };
  const double gathered =
      std::max(limits.longest, std::min(gathered_per_prefill_token * limits.prefill_tokens,
                                        limits.sequences * limits.longest));
  // The attention kernels copy the gathered keys and values once more.
  const double prefill = of_pass(limits.prefill_tokens) + (2 * layer_token_bytes_ + 64) * gathered;

  const double sequences = is_gpu ? padded_sequences(limits.sequences) : limits.sequences;
  const double keys = page_tokens * (is_gpu ? padded_pages(pages_for(limits.longest))
                                            : pages_for(limits.longest) + 4);
  double attention = 0;
  for (const HeadSizes& sizes : distinct_head_sizes(work_.model)) {
    // Each block of keys has a partial result, and a GPU also holds all scores.
    const double per_key = is_gpu ? 4 + sizes.head_dim / 32.0 : (sizes.head_dim + 80) / 16.0;
    attention = std::max(attention, per_key * divide_up(sizes.heads, tp) * keys * sequences);
  }
  const double decoding =
      of_pass(sequences) + attention + (is_gpu ? 3 * layer_sequence_bytes_ * sequences : 0);
  const bool copies_logits = tp > 1 || work_.model.logit_soft_cap ||
                             work_.settings.repetition_penalty != 1 ||
                             work_.command == Command::serve;
  const double logits =
      4.0 * work_.model.vocabulary * (sequences * (copies_logits ? 3 : 1) + work_.device.threads);
  // CUDA graphs keep their memory apart from the other passes'.
  return is_gpu ? decoding + std::max({prefill, decoding, logits})
                : std::max({prefill, decoding, logits});
}

EngineLimits GenerationCosts::smallest() const {
  const int64_t longest = work_.generated.longest;
  return {.sequences = 1,
          .prefill_tokens = recurrence_chunk,
          .longest = longest,
          .pages = least_pages(longest)};
}

EngineLimits GenerationCosts::within(double room) const {
  const GenerationSizes& sizes = work_.generated;
  const bool is_gpu = work_.device.is_gpu;
  const int64_t copies = work_.mesh.ranks() / work_.mesh.size(Axis::tp);
  const int64_t samples = samples_per_prompt(work_.settings);
  EngineLimits limits{.sequences = std::min(work_.settings.max_num_seqs.value_or(is_gpu ? 256 : 64),
                                            divide_up(sizes.count, samples * copies) * samples),
                      .longest = std::max(sizes.longest, sizes.longest_wanted)};
  limits.prefill_tokens = std::min<int64_t>(
      is_gpu ? 4096 : 1024, round_up(limits.sequences * limits.longest, recurrence_chunk));
  // At least half of what one sequence leaves goes to more pages.
  const double allowed = (room + bytes(smallest())) / 2;
  limits.pages = least_pages(limits.longest);
  while (bytes(limits) > allowed) {
    EngineLimits fewer = limits;
    fewer.sequences = divide_up(limits.sequences, 2);
    EngineLimits smaller_chunks = limits;
    smaller_chunks.prefill_tokens = round_up(limits.prefill_tokens / 2, recurrence_chunk);
    EngineLimits shorter = limits;
    shorter.longest = std::max(sizes.longest, limits.longest / 2);
    shorter.pages = least_pages(shorter.longest);
    const EngineLimits best =
        std::ranges::min({fewer, smaller_chunks, shorter}, {},
                         [&](const EngineLimits& each) { return bytes(each); });
    if (bytes(best) >= bytes(limits)) return smallest();
    limits = best;
  }
  // Sequences of twice the mean length are rarely all in the batch at once.
  const int64_t usual = std::min(sizes.longest, static_cast<int64_t>(2 * sizes.mean));
  double more = static_cast<double>(limits.sequences - 1) * least_pages(usual);
  if (token_bytes_ > 0)
    more = std::min(more, (room - bytes(limits)) / (token_bytes_ * page_tokens));
  limits.pages += static_cast<int64_t>(std::max(more, 0.0));
  return limits;
}

}  // namespace weft
