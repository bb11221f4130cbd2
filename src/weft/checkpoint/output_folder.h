#pragma once

#include "weft/checkpoint/folder_lock.h"

namespace weft {

/// Whether a new model would replace this file, or the file would be mistaken for part of it.
bool is_part_of_a_model(const std::string& name);

/// An `output_dir`. An existing model there stays intact until its replacement is fully written.
class OutputFolder {
 public:
  /// Creates nothing. Throws an InputError if the path is not writable, or is a checkpoint.
  explicit OutputFolder(Path path);

  const Path& path() const { return path_; }

  /// Whether a weft run has used this folder.
  bool holds_run() const;

  /// The names of a model's files, with the weights first.
  std::vector<std::string> model_files() const;

  /// Throws an InputError if the folder holds a model, or files named like a run's records.
  void refuse_to_overwrite() const;

  /// If the folder exists, locks it against other runs and cleans up after any killed run.
  void lock_if_present();

  /// Like `lock_if_present`, but creates the folder if needed. Call it before writing.
  void claim();

  /// Throws if this run has lost the folder's lock.
  void check_claim() const;

  int64_t free_bytes() const;

  /// Moves the named entries, in order, into a new folder `superseded-N`, and returns its path.
  Path move_aside(const std::vector<std::string>& names) const;

  /// Renames the existing model's run records to `previous.*`. They stay until the model is
  /// replaced.
  void keep_old_records() const;

  /// Installs the staged files as the folder's model. An existing model is replaced if
  /// `may_replace`, and is an error otherwise.
  void publish(const StagedFolder& staged, bool may_replace) const;

 private:
  void finish_publishing() const;

  Path path_;
  std::unique_ptr<FolderLock> lock_;
};

}  // namespace weft
