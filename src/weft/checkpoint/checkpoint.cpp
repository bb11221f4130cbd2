#include "weft/checkpoint/checkpoint.h"

#include <charconv>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;
constexpr std::string_view name_prefix = "checkpoint-";
constexpr int64_t checksum_block_bytes = 1 << 20;

template <typename... Args>
[[noreturn]] void damaged_checkpoint(const Path& folder, fmt::format_string<Args...> fault,
                                     Args&&... args) {
  throw DamagedCheckpoint(fmt::format("{} is damaged: {}.", folder.string(),
                                      fmt::format(fault, std::forward<Args>(args)...)));
}

/// The manifest's last field is the checksum of all the text before that field.
std::string checksum_of_manifest(std::string_view text) {
  return FileSum::of(text.substr(0, text.rfind("\"checksum\""))).checksum;
}

std::string checksum_of(const InputFile& file, const std::function<void(int64_t)>& on_block) {
  Digest digest;
  std::string block;
  for (int64_t offset = 0, size = file.size(); offset < size; offset += checksum_block_bytes) {
    block.resize(std::min(checksum_block_bytes, size - offset));
    file.read(offset, block);
    digest.add(std::span<const char>(block));
    on_block(std::ssize(block));
  }
  return digest.text();
}

}  // namespace

Checkpoint Checkpoint::open(const Path& folder) {
  if (!fs::is_regular_file(folder / manifest_file))
    damaged_checkpoint(folder, "{} is missing", manifest_file);
  const std::string text = read_file(folder / manifest_file);
  Json manifest = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!manifest.is_object() || manifest["checksum"] != checksum_of_manifest(text)) {
    damaged_checkpoint(folder, "{} is cut short or altered", manifest_file);
  }
  if (manifest["version"] > format_version) {
    reject(
        "{} has version {} of the format, but this weft reads only up to version {}.\nUse a newer "
        "weft.",
        folder.string(), manifest["version"].dump(), format_version);
  }
  Checkpoint checkpoint{folder, manifest["state"]};
  const Json& files = manifest["files"];
  for (const auto& [name, sum] : files.items()) {
    if (!stays_inside(name))
      damaged_checkpoint(folder, "it lists {}, which lies outside it", excerpt(name));
    checkpoint.files[name] = {sum.at("bytes"), sum.at("xxh3")};
  }
  return checkpoint;
}

void Checkpoint::verify(bool with_optimizer) const {
  FileSums wanted = files;
  std::erase_if(wanted, [&](const auto& file) {
    return !with_optimizer && file.first.starts_with(optimizer_folder);
  });
  int64_t total = 0;
  for (const auto& [name, sum] : wanted) {
    if (!fs::is_regular_file(folder / name)) damaged_checkpoint(folder, "{} is missing", name);
    if (const int64_t bytes = InputFile(folder / name).size(); bytes != sum.bytes) {
      damaged_checkpoint(folder, "{} has {} bytes, but should have {}", name, format_count(bytes),
                         format_count(sum.bytes));
    }
    total += sum.bytes;
  }
  log::Activity activity("checking " + folder.string());
  int64_t done = 0;
  const auto show = [&](int64_t bytes) {
    activity.update(
        fmt::format("checking {}: {}%", folder.string(), 100 * (done += bytes) / total));
  };
  for (const auto& [name, sum] : wanted) {
    if (checksum_of(InputFile(folder / name), show) != sum.checksum) {
      damaged_checkpoint(folder, "{} does not match its checksum", name);
    }
  }
}

void Checkpoint::write_manifest() const {
  Json manifest = {{"format", "weft checkpoint"}, {"version", format_version}, {"state", state}};
  for (const auto& [name, sum] : files) {
    manifest["files"][name] = {{"bytes", sum.bytes}, {"xxh3", sum.checksum}};
  }
  const auto text = [&] { return manifest.dump(2, ' ', false, Json::error_handler_t::replace); };
  manifest["checksum"] = "";
  manifest["checksum"] = checksum_of_manifest(text());
  write_file(folder / manifest_file, text() + '\n');
}

std::string checkpoint_name(int64_t step) { return fmt::format("{}{}", name_prefix, step); }

bool CheckpointEntry::is_ours() const {
  return fs::exists(folder / manifest_file) || fs::is_directory(folder / optimizer_folder);
}

std::vector<CheckpointEntry> checkpoints_in(const Path& folder) {
  std::vector<CheckpointEntry> found;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(name_prefix)) continue;
    int64_t step = -1;
    std::from_chars(name.data() + name_prefix.size(), name.data() + name.size(), step);
    if (step >= 0 && name == checkpoint_name(step)) found.push_back({folder / name, step});
  }
  std::ranges::sort(found, std::greater{}, &CheckpointEntry::step);
  return found;
}

}  // namespace weft
