#pragma once

#include <future>
#include <mutex>

#include "weft/export/push/repository.h"

namespace weft {

/// `push_to_hub`: sends a run's checkpoints beside training, one at a time, and then its model.
class Uploader {
 public:
  /// Checks the access, and makes nothing.
  explicit Uploader(const Settings& settings);
  /// Abandons an upload that is under way.
  ~Uploader() { repository_.hang_up(); }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  Repository& repository() { return repository_; }

  /// Refuses a run whose uploads would replace its own base, a checkpoint that it does not go on
  /// from, or another run's model under a name that the user has not given. `start` is the
  /// checkpoint or the final model that it goes on from, if any.
  void begin(const ModelInput& model, const Path& start);

  /// Of a checkpoint that has just been saved, and of the best so far, or 0. Never waits: while
  /// another is on its way this one is passed over, and a failure is a warning. Any thread may call
  /// it, and the next.
  void offer(int64_t step, int64_t best);

  /// The steps of the checkpoints that must stay, because they are being sent.
  Indices steps_under_way() const;

  /// Of the last upload, or 0.
  double bytes_per_second() const { return bytes_per_second_; }

  /// What `finish` would wait for, if the run stopped now and saved files of these sizes.
  int64_t bytes_at_the_end(int64_t checkpoint, int64_t model) const;

  /// Sends the newest checkpoint, unless that has been done, and then the model if there is one.
  void finish(bool has_model);

 private:
  Repository::Upload upload_of(const Path& folder, std::string message) const;
  void check_model(const ModelInput& model) const;
  void check_checkpoint(const Path& start);
  void check_derived_name() const;
  void send(const Repository::Upload& upload);
  void send_checkpoint(int64_t step, int64_t best);

  Settings settings_;
  Repository repository_;
  CardMaker make_card_;
  mutable std::mutex mutex_;
  Indices under_way_;
  std::atomic<int64_t> best_ = 0;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> last_bytes_ = 0;
  std::atomic<double> bytes_per_second_ = 0;
  std::future<void> work_;
};

}  // namespace weft
