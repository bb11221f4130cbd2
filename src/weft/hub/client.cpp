#include "weft/hub/client.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"
#include "weft/hub/partial_blob.h"
#include "weft/hub/retries.h"
#include "weft/hub/token.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_redirects = 10;
constexpr double brief_timeout = 3;
constexpr int64_t large_file_bytes = 10'000'000;

[[noreturn]] void interrupted(const std::string& cause) {
  throw http::Failure(http::Failure::Kind::interrupted, cause);
}

[[noreturn]] void bad_answer(const std::string& endpoint, const std::string& cause) {
  fail("{} {}.\nCheck HF_ENDPOINT, and any proxy on the way.", endpoint, cause);
}

std::string text_field(const Json& object, const char* key) {
  const auto field = object.find(key);
  return field != object.end() && field->is_string() ? field->get<std::string>() : "";
}

Json parse_answer(const std::string& text, const std::string& endpoint) {
  try {
    return parse_json(text, endpoint);
  } catch (const InputError&) {
    bad_answer(endpoint, "did not answer with JSON");
  }
}

HubListing parse_listing(const std::string& text, const std::string& endpoint) {
  const Json info = parse_answer(text, endpoint);
  const auto files = info.find("siblings");
  if (files == info.end() || !files->is_array()) bad_answer(endpoint, "sent no list of files");
  HubListing listing{text_field(info, "sha")};
  if (!is_commit(listing.commit)) {
    bad_answer(endpoint,
               fmt::format("sent {}, which is not a commit hash", excerpt(listing.commit)));
  }
  for (const Json& file : *files) listing.files.push_back(text_field(file, "rfilename"));
  return listing;
}

HubTreeEntry parse_tree_entry(const Json& item) {
  const auto size = item.find("size");
  const auto lfs = item.find("lfs");
  return {.path = text_field(item, "path"),
          .size = size != item.end() && size->is_number() ? size->get<int64_t>() : 0,
          .blob_id = text_field(item, "oid"),
          .lfs_sha256 = lfs != item.end() ? text_field(*lfs, "oid") : "",
          .xet_hash = text_field(item, "xetHash")};
}

/// From a header such as `Link: <ADDRESS>; rel="next"`; empty on the last page.
std::string next_page(const http::Response& response) {
  const std::string links = response.header("link");
  const size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  const size_t start = links.rfind('<', relation);
  if (relation == std::string::npos || start == std::string::npos) return "";
  return links.substr(start + 1, links.find('>', start) - start - 1);
}

std::string unquoted(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

class Progress {
 public:
  explicit Progress(const HubFile& file) : file_(file), activity_("downloading " + file.name) {}

  void show(int64_t received, int64_t total_so_far) {
    received_ += received;
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    const double rate = received_ / std::max(elapsed.count(), 1e-3);
    const std::string done = format_bytes(total_so_far);
    const std::string speed = format_bytes(static_cast<int64_t>(rate));
    if (!file_.size) {
      activity_.update(fmt::format("{}  {}  {}/s", file_.name, done, speed));
      return;
    }
    const auto size = static_cast<double>(*file_.size);
    activity_.update(fmt::format("{} {} {} of {}  {}/s  {} left", file_.name,
                                 log::bar(total_so_far / size, 16), done, format_bytes(*file_.size),
                                 speed, format_duration((size - total_so_far) / rate)));
  }

 private:
  const HubFile& file_;
  log::Activity activity_;
  Clock::time_point start_ = Clock::now();
  int64_t received_ = 0;
};

}  // namespace

bool falls_back_on_cache(const std::string& repo, const std::runtime_error& failure) {
  if (dynamic_cast<const InputError*>(&failure) != nullptr &&
      dynamic_cast<const AccessDenied*>(&failure) == nullptr) {
    return false;
  }
  const std::string_view message = failure.what();
  log::warn("using the cached copy of {}, which could not be checked against the Hub: {}.", repo,
            message.substr(0, message.find(".\n")));
  return true;
}

HubClient::HubClient(HubSettings settings, std::string repo, RepoKind kind)
    : settings_(std::move(settings)),
      repo_(std::move(repo)),
      kind_(kind),
      http_(settings_.certificates) {}

http::Response HubClient::send(const http::Request& request) {
  if (settings_.token_file.empty()) return follow(request, settings_.token);
  settings_.token = renewed_hub_token(settings_.token_file);
  http::Response response = follow(request, settings_.token);
  if (response.status != 401 || settings_.token.empty()) return response;
  // An expired login must not block access to public repositories.
  http::Response anonymous = follow(request, "");
  return anonymous.status == 401 ? response : anonymous;
}

/// Follows redirects, and sends the token only to the Hub endpoint.
http::Response HubClient::follow(http::Request request, const std::string& token) {
  std::string linked_etag;
  for (int hop = 0; hop <= most_redirects; ++hop) {
    request.token = http::same_origin(request.url, settings_.endpoint) ? token : "";
    http::Response response = http_.send(request);
    // The Hub's redirect carries the file's checksum. The storage server has different etags.
    linked_etag = response.headers.try_emplace("x-linked-etag", linked_etag).first->second;
    const bool described = request.head && !linked_etag.empty() && response.number("x-linked-size");
    if (response.redirect.empty() || described) return response;
    request.url = response.redirect;
  }
  bad_answer(settings_.endpoint, fmt::format("redirects more than {} times", most_redirects));
}

http::Response HubClient::ask(const http::Request& request, const std::string& subject,
                              bool may_be_absent) {
  Retries retries(fmt::format("look up {} at {}", repo_, settings_.endpoint));
  while (true) {
    try {
      http::Response response = send(request);
      if (!may_be_absent || response.status != 404) check_status(response, subject);
      return response;
    } catch (const http::Failure& failure) {
      retries.wait_after(failure);
    }
  }
}

std::string HubClient::token_advice() const {
  if (settings_.token.empty()) return "set HF_TOKEN or run `hf auth login`";
  return fmt::format("check that the token in {} may read it", settings_.token_source);
}

/// The Hub's own error message as an extra line for ours, or empty if it sent none.
std::string HubClient::reason_in(const http::Response& response) const {
  std::string reason = response.header("x-error-message").substr(0, 500);
  const std::string& token = settings_.token;
  if (const size_t at = reason.find(token); !token.empty() && at != std::string::npos)
    reason.replace(at, token.size(), "…");
  return reason.empty() ? "" : "\nThe Hub says: " + reason;
}

std::string HubClient::page() const {
  return fmt::format("{}/{}{}", settings_.endpoint, kind_ == RepoKind::model ? "" : "datasets/",
                     repo_);
}

/// `subject` is the revision or file that was asked for.
void HubClient::check_status(const http::Response& response, const std::string& subject) const {
  const int status = response.status;
  if (response.ok() || !response.redirect.empty()) return;
  if (status == 408 || status == 429 || status >= 500) throw ServerBusy(response);

  const std::string code = response.header("x-error-code");
  if (code == "RevisionNotFound" || code == "EntryNotFound") {
    reject("{} has no {}.\nSee {} for its branches, tags and files.", repo_, subject, page());
  }
  const std::string reason = reason_in(response);
  const bool is_about_the_token =
      reason.find("Invalid credentials") != std::string::npos || (code.empty() && !reason.empty());
  if (status == 401 && !settings_.token.empty() && is_about_the_token) {
    throw AccessDenied(fmt::format(
        "the Hub does not accept the token in {}.\n{}{}", settings_.token_source,
        settings_.token_file.empty() ? fmt::format("Replace it with one from {}/settings/tokens, "
                                                   "or remove it: public {}s need none.",
                                                   settings_.endpoint, noun())
                                     : "Run `hf auth logout` and `hf auth login`, or set HF_TOKEN.",
        reason));
  }
  if (code == "GatedRepo") {
    throw AccessDenied(fmt::format("{} is gated.\nAsk for access at {}, then {}.{}", repo_, page(),
                                   token_advice(), reason));
  }
  if (status == 403) {
    throw AccessDenied(fmt::format("{} forbids access to {}.\nTo get it, {}.{}", settings_.endpoint,
                                   repo_, token_advice(), reason));
  }
  if (status == 401 || status == 404) {
    // The Hub gives the same response for a private repository and a missing one.
    const std::string what = code == "RepoNotFound" ? "" : fmt::format(" with {}", subject);
    throw AccessDenied(
        fmt::format("{} is not a {} here, and {} shows no such {}{} (it answered {}).\n"
                    "Check the spelling. If the {} is private, {}.",
                    repo_, kind_ == RepoKind::model ? "folder" : "file or folder",
                    settings_.endpoint, noun(), what, status, noun(), token_advice()));
  }
  fail("{} answered {} for {} of {}.\nCheck HF_ENDPOINT, and any proxy on the way.{}",
       settings_.endpoint, status, subject, repo_, reason);
}

HubListing HubClient::list(const std::string& revision, Patience patience) {
  const log::Activity activity(fmt::format("looking up {} on the Hub", repo_));
  const std::string subject = fmt::format("revision {:?}", revision);
  http::Request request{
      .url = fmt::format("{}/api/{}/{}/revision/{}", settings_.endpoint, plural(kind_), repo_,
                         http::escape(revision)),
      .timeout = settings_.metadata_timeout,
  };
  http::Response response;
  if (patience == Patience::full) {
    response = ask(request, subject);
  } else {
    request.timeout = std::min(request.timeout, brief_timeout);
    response = send(request);
    check_status(response, subject);
  }
  HubListing listing = parse_listing(response.body, settings_.endpoint);
  if (is_commit(revision) && listing.commit != revision) {
    bad_answer(settings_.endpoint, fmt::format("sent commit {} for {}", listing.commit, subject));
  }
  return listing;
}

std::optional<std::vector<HubTreeEntry>> HubClient::list_tree(const std::string& commit) {
  log::Activity activity(fmt::format("listing the files of {}", repo_));
  std::vector<HubTreeEntry> files;
  std::set<std::string> asked;
  std::string url = fmt::format("{}/api/{}/{}/tree/{}?recursive=true", settings_.endpoint,
                                plural(kind_), repo_, commit);
  while (!url.empty()) {
    if (!asked.insert(url).second) bad_answer(settings_.endpoint, "lists the same files for ever");
    const http::Response response = ask({.url = url, .timeout = settings_.metadata_timeout},
                                        "a list of files", /*may_be_absent=*/asked.size() == 1);
    if (response.status == 404) return std::nullopt;
    const Json items = parse_answer(response.body, settings_.endpoint);
    if (!items.is_array()) bad_answer(settings_.endpoint, "sent no list of files");
    for (const Json& item : items) {
      if (text_field(item, "type") == "file") files.push_back(parse_tree_entry(item));
    }
    activity.update(fmt::format("listing {}: {}", repo_, counted(std::ssize(files), "file")));
    url = next_page(response);
    if (url.starts_with('/')) url.insert(0, settings_.endpoint);
  }
  return files;
}

HubFile HubClient::find(const std::string& commit, const std::string& name) {
  if (!stays_inside(name)) {
    reject("{} names the file {}, which is outside it.\nUse another {}.", repo_, excerpt(name),
           noun());
  }
  const log::Activity activity(fmt::format("looking up {}", name));
  HubFile file{name, fmt::format("{}/resolve/{}/{}", page(), commit, http::escape(name, "/"))};
  const http::Response response =
      ask({.url = file.url, .head = true, .timeout = settings_.metadata_timeout},
          fmt::format("file {:?}", name));
  file.etag = unquoted(response.header("x-linked-etag"));
  if (file.etag.empty()) file.etag = unquoted(response.header("etag"));
  if (!is_etag(file.etag)) {
    bad_answer(settings_.endpoint,
               fmt::format("sent the unusable etag {} for {}", excerpt(file.etag), name));
  }
  file.size = response.number("x-linked-size");
  if (!file.size) file.size = response.number("content-length");
  return file;
}

void HubClient::receive_rest(const HubFile& file, PartialBlob& partial) {
  if (file.size && partial.size() > *file.size) partial.clear();
  if (partial.size() == file.size) return;
  const auto start_again = [&](const std::string& cause) {
    partial.clear();
    interrupted(cause);
  };

  Progress progress(file);
  bool first_block = true;
  const auto receive = [&](const http::Response& response, std::string_view bytes) {
    if (std::exchange(first_block, false)) {
      const std::string range = response.header("content-range");
      if (response.status != 206) {
        partial.clear();  // The server ignores ranges, and is sending the whole file.
      } else if (!range.starts_with(fmt::format("bytes {}-", partial.size()))) {
        start_again("the server sent the wrong part");
      }
    }
    partial.append(bytes);
    if (file.size && partial.size() > *file.size) start_again("the server sent too many bytes");
    progress.show(std::ssize(bytes), partial.size());
  };
  const http::Response response = send({.url = file.url,
                                        .first_byte = partial.size(),
                                        .timeout = settings_.download_timeout,
                                        .receive = receive});
  if (response.status == 416) start_again("the server refused to resume");
  check_status(response, fmt::format("file {:?}", file.name));
  if (file.size && partial.size() < *file.size) interrupted("the response ended early");
}

void HubClient::download(const HubFile& file, PartialBlob& partial) {
  log::Activity activity(fmt::format("downloading {}", file.name));
  partial.resume();
  if (file.size >= large_file_bytes) {
    log::info("downloading {} of {} ({}{})", file.name, repo_, format_bytes(*file.size),
              partial.size() > 0
                  ? fmt::format("; {} already downloaded", format_bytes(partial.size()))
                  : "");
  }

  Retries retries(fmt::format("download {} of {}", file.name, repo_));
  int64_t furthest = partial.size();
  bool was_damaged = false;
  while (true) {
    try {
      receive_rest(file, partial);
    } catch (const http::Failure& failure) {
      if (partial.size() > furthest) retries.note_progress();
      furthest = std::max(furthest, partial.size());
      retries.wait_after(failure);
      continue;
    }
    activity.update(fmt::format("checking {}", file.name));
    if (partial.matches_etag()) return;
    partial.clear();
    furthest = 0;
    if (std::exchange(was_damaged, true)) {
      bad_answer(settings_.endpoint, fmt::format("sent {} with the wrong checksum", file.name));
    }
    log::warn("{} has the wrong checksum. Downloading it again.", file.name);
  }
}

}  // namespace weft
