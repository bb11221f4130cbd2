#pragma once

#include "weft/serve/access.h"
#include "weft/serve/api.h"

namespace httplib {
class Server;
}

namespace weft {

class HttpServer {
 public:
  /// Takes the port at once, so that a mistake shows before the model loads. Clients wait until
  /// `serve`.
  HttpServer(const std::string& host, int port, const std::string& api_key);
  ~HttpServer();

  /// Such as "http://127.0.0.1:8000/v1".
  const std::string& url() const { return url_; }
  bool needs_key() const { return access_.needs_key(); }

  /// Answers on other threads while this one runs the API's engine.
  void serve(Api& api);

 private:
  Access access_;
  std::unique_ptr<httplib::Server> server_;
  std::string url_;
};

}  // namespace weft
