#pragma once

#include <map>

#include "weft/base/python_client.h"
#include "weft/job/run_state.h"

namespace weft {

class ModelInput;

/// `hub_model_id`, or else the name of `output_dir`.
std::string repository_of(const Settings& settings);

/// Gives the card of the model in a folder, under a title.
using CardMaker = std::function<std::string(const Path& folder, const std::string& title)>;
CardMaker card_maker(const ModelInput& model);

/// A model's repository on the Hub, which weft may write to. One thread uses it at a time.
class Repository {
 public:
  /// Only asks, and makes nothing. An InputError if there is no client, no token or no right to
  /// write, or if it is public and the settings do not ask for that.
  explicit Repository(const Settings& settings);

  /// Makes the repository and the branch if need be.
  void create();

  /// For a server that tells whose the token is only by making the repository.
  void learn_owner();

  const std::string& id() const { return id_; }
  const std::string& url() const { return url_; }
  bool is_private() const { return is_private_; }

  bool has_checkpoint() const;
  bool has_model() const;

  /// Refuses an adapter that would replace its own base, and warns of a base that is not on the
  /// Hub.
  void check_base(const std::string& base) const;

  struct Upload {
    Path folder;  ///< of a model, an adapter or a checkpoint
    std::string card;
    std::string message;
    std::map<std::string, Path> checkpoints;  ///< by their folders in the repository

    int64_t bytes() const;
  };

  /// In one commit, which also removes what is left of an earlier model.
  void upload(const Upload& upload);

  /// Makes an upload on another thread fail at once.
  void hang_up() const { client_.stop(); }

 private:
  Json ask(const Json& request) const;
  void take(const Json& facts);
  Names files() const;
  void forget_inherited_checkpoints() const;

  PythonClient client_;
  std::string id_;
  std::string url_;
  bool is_private_ = true;
  bool is_on_main_ = true;
  bool exists_ = false;  ///< with its branch
};

/// The folder's own card, if it has one.
std::optional<std::string> own_card(const Path& folder);

}  // namespace weft
