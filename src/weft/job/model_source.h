#pragma once

#include <string>
#include <vector>

#include "weft/base/json.h"

namespace weft {

/// Reads config.json or a similar file. Rejects a file that is too large to parse quickly.
Json read_config_file(const Path& path);

/// A model's files on this machine: a folder, a bare config.json, a Hub repository's snapshot in
/// huggingface_hub's cache, or a .easy file or an adapter together with one of those.
class ModelSource {
 public:
  /// Finds the model and fetches its small files: config, generation config, tokenizer and chat
  /// template. `revision` is a Hub branch, tag or commit; empty means main. A .easy file takes
  /// those files from `base_model`, and `revision` then applies to `base_model`. An adapter is
  /// fetched in full; its base is `base_model`, or else the model that its config names.
  static ModelSource open(const std::string& model, const std::string& revision,
                          const std::string& base_model = "");

  /// The same model without its weights, as if its config.json had been named.
  static ModelSource open_without_weights(const std::string& model, const std::string& revision);

  /// Downloads the weight files that are not cached. Separate from `open`, so that errors in the
  /// settings or data are reported before a long download.
  void fetch_weights() const;

  /// If true, the other accessors describe the adapter's base model.
  bool has_adapter() const { return !adapter_folder_.empty(); }
  const Path& adapter_folder() const { return adapter_folder_; }

  /// How an adapter's config names this model: its Hub id, or an absolute path.
  std::string base_name() const;

  /// Holds the small files.
  const Path& folder() const { return folder_; }
  const Path& config_file() const { return config_file_; }

  /// What `StoredWeights` opens: the folder, or the .easy file.
  const Path& weights_path() const { return is_easy() ? easy_file_ : folder_; }
  bool is_easy() const { return !easy_file_.empty(); }

  /// False for a bare config.json, or a local folder without weights in any format. Weights in a
  /// format that weft cannot read are an error in `open`, never a start from scratch.
  bool has_weights() const { return has_weights_; }

  /// The tensors' names, as far as they are known before the weights are downloaded.
  std::vector<std::string> known_tensor_names() const;

  /// Rejects a folder whose weights are missing. A folder with only a config.json is accepted.
  void refuse_missing_weights() const;

  /// The Hub commit of `folder`, or empty for a local folder. It does not cover a .easy file.
  const std::string& commit() const { return commit_; }
  /// `commit` if it identifies all the weights, and otherwise empty.
  std::string commit_of_weights() const { return is_easy() || has_adapter() ? "" : commit_; }

 private:
  void find_files(const std::string& name, const std::string& revision,
                  bool may_be_adapter = false);
  void find_base(const std::string& adapter, const std::string& base_model);

  Path easy_file_;
  Path adapter_folder_;
  Path folder_;
  Path config_file_;
  bool has_weights_ = false;
  bool lacks_weights_ = false;
  std::string repo_;
  std::string commit_;
};

struct TokenizerSource {
  Path folder;
  std::string commit;  ///< empty for a local folder
};

/// Opens a folder or a Hub repository, which does not need to contain a model.
TokenizerSource open_tokenizer(const std::string& tokenizer, const std::string& revision);

}  // namespace weft
