#pragma once

#include <future>
#include <mutex>

#include "weft/train/hub/repository.h"

namespace weft {

/// `push_to_hub`: sends a run's checkpoints beside training, one at a time, and then its model.
class Uploader {
 public:
  /// Checks the access.
  explicit Uploader(const Settings& settings);
  /// Abandons an upload that is under way.
  ~Uploader() { repository_.hang_up(); }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  const std::string& repository_id() const { return repository_.id(); }

  /// Refuses a run that starts afresh, and would replace a checkpoint that it could go on from.
  void begin(const ModelInput& model, bool is_afresh);

  /// Of a checkpoint that has just been saved. Never waits: while another is on its way this one is
  /// passed over, and a failure is a warning. Any thread may call it, and the next.
  void offer(int64_t step);

  /// The step of the checkpoint that must stay, because it is being sent; or 0.
  int64_t step_under_way() const { return under_way_; }

  /// Of the last upload, or 0.
  double bytes_per_second() const { return bytes_per_second_; }

  /// What `finish` would wait for, if the run stopped now and saved files of these sizes.
  int64_t bytes_at_the_end(int64_t checkpoint, int64_t model) const;

  /// Sends the newest checkpoint, unless that has been done, and then the model if there is one.
  void finish(bool has_model);

 private:
  Repository::Upload upload_of(const Path& folder, std::string message) const;
  void send_checkpoint(int64_t step);

  Settings settings_;
  Repository repository_;
  CardMaker make_card_;
  std::mutex mutex_;
  std::atomic<int64_t> under_way_ = 0;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> last_bytes_ = 0;
  std::atomic<double> bytes_per_second_ = 0;
  std::future<void> work_;
};

}  // namespace weft
