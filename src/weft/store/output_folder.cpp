#include "weft/store/output_folder.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/store/file_names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::array records{"run.yaml", "metrics.jsonl"};
constexpr const char* old_record_prefix = "previous.";

bool is_weights(const std::string& name) {
  return name.ends_with(".safetensors") || name.starts_with("pytorch_model");
}

/// A file that a new model replaces, or that would be mistaken for a part of it.
bool is_replaced(const std::string& name) {
  return name == "config.json" || name == "generation_config.json" || name == template_folder ||
         name == "adapter_config.json" || name == "adapter_model.safetensors" ||
         name == "model.safetensors" || name == "model.safetensors.index.json" ||
         (name.starts_with("model-") && name.ends_with(".safetensors")) ||
         std::ranges::count(tokenizer_files, name) > 0;
}

/// With the weights first.
std::vector<std::string> model_files_in(const Path& folder) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names,
                [](const std::string& name) { return !is_replaced(name) && !is_weights(name); });
  std::ranges::stable_partition(names, is_weights);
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
  refuse_to_overwrite();
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!staged_.empty()) fs::remove_all(staged_, ignored);
  if (lock_ >= 0) close(lock_);
}

void OutputFolder::refuse_to_overwrite() const {
  if (overwrite_) return;
  std::vector<std::string> files = model_files_in(path_);
  // Without a status.json beside them, these are not weft's.
  for (const char* name : records) {
    if (fs::exists(path_ / name) && !fs::exists(path_ / "status.json")) files.emplace_back(name);
  }
  if (files.empty()) return;
  reject(
      "output_dir {} already holds {}.\n"
      "Choose another --output_dir, or pass --overwrite_output_dir to replace it.",
      path_.string(), is_weights(files[0]) ? fmt::format("a model ({})", files[0]) : files[0]);
}

/// Where flock does not work, `publish` still keeps two runs' models apart.
void OutputFolder::lock() {
  lock_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return;
    reject("another run is using output_dir {}. Wait for it, or choose another --output_dir.",
           path_.string());
  }
  for (const std::string& name : names_in(path_)) {
    const bool half_written = name.starts_with(".model.") || name.starts_with(".status.json.");
    if (half_written && name.ends_with(".tmp")) fs::remove_all(path_ / name);
  }
}

void OutputFolder::claim(int64_t bytes) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) {
    reject("cannot create output_dir {}: {}. Choose another --output_dir.", path_.string(),
           error.message());
  }
  lock();
  refuse_to_overwrite();
  const auto free = static_cast<int64_t>(fs::space(path_, error).available);
  if (!error && free < bytes) {
    reject("the model will take {}, and {} has {} free. Make room, or choose another --output_dir.",
           format_bytes(bytes), path_.string(), format_bytes(free));
  }
  if (model_files_in(path_).empty()) return;
  for (const std::string name : records) {
    const Path kept = path_ / (old_record_prefix + name);
    if (fs::exists(path_ / name) && !fs::exists(kept)) fs::rename(path_ / name, kept);
  }
}

const Path& OutputFolder::stage() {
  staged_ = temporary_beside(path_ / "model");
  fs::create_directories(staged_);
  return staged_;
}

void OutputFolder::publish() {
  // From here on the new model is worth keeping, whatever goes wrong, so it is no longer hidden.
  const Path complete = path_ / staged_.stem().string().substr(1);
  fs::rename(std::exchange(staged_, {}), complete);
  std::vector<std::string> old = model_files_in(path_);
  if (!old.empty() && !overwrite_) {
    fail("another model appeared in {} during this run, and was left alone.\nThis run's is in {}.",
         path_.string(), complete.string());
  }
  fs::remove_all(path_ / template_folder);
  for (const std::string& name : names_in(complete)) {
    fs::rename(complete / name, path_ / name);
    std::erase(old, name);
  }
  for (const std::string& name : old) {
    if (is_replaced(name)) fs::remove(path_ / name);
  }
  for (const std::string name : records) fs::remove(path_ / (old_record_prefix + name));
  fs::remove(complete);
  sync_folder(path_);
}

}  // namespace weft
