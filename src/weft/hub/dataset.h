#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "weft/hub/cache.h"
#include "weft/hub/client.h"

namespace weft {

/// One commit of a dataset on the Hub. The file list is cached with the files, so that an offline
/// run never mistakes a partial download for the whole dataset.
class HubDataset {
 public:
  /// `revision` is a branch, a tag or a commit.
  HubDataset(std::string repo, const std::string& revision);

  const std::string& commit() const { return commit_; }

  /// Sorted.
  const std::vector<std::string>& files() const { return files_; }

  /// Downloads the file unless it is cached. Any thread may call this.
  Path fetch(const std::string& file);

 private:
  bool offline() const { return !settings_.offline_variable.empty(); }
  bool load_listing(const std::string& commit);
  void update(const std::string& revision, HubClient::Patience patience);

  std::string repo_;
  HubSettings settings_;
  HubCache cache_;
  HubClient client_;
  std::mutex client_mutex_;
  std::string commit_;
  std::vector<std::string> files_;
};

}  // namespace weft
