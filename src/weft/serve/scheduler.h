#pragma once

#include <condition_variable>

#include "weft/completion/completion_text.h"
#include "weft/generate/mesh_engine.h"

namespace weft {

/// What a sample has gained since it was last read.
struct SampleProgress {
  std::string text;
  std::vector<NewToken> tokens;  ///< after the prompt's, if those are scored
  Finish finish = Finish::none;
};

/// The samples of one API request. The engine's thread writes them, and the request's reads them.
class PendingSamples {
 public:
  /// Each request's samples follow each other. Without `streams`, the reader wakes only at the end.
  PendingSamples(std::vector<Request> requests, const Tokenizer& tokenizer,
                 std::vector<std::string> stops, bool streams);

  /// Waits a moment for progress. Throws an ApiError if the engine has failed.
  std::vector<SampleProgress> read();

 private:
  friend class Scheduler;

  /// Returns whether a stop string has just ended the sample.
  bool write(size_t request, const NewToken& token);
  void fail_all();

  std::vector<Request> requests_;
  std::vector<std::string> stops_;
  bool streams_;
  std::vector<std::optional<CompletionText>> texts_;  ///< empty once the sample has ended
  std::vector<int64_t> engine_ids_;                   ///< of the requests that have started

  std::mutex mutex_;
  std::condition_variable has_progress_;
  std::vector<SampleProgress> unread_;
  size_t unfinished_;
  bool is_ready_ = false;
  bool has_failed_ = false;
};

/// Hands the requests of many threads to one engine, in the order in which they come.
class Scheduler {
 public:
  Scheduler(MeshEngine& engine, int64_t most_waiting)
      : engine_(engine), most_open_(engine.places() + most_waiting) {}

  int64_t most_open() const { return most_open_; }

  /// Throws an ApiError if too many are open, or if the server is stopping. Otherwise the caller
  /// must `close` them, which frees their places even if they have not ended.
  void open(const std::shared_ptr<PendingSamples>& samples);
  void close(const std::shared_ptr<PendingSamples>& samples);

  /// Runs the engine until a stop signal has come and all requests are closed.
  void run();

 private:
  /// Returns false when it is time to end.
  bool exchange_requests();
  void deliver(const NewToken& token);

  MeshEngine& engine_;
  int64_t most_open_;
  /// By the engine's id: the samples, and which of their requests it is.
  std::map<int64_t, std::pair<std::shared_ptr<PendingSamples>, size_t>> started_;
  int64_t next_id_ = 0;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::shared_ptr<PendingSamples>> waiting_;
  std::vector<std::shared_ptr<PendingSamples>> closed_;
  int64_t open_ = 0;
  bool is_stopping_ = false;
};

}  // namespace weft
