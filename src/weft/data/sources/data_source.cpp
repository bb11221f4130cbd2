#include "weft/data/sources/data_source.h"

#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/paths.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/file_patterns.h"
#include "weft/data/sources/repository.h"
#include "weft/hub/dataset.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace sources;

constexpr std::string_view hub_scheme = "hf://datasets/";

DataFile local_file(const Path& path) {
  return {.name = path.string(), .fetch = [path] { return path; }};
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path.empty() ? "." : path, ignored);
}

/// Reads a list from a file that `save_to_disk` writes. Items are names, or objects with a `field`.
std::vector<std::string> saved_names(const Path& file, const char* key, const char* field) {
  const Json saved = read_json_object(file);
  std::vector<std::string> names;
  for (const Json& item : saved.value(key, Json::array())) {
    const Json name = item.is_object() ? item.value(field, Json()) : item;
    if (!name.is_string() || !stays_inside(name.get<std::string>())) {
      reject("{}: \"{}\" holds {}; expected a name.\nSave the dataset again.", file.string(), key,
             describe(name));
    }
    names.push_back(name);
  }
  if (names.empty()) {
    reject("{} lists nothing under \"{}\", so the dataset is empty.", file.string(), key);
  }
  return names;
}

/// `matches` lists the files that a pattern matches.
DataSource find_named_files(
    const Repository& repository, const std::vector<std::string>& globs,
    const std::function<std::vector<std::string>(const FilePattern&)>& matches) {
  DataSource source{.is_hub = repository.is_hub};
  for (const std::string& glob : globs) {
    const std::vector<std::string> files = matches(FilePattern(glob));
    if (files.empty())
      reject("{} has no file that matches {}.\nCheck the name.", repository.name, excerpt(glob));
    for (const std::string& file : files) source.files.push_back(repository.file(file));
  }
  return source;
}

DataSource find_in_folder(const SourceRequest& request) {
  Path folder = request.name;
  const auto file_in_folder = [&](const std::string& file) { return local_file(folder / file); };
  if (!request.files.empty()) {
    return find_named_files({.name = request.name, .file = file_in_folder}, request.files,
                            [&](const FilePattern& pattern) { return pattern.find_in(folder); });
  }
  DataSource source;
  if (const Path index = folder / "dataset_dict.json"; has_entry(index)) {
    select_split(source, request.name, saved_names(index, "splits", ""), request.splits);
    folder /= source.split;
  }
  const Path state = folder / "state.json";
  if (!source.split.empty() || (has_entry(state) && has_entry(folder / "dataset_info.json"))) {
    // The folder may also hold the cache files of `map`, so use only the files that state.json
    // lists.
    for (const std::string& file : saved_names(state, "_data_files", "filename")) {
      source.files.push_back(local_file(folder / file));
    }
    return source;
  }
  Repository repository{
      .name = request.name, .files = FilePattern("**").find_in(folder), .file = file_in_folder};
  if (has_entry(folder / "README.md")) {
    repository.files.insert(std::ranges::lower_bound(repository.files, "README.md"), "README.md");
  }
  return select_files(repository, request.config, request.splits);
}

DataSource find_matches(const std::string& glob) {
  // The path of an existing folder is taken literally, even if it contains brackets.
  size_t fixed = glob.rfind('/') + 1;
  while (fixed > 1 && !is_folder(glob.substr(0, fixed))) fixed = glob.rfind('/', fixed - 2) + 1;
  const Path folder = glob.substr(0, fixed);
  DataSource source;
  for (const auto& file : FilePattern(glob.substr(fixed)).find_in(fixed == 0 ? "." : folder)) {
    source.files.push_back(local_file(folder / file));
  }
  if (source.files.empty()) {
    reject("no file matches {}.\nCheck the pattern: * stays in one folder, and ** goes into all.",
           glob);
  }
  return source;
}

struct HubName {
  std::string repo;
  std::string config;
  std::string revision;
  bool is_explicit = false;  ///< The name cannot be a local path.
};

HubName parse_hub_name(std::string name) {
  const bool has_scheme = name.starts_with(hub_scheme);
  const bool has_marks = name.find_first_of(":@") != std::string::npos && !kind_by_name(name);
  HubName parsed{.revision = "main", .is_explicit = has_scheme || has_marks};
  if (has_scheme) name.erase(0, hub_scheme.size());
  if (const size_t at = name.find('@'); at != std::string::npos) {
    parsed.revision = name.substr(at + 1);
    name.resize(at);
  }
  const size_t colon = name.find(':');
  parsed.repo = name.substr(0, colon);
  if (colon != std::string::npos) parsed.config = name.substr(colon + 1);
  return parsed;
}

DataSource find_on_hub(const std::shared_ptr<HubDataset>& hub, const HubName& name,
                       const SourceRequest& request) {
  const auto remote_file = [&](const std::string& file) {
    return DataFile{.name = fmt::format("{}/{}", name.repo, file),
                    .content_id = fmt::format("{}@{}/{}", name.repo, hub->commit(), file),
                    .fetch = [hub, file] { return hub->fetch(file); }};
  };
  const Repository repository{name.repo, /*is_hub=*/true, hub->files(), remote_file};
  const auto matches = [&](const FilePattern& pattern) {
    std::vector<std::string> files = repository.files;
    std::erase_if(files, [&](const std::string& file) { return !pattern.matches(file); });
    return files;
  };
  DataSource source =
      request.files.empty()
          ? select_files(repository, name.config.empty() ? request.config : name.config,
                         request.splits)
          : find_named_files(repository, request.files, matches);
  source.pinned = fmt::format("{}:{}@{}", name.repo, source.config, hub->commit());
  return source;
}

/// The error message, which suggests the most similar name in the path's deepest existing folder.
std::string no_such_path(const std::string& name, const std::error_code& error) {
  Path missing = Path(name).lexically_normal();
  while (!is_folder(missing.parent_path())) missing = missing.parent_path();
  const Path parent = missing.parent_path();
  const auto similar =
      nearest(missing.filename().string(), names_in(parent.empty() ? "." : parent));
  return fmt::format(
      "cannot read the data {}: {}.\nCheck the path{}.", name, error.message(),
      similar ? fmt::format("; the nearest is {}", (parent / *similar).string()) : "");
}

/// For a name that is not a local path: treats it as a Hub id, unless it looks like a mistyped
/// path.
DataSource find_elsewhere(const SourceRequest& request, const std::error_code& error) {
  const HubName name = parse_hub_name(request.name);
  if (request.name.find("://") != std::string::npos && !request.name.starts_with(hub_scheme)) {
    reject("the data {} is a URL.\nDownload the file, or give a Hub id such as owner/name.",
           request.name);
  }
  const Path path = request.name;
  const bool is_one_word = !name.is_explicit && !path.has_parent_path();
  const bool is_file_name =
      is_one_word ? path.has_extension() : kind_by_name(request.name).has_value();
  if (!is_repo_id(name.repo) || (is_file_name && !name.is_explicit)) {
    throw InputError(no_such_path(request.name, error));
  }
  if (!name.is_explicit && !is_one_word && is_folder(path.parent_path())) {
    reject("{} For a dataset on the Hub, write {}@main.", no_such_path(request.name, error),
           request.name);
  }
  std::shared_ptr<HubDataset> hub;
  try {
    hub = std::make_shared<HubDataset>(name.repo, name.revision);
  } catch (const std::runtime_error& failure) {
    if (!is_one_word) throw;
    reject("{} As a Hub id it fails too:\n{}", no_such_path(request.name, error), failure.what());
  }
  return find_on_hub(hub, name, request);
}

/// FOLDER:CONFIG, as for a dataset on the Hub.
DataSource find_config_in_folder(SourceRequest request, size_t colon) {
  request.config = request.name.substr(colon + 1);
  request.name.resize(colon);
  DataSource source = is_folder(request.name) ? find_in_folder(request) : DataSource();
  if (source.config.empty()) {
    reject("{} has no configs, so {} means nothing after it.\nLeave that out.", request.name,
           excerpt(":" + request.config));
  }
  return source;
}

}  // namespace

DataSource find_source(const SourceRequest& request) {
  std::error_code error;
  const fs::file_status status = fs::status(request.name, error);
  DataSource source;
  if (fs::is_directory(status)) {
    source = find_in_folder(request);
  } else if (fs::exists(status) || has_entry(request.name)) {
    if (!request.files.empty())
      reject("{} is a file, so it has no {} in it.\nName a folder, or the file alone.",
             request.name, excerpt(request.files.front()));
    source.files = {local_file(request.name)};
  } else if (has_wildcards(request.name) && request.name.find("://") == std::string::npos) {
    source = find_matches(request.name);
  } else if (const size_t colon = request.name.rfind(':');
             colon != std::string::npos && request.name.find('@', colon) == std::string::npos &&
             has_entry(request.name.substr(0, colon)) && !request.name.starts_with(hub_scheme)) {
    source = find_config_in_folder(request, colon);
  } else {
    return find_elsewhere(request, error);
  }
  source.pinned = request.name;
  return source;
}

}  // namespace weft
