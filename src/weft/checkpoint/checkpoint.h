#pragma once

#include <optional>

#include "weft/base/error.h"
#include "weft/base/json.h"
#include "weft/weights/digest.h"

// docs/checkpoints.md describes the format. Every later version must open what this one writes.

namespace weft {

inline constexpr const char* manifest_file = "checkpoint.json";
inline constexpr const char* optimizer_folder = "optimizer";

/// The message names the folder and its fault, and leaves the remedy to the caller.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// A Hugging Face folder with a manifest, which holds the run's state and each file's checksum.
struct Checkpoint {
  Path folder;
  Json state;
  FileSums files;

  /// Reads the manifest alone. One that a later version of the format wrote is an InputError, and
  /// any other fault a DamagedCheckpoint.
  static Checkpoint open(const Path& folder);

  /// Reads every file, and throws a DamagedCheckpoint unless it is as it was written.
  void verify(bool with_optimizer) const;

  void write_manifest() const;
};

std::string checkpoint_name(int64_t step);

/// A folder that is named like a checkpoint.
struct CheckpointEntry {
  Path folder;
  int64_t step;

  /// Whether weft wrote it, whole or not; transformers uses the same names.
  bool is_ours() const;
};

/// The newest first.
std::vector<CheckpointEntry> checkpoints_in(const Path& folder);

}  // namespace weft
