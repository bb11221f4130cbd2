#include "weft/data/token_file.h"

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

constexpr size_t most_bytes_checked = size_t{256} << 20;
constexpr size_t bytes_between_releases = size_t{32} << 20;

}  // namespace

TokenFile::TokenFile(const Path& path)
    : path_(std::filesystem::absolute(path)),
      descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0 || status.st_size == 0) return;
  const void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) {
    const std::string cause = system_error_text();
    close(descriptor_);
    fail("cannot map {} into memory: {}.\nChoose another --cache_dir.", path.string(), cause);
  }
  bytes_ = {static_cast<const char*>(start), static_cast<size_t>(status.st_size)};
}

TokenFile::~TokenFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

std::shared_ptr<const TokenFile> TokenFile::open(const Path& path) {
  const std::shared_ptr<TokenFile> file(new TokenFile(path));
  std::span<const char> rest = file->bytes_;
  uint64_t summary_bytes = 0;
  if (rest.size() < sizeof summary_bytes) return nullptr;
  std::memcpy(&summary_bytes, rest.last(sizeof summary_bytes).data(), sizeof summary_bytes);
  rest = rest.first(rest.size() - sizeof summary_bytes);
  if (summary_bytes > rest.size()) return nullptr;
  try {
    const Json envelope = from_bytes({rest.last(summary_bytes).data(), summary_bytes});
    const std::string summary = envelope.at("summary");
    if (envelope.at("checksum").get<std::string>() != FileSum::of(summary).checksum) return nullptr;
    file->summary_ = from_bytes(summary);
  } catch (const Json::exception&) {
    return nullptr;
  }
  const size_t words = file->summary_["words"];
  const size_t entries = file->summary_["entries"];
  if (words * sizeof(int32_t) + entries * sizeof(TokenEntry) != rest.size() - summary_bytes) {
    return nullptr;
  }
  file->locate(static_cast<int64_t>(words), static_cast<int64_t>(entries));
  return file->summary_["bytes"].get<std::string>() == file->checksum_of_bytes() ? file : nullptr;
}

std::shared_ptr<const TokenFile> TokenFile::in_memory(std::span<const ExampleView> examples) {
  const std::shared_ptr<TokenFile> file(new TokenFile());
  std::vector<int32_t>& words = file->own_words_;
  int64_t targets = 0;
  for (const ExampleView& example : examples) {
    file->own_entries_.push_back({.begin = std::ssize(words),
                                  .length = static_cast<int32_t>(example.ids.size()),
                                  .targets = static_cast<int32_t>(example.targets()),
                                  .has_own_labels = 1});
    words.insert(words.end(), example.ids.begin(), example.ids.end());
    words.insert(words.end(), example.labels.begin(), example.labels.end());
    targets += example.targets();
  }
  file->words_ = words;
  file->entries_ = file->own_entries_;
  file->summary_ = {{"tokens", words.size() / 2}, {"targets", targets}};
  return file;
}

void TokenFile::locate(int64_t words, int64_t entries) {
  words_ = {reinterpret_cast<const int32_t*>(bytes_.data()), static_cast<size_t>(words)};
  entries_ = {reinterpret_cast<const TokenEntry*>(words_.data() + words),
              static_cast<size_t>(entries)};
}

Path TokenFile::shared_path() const {
  const Path own = fmt::format("/proc/{}/fd/{}", getpid(), descriptor_);
  std::error_code gone;
  return std::filesystem::equivalent(path_, own, gone) ? path_ : own;
}

ExampleView TokenFile::view(const TokenEntry& entry) const {
  const int64_t labels = entry.begin + (entry.has_own_labels != 0 ? entry.length : 0);
  if (entry.begin < 0 || entry.rejected < 0 || entry.rejected > entry.length ||
      entry.field_bytes < 0 ||
      labels > std::ssize(words_) - entry.length - divide_up(entry.field_bytes, sizeof(int32_t))) {
    fail("{} is damaged. Pass --overwrite_cache to tokenize again.", path_.string());
  }
  return {words_.subspan(entry.begin, entry.length), words_.subspan(labels, entry.length),
          entry.rejected};
}

std::string_view TokenFile::field_bytes(const TokenEntry& entry) const {
  return {reinterpret_cast<const char*>(std::to_address(view(entry).labels.end())),
          static_cast<size_t>(entry.field_bytes)};
}

Json TokenFile::fields(const TokenEntry& entry) const {
  return entry.field_bytes > 0 ? from_bytes(field_bytes(entry)) : Json();
}

void TokenFile::release_pages() const {
  madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

std::string TokenFile::checksum_of_bytes() const {
  const size_t size = words_.size_bytes() + entries_.size_bytes();
  if (size > most_bytes_checked) return {};
  Digest digest;
  for (size_t begin = 0; begin < size; begin += bytes_between_releases) {
    digest.add(bytes_.subspan(begin, std::min(bytes_between_releases, size - begin)));
    release_pages();
  }
  return digest.text();
}

Json TokenFile::summarize() const {
  const auto sweep = [&](const auto& visit) {
    size_t bytes = 0;
    for (const TokenEntry& entry : entries_) {
      visit(entry);
      bytes += sizeof entry + entry.length * sizeof(int32_t);
      if (bytes < bytes_between_releases) continue;
      release_pages();
      bytes = 0;
    }
  };
  Digest digest;
  int64_t tokens = 0;
  int64_t targets = 0;
  sweep([&](const TokenEntry& entry) { digest.add(view(entry).ids); });
  sweep([&](const TokenEntry& entry) { digest.add(view(entry).labels); });
  sweep([&](const TokenEntry& entry) {
    const int64_t length = entry.length;
    digest.add(std::span(&length, 1));
    if (entry.rejected > 0) digest.add(std::span(&entry.rejected, 1));
    if (entry.field_bytes > 0) digest.add(std::span(field_bytes(entry)));
    tokens += length;
    targets += entry.targets;
  });
  return {{"words", words_.size()}, {"entries", entries_.size()}, {"tokens", tokens},
          {"targets", targets},     {"digest", digest.text()},    {"bytes", checksum_of_bytes()}};
}

}  // namespace weft
