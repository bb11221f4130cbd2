#include "weft/job/model_source.h"

#include <algorithm>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"
#include "weft/checkpoint/search.h"
#include "weft/hub/model.h"
#include "weft/hub/names.h"
#include "weft/model/config_reader.h"
#include "weft/weights/easy_file.h"
#include "weft/weights/weight_formats.h"
#include "weft/weights/weight_reader.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool names_a_repository(const std::string& model) {
  return is_repo_id(model) && !model.ends_with(".json") && !model.ends_with(".safetensors") &&
         !model.ends_with(".easy");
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

std::string or_main(const std::string& revision) { return revision.empty() ? "main" : revision; }

void warn_of_revision(const std::string& local, const std::string& revision) {
  if (or_main(revision) == "main") return;
  log::warn("the revision {} has no effect, because {} is not on the Hub.", revision, local);
}

bool is_beside_config(const std::string& file) {
  return file != "config.json" && !file.starts_with('.');
}

/// Full weights beside an adapter could be its base or the merged model, and there is no way to
/// tell.
void check_for_adapter_beside(const Path& folder) {
  if (!has_entry(folder / adapter_config_file)) return;
  for (const WeightsEntry& entry : adapter_entries) {
    if (!has_entry(folder / entry.file)) continue;
    reject(
        "{} has an adapter beside its full weights, so it is unclear which is meant.\nMove {} and "
        "{} to a folder of their own, and name one of the two folders.",
        folder.string(), adapter_config_file, entry.file);
  }
  log::warn("{} has the config of an adapter beside its full weights. That config is ignored.",
            folder.string());
}

}  // namespace

Json read_config_file(const Path& path) {
  constexpr int64_t largest_config = 16'000'000;
  constexpr int64_t most_fields = 20'000;  // `Json` takes quadratic time over an object's keys.
  if (InputFile(path).size() > largest_config ||
      std::ranges::count(read_file(path), ':') > most_fields) {
    reject("{} is too large for a config, which has at most {} and {}.\nCheck the file.",
           path.string(), format_bytes(largest_config), counted(most_fields, "field"));
  }
  // Python writes Mamba-2's time_step_limit with a bare Infinity, which is not JSON.
  const std::string text = read_file(path);
  const auto key = text.find("\"time_step_limit\"");
  const auto infinity = text.find("Infinity", key);
  if (infinity == std::string::npos || text[infinity - 1] == '"' || infinity > text.find(']', key))
    return read_json_object(path);
  return parse_json(std::string(text).replace(infinity, std::string_view("Infinity").size(),
                                              json_infinity().dump()),
                    path.string());
}

ModelSource ModelSource::open(const std::string& model, const std::string& revision,
                              const std::string& base_model) {
  ModelSource source;
  if (is_easy_file(model)) {
    if (base_model.empty()) {
      reject(
          "{} is EasyDeL's file, which holds no tokenizer and no complete config.\nPass "
          "--base_model with the Hub id, folder or config.json of the model it started from.",
          model);
    }
    source.easy_file_ = model;
    source.find_files(base_model, revision);
    source.has_weights_ = true;
    return source;
  }
  source.find_files(model, revision, /*may_be_adapter=*/true);
  if (source.has_adapter()) {
    source.find_base(model, base_model);
  } else if (!base_model.empty()) {
    reject(
        "base_model is for .easy files and adapters, and the model {} is neither.\nLeave out "
        "--base_model.",
        model);
  }
  return source;
}

ModelSource ModelSource::open_without_weights(const std::string& model,
                                              const std::string& revision) {
  const ModelSource whole = open(model, revision);
  if (whole.has_adapter())
    reject("from_scratch is set, and {} is an adapter.\nName its base model.", model);
  return open(whole.config_file(), "");
}

void ModelSource::find_base(const std::string& adapter, const std::string& base_model) {
  if (!base_model.empty()) {
    find_files(base_model, "");
    return;
  }
  const Json config = read_config_file(adapter_folder_ / adapter_config_file);
  const auto text = [&](const char* key) {
    return config.value(key, Json()).is_string() ? config[key].get<std::string>() : "";
  };
  const std::string name = text("base_model_name_or_path");
  if (name.empty())
    reject("the adapter {} does not name its base model.\nPass --base_model.", adapter);
  try {
    find_files(name, text("revision"));
  } catch (const InputError& error) {
    reject("the base of the adapter {} cannot be opened: {}\nPass --base_model to use another.",
           adapter, error.what());
  }
}

std::string ModelSource::base_name() const {
  if (!repo_.empty()) return repo_;
  return fs::weakly_canonical(fs::absolute(has_weights_ ? folder_ : config_file_));
}

/// For a .easy file `name` is its base model, whose weights do not matter.
void ModelSource::find_files(const std::string& name, const std::string& revision,
                             bool may_be_adapter) {
  const Path path = name;
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);

  if (may_be_adapter && fs::is_directory(status) && is_adapter(names_in(path))) {
    adapter_folder_ = path;
  } else if (fs::is_directory(status)) {
    folder_ = path;
    config_file_ = path / "config.json";
    const std::vector<std::string> files = names_in(path);
    if (is_adapter(files))
      reject("{} is an adapter, and cannot be a base.\nName a full model.", name);
    has_weights_ = !is_easy() && has_readable_weights(name, files);
    // An adapter names a base without weights by its config.json.
    lacks_weights_ =
        !has_weights_ && (has_adapter() || std::ranges::any_of(files, is_beside_config));
    if (may_be_adapter && has_weights_) check_for_adapter_beside(name);
    if (!has_entry(config_file_) || files.empty()) {
      if (const int64_t step = newest_step_in(path); step > 0) {
        reject("the run in {} has no final model yet.\nName its checkpoint, {}.", name,
               (path / checkpoint_name(step)).string());
      }
      if (has_entry(path / status_file)) {
        reject("the run in {} has saved no model or checkpoint yet.", name);
      }
      reject("{} has no config.json that can be read.\nName a folder that holds a saved model.",
             name);
    }
  } else if (fs::exists(status)) {
    if (path.extension() != ".json") {
      reject("the model {} is a single file.\nName the folder that holds its config.json.", name);
    }
    folder_ = path.has_parent_path() ? path.parent_path() : ".";
    config_file_ = path;
  } else if (names_a_repository(name)) {
    using enum HubModel::Need;
    HubModel hub(name);
    const std::string commit = hub.fetch_small_files(or_main(revision), is_easy() ? config : model);
    if (hub.has_adapter(commit)) {
      if (!may_be_adapter)
        reject("{} is an adapter, and cannot be a base.\nName a full model.", name);
      adapter_folder_ = hub.folder(commit);
      return;
    }
    repo_ = name;
    commit_ = commit;
    folder_ = hub.folder(commit_);
    config_file_ = folder_ / "config.json";
    has_weights_ = true;
  } else {
    no_such_model(name, path);
  }
  if (repo_.empty()) warn_of_revision(name, revision);
}

std::vector<std::string> ModelSource::known_tensor_names() const {
  std::vector<std::string> names;
  if (!has_weights_ || is_easy()) return names;
  if (repo_.empty()) {
    for (const TensorInfo& tensor : WeightReader(folder_).list()) names.push_back(tensor.name);
  } else if (has_entry(folder_ / safetensors::index_file)) {
    for (const auto& [name, shard] : safetensors::read_index(folder_ / safetensors::index_file))
      names.push_back(name);
  }
  return names;
}

void ModelSource::refuse_missing_weights() const {
  if (!lacks_weights_ || has_weights_) return;
  reject(
      "{} has no weights.\nDownload or copy the whole model again, or pass {} {} for random ones.",
      folder_.string(), has_adapter() ? "--base_model" : "--model",
      shell_word(config_file_.string()));
}

void ModelSource::fetch_weights() const {
  if (!repo_.empty() && !is_easy()) HubModel(repo_).fetch_weights(commit_);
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
        "Name the folder that holds the tokenizer's files.",
        tokenizer);
  }
  HubModel hub(tokenizer);
  const std::string commit = hub.fetch_small_files(or_main(revision), HubModel::Need::tokenizer);
  return {hub.folder(commit), commit};
}

}  // namespace weft
