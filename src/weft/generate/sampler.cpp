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

/// OpenAI's penalties count only the sample's own tokens.
Tensor with_biases(const Tensor& scores, std::span<const Draw> draws) {
  std::vector<int64_t> places;
  std::vector<float> added;
  for (int64_t row = 0; const auto& [request, sample, text] : draws) {
    std::map<int32_t, float> biases;
    if (request->presence_penalty != 0 || request->frequency_penalty != 0) {
      for (const int32_t token : text.subspan(request->prompt.size()))
        biases.emplace(token, -request->presence_penalty).first->second -=
            request->frequency_penalty;
    }
    for (const auto& [token, bias] : request->logit_bias) biases[token] += bias;
    for (const auto& [token, bias] : biases) {
      places.push_back(row * scores.size(1) + token);
      added.push_back(bias);
    }
    ++row;
  }
  if (places.empty()) return scores;
  return scores.flatten()
      .index_add(0, upload(at::tensor(places), scores.device()),
                 upload(at::tensor(added), scores.device()))
      .view_as(scores);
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
      {logits, with_biases(with_repetition_penalty(logits, draws), draws), usable,
       upload(at::tensor(options).view({-1, 4}), device), upload(at::tensor(keys), device)});
  // tp ranks on different hardware may round differently, and must still take the same token.
  const Mesh& mesh = decoder.mesh();
  const Tensor agreed = mesh.size(Axis::tp) > 1 ? mesh.stack(tokens, {Axis::tp})[0] : tokens;
  wait_for_device(device);
  return {agreed.cpu(), log_probs.cpu(), entropies.cpu()};
}

std::vector<ModelLogProbs> score_tokens(const Tensor& logits, std::span<const int32_t> tokens,
                                        int64_t top, int64_t usable) {
  const Tensor log_probs = logits.log_softmax(1);
  const Tensor asked =
      upload(at::tensor(std::vector<int64_t>(tokens.begin(), tokens.end())), logits.device());
  const Tensor own = log_probs.gather(1, asked.unsqueeze(1));
  const auto [best, best_tokens] = log_probs.narrow(1, 0, usable).topk(std::min(top, usable), 1);
  wait_for_device(logits.device());
  const Tensors on_host{own.cpu(), best.cpu().contiguous(), best_tokens.cpu().contiguous()};
  const auto* of_token = on_host[0].const_data_ptr<float>();
  const auto* of_best = on_host[1].const_data_ptr<float>();
  const auto* ids = on_host[2].const_data_ptr<int64_t>();
  std::vector<ModelLogProbs> scores(tokens.size());
  for (ModelLogProbs& row : scores) {
    row.log_prob = *of_token++;
    for (int64_t rank = 0; rank < best.size(1); ++rank)
      row.likeliest.emplace_back(*ids++, *of_best++);
  }
  return scores;
}

std::vector<ModelLogProbs> score_draws(const Tensor& logits, std::span<const Draw> draws,
                                       const Tensor& tokens, int64_t usable) {
  std::vector<ModelLogProbs> all(draws.size());
  std::vector<int64_t> rows;
  std::vector<int32_t> drawn;
  int64_t top = 0;
  for (int64_t row = 0; row < std::ssize(draws); ++row) {
    if (draws[row].request->top_log_probs < 0) continue;
    rows.push_back(row);
    drawn.push_back(static_cast<int32_t>(tokens.const_data_ptr<int64_t>()[row]));
    top = std::max(top, draws[row].request->top_log_probs);
  }
  if (rows.empty()) return all;
  const Tensor asked = logits.index_select(0, upload(at::tensor(rows), logits.device()));
  for (auto row = rows.begin(); ModelLogProbs& scores : score_tokens(asked, drawn, top, usable)) {
    scores.likeliest.resize(std::min(usable, draws[*row].request->top_log_probs));
    all[*row++] = std::move(scores);
  }
  return all;
}

}  // namespace weft
