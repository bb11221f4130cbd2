#pragma once

#include <string>

#include "weft/base/files.h"

namespace weft {

/// A model's files on this machine: a folder, a bare config.json, or a Hub repository's snapshot
/// in huggingface_hub's cache.
class ModelSource {
 public:
  /// Finds the model and fetches its small files: config, generation config, tokenizer and chat
  /// template. `revision` is a Hub branch, tag or commit; empty means main.
  static ModelSource open(const std::string& model, const std::string& revision);

  /// Downloads the safetensors files that the cache lacks. Kept apart from `open`, so that wrong
  /// settings or data are reported before a long download.
  void fetch_weights() const;

  const Path& folder() const { return folder_; }
  const Path& config_file() const { return config_file_; }

  /// False for a bare config.json, or a local folder without weights in any format. Weights in a
  /// format that weft cannot read are an error in `open`, never a start from scratch.
  bool has_weights() const { return has_weights_; }

  /// The Hub commit; empty for a local model.
  const std::string& commit() const { return commit_; }

 private:
  Path folder_;
  Path config_file_;
  bool has_weights_ = false;
  std::string repo_;
  std::string commit_;
};

struct TokenizerSource {
  Path folder;
  std::string commit;  ///< empty for a local folder
};

/// A folder or a Hub repository, which need hold no model.
TokenizerSource open_tokenizer(const std::string& tokenizer, const std::string& revision);

}  // namespace weft
