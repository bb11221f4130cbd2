#include "weft/hub/http.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <exception>
#include <unistd.h>

#include <curl/curl.h>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft::http {
namespace {

using Clock = std::chrono::steady_clock;

constexpr long block_bytes = 1 << 19;

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// One request in flight, as libcurl's callbacks see it.
struct Transfer {
  const Request& request;
  Response response;
  Clock::time_point last_heard = Clock::now();
  std::exception_ptr error;  // An exception must not pass through libcurl.
};

size_t on_header(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  Response& response = transfer->response;
  if (line.starts_with("HTTP/")) {
    // A proxy's response may come first.
    response = {};
    const std::string_view rest = line.substr(line.find(' ') + 1);
    std::from_chars(rest.begin(), rest.end(), response.status);
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    response.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  transfer->last_heard = Clock::now();
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  try {
    if (transfer->request.receive && transfer->response.ok()) {
      transfer->request.receive(transfer->response, {data, size});
    } else {
      transfer->response.body.append(data, size);
    }
  } catch (...) {
    transfer->error = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
  transfer->last_heard = Clock::now();
  return size;
}

/// One timer covers DNS lookup, connecting and reading, and supports a timeout of any size.
int on_progress(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const std::chrono::duration<double> silence = Clock::now() - transfer->last_heard;
  return silence.count() > transfer->request.timeout ? 1 : 0;
}

Failure explain(CURLcode code, const std::string& detail, double timeout) {
  switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
      return {Failure::Kind::interrupted, fmt::format("nothing arrived for {:g}s", timeout)};
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT: return {Failure::Kind::unreachable, detail};
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return {Failure::Kind::untrusted, detail};
    default: return {Failure::Kind::interrupted, detail};
  }
}

std::string origin(const std::string& address) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0) != CURLUE_OK) return "";
  std::string parts;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(url.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
    parts += lower_case(text) + ' ';
    curl_free(text);
  }
  return parts;
}

/// libcurl's default CA bundle is in the conda environment, which the wheel does not include.
std::string host_certificates() {
  const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
  for (const char* file : {own,
                           "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu and Arch
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (file != nullptr && access(file, R_OK) == 0) return file;
  }
  return "";
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<int64_t> Response::number(const std::string& name) const {
  const std::string text = header(name);
  int64_t value = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0) return std::nullopt;
  return value;
}

Client::Client(std::string certificates) : certificates_(std::move(certificates)) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) handle_.reset(curl_easy_init(), curl_easy_cleanup);
  if (!handle_) fail("libcurl could not start: {}.", curl_easy_strerror(started));
  if (certificates_.empty()) certificates_ = host_certificates();
}

Response Client::send(const Request& request) {
  Transfer transfer{request};
  std::array<char, CURL_ERROR_SIZE> detail{};
  CURL* curl = handle_.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.head ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "weft/" WEFT_VERSION);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, block_bytes);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // A timeout must not wait for the name server.
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!certificates_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates_.c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  curl_easy_reset(curl);  // Clears the token and the pointers, but keeps the connections.

  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code != CURLE_OK) {
    throw explain(code, detail[0] != '\0' ? detail.data() : curl_easy_strerror(code),
                  request.timeout);
  }
  return std::move(transfer.response);
}

bool same_origin(const std::string& first, const std::string& second) {
  const std::string first_origin = origin(first);
  return !first_origin.empty() && first_origin == origin(second);
}

std::string escape(std::string_view text, std::string_view kept) {
  const std::string plain = "-._~" + std::string(kept);
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = std::isalnum(byte) || plain.find(letter) != std::string::npos;
    escaped += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace weft::http
