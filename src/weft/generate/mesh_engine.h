#pragma once

#include "weft/base/json.h"
#include "weft/generate/engine.h"

namespace weft {

/// An `Engine` on every group of tp ranks, driven by rank 0. The other ranks call `follow_engine`.
class MeshEngine {
 public:
  /// Collective.
  MeshEngine(Decoder& decoder, const EngineLimits& limits, int64_t usable_tokens);

  const EngineLimits& limits() const { return limits_; }

  /// The samples that all copies of the model can decode at once.
  int64_t places() const { return limits_.sequences * std::ssize(load_); }

  /// Whether another request would start soon. Adding only then bounds the memory for waiting ones.
  bool has_room() const;
  bool is_idle() const { return open_.empty(); }

  void add(const Request& request);
  /// As in `Engine`. The last `step` may have given more of the sample's tokens already.
  void cancel(int64_t request, int64_t sample);
  /// Ends all its samples.
  void cancel(int64_t request);

  /// The tokens of the next few decoding passes; each sample's are in order.
  std::vector<NewToken> step();

  /// Ends `follow_engine`, which returns `outcome`.
  void finish(const Json& outcome = {});

 private:
  void close(int64_t request, int64_t sample);

  const Mesh& mesh_;
  EngineLimits limits_;
  std::unique_ptr<Engine> own_;
  std::vector<Json> orders_;   ///< for each copy of the model: what it has not been told yet
  std::vector<int64_t> load_;  ///< for each copy: its unfinished samples
  std::map<std::pair<int64_t, int64_t>, size_t> open_;  ///< the copy that has a request's sample
};

/// Collective. What the other ranks do while rank 0 has a `MeshEngine`.
Json follow_engine(Decoder& decoder);

}  // namespace weft
