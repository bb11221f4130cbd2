#pragma once

#include <string>

namespace weft {

/// Who may call the server.
class Access {
 public:
  /// Throws an InputError if other machines could reach `host` and there is no key.
  Access(std::string host, const std::string& api_key);

  bool needs_key() const { return !api_key_.empty(); }

  /// Both take a request's headers, which are empty if it lacks them, and throw an ApiError.
  void check_origin(const std::string& host, const std::string& origin,
                    const std::string& fetch_site) const;
  void check_key(const std::string& authorization) const;

 private:
  std::string host_;
  std::string api_key_;
};

}  // namespace weft
