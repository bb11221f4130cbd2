// Rank 0 gives each file its full size first, and the ranks open it for writing only. An NFS client
// then sends just the bytes that it wrote, and never a whole page with a neighbour's bytes in it.

#include "weft/checkpoint/parallel_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "weft/checkpoint/partial_crc.h"
#include "weft/mesh/json_messages.h"

namespace weft {
namespace {

void create_file(const Path& path, int64_t bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) cannot_write(path);
  const bool has_size = ftruncate(descriptor, bytes) == 0;
  if (close(descriptor) != 0 || !has_size) cannot_write(path);
}

}  // namespace

bool can_write_in_parallel(const Mesh& mesh, const Path& folder) {
  const int ranks = mesh.shape().ranks();
  if (ranks == 1) return false;
  if (mesh.is_first()) write_file(folder / "trial", std::string(ranks, '-'));
  const Path path = from_rank_zero(mesh, (folder / "trial").string()).get<std::string>();
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  bool works = holds_on_all_ranks(mesh, descriptor >= 0);
  int64_t offset = mesh.place().rank;
  works = works && write_all(descriptor, std::string_view("+"), offset) && fsync(descriptor) == 0;
  if (descriptor >= 0) works &= close(descriptor) == 0;
  works = holds_on_all_ranks(mesh, works);
  if (mesh.is_first()) {
    works = works && read_file(path) == std::string(ranks, '+');
    std::filesystem::remove(path);
  }
  return holds_on_all_ranks(mesh, works);
}

ParallelWriter::ParallelWriter(const Mesh& mesh, const Path& folder, const WeightWriter* writer)
    : mesh_(mesh), writer_(writer) {
  const auto planned = writer != nullptr ? writer->files() : std::vector<WeightWriter::File>();
  Json list;
  for (const auto& [name, header, data_bytes] : planned) {
    sums_[name] = {std::ssize(header) + data_bytes, FileSum::of(header).checksum};
    create_file(folder / name, sums_[name].bytes);
    list.push_back({(folder / name).string(), header.size(), data_bytes});
  }
  for (int64_t offset = 0; const Json& file : from_rank_zero(mesh, list)) {
    files_.push_back({file[0].get<std::string>(), file[1], Range{0, file[2]}.shifted(offset)});
    offset = files_.back().data.end;
  }
  for (size_t index = 0; index < planned.size(); ++index) put(index, 0, planned[index].header);
}

ParallelWriter::~ParallelWriter() {
  if (descriptor_ >= 0) close(descriptor_);
}

void ParallelWriter::close_file() {
  if (descriptor_ < 0) return;
  if (fsync(descriptor_) != 0) cannot_write(files_[open_index_].path);
  // A checkpoint in the page cache would evict the memory-mapped tokens.
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
  if (close(std::exchange(descriptor_, -1)) != 0) cannot_write(files_[open_index_].path);
}

void ParallelWriter::put(size_t index, int64_t position, std::span<const char> bytes) {
  File& file = files_[index];
  if (index != open_index_) close_file();
  open_index_ = index;
  if (descriptor_ < 0) descriptor_ = open(file.path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor_ < 0 || !write_all(descriptor_, bytes, position)) cannot_write(file.path);
  file.crc ^= crc_term(bytes, file.header_bytes + file.data.size() - position);
}

void ParallelWriter::write(int64_t offset, const Tensor& rows) {
  if (!error_.empty() || rows.numel() == 0) return;
  const auto file =
      std::ranges::upper_bound(files_, offset, {}, [](const File& each) { return each.data.end; });
  try {
    put(file - files_.begin(), file->header_bytes + offset - file->data.begin,
        {static_cast<const char*>(rows.const_data_ptr()), rows.nbytes()});
  } catch (const std::runtime_error& error) {
    error_ = error.what();
  }
}

FileSums ParallelWriter::finish(int64_t end) {
  if (writer_ != nullptr) {
    writer_->read_copies([&](const Tensor& rows) {
      write(end, rows);
      end += static_cast<int64_t>(rows.nbytes());
    });
  }
  try {
    if (error_.empty()) close_file();
  } catch (const std::runtime_error& error) {
    error_ = error.what();
  }
  Json own = {{"error", error_}};
  for (const File& file : files_) own["crcs"].push_back(file.crc);
  for (int rank = 0; const Json& result : to_rank_zero(mesh_, own)) {
    if (const std::string error = result["error"]; !error.empty())
      fail("{}{}", rank > 0 ? fmt::format("rank {} ", rank) : "", error);
    for (size_t index = 0; index < files_.size(); ++index) {
      std::optional<uint32_t>& crc = sums_[files_[index].path.filename()].crc32;
      crc = crc.value_or(0) ^ result["crcs"][index].get<uint32_t>();
    }
    ++rank;
  }
  if (writer_ != nullptr) sums_.merge(writer_->write_index());
  return sums_;
}

}  // namespace weft
