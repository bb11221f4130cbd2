#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace weft {

/// This rank's copy of the values that any rank has posted. Thread-safe.
class KeyValueStore {
 public:
  void set(const std::string& key, std::string value) {
    const std::scoped_lock lock(mutex_);
    values_[key] = std::move(value);
    changed_.notify_all();
  }

  /// Waits at most `patience` for the key.
  std::optional<std::string> find(const std::string& key, std::chrono::milliseconds patience = {}) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, patience, [&] { return values_.contains(key); })) {
      return std::nullopt;
    }
    return values_[key];
  }

  std::string await(const std::string& key) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return values_.contains(key); });
    return values_[key];
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

}  // namespace weft
