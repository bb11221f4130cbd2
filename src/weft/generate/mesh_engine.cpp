// In each round rank 0 sends every rank its orders, all run a few steps, and the first rank of each
// copy of the model sends its tokens back.

#include "weft/generate/mesh_engine.h"

#include "weft/mesh/json_messages.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SamplingCuts, temperature, top_k, top_p, min_p)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, id, prompt, samples, max_new_tokens, stop_tokens, cuts,
                                   repetition_penalty, presence_penalty, frequency_penalty,
                                   logit_bias, top_log_probs, scores_prompt, random_key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelLogProbs, log_prob, likeliest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NewToken, request, sample, token, log_prob, finish, entropy,
                                   scores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EngineLimits, sequences, prefill_tokens, longest, pages)

namespace {

int copies_on(const Mesh& mesh) { return mesh.shape().ranks() / mesh.size(Axis::tp); }

/// Copies wait for each other only between rounds, so one's prefill rarely holds up the others.
int steps_per_round(const Mesh& mesh) { return copies_on(mesh) > 1 ? 8 : 1; }

std::vector<NewToken> run_round(Engine& engine, const Json& orders, int steps) {
  for (const Json& request : orders.value("add", Json::array())) engine.add(request.get<Request>());
  for (const Json& sample : orders.value("cancel", Json::array()))
    engine.cancel(sample[0], sample[1]);
  std::vector<NewToken> tokens;
  for (int step = 0; step < steps && !engine.is_idle(); ++step)
    std::ranges::copy(engine.step(), std::back_inserter(tokens));
  engine.serve_experts();
  return tokens;
}

}  // namespace

MeshEngine::MeshEngine(Decoder& decoder, const EngineLimits& limits, int64_t usable_tokens)
    : mesh_(decoder.mesh()),
      limits_(limits),
      orders_(copies_on(mesh_), Json::object()),
      load_(orders_.size()) {
  tell_other_ranks(
      mesh_, [&](int /*rank*/) { return Json{{"limits", limits}, {"usable", usable_tokens}}; });
  own_ = std::make_unique<Engine>(decoder, limits, usable_tokens);
}

// A quarter more than fit, so that places that fall free within a round are filled.
bool MeshEngine::has_room() const {
  return std::ranges::min(load_) < limits_.sequences + limits_.sequences / 4;
}

void MeshEngine::add(const Request& request) {
  const size_t copy = std::ranges::min_element(load_) - load_.begin();
  orders_[copy]["add"].push_back(request);
  load_[copy] += request.samples;
  for (int64_t sample = 0; sample < request.samples; ++sample) open_[{request.id, sample}] = copy;
}

void MeshEngine::cancel(int64_t request, int64_t sample) {
  if (const auto found = open_.find({request, sample}); found != open_.end())
    orders_[found->second]["cancel"].push_back({request, sample});
  close(request, sample);
}

void MeshEngine::cancel(int64_t request) {
  const auto first = open_.lower_bound({request, 0});
  const auto end = open_.lower_bound({request + 1, 0});
  if (first == end) return;
  orders_[first->second]["cancel"].push_back({request, all_samples});
  load_[first->second] -= std::distance(first, end);
  open_.erase(first, end);
}

void MeshEngine::close(int64_t request, int64_t sample) {
  if (const auto node = open_.extract({request, sample})) --load_[node.mapped()];
}

std::vector<NewToken> MeshEngine::step() {
  const int tp = mesh_.size(Axis::tp);
  tell_other_ranks(mesh_, [&](int rank) { return orders_[rank / tp]; });
  std::vector<NewToken> tokens = run_round(*own_, orders_.front(), steps_per_round(mesh_));
  std::ranges::fill(orders_, Json::object());
  std::vector<int> senders;
  for (int rank = tp; rank < mesh_.shape().ranks(); rank += tp) senders.push_back(rank);
  for (const Json& some : exchange_values(mesh_, {}, senders))
    std::ranges::copy(some.get<std::vector<NewToken>>(), std::back_inserter(tokens));
  for (const NewToken& token : tokens) {
    if (token.finish != Finish::none) close(token.request, token.sample);
  }
  return tokens;
}

void MeshEngine::finish(const Json& outcome) {
  tell_other_ranks(mesh_, [&](int /*rank*/) { return Json{{"outcome", outcome}}; });
}

Json follow_engine(Decoder& decoder) {
  const Mesh& mesh = decoder.mesh();
  const Json first = hear_rank_zero(mesh);
  Engine engine(decoder, first["limits"].get<EngineLimits>(), first["usable"]);
  while (true) {
    const Json orders = hear_rank_zero(mesh);
    if (orders.contains("outcome")) return orders["outcome"];
    const std::vector<NewToken> tokens = run_round(engine, orders, steps_per_round(mesh));
    if (mesh.index(Axis::tp) == 0) exchange_values(mesh, {{0, Json(tokens)}}, {});
  }
}

}  // namespace weft
