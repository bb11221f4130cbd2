#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/error.h"
#include "weft/store/http.h"
#include "weft/store/hub_settings.h"

namespace weft {

class PartialBlob;

/// The repository is gated, private or missing, or the token is wrong.
class AccessDenied : public InputError {
 public:
  using InputError::InputError;
};

struct HubListing {
  std::string commit;
  std::vector<std::string> files;
};

struct HubFile {
  std::string name;
  std::string url;
  std::string etag;
  std::optional<int64_t> size;
};

/// Asks the Hub about one repository. What may work later is tried again, with a warning.
class HubClient {
 public:
  enum class Patience { full, one_brief_try };

  HubClient(HubSettings settings, std::string repo);

  HubListing list(const std::string& revision, Patience patience);
  HubFile find(const std::string& commit, const std::string& name);

  /// Completes `partial`, and checks its size and checksum.
  void download(const HubFile& file, PartialBlob& partial);

 private:
  http::Response send(http::Request request);
  http::Response ask(const http::Request& request, const std::string& subject);
  void receive_rest(const HubFile& file, PartialBlob& partial);
  void check_status(const http::Response& response, const std::string& subject) const;
  std::string token_advice() const;

  HubSettings settings_;
  std::string repo_;
  http::Client http_;
};

}  // namespace weft
