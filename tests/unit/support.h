#pragma once

#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "weft/base/error.h"
#include "weft/base/files.h"

namespace weft {

/// An empty folder that is removed with all it holds.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path_); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const Path& path() const { return path_; }

  Path write(const std::string& name, std::string_view bytes) const {
    write_file(path_ / name, bytes);
    return path_ / name;
  }

 private:
  Path path_ = temporary_beside(std::filesystem::temp_directory_path() / "weft-test");
};

/// Matches a function that throws an InputError whose message holds all the parts.
template <typename... Parts>
auto rejects_with(const Parts&... parts) {
  return testing::ThrowsMessage<InputError>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace weft
