#include "weft/hub/partial_blob.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <fcntl.h>
#include <memory>
#include <unistd.h>

#include <openssl/evp.h>

#include "weft/base/error.h"
#include "weft/hub/names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view our_mark = ".weft";
constexpr std::string_view unfinished = ".incomplete";

[[noreturn]] void cannot_cache(const Path& path) {
  fail("cannot write {}: {}.\nMake room there, or set HF_HOME to a folder that you can write to.",
       path.string(), system_error_text());
}

void for_each_block(const Path& path, const auto& take) {
  constexpr int64_t block_bytes = 1 << 20;
  const InputFile file(path);
  std::string block;
  for (int64_t at = 0, size = file.size(); at < size; at += block_bytes) {
    block.resize(std::min(block_bytes, size - at));
    file.read(at, block);
    take(block);
  }
}

std::string digest(const EVP_MD* algorithm, std::string_view prefix, const Path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  if (!state || EVP_DigestInit(state.get(), algorithm) != 1) fail("OpenSSL cannot hash files.");
  const auto add = [&](std::string_view bytes) {
    EVP_DigestUpdate(state.get(), bytes.data(), bytes.size());
  };
  add(prefix);
  for_each_block(path, add);

  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal(state.get(), bytes.data(), &size);
  std::string hex;
  for (const unsigned char byte : std::span(bytes).first(size)) hex += fmt::format("{:02x}", byte);
  return hex;
}

bool is_abandoned(const Path& file) {
  std::error_code gone;
  const auto written = fs::last_write_time(file, gone);
  return !gone && fs::file_time_type::clock::now() - written > std::chrono::minutes(10);
}

}  // namespace

PartialBlob::PartialBlob(Path blob) : blob_(std::move(blob)) {
  const Path unique = temporary_beside(blob_).stem().extension();
  path_ = fmt::format("{}{}{}{}", blob_.string(), unique.string(), our_mark, unfinished);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) cannot_cache(path_);
}

PartialBlob::~PartialBlob() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

void PartialBlob::resume() {
  const std::vector<Path> copies = partial_copies(blob_);
  const auto longest = std::ranges::max_element(copies, {}, size_or_zero);
  if (longest == copies.end() || *longest == path_) return;
  try {
    for_each_block(*longest, [&](std::string_view bytes) { append(bytes); });
  } catch (const InputError&) {
    return;  // Its owner has removed or truncated it, or we may not read it.
  } catch (const std::runtime_error&) {
    clear();  // Half a copy is of no use, and the disk is probably full.
    throw;
  }
  for (const Path& copy : copies) {
    if (copy != path_ && is_abandoned(copy)) unlink(copy.c_str());
  }
}

void PartialBlob::append(std::string_view bytes) {
  if (!write_all(descriptor_, bytes, size_)) cannot_cache(path_);
}

void PartialBlob::clear() {
  if (ftruncate(descriptor_, 0) != 0) cannot_cache(path_);
  size_ = 0;
}

bool PartialBlob::matches_etag() const {
  const std::string etag = blob_.filename();
  if (is_hex(etag, 64)) return digest(EVP_sha256(), "", path_) == etag;
  if (is_hex(etag, 40))
    return digest(EVP_sha1(), fmt::format("blob {}", size_) + '\0', path_) == etag;
  return true;
}

void PartialBlob::commit(const Path& destination) {
  if (fsync(descriptor_) != 0 || rename(path_.c_str(), destination.c_str()) != 0) {
    cannot_cache(destination);
  }
  sync_folder(destination.parent_path());
  for (const Path& copy : partial_copies(blob_)) {
    // Another weft process recovers from losing its file by using ours. huggingface_hub would fail.
    if (copy.stem().extension() == our_mark || is_abandoned(copy)) unlink(copy.c_str());
  }
}

std::vector<Path> partial_copies(const Path& blob) {
  const std::string prefix = blob.filename().string() + '.';
  std::vector<Path> copies;
  for (const auto& item : fs::directory_iterator(blob.parent_path())) {
    const std::string name = item.path().filename();
    if (name.starts_with(prefix) && name.ends_with(unfinished)) copies.push_back(item.path());
  }
  return copies;
}

int64_t size_or_zero(const Path& file) {
  std::error_code gone;
  const auto size = fs::file_size(file, gone);
  return gone ? 0 : static_cast<int64_t>(size);
}

}  // namespace weft
