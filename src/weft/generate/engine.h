#pragma once

#include <deque>

#include "weft/generate/model_runner.h"
#include "weft/generate/request.h"

namespace weft {

/// Continuous batching on one copy of the model. Requests are served in order, and a finished
/// sample's place goes to the next. The tp ranks of a copy must make the same calls. The weights
/// must not change while the engine exists.
class Engine {
 public:
  /// Collective. Only tokens below `usable_tokens` are drawn.
  Engine(Decoder& decoder, const EngineLimits& limits, int64_t usable_tokens);

  /// The prompt must be shorter than `EngineLimits::longest`.
  void add(Request request);

  /// Ends `all_samples`, or one that has started or else is the only one left of its request.
  void cancel(int64_t request, int64_t sample);

  bool is_idle() const { return waiting_.empty() && running_.empty(); }

  /// Runs at most one prefill pass, and then one decoding pass.
  std::vector<NewToken> step();

  /// Collective along ep. Call it after a run of steps, since other ranks may still need this one's
  /// experts.
  void serve_experts() const;

 private:
  struct Sequence {
    std::shared_ptr<const Request> request;
    int64_t sample = 0;
    int64_t copies = 1;  ///< while it waits: this sample and the next ones, which share its prefill
    std::vector<int32_t> tokens;
    /// Prefill takes this many tokens, except the last. Decoding takes the rest, even those that
    /// are known, so a sequence that lost its cache is computed again exactly as before.
    int64_t prefill_length = 0;
    CacheEntry cache;
    int64_t scored = 1;  ///< with `scores_prompt`: the next token of the prompt to report

    bool has_prompt_to_score() const {
      return request->scores_prompt && scored < std::ssize(request->prompt);
    }
    bool is_admitted() const { return cache.state > 0; }
    int64_t left_to_prefill() const { return prefill_length - 1 - cache.length; }
  };

  std::vector<NewToken> prefill();
  /// `residual` is that of the chunk's tokens.
  void score_prompt(Sequence& sequence, const Tensor& residual, std::vector<NewToken>& news) const;
  bool admit(Sequence& sequence, int64_t promised_pages);
  CacheEntry longest_cached_prefix(const Sequence& sequence);
  void start_samples();
  void reserve_next_tokens();
  void decode(std::vector<NewToken>& news);
  void retire(Sequence& sequence);
  void requeue(Sequence sequence);

  /// The pages that a sequence is likely to take soon.
  static int64_t growth(const Sequence& sequence);
  /// Whether that many pages are free, besides the running sequences' growth.
  bool has_spare(int64_t pages);
  /// Frees the cache of the last waiting sequence that has one, after the first `kept`.
  bool evict_waiting(size_t kept);

  const Decoder& decoder_;
  EngineLimits limits_;
  int64_t usable_tokens_;
  PagedCache cache_;
  ModelRunner runner_;
  int64_t cut_tokens_;  ///< prompts are cut only at multiples of this
  bool shares_prefixes_;
  std::deque<Sequence> waiting_;  ///< those that are admitted come first
  std::vector<Sequence> running_;
  Sequence last_prompt_;  ///< kept for a later prompt that starts alike, such as a chat's next turn
};

}  // namespace weft
