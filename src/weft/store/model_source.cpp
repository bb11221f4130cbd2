#include "weft/store/model_source.h"

#include <algorithm>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/store/hub_model.h"
#include "weft/store/hub_names.h"
#include "weft/store/paths.h"
#include "weft/store/weight_formats.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool names_a_repository(const std::string& model) {
  return is_repo_id(model) && !model.ends_with(".json") && !model.ends_with(".safetensors");
}

[[noreturn]] void no_such_model(const std::string& model, Path path) {
  if (model.find("://") != std::string::npos) {
    reject("the model {} is an address.\nName it by its Hub id, in the form owner/name.", model);
  }
  if (!path.has_filename()) path = path.parent_path();
  const Path parent = path.parent_path();
  const auto similar = nearest(path.filename().string(), names_in(parent.empty() ? "." : parent));
  reject(
      "the model {:?} is not a folder or file here, and not a Hub id such as owner/name.\n"
      "Check the path{}.",
      model, similar ? fmt::format("; the nearest is {}", (parent / *similar).string()) : "");
}

/// Throws unless the folder holds a model that weft can read; returns whether it has weights.
bool check_folder(const Path& folder) {
  const std::vector<std::string> files = names_in(folder);
  const bool has_weights = has_readable_weights(folder.string(), files);
  if (!has_entry(folder / "config.json") || files.empty()) {
    reject("{} has no config.json that can be read.\nName a folder that holds a saved model.",
           folder.string());
  }
  return has_weights;
}

std::string or_main(const std::string& revision) { return revision.empty() ? "main" : revision; }

void warn_of_revision(const std::string& local, const std::string& revision) {
  if (or_main(revision) == "main") return;
  log::warn("the revision {} has no effect, because {} is not on the Hub.", revision, local);
}

}  // namespace

ModelSource ModelSource::open(const std::string& model, const std::string& revision) {
  ModelSource source;
  const Path path = model;
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);

  if (fs::is_directory(status)) {
    source.folder_ = path;
    source.config_file_ = path / "config.json";
    source.has_weights_ = check_folder(path);
  } else if (fs::exists(status)) {
    if (path.extension() != ".json") {
      reject("the model {} is a single file.\nName the folder that holds its config.json.", model);
    }
    source.folder_ = path.has_parent_path() ? path.parent_path() : ".";
    source.config_file_ = path;
  } else if (names_a_repository(model)) {
    HubModel hub(model);
    source.repo_ = model;
    source.commit_ = hub.fetch_small_files(or_main(revision), HubModel::Need::model);
    source.folder_ = hub.folder(source.commit_);
    source.config_file_ = source.folder_ / "config.json";
    source.has_weights_ = true;
  } else {
    no_such_model(model, path);
  }

  if (source.repo_.empty()) warn_of_revision(model, revision);
  return source;
}

void ModelSource::fetch_weights() const {
  if (!repo_.empty()) HubModel(repo_).fetch_weights(commit_);
}

TokenizerSource open_tokenizer(const std::string& tokenizer, const std::string& revision) {
  const Path path = tokenizer;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    warn_of_revision(tokenizer, revision);
    return {path};
  }
  if (fs::exists(path, ignored) || !names_a_repository(tokenizer)) {
    reject(
        "the tokenizer {:?} is not a folder, and not a Hub id such as owner/name.\n"
        "Name the folder that holds tokenizer.json.",
        tokenizer);
  }
  HubModel hub(tokenizer);
  const std::string commit = hub.fetch_small_files(or_main(revision), HubModel::Need::tokenizer);
  return {hub.folder(commit), commit};
}

}  // namespace weft
