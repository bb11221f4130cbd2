#pragma once

#include <optional>

#include "weft/base/error.h"
#include "weft/base/json.h"
#include "weft/weights/digest.h"

// docs/checkpoints.md describes the format. Every later version must open what this one writes.

namespace weft {

inline constexpr const char* manifest_file = "checkpoint.json";
inline constexpr const char* format_name = "weft checkpoint";
inline constexpr const char* optimizer_folder = "optimizer";

/// The message names the folder and what is wrong with it. The caller adds the remedy.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// How much of a checkpoint to read, in order to check it.
enum class Verify {
  all,
  without_optimizer,
  /// Of a file with a CRC-32, only the size and the header. The ranks check the rest as they load
  /// it.
  before_loading
};

/// A Hugging Face folder with a manifest, which holds the run's state and each file's checksum.
struct Checkpoint {
  Path folder;
  Json state;
  FileSums files;

  /// Reads only the manifest. Throws an InputError if its format version is too new, and a
  /// DamagedCheckpoint for any other problem.
  static Checkpoint open(const Path& folder);

  /// Throws a DamagedCheckpoint if a file differs from the manifest.
  void verify(Verify extent) const;

  /// Whether any file has a CRC-32.
  bool was_saved_in_parallel() const;

  void write_manifest() const;
};

std::string checkpoint_name(int64_t step);

/// A folder that is named like a checkpoint.
struct CheckpointEntry {
  Path folder;
  int64_t step;

  /// Whether weft wrote the folder, even incompletely. transformers uses the same folder names.
  bool is_ours() const;
};

/// The newest first.
std::vector<CheckpointEntry> checkpoints_in(const Path& folder);

}  // namespace weft
