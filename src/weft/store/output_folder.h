#pragma once

#include <array>
#include <string_view>

#include "weft/base/files.h"

namespace weft {

inline constexpr std::array<std::string_view, 8> tokenizer_files{"tokenizer.json",
                                                                 "tokenizer_config.json",
                                                                 "special_tokens_map.json",
                                                                 "added_tokens.json",
                                                                 "vocab.json",
                                                                 "merges.txt",
                                                                 "tokenizer.model",
                                                                 "chat_template.jinja"};

/// A run's `output_dir`. A model that is there stays whole until its successor is complete, and
/// for good unless `overwrite` is set.
class OutputFolder {
 public:
  /// Only checks, and throws an InputError if the run could not leave its model there.
  OutputFolder(Path path, bool overwrite);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const Path& path() const { return path_; }

  void create() const;

  /// An empty, hidden folder to write the new model into.
  const Path& stage();

  /// Moves the staged files into place, and removes those of the old model that remain.
  void publish();

 private:
  Path path_;
  bool overwrite_;
  Path staged_;
};

}  // namespace weft
