#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "weft/base/json.h"

namespace weft {

/// Keeps other runs out of a folder while this process lives. flock does that on one machine, but
/// is unreliable across the hosts of a cluster. So the holder also keeps rewriting a lease file in
/// the folder, and another host takes over only once that file has stopped changing for a while.
class FolderLock {
 public:
  /// Throws an InputError if a live run holds the folder.
  explicit FolderLock(const Path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// Throws if another run has taken over the folder, as can happen while this process is
  /// suspended.
  void check() const;

 private:
  /// Takes the flock. Returns false if the file system does not support it.
  bool lock_locally();
  void wait_for_lease_expiry(bool is_locked_locally) const;
  bool write_lease(int flags);
  bool is_lost() const;

  Path folder_;
  Path file_;
  std::string token_;
  int64_t renewals_ = 0;
  std::unique_ptr<FILE, int (*)(FILE*)> opened_folder_;
  std::mutex mutex_;
  std::condition_variable_any never_;
  std::jthread renewer_;
};

}  // namespace weft
