#include "weft/generate/engine.h"

#include <cmath>

#include <c10/core/InferenceMode.h>

#include "weft/base/error.h"
#include "weft/generate/sampler.h"
#include "weft/model/layers/self_attention.h"

namespace weft {
namespace {

/// A sequence starts only if the cache has room for this many more tokens of every sequence. Beyond
/// that the newest may have to start again, which beats reserving a `max_new_tokens` that is huge.
constexpr int64_t reserved_new_tokens = 512;

/// Windows and recurrences round differently if a prompt is cut inside one of their kernels' tiles.
int64_t cut_tokens_of(const Architecture& model) {
  const auto has_window = [](const AttentionConfig& layer) { return layer.window.has_value(); };
  return model.has_recurrent_layers() || std::ranges::any_of(attention_layers(model), has_window)
             ? recurrence_chunk
             : page_tokens;
}

/// Whether a prefix's cache is all in pages, and does not depend on the text's length.
bool can_share_prefixes(const Architecture& model) {
  const auto is_fixed = [](const Rotary& rotary) {
    return rotary.short_length == Rotary().short_length;
  };
  return !model.has_recurrent_layers() && std::ranges::all_of(model.rotaries, is_fixed);
}

Finish finish_of(const Request& request, std::span<const int32_t> text) {
  if (std::ranges::count(request.stop_tokens, text.back()) > 0) return Finish::stop;
  return std::ssize(text) - std::ssize(request.prompt) == request.max_new_tokens ? Finish::length
                                                                                 : Finish::none;
}

}  // namespace

// A prompt holds a state of its own until its last sample starts.
Engine::Engine(Decoder& decoder, const EngineLimits& limits, int64_t usable_tokens)
    : decoder_(decoder),
      limits_(limits),
      usable_tokens_(usable_tokens),
      cache_(decoder, limits.pages, limits.sequences + 1),
      runner_(decoder, cache_),
      cut_tokens_(cut_tokens_of(decoder.architecture())),
      shares_prefixes_(can_share_prefixes(decoder.architecture())) {}

void Engine::add(Request request) {
  const int64_t length = std::ssize(request.prompt);
  if (length == 0 || length >= limits_.longest)
    fail("a prompt has {} tokens; expected 1 to {}", length, limits_.longest - 1);
  request.max_new_tokens = std::min(request.max_new_tokens, limits_.longest - length);
  const auto shared = std::make_shared<const Request>(std::move(request));
  waiting_.push_back({.request = shared,
                      .copies = shared->samples,
                      .tokens = shared->prompt,
                      .prefill_length = length});
}

void Engine::cancel(int64_t request, int64_t sample) {
  const auto remove_from = [&](auto& sequences) {
    for (auto each = sequences.begin(); each != sequences.end();) {
      const bool is_meant = sample == all_samples || (each->sample == sample && each->copies == 1);
      if (each->request->id != request || !is_meant) {
        ++each;
        continue;
      }
      if (each->is_admitted()) retire(*each);
      each = sequences.erase(each);
    }
  };
  remove_from(running_);
  remove_from(waiting_);
}

std::vector<NewToken> Engine::step() {
  const c10::InferenceMode without_autograd;
  std::vector<NewToken> news = prefill();
  start_samples();
  reserve_next_tokens();
  if (!running_.empty()) decode(news);
  return news;
}

void Engine::serve_experts() const {
  const c10::InferenceMode without_autograd;
  runner_.serve_experts();
}

int64_t Engine::growth(const Sequence& sequence) {
  const Request& request = *sequence.request;
  const int64_t length = std::min(std::ssize(request.prompt) + request.max_new_tokens,
                                  std::ssize(sequence.tokens) + reserved_new_tokens);
  return pages_for(length) - std::ssize(sequence.cache.pages);
}

bool Engine::has_spare(int64_t pages) {
  for (const Sequence& sequence : running_) pages += growth(sequence);
  if (cache_.free_pages() < pages) cache_.release(last_prompt_.cache);
  return cache_.free_pages() >= pages;
}

bool Engine::evict_waiting(size_t kept) {
  const auto end = std::ranges::find_if_not(waiting_, &Sequence::is_admitted);
  if (std::cmp_less_equal(end - waiting_.begin(), kept)) return false;
  cache_.release(std::prev(end)->cache);
  return true;
}

CacheEntry Engine::longest_cached_prefix(const Sequence& sequence) {
  const Sequence* best = &sequence;
  int64_t most = 0;
  const auto consider = [&](const Sequence& other) {
    const int64_t usable =
        std::min({other.cache.length, other.prefill_length - 1, sequence.prefill_length - 1});
    if (!shares_prefixes_ || sequence.has_prompt_to_score() || usable <= most) return;
    const std::span own = std::span(sequence.tokens).first(usable);
    const int64_t same = std::ranges::mismatch(own, other.tokens).in1 - own.begin();
    if (same / cut_tokens_ * cut_tokens_ <= most) return;
    most = same / cut_tokens_ * cut_tokens_;
    best = &other;
  };
  consider(last_prompt_);
  std::ranges::for_each(running_, consider);
  std::ranges::for_each(waiting_, consider);
  return cache_.share(best->cache, most);
}

bool Engine::admit(Sequence& sequence, int64_t promised_pages) {
  sequence.cache = longest_cached_prefix(sequence);
  const bool is_alone = running_.empty() && &sequence == &waiting_.front();
  if (!has_spare(promised_pages + growth(sequence) + 1) && !is_alone) {
    cache_.release(sequence.cache);
    return false;
  }
  cache_.reserve(sequence.cache, sequence.prefill_length - 1);
  cache_.add_empty_state(sequence.cache);
  return true;
}

// A pass writes all its keys before it reads any, so a prompt may share a prefix with one before it
// in the same pass.
std::vector<NewToken> Engine::prefill() {
  std::vector<Chunk> chunks;
  std::vector<Sequence*> owners;
  int64_t places = limits_.sequences - std::ssize(running_);
  int64_t promised_pages = 0;
  int64_t tokens_left = limits_.prefill_tokens;
  int64_t keys_left = gathered_per_prefill_token * limits_.prefill_tokens;
  for (Sequence& sequence : waiting_) {
    if (places <= 0 || (!sequence.is_admitted() && !admit(sequence, promised_pages))) break;
    const int64_t left = sequence.left_to_prefill();
    const int64_t taken = left <= tokens_left ? left : tokens_left / cut_tokens_ * cut_tokens_;
    const int64_t first = sequence.cache.length;
    if (taken > 0) {
      keys_left -= first + taken;
      if (keys_left < 0 && !chunks.empty()) break;
      chunks.push_back({std::span(sequence.tokens).subspan(first, taken), first,
                        sequence.prefill_length, &sequence.cache});
      owners.push_back(&sequence);
      sequence.cache.length += taken;
      tokens_left -= taken;
    }
    if (taken < left) break;
    promised_pages += std::min(sequence.copies, places) * (growth(sequence) + 1);
    places -= sequence.copies;
  }
  std::vector<NewToken> news;
  if (chunks.empty()) return news;
  const Tensor residual = runner_.prefill(chunks);
  for (int64_t index = 0, start = 0; index < std::ssize(chunks); ++index) {
    const int64_t length = std::ssize(chunks[index].tokens);
    if (owners[index]->has_prompt_to_score())
      score_prompt(*owners[index], residual.narrow(1, start, length), news);
    start += length;
  }
  return news;
}

// The memory plan has room for the logits of `limits_.sequences` tokens.
void Engine::score_prompt(Sequence& sequence, const Tensor& residual,
                          std::vector<NewToken>& news) const {
  const Request& request = *sequence.request;
  const int64_t first_predicted = sequence.cache.length - residual.size(1) + 1;
  while (sequence.scored <= sequence.cache.length) {
    const Range own{sequence.scored,
                    std::min(sequence.scored + limits_.sequences, sequence.cache.length + 1)};
    const std::span tokens = std::span(request.prompt).subspan(own.begin, own.size());
    for (ModelLogProbs& scores :
         score_tokens(runner_.logits(residual, own.shifted(-first_predicted)), tokens,
                      request.top_log_probs, usable_tokens_))
      news.push_back({.request = request.id,
                      .sample = in_prompt,
                      .token = request.prompt[sequence.scored++],
                      .scores = std::move(scores)});
  }
}

void Engine::start_samples() {
  while (!waiting_.empty() && std::ssize(running_) < limits_.sequences) {
    Sequence& first = waiting_.front();
    if (!first.is_admitted() || first.left_to_prefill() > 0) return;
    if (!has_spare(growth(first) + 1) && !running_.empty()) return;
    if (first.copies == 1) {
      running_.push_back(std::move(first));
      waiting_.pop_front();
      continue;
    }
    while (cache_.free_pages() == 0 && evict_waiting(1)) continue;
    running_.push_back({first.request, first.sample++, 1, first.tokens, first.prefill_length,
                        cache_.fork(first.cache), first.scored});
    --first.copies;
  }
}

// The oldest sequence always gets its page, so the engine cannot stall.
void Engine::reserve_next_tokens() {
  for (size_t index = 0; index < running_.size();) {
    CacheEntry& entry = running_[index].cache;
    if (pages_for(entry.length + 1) <= std::ssize(entry.pages) + cache_.free_pages()) {
      cache_.reserve(entry, entry.length + 1);
      ++index;
    } else if (!last_prompt_.cache.pages.empty()) {
      cache_.release(last_prompt_.cache);
    } else if (!evict_waiting(0)) {
      if (running_.size() == 1) fail("the generation cache cannot hold one sequence");
      requeue(std::move(running_.back()));
      running_.pop_back();
    }
  }
}

void Engine::requeue(Sequence sequence) {
  cache_.release(sequence.cache);
  waiting_.insert(std::ranges::find_if_not(waiting_, &Sequence::is_admitted), std::move(sequence));
}

void Engine::retire(Sequence& sequence) {
  if (shares_prefixes_) {
    const int64_t tokens = std::min(sequence.cache.length, sequence.prefill_length - 1);
    cache_.release(last_prompt_.cache);
    last_prompt_ = {.tokens = std::move(sequence.tokens),
                    .prefill_length = sequence.prefill_length,
                    .cache = cache_.share(sequence.cache, tokens / page_tokens * page_tokens)};
  }
  cache_.release(sequence.cache);
}

void Engine::decode(std::vector<NewToken>& news) {
  std::vector<Chunk> chunks;
  std::vector<Draw> draws;
  for (const Sequence& sequence : running_) {
    const int64_t position = sequence.cache.length;
    chunks.push_back(
        {std::span(sequence.tokens).subspan(position, 1), position, position + 1, &sequence.cache});
    draws.push_back({sequence.request.get(), sequence.sample, sequence.tokens});
  }
  const Tensor logits = runner_.decode(chunks);
  const SampledTokens drawn = draw_tokens(decoder_, logits, draws, usable_tokens_);
  std::vector<ModelLogProbs> scores = score_draws(logits, draws, drawn.tokens, usable_tokens_);

  const Architecture& model = decoder_.architecture();
  const int64_t reread_after =
      model.rereads_long_text ? model.rotaries.front().short_length : INT64_MAX;
  const auto* tokens = drawn.tokens.const_data_ptr<int64_t>();
  const auto* log_probs = drawn.log_probs.const_data_ptr<float>();
  const auto* entropies = drawn.entropies.const_data_ptr<float>();
  for (auto next_scores = scores.begin(); Sequence& sequence : std::exchange(running_, {})) {
    ModelLogProbs& own_scores = *next_scores++;
    const auto token = static_cast<int32_t>(*tokens++);
    const float log_prob = *log_probs++;
    const float entropy = *entropies++;
    if (++sequence.cache.length == std::ssize(sequence.tokens)) {
      if (!std::isfinite(log_prob))
        fail("the model's output is not finite, so its weights are damaged.");
      sequence.tokens.push_back(token);
      const Finish finish = finish_of(*sequence.request, sequence.tokens);
      news.push_back({sequence.request->id, sequence.sample, token, log_prob, finish, entropy,
                      std::move(own_scores)});
      if (finish != Finish::none) {
        retire(sequence);
        continue;
      }
    }
    if (sequence.prefill_length <= reread_after && std::ssize(sequence.tokens) > reread_after) {
      sequence.prefill_length = std::ssize(sequence.tokens);
      requeue(std::move(sequence));
    } else {
      running_.push_back(std::move(sequence));
    }
  }
}

}  // namespace weft
