#pragma once

#include "weft/base/files.h"

namespace weft {

/// A run's `output_dir`. A model that is there stays whole, with its run's records, until its
/// successor is complete, and for good unless `overwrite` is set.
class OutputFolder {
 public:
  /// Only checks, and throws an InputError if the run could not leave its model there.
  OutputFolder(Path path, bool overwrite);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const Path& path() const { return path_; }

  /// Makes the folder and keeps other runs out of it. `bytes` is what the model will take.
  void claim(int64_t bytes);

  /// An empty, hidden folder to write the new model into.
  const Path& stage();

  /// Moves the staged files into place, and removes those of the old model that remain.
  void publish();

 private:
  void refuse_to_overwrite() const;
  void lock();

  Path path_;
  bool overwrite_;
  int lock_ = -1;
  Path staged_;
};

}  // namespace weft
