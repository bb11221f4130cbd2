#include "weft/hub/dataset.h"

#include <nlohmann/json.hpp>

#include "weft/base/format.h"
#include "weft/base/paths.h"

namespace weft {
namespace {

/// Unlike `Json`, it stays fast with a hundred thousand keys.
using SortedJson = nlohmann::json;

/// The listing in huggingface_hub's cache format.
SortedJson full_listing(const std::vector<HubTreeEntry>& entries) {
  SortedJson files = SortedJson::object();
  for (const HubTreeEntry& entry : entries) {
    SortedJson& file = files[entry.path];
    file["size"] = entry.size;
    file["blob_id"] = entry.blob_id;
    if (!entry.lfs_sha256.empty()) {
      file["lfs_sha256"] = entry.lfs_sha256;
      file["lfs_size"] = entry.size;
    }
    if (!entry.xet_hash.empty()) file["xet_hash"] = entry.xet_hash;
  }
  return {{"format_version", 1}, {"files", std::move(files)}};
}

/// This listing has no format version, so huggingface_hub ignores it.
SortedJson listing_of_names(const std::vector<std::string>& names) {
  SortedJson listing = {{"files", SortedJson::object()}};
  for (const std::string& name : names) listing["files"][name] = nullptr;
  return listing;
}

}  // namespace

HubDataset::HubDataset(std::string repo, const std::string& revision)
    : repo_(std::move(repo)),
      settings_(HubSettings::for_datasets()),
      cache_(settings_, repo_, RepoKind::dataset),
      client_(settings_, repo_, RepoKind::dataset) {
  if (!stays_inside(revision)) {
    reject("the revision of {} is {}; expected a branch, a tag or a commit.", repo_,
           excerpt(revision));
  }
  const std::optional<std::string> cached = cache_.commit_of(revision);
  const bool usable = cached && load_listing(*cached);
  if (usable && (offline() || is_commit(revision))) return;
  if (offline()) {
    reject(
        "{} is not a file or folder here, nor a dataset (revision {}) in the cache at {}, and {} "
        "forbids downloads.\nCheck the spelling, or unset that variable for one run with a "
        "network.",
        repo_, revision, settings_.cache.string(), settings_.offline_variable);
  }
  using enum HubClient::Patience;
  try {
    update(revision, usable ? one_brief_try : full);
  } catch (const std::runtime_error& error) {
    if (!usable || !falls_back_on_cache(repo_, error)) throw;
  }
}

bool HubDataset::load_listing(const std::string& commit) {
  if (!has_entry(cache_.tree(commit))) return false;
  const SortedJson listing =
      SortedJson::parse(read_file(cache_.tree(commit)), nullptr, /*allow_exceptions=*/false);
  const auto files = listing.find("files");
  if (files == listing.end() || !files->is_object()) return false;
  commit_ = commit;
  files_.clear();
  for (const auto& file : files->items()) files_.push_back(file.key());
  return true;
}

void HubDataset::update(const std::string& revision, HubClient::Patience patience) {
  const HubListing head = client_.list(revision, patience);
  if (head.commit != commit_ && !load_listing(head.commit)) {
    const auto tree = client_.list_tree(head.commit);
    const Path path = cache_.tree(head.commit);
    make_folders(path.parent_path());
    write_file(path, (tree ? full_listing(*tree) : listing_of_names(head.files)).dump());
    if (!load_listing(head.commit)) fail("{} changed as it was read. Run again.", path.string());
  }
  cache_.remember(revision, commit_);
}

Path HubDataset::fetch(const std::string& file) {
  const std::scoped_lock lock(client_mutex_);
  if (!stays_inside(file) || !cache_.has(commit_, file)) {
    if (offline()) {
      reject(
          "{} of {} is not in the cache at {}, and {} forbids downloads.\n"
          "Unset that variable for one run with a network.",
          file, repo_, settings_.cache.string(), settings_.offline_variable);
    }
    const HubFile remote = client_.find(commit_, file);
    cache_.add(commit_, file, remote.etag,
               [&](PartialBlob& partial) { client_.download(remote, partial); });
  }
  return cache_.snapshot(commit_) / file;
}

}  // namespace weft
