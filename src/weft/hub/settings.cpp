#include "weft/hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/hub/token.h"

namespace weft {
namespace {

struct Variable {
  std::string name;
  std::string value;
};

/// The first of these variables that is set and not empty.
Variable first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return {name, value};
  }
  return {};
}

bool is_true(const Variable& variable) {
  const std::string word = lower_case(variable.value);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

/// Replaces $NAME and ${NAME}, where NAME is set.
std::string expand_variables(std::string text) {
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const size_t brace = text[at + 1] == '{' ? 1 : 0;
    const size_t begin = at + 1 + brace;
    size_t end = begin;
    while (in_name(text[end])) ++end;
    const char* value = std::getenv(text.substr(begin, end - begin).c_str());
    if (value == nullptr || (brace == 1 && text[end] != '}')) {
      ++at;
      continue;
    }
    text.replace(at, end + brace - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

Path path_from(std::initializer_list<const char*> names, const Path& fallback) {
  const std::string value = first_set(names).value;
  return value.empty() ? fallback : Path(expand_variables(expand_home(value)));
}

double seconds_from(const char* name) {
  constexpr double default_seconds = 10;
  const std::string text = first_set({name}).value;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds >= 0)) {
    reject("{} is {}; expected a number of seconds.", name, excerpt(text));
  }
  return seconds > 0 ? seconds : default_seconds;
}

void find_token(HubSettings& settings, const Path& home) {
  if (is_true(first_set({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return;
  Variable token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::erase_if(token.value, [](unsigned char letter) { return std::isspace(letter); });
  if (token.value.empty()) {
    settings.token_file = path_from({"HF_TOKEN_PATH"}, home / "token");
    token = {settings.token_file, read_hub_token(settings.token_file)};
  }
  settings.token = token.value;
  settings.token_source = token.name;
}

std::string find_endpoint() {
  std::string endpoint = first_set({"HF_ENDPOINT"}).value;
  if (endpoint.empty()) return "https://huggingface.co";
  // Neither message shows the value, since it may contain a password that cannot be masked.
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://"))
    reject("HF_ENDPOINT does not start with https:// or http://.\nCorrect or unset it.");
  if (endpoint.find('@', endpoint.find_first_of("/?# \n", endpoint.find("//") + 2)) !=
      std::string::npos)
    reject(
        "the password in HF_ENDPOINT has a character that is not allowed in a URL.\nPercent-encode "
        "it.");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

Path chosen_cache;

}  // namespace

void HubSettings::use_cache(const Path& folder) { chosen_cache = folder; }

HubSettings HubSettings::from_environment() {
  const Path user_cache = expand_variables(user_cache_folder());
  const Path home = path_from({"HF_HOME"}, user_cache / "huggingface");
  const Variable offline = first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  const Path cache = path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  HubSettings settings{
      .endpoint = find_endpoint(),
      .cache = chosen_cache.empty() ? cache : chosen_cache,
      .offline_variable = is_true(offline) ? offline.name : "",
      .symlinks = !is_true(first_set({"HF_HUB_DISABLE_SYMLINKS"})),
      .certificates = first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}).value,
      .metadata_timeout = seconds_from("HF_HUB_ETAG_TIMEOUT"),
      .download_timeout = seconds_from("HF_HUB_DOWNLOAD_TIMEOUT"),
  };
  find_token(settings, home);
  return settings;
}

HubSettings HubSettings::for_datasets() {
  HubSettings settings = from_environment();
  if (const Variable offline = first_set({"HF_DATASETS_OFFLINE"}); is_true(offline))
    settings.offline_variable = offline.name;
  return settings;
}

}  // namespace weft
