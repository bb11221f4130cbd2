// A model is several files, and no file system replaces several files atomically. A folder without
// a config does not load as a model, so the old config is removed first and the new one is added
// last. Meanwhile the new model is kept in a hidden folder whose name records the current stage, so
// that the next run can finish an interrupted replacement.

#include "weft/checkpoint/output_folder.h"

#include <algorithm>
#include <fnmatch.h>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::array records{settings_file, metrics_file, model_record_file};
constexpr const char* old_record_prefix = "previous.";
constexpr const char* config_file = "config.json";
constexpr const char* before_removing_the_old = ".model.ready";
constexpr const char* before_moving_the_new = ".model.moving";

bool is_config(const std::string& name) {
  return name == config_file || name == adapter_config_file;
}

bool is_weights(const std::string& name) {
  return name.ends_with(".safetensors") || name.starts_with("pytorch_model");
}

bool is_half_written(const std::string& name) {
  constexpr const char* ours =
      ".@(model|checkpoint-*|status.json|run.yaml|metrics.jsonl|report.html).*.tmp";
  return fnmatch(ours, name.c_str(), FNM_EXTMATCH) == 0;
}

std::vector<std::string> replaced_in(const Path& folder) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names, std::not_fn(is_part_of_a_model));
  return names;
}

/// If so, a single rename replaces the model, as when a run is extended.
bool differ_in_one_file(const Path& first, const Path& second) {
  const std::vector<std::string> names = replaced_in(first);
  return names == replaced_in(second) && std::ranges::all_of(names, [&](const std::string& name) {
           return name == "model.safetensors" || name == adapter_weights_file ||
                  name == model_record_file ||
                  (!is_weights(name) && fs::is_regular_file(first / name) &&
                   read_file(first / name) == read_file(second / name));
         });
}

}  // namespace

bool is_part_of_a_model(const std::string& name) {
  return is_config(name) || name == model_record_file || name == "generation_config.json" ||
         name == template_folder || name == config_changes_file || name == adapter_weights_file ||
         name == "model.safetensors" || name == "model.safetensors.index.json" ||
         (name.starts_with("model-") && name.ends_with(".safetensors")) ||
         std::ranges::count(tokenizer_files, name) > 0 ||
         std::ranges::count(processor_files, name) > 0;
}

OutputFolder::OutputFolder(Path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::exists(path_ / manifest_file, ignored)) {
    reject("output_dir {} is a checkpoint. Choose another --output_dir.", path_.string());
  }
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
}

bool OutputFolder::holds_run() const { return fs::exists(path_ / status_file); }

std::vector<std::string> OutputFolder::model_files() const {
  std::vector<std::string> names = names_in(path_);
  std::erase_if(names, [](const std::string& name) {
    return !is_part_of_a_model(name) && !is_weights(name);
  });
  std::ranges::stable_partition(names, is_weights);
  return names;
}

void OutputFolder::refuse_to_overwrite() const {
  std::vector<std::string> files = model_files();
  for (const char* name : records) {
    if (fs::exists(path_ / name) && !holds_run()) files.emplace_back(name);
  }
  if (files.empty()) return;
  reject(
      "output_dir {} already holds {}.\n"
      "Choose another --output_dir, or pass --overwrite_output_dir to replace it.",
      path_.string(), is_weights(files[0]) ? fmt::format("a model ({})", files[0]) : files[0]);
}

void OutputFolder::lock_if_present() {
  if (lock_ || !fs::exists(path_)) return;
  lock_ = std::make_unique<FolderLock>(path_);
  for (const std::string& name : names_in(path_)) {
    if (is_half_written(name)) fs::remove_all(path_ / name);
  }
  finish_publishing();
}

void OutputFolder::claim() {
  if (lock_) return;
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) {
    reject("cannot create output_dir {}: {}. Choose another --output_dir.", path_.string(),
           error.message());
  }
  lock_if_present();
  if (holds_run()) {
    reject("another run has used output_dir {} since this one started. Run the command again.",
           path_.string());
  }
}

void OutputFolder::check_claim() const {
  if (lock_) lock_->check();
}

int64_t OutputFolder::free_bytes() const { return free_bytes_in(path_); }

Path OutputFolder::move_aside(const std::vector<std::string>& names) const {
  Path aside;
  for (int number = 1; aside.empty() || fs::exists(aside); ++number) {
    aside = path_ / fmt::format("superseded-{}", number);
  }
  make_folders(aside);
  for (const std::string& name : names) move_path(path_ / name, aside / name);
  sync_folder(aside);
  sync_folder(path_);
  return aside;
}

void OutputFolder::keep_old_records() const {
  if (model_files().empty()) return;
  for (const std::string name : records) {
    const Path kept = path_ / (old_record_prefix + name);
    if (fs::exists(path_ / name) && !fs::exists(kept)) move_path(path_ / name, kept);
  }
}

void OutputFolder::publish(const StagedFolder& staged, bool may_replace) const {
  check_claim();
  if (!may_replace && !model_files().empty()) {
    const Path beside = path_ / staged.path().stem().string().substr(1);
    staged.commit(beside);
    fail("another model appeared in {} meanwhile, and was left alone.\nThe new one is in {}.",
         path_.string(), beside.string());
  }
  const bool in_one_step = differ_in_one_file(path_, staged.path());
  staged.commit(path_ / (in_one_step ? before_moving_the_new : before_removing_the_old));
  finish_publishing();
}

void OutputFolder::finish_publishing() const {
  const Path moving = path_ / before_moving_the_new;
  if (fs::exists(path_ / before_removing_the_old)) {
    for (const char* name : {config_file, adapter_config_file}) fs::remove(path_ / name);
    for (const std::string& name : replaced_in(path_)) fs::remove_all(path_ / name);
    move_path(path_ / before_removing_the_old, moving);
  }
  if (!fs::exists(moving)) return;
  std::vector<std::string> names = names_in(moving);
  std::ranges::stable_partition(names, std::not_fn(is_config));
  for (const std::string& name : names) {
    if (is_config(name)) sync_folder(path_);
    move_path(moving / name, path_ / name);
  }
  for (const std::string name : records) fs::remove(path_ / (old_record_prefix + name));
  fs::remove(moving);
  sync_folder(path_);
}

}  // namespace weft
