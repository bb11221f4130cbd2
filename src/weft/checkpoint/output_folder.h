#pragma once

#include "weft/checkpoint/folder_lock.h"

namespace weft {

/// A file that a new model replaces, or that would be mistaken for a part of it.
bool is_part_of_a_model(const std::string& name);

/// An `output_dir`. A model that is there stays whole until its successor is complete.
class OutputFolder {
 public:
  /// Only checks, and throws an InputError if nothing could be written there.
  explicit OutputFolder(Path path);

  const Path& path() const { return path_; }

  /// Whether a run of weft has been here.
  bool holds_run() const;

  /// The names of a model's files, with the weights first.
  std::vector<std::string> model_files() const;

  /// Throws an InputError if the folder holds a model, or files named like a run's records.
  void refuse_to_overwrite() const;

  /// If the folder exists: keeps other runs out, and tidies up after one that was killed.
  void lock_if_present();

  /// The same, and makes the folder. Call it before writing.
  void claim();

  /// Throws unless the claim still holds.
  void check_claim() const;

  int64_t free_bytes() const;

  /// Moves those entries, in that order, into a new folder `superseded-N`, and returns that.
  Path move_aside(const std::vector<std::string>& names) const;

  /// Renames the records of a model that is to be replaced, and keeps them as long as that model.
  void keep_old_records() const;

  /// Makes the staged files the folder's model. A model that is there is removed if `may_replace`,
  /// and otherwise an error.
  void publish(const StagedFolder& staged, bool may_replace) const;

 private:
  void finish_publishing() const;

  Path path_;
  std::unique_ptr<FolderLock> lock_;
};

}  // namespace weft
