#include <cstdlib>
#include <dlfcn.h>
#include <unistd.h>

#include "weft/data/sources/formats.h"

namespace weft::sources {
namespace {

using Entry = decltype(&weft_open_columnar);

/// The module is installed next to libweft.so, except in a minimal build, and is never unloaded.
Entry load_module(const std::string& file_name, Columnar format) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&load_module), &library);
  const Path path = Path(library.dli_fname).replace_filename("libweft_arrow.so");
  if (!std::filesystem::exists(path)) {
    reject(
        "{} is {} file, and this minimal build of weft lacks the reader of Parquet and Arrow.\n"
        "Convert the file to JSONL, or install the full wheel, which is built without --minimal.",
        file_name, format == Columnar::parquet ? "a Parquet" : "an Arrow");
  }
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "weft_open_columnar") : nullptr;
  if (entry == nullptr) {
    fail("cannot load the reader of Parquet and Arrow: {}.\nBuild weft again.", dlerror());
  }
  return reinterpret_cast<Entry>(entry);
}

/// The file is unlinked at once, so its space is freed when the last reader closes it, however the
/// program ends.
class TemporaryCopy {
 public:
  TemporaryCopy() : name_(std::filesystem::temp_directory_path() / "weft-XXXXXX") {
    descriptor_ = mkstemp(name_.data());
    if (descriptor_ < 0) cannot_write(name_);
    unlink(name_.c_str());
  }
  ~TemporaryCopy() { close(descriptor_); }
  TemporaryCopy(const TemporaryCopy&) = delete;
  TemporaryCopy& operator=(const TemporaryCopy&) = delete;

  Path fill(Input& input) const {
    int64_t written = 0;
    for (std::string_view bytes = input.ahead(); !bytes.empty(); bytes = input.ahead()) {
      if (!write_all(descriptor_, bytes, written)) cannot_write(name_);
      input.skip(bytes.size());
    }
    return fmt::format("/proc/self/fd/{}", descriptor_);
  }

 private:
  std::string name_;
  int descriptor_;
};

}  // namespace

std::unique_ptr<RowSource> open_columnar(Input input, const std::optional<Path>& file,
                                         Columnar format) {
  static const Entry open = load_module(input.name(), format);
  std::optional<TemporaryCopy> copy;
  std::unique_ptr<RowSource> rows;
  open(file ? *file : copy.emplace().fill(input), input.name(), format, rows);
  return rows;
}

}  // namespace weft::sources
