#include "weft/hub/model.h"

#include <algorithm>

#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/hub/names.h"
#include "weft/weights/file_names.h"
#include "weft/weights/safetensors.h"

namespace weft {
namespace {

std::vector<const char*> small_files() {
  std::vector<const char*> files(tokenizer_files.begin(), tokenizer_files.end());
  files.insert(files.end(), processor_files.begin(), processor_files.end());
  // The config comes last, so that a killed run never leaves a snapshot that looks usable.
  files.insert(files.end(), {"generation_config.json", "config.json"});
  return files;
}

}  // namespace

HubModel::HubModel(std::string repo)
    : repo_(std::move(repo)),
      settings_(HubSettings::from_environment()),
      cache_(settings_, repo_, RepoKind::model),
      client_(settings_, repo_, RepoKind::model) {}

std::set<std::string> HubModel::shards_of(const std::string& commit,
                                          const WeightsEntry& entry) const {
  std::set<std::string> shards;
  if (!entry.is_index) return shards;
  for (const auto& [tensor, shard] : safetensors::read_index(folder(commit) / entry.file)) {
    shards.insert(shard);
  }
  return shards;
}

const WeightsEntry* HubModel::cached_weights(const std::string& commit) const {
  const auto is_cached = [&](const std::string& file) { return cache_.has(commit, file); };
  const auto* entry = std::ranges::find_if(weights_entries, is_cached, &WeightsEntry::file);
  if (entry == weights_entries.end()) return nullptr;
  // An index that another program cached must not, by itself, trigger a download of pickles.
  const bool counts =
      !entry->is_pickled || offline() || std::ranges::all_of(shards_of(commit, *entry), is_cached);
  return counts ? entry : nullptr;
}

bool HubModel::has_small_files(const std::string& commit) const {
  return std::ranges::all_of(small_files(), [&](const char* file) {
    return cache_.has(commit, file) || cache_.known_absent(commit, file);
  });
}

bool HubModel::has_adapter(const std::string& commit) const {
  // A repository may hold both a full model and an adapter, which another program may have cached.
  return !commit.empty() && is_adapter(names_in(folder(commit))) &&
         (!cache_.has(commit, "config.json") ||
          cache_.known_absent(commit, weights_entries.back().file));
}

void HubModel::not_cached(const std::string& what) const {
  reject(
      "{} is not in the cache at {}, and {} forbids downloads.\n"
      "Unset that variable for one run with a network, or name a folder that holds the model.",
      what, settings_.cache.string(), settings_.offline_variable);
}

std::string HubModel::fetch_small_files(const std::string& revision, Need need) {
  if (!stays_inside(revision)) {
    reject("the revision is {}; expected a branch, a tag or a commit.", excerpt(revision));
  }
  std::string cached = cache_.commit_of(revision).value_or("");
  const auto has = [&](const char* file) { return !cached.empty() && cache_.has(cached, file); };
  const bool has_tokenizer =
      has("tokenizer.json") || has("tokenizer.model") || (has("vocab.json") && has("merges.txt"));
  const bool usable =
      need == Need::tokenizer ? has_tokenizer : has("config.json") || has_adapter(cached);
  const bool complete =
      usable && (need != Need::model || has_adapter(cached) || cached_weights(cached) != nullptr);
  if (offline()) {
    if (!usable) not_cached(fmt::format("{} (revision {})", repo_, revision));
    return cached;
  }
  if (is_commit(revision) && complete && has_small_files(cached)) return cached;

  using enum HubClient::Patience;
  try {
    return update(revision, need, complete ? one_brief_try : full);
  } catch (const std::runtime_error& error) {
    if (!usable || !falls_back_on_cache(repo_, error)) throw;
    return cached;
  }
}

std::string HubModel::update(const std::string& revision, Need need, HubClient::Patience patience) {
  const HubListing listing = client_.list(revision, patience);
  const auto listed = [&](const char* file) { return std::ranges::count(listing.files, file) > 0; };
  const bool of_adapter = need == Need::model && is_adapter(listing.files);
  if (need == Need::model && !of_adapter && !has_readable_weights(repo_, listing.files)) {
    reject(
        "{} holds no weights.\nTo train from scratch, download its config.json and name that file.",
        repo_);
  }
  if (need != Need::tokenizer && !of_adapter && !listed("config.json")) {
    reject("{} has no config.json.\nName a model in transformers' format.", repo_);
  }

  if (of_adapter) {
    for (const WeightsEntry& entry : weights_entries)
      cache_.remember_absent(listing.commit, entry.file);
    if (listed(config_changes_file)) fetch(listing.commit, config_changes_file);
    fetch(listing.commit, std::ranges::find_if(adapter_entries, listed, &WeightsEntry::file)->file);
  } else if (need == Need::model) {
    // The cache's markers for missing files tell `fetch_weights` which entry the repository has.
    const auto* entry = weights_entries.begin();
    for (; !listed(entry->file); ++entry) cache_.remember_absent(listing.commit, entry->file);
    if (entry->is_index) fetch(listing.commit, entry->file);
  }
  for (const std::string& file : listing.files) {
    if (Path(file).parent_path() == template_folder) fetch(listing.commit, file);
  }
  for (const char* file : small_files()) {
    if (listed(file)) {
      fetch(listing.commit, file);
    } else {
      cache_.remember_absent(listing.commit, file);
    }
  }
  if (of_adapter) fetch(listing.commit, adapter_config_file);
  cache_.remember(revision, listing.commit);
  return listing.commit;
}

void HubModel::fetch_weights(const std::string& commit) {
  const WeightsEntry* entry = cached_weights(commit);
  if (entry == nullptr) {
    entry = weights_entries.begin();
    while (entry != &weights_entries.back() && cache_.known_absent(commit, entry->file)) ++entry;
  }
  fetch(commit, entry->file);
  for (const std::string& shard : shards_of(commit, *entry)) fetch(commit, shard);
}

void HubModel::fetch(const std::string& commit, const std::string& file) {
  if (cache_.has(commit, file)) return;
  if (offline()) not_cached(fmt::format("{} of {}", file, repo_));
  const HubFile remote = client_.find(commit, file);
  cache_.add(commit, file, remote.etag,
             [&](PartialBlob& partial) { client_.download(remote, partial); });
}

}  // namespace weft
