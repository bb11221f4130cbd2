#pragma once

#include <set>
#include <string>

#include "weft/base/files.h"
#include "weft/hub/cache.h"
#include "weft/hub/client.h"
#include "weft/weights/weight_formats.h"

namespace weft {

/// Decides which of a Hub model's files to download, and when cached files are enough.
class HubModel {
 public:
  explicit HubModel(std::string repo);

  /// `model` requires weights and a config, `config` only a config, and `tokenizer` neither.
  enum class Need { model, config, tokenizer };

  /// Downloads everything except a full model's weights, and returns the commit.
  std::string fetch_small_files(const std::string& revision, Need need);

  bool has_adapter(const std::string& commit) const;

  void fetch_weights(const std::string& commit);

  Path folder(const std::string& commit) const { return cache_.snapshot(commit); }

 private:
  bool offline() const { return !settings_.offline_variable.empty(); }
  std::set<std::string> shards_of(const std::string& commit, const WeightsEntry& entry) const;
  const WeightsEntry* cached_weights(const std::string& commit) const;
  bool has_small_files(const std::string& commit) const;
  std::string update(const std::string& revision, Need need, HubClient::Patience patience);
  void fetch(const std::string& commit, const std::string& file);
  [[noreturn]] void not_cached(const std::string& what) const;

  std::string repo_;
  HubSettings settings_;
  HubCache cache_;
  HubClient client_;
};

}  // namespace weft
