#pragma once

#include "weft/kernels/bisection.h"
#include "weft/kernels/cuda/fused/hash.h"
#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// The largest value, and the first token that has it.
struct Leader {
  WEFT_DEVICE static Leader join(const Leader& a, const Leader& b) {
    return a.value > b.value || (a.value == b.value && a.token < b.token) ? a : b;
  }

  float value;
  int32_t token;
};

/// A row for each token to draw; see `Sampling`.
struct Sample {
  template <typename Block, typename ValueOf>
  WEFT_DEVICE static Leader leader(const Block& block, int64_t size, ValueOf value_of) {
    return block.template reduce<1>(size, Leader{-FLT_MAX, 0}, [&](Leader& best, int64_t token) {
      best = Leader::join({value_of(token), static_cast<int32_t>(token)}, best);
    });
  }

  template <typename Block, typename ValueOf>
  WEFT_DEVICE static float sum(const Block& block, int64_t size, ValueOf value_of) {
    const auto add = [&](Sums<float>& sums, int64_t token) { sums.first += value_of(token); };
    return block.template reduce<1>(size, Sums<float>{}, add).first;
  }

  template <typename Block>
  WEFT_DEVICE int32_t draw(const Block& block, const SamplingCuts& cuts) const {
    const float* own = scores + block.index * vocabulary;
    const Leader likeliest = leader(block, usable, [&](int64_t token) { return own[token]; });
    if (cuts.temperature == 0) return likeliest.token;
    const auto weight_from = [&](float lowest, int64_t token) {
      return own[token] >= lowest ? expf((own[token] - likeliest.value) / cuts.temperature) : 0.F;
    };
    const auto mass_from = [&](float lowest) {
      return sum(block, usable, [&](int64_t token) { return weight_from(lowest, token); });
    };
    float kept = -FLT_MAX;
    if (cuts.top_k > 0) {
      kept = largest_float_where(kept, likeliest.value, [&](float x) {
        return sum(block, usable, [&](int64_t token) { return own[token] >= x ? 1.F : 0.F; }) >=
               cuts.top_k;
      });
    }
    if (cuts.top_p < 1) {
      const float wanted = cuts.top_p * mass_from(kept);
      kept = largest_float_where(kept, likeliest.value,
                                 [&](float x) { return mass_from(x) >= wanted; });
    }
    const auto key = static_cast<uint64_t>(keys[block.index]);
    const auto ratio = [&](int64_t token) {
      const float weight = weight_from(kept, token);
      const uint32_t bits =
          mix(mix(static_cast<uint32_t>(token ^ key)) ^ static_cast<uint32_t>(key >> 32));
      const float uniform = fminf((static_cast<float>(bits) + 0.5F) * 0x1p-32F, most_uniform);
      return weight >= cuts.min_p ? weight / -log1pf(-uniform) : 0.F;
    };
    return leader(block, usable, ratio).token;
  }

  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const float* given = options + 4 * block.index;
    const SamplingCuts cuts{given[0], given[1], given[2], given[3]};
    const int32_t drawn = draw(block, cuts);
    const float* own = logits + block.index * vocabulary;
    const float temperature = cuts.temperature == 0 ? 1 : cuts.temperature;
    const float most = leader(block, vocabulary, [&](int64_t token) { return own[token]; }).value;
    const float total = sum(block, vocabulary,
                            [&](int64_t token) { return expf((own[token] - most) / temperature); });
    const float moment = sum(block, vocabulary, [&](int64_t token) {
      const float shifted = fmaxf((own[token] - most) / temperature, -FLT_MAX);
      return expf(shifted) * shifted;
    });
    block.once([&] {
      entropies[block.index] = logf(total) - moment / total;
      tokens[block.index] = drawn;
      log_probs[block.index] = (own[drawn] - most) / temperature - logf(total);
    });
  }

  int64_t vocabulary;
  int64_t usable;
  const float* logits;
  const float* scores;
  const float* options;
  const int64_t* keys;
  int64_t* tokens;
  float* log_probs;
  float* entropies;
};

}  // namespace weft::fused
