#include "weft/checkpoint/search.h"

#include "weft/base/log.h"

namespace weft {
namespace {

Checkpoint open_verified(const Path& folder, Verify extent) {
  Checkpoint checkpoint = Checkpoint::open(folder);
  checkpoint.verify(extent);
  return checkpoint;
}

}  // namespace

std::optional<Checkpoint> newest_intact_in(const Path& folder, Verify extent) {
  bool any_is_damaged = false;
  for (const CheckpointEntry& entry : checkpoints_in(folder)) {
    try {
      return open_verified(entry.folder, extent);
    } catch (const DamagedCheckpoint& fault) {
      any_is_damaged |= entry.is_ours();
      log::warn("{}", entry.is_ours()
                          ? fault.what()
                          : fmt::format("{} has no {}: it is incomplete, or not weft's.",
                                        entry.folder.string(), manifest_file));
    }
  }
  if (!any_is_damaged) return std::nullopt;
  reject(
      "{} has no intact checkpoint.\nRestore one from a backup, or pass --resume never to start "
      "from scratch.",
      folder.string());
}

Checkpoint named_checkpoint(const Path& path, Verify extent) {
  if (!CheckpointEntry{path}.is_ours()) {
    if (auto newest = newest_intact_in(path, extent)) return *std::move(newest);
    reject(
        "resume is {}, which is not a weft checkpoint and holds none.\nGive auto, never or a "
        "checkpoint's path. To start a new run from a model's weights, pass it as --model.",
        path.string());
  }
  try {
    return open_verified(path, extent);
  } catch (const DamagedCheckpoint& fault) {
    reject("{}\nName another checkpoint, or its run's folder for the newest intact one.",
           fault.what());
  }
}

void refuse_damaged_weights(const Path& folder) {
  const Path manifest = folder / manifest_file;
  if (std::error_code absent; !std::filesystem::is_regular_file(manifest, absent) ||
                              read_file(manifest).find(format_name) == std::string::npos)
    return;
  try {
    Checkpoint checkpoint = Checkpoint::open(folder);
    std::erase_if(checkpoint.files,
                  [](const auto& file) { return !file.first.ends_with(".safetensors"); });
    checkpoint.verify(Verify::without_optimizer);
  } catch (const DamagedCheckpoint& fault) {
    reject("{}\nName another checkpoint. If you changed it on purpose, remove its {}.",
           fault.what(), manifest_file);
  }
}

void warn_of_damage(const Path& folder) {
  const int64_t step = newest_step_in(folder);
  try {
    if (step > 0) open_verified(folder / checkpoint_name(step), Verify::all);
  } catch (const DamagedCheckpoint& fault) {
    log::warn("{}", fault.what());
  }
}

int64_t newest_step_in(const Path& folder) {
  for (const CheckpointEntry& entry : checkpoints_in(folder)) {
    if (entry.is_ours()) return entry.step;
  }
  return 0;
}

}  // namespace weft
