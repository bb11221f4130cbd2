#include "weft/data/prompt_file.h"

namespace weft {

PromptFile::PromptFile(const Path& folder) : path_(temporary_beside(folder / "prompts")) {
  file_.open(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  if (!file_) cannot_write(path_);
  std::filesystem::remove(path_);  // Nothing is left behind, however the process ends.
}

void PromptFile::add(const Prompt& prompt) {
  const std::string bytes = to_bytes(Json::array({prompt.row, prompt.ids, prompt.fields()}));
  file_ << bytes.size() << ' ' << bytes;
  if (!file_) cannot_write(path_);
  ++size_;
  tokens_ += std::ssize(prompt.ids);
  longest_ = std::max(longest_, std::ssize(prompt.ids));
  digest_ = digest_.fold(bytes);
}

void PromptFile::rewind() {
  if (!file_.flush() || !file_.seekg(0)) cannot_write(path_);
  read_ = 0;
}

std::optional<Prompt> PromptFile::next() {
  if (read_ == size_) return std::nullopt;
  ++read_;
  int64_t size = 0;
  (file_ >> size).ignore();
  std::string bytes(size, '\0');
  if (!file_.read(bytes.data(), size))
    fail("cannot read {}: {}.", path_.string(), system_error_text());
  const Json stored = from_bytes(bytes);
  return Prompt::from_fields(stored[0], stored[1], stored[2]);
}

}  // namespace weft
