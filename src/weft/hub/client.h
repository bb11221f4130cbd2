#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/error.h"
#include "weft/hub/http.h"
#include "weft/hub/names.h"
#include "weft/hub/settings.h"

namespace weft {

class PartialBlob;

/// The repository is gated, private or missing, or the token is wrong.
class AccessDenied : public InputError {
 public:
  using InputError::InputError;
};

/// Whether a cached copy may be used after this failure. If so, logs a warning. An older copy must
/// not hide a wrong revision or unreadable weights.
bool falls_back_on_cache(const std::string& repo, const std::runtime_error& failure);

struct HubListing {
  std::string commit;
  std::vector<std::string> files;
};

struct HubTreeEntry {
  std::string path;
  int64_t size = 0;
  std::string blob_id;
  std::string lfs_sha256;  ///< Empty for a file that is not in Git LFS.
  std::string xet_hash;
};

struct HubFile {
  std::string name;
  std::string url;
  std::string etag;
  std::optional<int64_t> size;
};

/// Sends requests to the Hub about one repository. Transient failures are retried, with a warning.
class HubClient {
 public:
  enum class Patience { full, one_brief_try };

  HubClient(HubSettings settings, std::string repo, RepoKind kind);

  HubListing list(const std::string& revision, Patience patience);

  /// Lists every file, page by page, whereas `list` may be incomplete for a large repository.
  /// Returns nullopt if the server lacks this API, as some mirrors do.
  std::optional<std::vector<HubTreeEntry>> list_tree(const std::string& commit);

  HubFile find(const std::string& commit, const std::string& name);

  /// Completes `partial`, and checks its size and checksum.
  void download(const HubFile& file, PartialBlob& partial);

 private:
  http::Response send(const http::Request& request);
  http::Response follow(http::Request request, const std::string& token);
  http::Response ask(const http::Request& request, const std::string& subject,
                     bool may_be_absent = false);
  void receive_rest(const HubFile& file, PartialBlob& partial);
  void check_status(const http::Response& response, const std::string& subject) const;
  std::string token_advice() const;
  std::string reason_in(const http::Response& response) const;
  std::string page() const;
  const char* noun() const { return kind_ == RepoKind::model ? "model" : "dataset"; }

  HubSettings settings_;
  std::string repo_;
  RepoKind kind_;
  http::Client http_;
};

}  // namespace weft
