#pragma once

#include <map>

#include "weft/base/python_client.h"
#include "weft/job/run_state.h"

namespace weft {

class ModelInput;

/// `hub_model_id`, or else the name of `output_dir`.
std::string repository_of(const Settings& settings);

/// Returns the model card for the model in `folder`, with that title.
using CardMaker = std::function<std::string(const Path& folder, const std::string& title)>;
CardMaker card_maker(const ModelInput& model);

/// A model repository on the Hub that weft may write to. Not thread-safe.
class Repository {
 public:
  /// Only queries the Hub, and creates nothing. Throws an InputError if the Python client, the
  /// token or write access is missing, or if the repository is public and the settings do not ask
  /// for that.
  explicit Repository(const Settings& settings);

  /// Creates the repository and the branch if they do not exist.
  void create();

  /// Creates the repository if its owner is unknown. Some servers reveal the token's owner only
  /// then.
  void learn_owner();

  const std::string& id() const { return id_; }
  const std::string& url() const { return url_; }
  bool is_private() const { return is_private_; }

  bool has_checkpoint() const;
  bool has_model() const;

  /// Rejects an adapter that would replace its own base model. Warns if the base is not on the Hub.
  void check_base(const std::string& base) const;

  struct Upload {
    Path folder;  ///< of a model, an adapter or a checkpoint
    std::string card;
    std::string message;
    std::map<std::string, Path> checkpoints;  ///< by their folders in the repository

    int64_t bytes() const;
  };

  /// Uploads in one commit, which also removes files left over from an earlier model.
  void upload(const Upload& upload);

  /// Adds the files under their own names in one commit. The card goes only where there is none.
  void add_files(const std::vector<Path>& local_files, const std::string& card);

  /// Makes an upload on another thread fail at once.
  void abort_upload() const { client_.stop(); }

 private:
  Json ask(const Json& request) const;
  void take(const Json& facts);
  Names files() const;
  void remove_inherited_checkpoints() const;

  PythonClient client_;
  std::string id_;
  std::string url_;
  bool is_private_ = true;
  bool is_on_main_ = true;
  bool exists_ = false;  ///< both the repository and the branch exist
};

/// The folder's existing model card, if it has one.
std::optional<std::string> own_card(const Path& folder);

}  // namespace weft
