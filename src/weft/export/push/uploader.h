#pragma once

#include <future>
#include <mutex>

#include "weft/export/push/repository.h"

namespace weft {

/// Implements `push_to_hub`. Uploads a run's checkpoints in the background, one at a time, and then
/// the final model.
class Uploader {
 public:
  /// Checks write access, and creates nothing.
  explicit Uploader(const Settings& settings);
  /// Abandons an upload that is under way.
  ~Uploader() { repository_.abort_upload(); }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  Repository& repository() { return repository_; }

  /// Rejects a run whose uploads would replace its own base model, a checkpoint that it does not
  /// resume from, or another run's model in a repository that the user did not name. `start` is the
  /// checkpoint or final model that the run resumes from, if any.
  void begin(const ModelInput& model, const Path& start);

  /// Starts uploading the checkpoint just saved at `step`. `best` is the best step so far, or 0.
  /// Never blocks: the checkpoint is skipped if another upload is in progress, and a failure is
  /// only a warning. Any thread may call this method and the next.
  void offer(int64_t step, int64_t best);

  /// The steps of the checkpoints that are being uploaded, and so must not be removed.
  Indices steps_being_uploaded() const;

  /// The speed of the last upload, or 0.
  double bytes_per_second() const { return bytes_per_second_; }

  /// The bytes that `finish` would wait for, if the run stopped now and saved files of these sizes.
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
