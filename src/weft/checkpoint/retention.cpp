#include "weft/checkpoint/retention.h"

#include "weft/base/log.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool holds_other_files(const Checkpoint& checkpoint) {
  for (const auto& entry : fs::recursive_directory_iterator(checkpoint.folder)) {
    const std::string name = entry.path().lexically_relative(checkpoint.folder);
    const bool is_folder = fs::is_directory(entry.symlink_status());
    if (!is_folder && name != manifest_file && !checkpoint.files.contains(name)) return true;
  }
  return false;
}

bool is_only_best(const Path& folder) {
  try {
    return Checkpoint::open(folder).state.contains(only_as_best_field);
  } catch (const InputError&) {
    return false;
  }
}

void remove_checkpoint(const Checkpoint& checkpoint) {
  const Path& folder = checkpoint.folder;
  if (!holds_other_files(checkpoint)) {
    // Rename it first, so that a half-deleted checkpoint is never visible.
    const Path hidden = temporary_beside(folder);
    fs::rename(folder, hidden);
    fs::remove_all(hidden);
    return;
  }
  for (const auto& [name, sum] : checkpoint.files) {
    if (!is_within(folder / name, folder)) continue;
    std::error_code not_empty;
    for (Path path = name; !path.empty(); path = path.parent_path()) {
      fs::remove(folder / path, not_empty);
    }
  }
  fs::remove(folder / manifest_file);
}

}  // namespace

bool Retention::holds_input(const Path& folder) const {
  return std::ranges::any_of(inputs, [&](const Path& input) { return is_within(input, folder); });
}

std::vector<Checkpoint> Retention::removable_in(const Path& folder) const {
  std::vector<Checkpoint> removable;
  for (const auto& [path, step] : checkpoints_in(folder)) {
    if (std::ranges::count(steps, step) > 0 || fs::is_symlink(path) || holds_input(path)) continue;
    try {
      removable.push_back(Checkpoint::open(path));
    } catch (const InputError&) {
      continue;  // without a manifest, weft cannot tell which files it wrote
    }
  }
  return removable;
}

void Retention::prune(const Path& folder) const {
  std::vector<CheckpointEntry> newest = checkpoints_in(folder);
  std::erase_if(newest, [](const CheckpointEntry& entry) { return !entry.is_ours(); });
  if (newest.empty()) return;
  std::erase_if(newest, [step = newest.front().step](const CheckpointEntry& entry) {
    return entry.step < step && is_only_best(entry.folder);
  });
  const int64_t count = limit + (is_only_best(newest.front().folder) ? 1 : 0);
  if (limit > 0 && std::ssize(newest) > count) newest.resize(count);
  for (const Checkpoint& checkpoint : removable_in(folder)) {
    if (std::ranges::count(newest, checkpoint.folder, &CheckpointEntry::folder) > 0) continue;
    try {
      remove_checkpoint(checkpoint);
      log::info("Removed {} ({})", checkpoint.folder.string(),
                checkpoint.state.contains(only_as_best_field)
                    ? "no longer the best"
                    : fmt::format("save_total_limit is {}", limit));
    } catch (const fs::filesystem_error& error) {
      log::warn("cannot remove {}: {}.", checkpoint.folder.string(), error.code().message());
    }
  }
}

}  // namespace weft
