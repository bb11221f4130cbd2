#include "weft/export/push/upload_copies.h"

#include <sstream>

#include "weft/base/redaction.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/export/push/published_files.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

void hide_folders_in(Json& value) {
  if (value.is_string()) value = without_folder(value);
  if (!value.is_array()) return;
  for (Json& item : value) hide_folders_in(item);
}

/// transformers and PEFT note where a model and its tokenizer's files came from.
std::string config_for_the_hub(const std::string& text) {
  const Json original = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!original.is_object()) return text;
  Json config = original;
  for (const auto& [key, value] : config.items()) {
    if (key.ends_with("name_or_path") || key.ends_with("_file")) hide_folders_in(value);
  }
  return config == original ? text : config.dump(2) + '\n';
}

/// The metrics line of a skipped step or a spike lists its rows by file path.
std::string metrics_for_the_hub(const std::string& text) {
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines, line);)
    result += (line.find("\"rows\"") == std::string::npos ? line : without_folders(line)) + '\n';
  return result;
}

Json state_for_the_hub(Json state) {
  for (const auto& [key, value] : state["settings"].items()) {
    const SettingInfo* info = find_setting(key);
    if (info != nullptr && info->is_path) hide_folders_in(value);
  }
  hide_folders_in(state["origin"]);
  state.erase("working_folder");
  if (state.contains("contest")) {
    Json& evaluated = state["contest"]["checksum"];  // names the reference model
    evaluated = without_folders(evaluated.get<std::string>());
  }
  return state;
}

}  // namespace

UploadCopies::UploadCopies() : scratch_(std::filesystem::temp_directory_path() / "weft-upload") {
  std::filesystem::permissions(scratch_.path(), std::filesystem::perms::owner_all);
}

const Path& UploadCopies::add(const Path& name, const Path& file) {
  Path& sent = files_[name] = std::filesystem::absolute(file);
  const bool is_metrics = name.filename() == metrics_file;
  if (!is_metrics && !name.string().ends_with("config.json")) return sent;
  const std::string text = read_file(file);
  const std::string copy = is_metrics ? metrics_for_the_hub(text) : config_for_the_hub(text);
  if (copy == text) return sent;
  sent = scratch_.path() / name;
  make_folders(sent.parent_path());
  write_file(sent, copy);
  return sent;
}

void UploadCopies::add_model(const Path& folder) {
  for (const std::string& name : published_files(folder)) add(name, folder / name);
}

void UploadCopies::add_checkpoint(const Path& name, const Path& folder) {
  Checkpoint checkpoint = Checkpoint::open(folder);
  for (auto& [file, sum] : checkpoint.files) {
    const Path& sent = add(name / file, folder / file);
    if (sent == scratch_.path() / name / file) sum = FileSum::of(read_file(sent));
  }
  checkpoint.folder = scratch_.path() / name;
  checkpoint.state = state_for_the_hub(checkpoint.state);
  make_folders(checkpoint.folder);
  checkpoint.write_manifest();
  files_[name / manifest_file] = checkpoint.folder / manifest_file;
}

}  // namespace weft
