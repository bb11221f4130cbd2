#pragma once

#include <memory>

#include "weft/serve/api_error.h"

// The OpenAI API without HTTP. This header is light, since the HTTP library's is not.

namespace weft {

class MeshEngine;
class ModelInput;
struct Settings;

/// The response to a request that is under way. Destroying it frees the request's place.
class ApiResponse {
 public:
  virtual ~ApiResponse() = default;

  virtual bool streams() const = 0;
  virtual bool is_complete() const = 0;

  /// Waits a moment, and returns the next chunks of a stream, or else the whole body, or nothing.
  virtual std::vector<Json> next() = 0;
};

/// Any thread may call all but `run`. Throws InputErrors for bad requests.
class Api {
 public:
  Api(MeshEngine& engine, const Settings& settings, const ModelInput& model);
  ~Api();

  Json models() const;
  Json model(const std::string& name) const;
  std::shared_ptr<ApiResponse> complete(std::string_view body, bool is_chat) const;

  int64_t most_open_requests() const;

  /// See `Scheduler::run`.
  void run();

 private:
  struct Parts;
  class Response;

  std::unique_ptr<Parts> parts_;
};

}  // namespace weft
