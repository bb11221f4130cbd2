#include "weft/report/samples.h"

#include <fstream>

#include "weft/weights/file_names.h"

namespace weft {
namespace {

std::string samples_line(int64_t step, const Json& samples) {
  return Json{{"step", step}, {"samples", samples}}.dump(-1, ' ', false,
                                                         Json::error_handler_t::replace) +
         '\n';
}

}  // namespace

void append_samples(const Path& folder, int64_t step, const Json& samples) {
  std::ofstream file(folder / samples_file, std::ios::app);
  if (!(file << samples_line(step, samples) << std::flush)) cannot_write(folder / samples_file);
}

std::map<int64_t, Json> read_samples(const Path& folder) {
  std::map<int64_t, Json> all;
  std::ifstream file(folder / samples_file);
  for (std::string text; std::getline(file, text);) {
    // A killed run may have left half a line.
    const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (line.contains("samples") && line.contains("step")) all[line["step"]] = line["samples"];
  }
  return all;
}

void keep_samples_until(const Path& folder, int64_t step) {
  const std::map<int64_t, Json> all = read_samples(folder);
  if (all.empty()) return;
  std::string kept;
  for (const auto& [own, samples] : all) kept += own <= step ? samples_line(own, samples) : "";
  write_file(folder / samples_file, kept);
}

}  // namespace weft
