#include "weft/generate/sampler.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

namespace weft {
namespace {

/// As in transformers, each token of the text so far is penalized once, the prompt's too.
Tensor with_repetition_penalty(const Tensor& logits, std::span<const Draw> draws) {
  if (std::ranges::all_of(draws,
                          [](const Draw& draw) { return draw.request->repetition_penalty == 1; }))
    return logits;
  size_t longest = 0;
  for (const Draw& draw : draws) longest = std::max(longest, draw.text.size());
  std::vector<int64_t> tokens;
  std::vector<float> penalties;
  for (const Draw& draw : draws) {
    tokens.insert(tokens.end(), draw.text.begin(), draw.text.end());
    tokens.insert(tokens.end(), longest - draw.text.size(), draw.text.back());
    penalties.push_back(draw.request->repetition_penalty);
  }
  const Tensor seen = upload(at::tensor(tokens).view({std::ssize(draws), -1}), logits.device());
  const Tensor penalty = upload(at::tensor(penalties).unsqueeze(1), logits.device());
  const Tensor own = logits.gather(1, seen);
  return logits.scatter(1, seen, at::where(own.lt(0), own.mul(penalty), own.div(penalty)));
}

}  // namespace

SampledTokens draw_tokens(const Decoder& decoder, const Tensor& logits, std::span<const Draw> draws,
                          int64_t usable) {
  std::vector<float> options;
  std::vector<int64_t> keys;
  for (const auto& [request, sample, text] : draws) {
    const auto& [temperature, top_k, top_p, min_p] = request->cuts;
    options.insert(options.end(), {temperature, top_k, top_p, min_p});
    keys.push_back(static_cast<int64_t>(
        RandomKey(request->random_key).fold(sample).bits(text.size() - request->prompt.size())));
  }
  const at::Device device = logits.device();
  const auto [tokens, log_probs, entropies] = decoder.kernels().sample(
      {logits, with_repetition_penalty(logits, draws), usable,
       upload(at::tensor(options).view({-1, 4}), device), upload(at::tensor(keys), device)});
  // tp ranks on different hardware may round differently, and must still take the same token.
  const Mesh& mesh = decoder.mesh();
  const Tensor agreed = mesh.size(Axis::tp) > 1 ? mesh.stack(tokens, {Axis::tp})[0] : tokens;
  wait_for_device(device);
  return {agreed.cpu(), log_probs.cpu(), entropies.cpu()};
}

}  // namespace weft
