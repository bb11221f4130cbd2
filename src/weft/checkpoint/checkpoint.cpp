#include "weft/checkpoint/checkpoint.h"

#include <charconv>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"
#include "weft/checkpoint/partial_crc.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

/// Version 2 differs only by its CRC-32s, so a checkpoint without any has version 1.
constexpr int format_version = 2;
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

/// Empty if the header's length is damaged.
std::string checksum_of_header(const InputFile& file) {
  constexpr uint64_t most_header_bytes = 100'000'000;
  uint64_t length = 0;
  file.read(0, {reinterpret_cast<char*>(&length), sizeof(length)});
  if (length > std::min<uint64_t>(most_header_bytes, file.size() - sizeof(length))) return {};
  std::string header(sizeof(length) + length, '\0');
  file.read(0, header);
  return FileSum::of(header).checksum;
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
    FileSum& own = checkpoint.files[name];
    own = {sum.at("bytes"), sum.at(sum.contains("crc32") ? "header_xxh3" : "xxh3")};
    if (sum.contains("crc32")) own.crc32 = std::stoul(sum["crc32"].get<std::string>(), nullptr, 16);
  }
  return checkpoint;
}

bool Checkpoint::was_saved_in_parallel() const {
  return std::ranges::any_of(files, [](const auto& file) { return file.second.crc32.has_value(); });
}

void Checkpoint::verify(Verify extent) const {
  FileSums wanted = files;
  std::erase_if(wanted, [&](const auto& file) {
    return extent == Verify::without_optimizer && file.first.starts_with(optimizer_folder);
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
    const InputFile file(folder / name);
    const bool matches = !sum.crc32 ? checksum_of(file, show) == sum.checksum
                         : extent == Verify::before_loading
                             ? checksum_of_header(file) == sum.checksum
                             : crc_term(file, {0, sum.bytes}, show) == sum.crc32;
    if (!matches) damaged_checkpoint(folder, "{} does not match its checksum", name);
  }
}

void Checkpoint::write_manifest() const {
  Json manifest = {{"format", format_name},
                   {"version", was_saved_in_parallel() ? format_version : 1},
                   {"state", state}};
  for (const auto& [name, sum] : files) {
    Json& entry = manifest["files"][name];
    entry = {{"bytes", sum.bytes}, {sum.crc32 ? "header_xxh3" : "xxh3", sum.checksum}};
    if (sum.crc32) entry["crc32"] = fmt::format("{:08x}", *sum.crc32);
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
