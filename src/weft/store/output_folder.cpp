#include "weft/store/output_folder.h"

#include <algorithm>
#include <unistd.h>
#include <vector>

#include "weft/base/error.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// A file that a new model replaces, or that would be mistaken for a part of it.
bool is_replaced(const std::string& name) {
  return name == "config.json" || name == "generation_config.json" || name == "model.safetensors" ||
         name == "model.safetensors.index.json" ||
         (name.starts_with("model-") && name.ends_with(".safetensors")) ||
         std::ranges::count(tokenizer_files, name) > 0;
}

/// Sorted, so that config.json comes early in a message.
std::vector<std::string> model_files_in(const Path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    if (is_replaced(name) || name.ends_with(".safetensors") || name.starts_with("pytorch_model")) {
      names.push_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

OutputFolder::OutputFolder(Path path, bool overwrite)
    : path_(std::move(path)), overwrite_(overwrite) {
  std::error_code ignored;
  Path existing = fs::absolute(path_);
  while (!fs::exists(existing, ignored)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) {
    reject("output_dir {}: {} is a file. Choose another --output_dir.", path_.string(),
           existing.string());
  }
  if (access(existing.c_str(), W_OK | X_OK) != 0) {
    reject("output_dir {}: cannot write in {}: {}. Choose another --output_dir.", path_.string(),
           existing.string(), system_error_text());
  }
  if (const auto files = model_files_in(path_); !files.empty() && !overwrite_) {
    reject(
        "output_dir {} already holds a model ({}).\n"
        "Choose another --output_dir, or pass --overwrite_output_dir to replace it.",
        path_.string(), files.front());
  }
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!staged_.empty()) fs::remove_all(staged_, ignored);
}

void OutputFolder::create() const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) {
    reject("cannot create output_dir {}: {}. Choose another --output_dir.", path_.string(),
           error.message());
  }
}

const Path& OutputFolder::stage() {
  staged_ = temporary_beside(path_ / "model");
  fs::create_directories(staged_);
  return staged_;
}

void OutputFolder::publish() {
  // From here on the staged model is worth keeping, whatever goes wrong.
  const Path staged = std::exchange(staged_, {});
  std::vector<std::string> old = model_files_in(path_);
  if (!old.empty() && !overwrite_) {
    const Path kept = path_ / staged.stem().string().substr(1);
    fs::rename(staged, kept);
    fail("another model appeared in {} during this run, and was left alone.\nThis run's is in {}.",
         path_.string(), kept.string());
  }
  for (const std::string& name : model_files_in(staged)) {
    fs::rename(staged / name, path_ / name);
    std::erase(old, name);
  }
  for (const std::string& name : old) {
    if (is_replaced(name)) fs::remove(path_ / name);
  }
  fs::remove(staged);
  sync_folder(path_);
}

}  // namespace weft
