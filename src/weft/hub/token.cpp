#include "weft/hub/token.h"

#include <cctype>
#include <ctime>
#include <fstream>
#include <map>
#include <mutex>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/python_client.h"
#include "weft/base/stopwatch.h"

namespace weft {
namespace {

// As in huggingface_hub.
constexpr int64_t renewal_margin_seconds = int64_t{24} * 3600;
constexpr double seconds_between_renewals = 300;
/// Longer than huggingface_hub's own timeouts: killing it midway could lose a rotated refresh
/// token.
constexpr double longest_renewal_seconds = 60;

/// `stored_tokens` is an INI file with a section for each token.
bool needs_renewal(const std::string& token, const Path& stored_tokens) {
  std::ifstream lines(stored_tokens);
  std::map<std::string, std::string> section;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) section.clear();
    const size_t sign = line.find('=');
    if (sign == std::string::npos) continue;
    section[std::string(trimmed(line.substr(0, sign)))] = trimmed(line.substr(sign + 1));
    if (section["hf_token"] == token && section.contains("refresh_token") &&
        section.contains("expires_at")) {
      return std::strtoll(section["expires_at"].c_str(), nullptr, 10) - renewal_margin_seconds <=
             std::time(nullptr);
    }
  }
  return false;
}

/// huggingface_hub also rewrites both token files, under a lock that it shares with other programs.
void have_huggingface_hub_renew() {
  const log::Activity activity("renewing the Hub's token");
  try {
    const PythonClient client("hub.py");
    client.send({{"renew", true}}, /*seconds=*/1);
    // Wait in short intervals, because other ranks treat a thread that never runs as hung.
    for (const Stopwatch waited; waited.seconds() < longest_renewal_seconds;) {
      if (client.receive(0.1)) return;
    }
  } catch (const InputError&) {
    return;  // Public repositories need no token. For others, the Hub's error says what to do.
  }
}

}  // namespace

std::string read_hub_token(const Path& file) {
  // In a shared HF_HOME the file may be another user's, and public models need no token.
  std::string token = access(file.c_str(), R_OK) == 0 ? read_file(file) : "";
  std::erase_if(token, [](unsigned char letter) { return std::isspace(letter); });
  return token;
}

std::string renewed_hub_token(const Path& file) {
  static std::mutex mutex;
  static std::optional<Stopwatch> since_attempt;
  const std::scoped_lock lock(mutex);
  std::string token = read_hub_token(file);
  if ((since_attempt && since_attempt->seconds() < seconds_between_renewals) ||
      !needs_renewal(token, file.parent_path() / "stored_tokens"))
    return token;
  have_huggingface_hub_renew();
  since_attempt.emplace();
  return read_hub_token(file);
}

}  // namespace weft
