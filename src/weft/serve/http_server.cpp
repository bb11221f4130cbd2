#include "weft/serve/http_server.h"

// The library's 5 would make a burst of clients wait a second for TCP to try again.
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
// Idle connections would wake a hundred times a second.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 200000
#include <httplib.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/serve/api_request.h"

namespace weft {
namespace {

using Handled = httplib::Server::HandlerResponse;

/// A thread for each connection. The library's pool can leave a connection waiting behind another's
/// long answer.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(int64_t most) : most_(most) {}

  bool enqueue(std::function<void()> work) override {
    std::unique_lock lock(mutex_);
    has_ended_.wait(lock, [&] { return running_ < most_; });
    try {
      std::thread([this, work = std::move(work)] {
        work();
        std::unique_lock own(mutex_);
        --running_;
        std::notify_all_at_thread_exit(has_ended_, std::move(own));
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++running_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    has_ended_.wait(lock, [&] { return running_ == 0; });
  }

 private:
  int64_t most_;
  int64_t running_ = 0;
  std::mutex mutex_;
  std::condition_variable has_ended_;
};

void send_json(httplib::Response& response, const Json& body) {
  response.set_content(to_json_text(body), "application/json");
}

void send_error(httplib::Response& response, const ApiError& error) {
  response.status = error.status();
  if (error.status() == 429) response.set_header("Retry-After", "1");
  if (error.status() == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (error.status() == 413) response.set_header("Connection", "close");
  send_json(response, error.body());
}

ApiError as_api_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ApiError& error) {
    return error;
  } catch (const InputError& error) {
    return {400, error.what()};
  } catch (const std::exception& error) {
    log::warn("a request failed: {}", error.what());
    return {500, "the request failed. The server's log has the cause."};
  }
}

ApiError body_too_large() {
  return {413, fmt::format("the request is larger than {}.", format_bytes(most_body_bytes)), "",
          "request_too_large"};
}

/// Unlike the library's own reading, this takes the Content-Type that `curl -d` sends.
std::string read_body(const httplib::Request& request, const httplib::Response& response,
                      const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) reject("the request is a form; expected JSON.");
  std::string body;
  const bool is_whole = reader([&](const char* bytes, size_t size) {
    return std::ssize(body.append(bytes, size)) <= most_body_bytes;
  });
  if (std::ssize(body) > most_body_bytes || response.status == 413) throw body_too_large();
  if (!is_whole) reject("the request's body is cut short, or compressed.");
  return body;
}

/// Server-sent events. Returning false ends the connection.
bool stream_next(ApiResponse& answer, httplib::DataSink& sink) {
  std::string events;
  bool is_last = true;
  try {
    for (const Json& chunk : answer.next())
      events += fmt::format("data: {}\n\n", to_json_text(chunk));
    is_last = answer.is_complete();
  } catch (const std::exception&) {
    events +=
        fmt::format("data: {}\n\n", to_json_text(as_api_error(std::current_exception()).body()));
  }
  if (is_last) events += "data: [DONE]\n\n";
  if (!events.empty() && !sink.write(events.data(), events.size())) return false;
  if (is_last) sink.done();
  return true;
}

void answer_request(const std::shared_ptr<ApiResponse>& answer, const httplib::Request& request,
                    httplib::Response& response) {
  if (answer->streams()) {
    response.set_header("Cache-Control", "no-cache");
    response.set_chunked_content_provider("text/event-stream",
                                          [answer](size_t /*offset*/, httplib::DataSink& sink) {
                                            return stream_next(*answer, sink);
                                          });
    return;
  }
  while (!answer->is_complete()) {
    if (request.is_connection_closed()) reject("the client closed its connection.");
    for (const Json& body : answer->next()) send_json(response, body);
  }
}

void add_routes(httplib::Server& server, const Api& api) {
  using httplib::Request;
  using httplib::Response;
  server.Get("/health", [](const Request& /*request*/, Response& response) {
    send_json(response, {{"status", "ok"}});
  });
  server.Get("/v1/models", [&](const Request& /*request*/, Response& response) {
    send_json(response, api.models());
  });
  server.Get("/v1/models/(.{1,1000})", [&](const Request& request, Response& response) {
    send_json(response, api.model(request.matches[1]));
  });
  for (const bool is_chat : {true, false}) {
    server.Post(is_chat ? "/v1/chat/completions" : "/v1/completions",
                [&api, is_chat](const Request& request, Response& response,
                                const httplib::ContentReader& reader) {
                  answer_request(api.complete(read_body(request, response, reader), is_chat),
                                 request, response);
                });
  }
}

void add_checks(httplib::Server& server, const Access& access) {
  server.set_pre_routing_handler(
      [&](const httplib::Request& request, httplib::Response& /*response*/) {
        access.check_origin(request.get_header_value("Host"), request.get_header_value("Origin"),
                            request.get_header_value("Sec-Fetch-Site"));
        if (request.path != "/health") access.check_key(request.get_header_value("Authorization"));
        if (request.get_header_value_u64("Content-Length") > most_body_bytes)
          throw body_too_large();
        return Handled::Unhandled;
      });
  server.set_exception_handler(
      [](const httplib::Request& /*request*/, httplib::Response& response,
         const std::exception_ptr& thrown) { send_error(response, as_api_error(thrown)); });
  // For the errors that the library finds by itself.
  server.set_error_handler([](const httplib::Request& request, httplib::Response& response) {
    if (!response.body.empty()) return Handled::Unhandled;
    const std::string message = response.status == 404
                                    ? fmt::format(
                                          "there is no {} {}. This server has GET /v1/models, POST "
                                          "/v1/chat/completions and POST /v1/completions.",
                                          request.method, excerpt(request.path))
                                    : fmt::format("{}.", httplib::status_message(response.status));
    send_error(response, {response.status, message});
    return Handled::Handled;
  });
}

}  // namespace

HttpServer::HttpServer(const std::string& host, int port, const std::string& api_key)
    : access_(host, api_key), server_(std::make_unique<httplib::Server>()) {
  // The library's SO_REUSEPORT would let a second server take half the requests.
  server_->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server_->set_tcp_nodelay(true);
  const int taken = port == 0                           ? server_->bind_to_any_port(host)
                    : server_->bind_to_port(host, port) ? port
                                                        : -1;
  if (taken < 0)
    reject("cannot listen on {}, port {}: {}.\nPass another --port or --host.", host, port,
           system_error_text());
  url_ = fmt::format("http://{}:{}/v1",
                     host.find(':') == std::string::npos ? host : '[' + host + ']', taken);
}

HttpServer::~HttpServer() = default;

void HttpServer::serve(Api& api) {
  constexpr int64_t spare_connections = 128;  // so that those past the limit get their 429
  constexpr std::chrono::seconds longest_silence{30};
  server_->new_task_queue = [&] {
    return new ConnectionThreads(api.most_open_requests() + spare_connections);
  };
  server_->set_payload_max_length(most_body_bytes);
  server_->set_write_timeout(longest_silence);
  // Longer than the 5 seconds for which OpenAI's client reuses a connection.
  server_->set_keep_alive_timeout(10);
  add_routes(*server_, api);
  add_checks(*server_, access_);
  const std::jthread listener([&] { server_->listen_after_bind(); });
  server_->wait_until_ready();
  try {
    api.run();
  } catch (...) {
    server_->stop();
    throw;
  }
  server_->stop();
}

}  // namespace weft
