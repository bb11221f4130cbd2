#include "weft/store/weight_files.h"

#include <algorithm>
#include <fnmatch.h>
#include <set>

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/store/paths.h"
#include "weft/store/safetensors.h"

namespace weft {
namespace {

/// How many values change type or device at a time.
constexpr int64_t chunk_elements = 1 << 19;

std::span<char> bytes_of(const Tensor& tensor) {
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

int64_t chunk_at(int64_t start, const Tensor& flat) {
  return std::min(chunk_elements, flat.numel() - start);
}

}  // namespace

WeightReader::WeightReader(const Path& folder) : folder_(folder) {
  // Where both exist, transformers too takes the single file.
  if (has_entry(folder / safetensors::single_file)) {
    const auto file = std::make_shared<const InputFile>(folder / safetensors::single_file);
    for (const auto& [info, bytes] : safetensors::read_header(*file)) {
      entries_[info.name] = {info, bytes.begin, file};
    }
    if (entries_.empty()) {
      reject("{} holds no tensors.\nSave or download the model again.", file->path().string());
    }
  } else if (has_entry(folder / safetensors::index_file)) {
    add_shards(folder / safetensors::index_file);
  } else {
    reject("{} has no weights: neither {} nor {} is there.\nName a folder that holds one of them.",
           folder.string(), safetensors::single_file, safetensors::index_file);
  }
}

void WeightReader::add_shards(const Path& index_file) {
  const safetensors::Index index = safetensors::read_index(index_file);
  std::set<std::string> shards;
  for (const auto& [name, shard] : index) shards.insert(shard);

  for (const std::string& shard : shards) {
    if (!has_entry(folder_ / shard)) {
      reject("{} is missing, though {} names it.\nDownload or copy the whole model again.",
             (folder_ / shard).string(), safetensors::index_file);
    }
    const auto file = std::make_shared<const InputFile>(folder_ / shard);
    for (const auto& [info, bytes] : safetensors::read_header(*file)) {
      const auto listed = index.find(info.name);
      const bool belongs_elsewhere = listed != index.end() && listed->second != shard;
      if (!belongs_elsewhere) entries_[info.name] = {info, bytes.begin, file};
    }
  }
  for (const auto& [name, shard] : index) {
    if (entries_.contains(name)) continue;
    reject("{} lacks tensor {:?}, which {} places there.\nDownload or copy the whole model again.",
           (folder_ / shard).string(), name, safetensors::index_file);
  }
}

const WeightReader::Entry& WeightReader::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    reject("the weights in {} lack tensor {:?}.\nCheck that config.json belongs to them.",
           folder_.string(), name);
  }
  return found->second;
}

std::vector<TensorInfo> WeightReader::list() const {
  std::vector<TensorInfo> tensors;
  tensors.reserve(entries_.size());
  for (const auto& [name, stored] : entries_) tensors.push_back(stored.info);
  return tensors;
}

const Path& WeightReader::file_of(const std::string& name) const {
  return entry(name).file->path();
}

void WeightReader::read_rows(const std::string& name, Range rows, const Tensor& destination) const {
  const auto& [info, offset, file] = entry(name);
  if (!c10::isFloatingType(info.dtype)) {
    reject(
        "{}: tensor {:?} has type {}, and a weight must have a float type.\n"
        "Use an unquantized model.",
        file->path().string(), name, safetensors::type_name(info.dtype));
  }
  const bool scalar = info.shape.empty();
  const int64_t row_count = scalar ? 1 : info.shape.front();
  const int64_t row_size =
      c10::multiply_integers(at::IntArrayRef(info.shape).slice(scalar ? 0 : 1));
  if (rows.begin < 0 || rows.size() < 0 || rows.end > row_count || !destination.is_contiguous() ||
      destination.numel() != rows.size() * row_size) {
    fail("cannot read rows {} to {} of {} [{}] into {} values, which must be contiguous.",
         rows.begin, rows.end, name, fmt::join(info.shape, ", "), destination.numel());
  }

  const auto element_bytes = static_cast<int64_t>(c10::elementSize(info.dtype));
  const int64_t first_byte = offset + rows.begin * row_size * element_bytes;
  const Tensor flat = destination.detach().view(-1);
  if (flat.is_cpu() && flat.scalar_type() == info.dtype) {
    file->read(first_byte, bytes_of(flat));
    return;
  }
  const Tensor buffer = at::empty({chunk_at(0, flat)}, info.dtype);
  for (int64_t start = 0; start < flat.numel(); start += chunk_elements) {
    const Tensor chunk = buffer.narrow(0, 0, chunk_at(start, flat));
    file->read(first_byte + start * element_bytes, bytes_of(chunk));
    flat.narrow(0, start, chunk.numel()).copy_(chunk);
  }
}

WeightWriter::WeightWriter(const Path& folder, std::vector<TensorInfo> tensors,
                           int64_t max_shard_bytes)
    : folder_(folder), tensors_(std::move(tensors)) {
  if (tensors_.empty()) fail("there are no weights to write to {}.", folder.string());
  std::set<std::string_view> names;
  int64_t shard_bytes = 0;
  for (int64_t index = 0; index < std::ssize(tensors_); ++index) {
    const TensorInfo& tensor = tensors_[index];
    if (!names.insert(tensor.name).second) fail("tensor {} is listed twice.", tensor.name);
    const int64_t bytes = safetensors::byte_count(tensor);
    if (shards_.empty() || (shard_bytes > 0 && shard_bytes + bytes > max_shard_bytes)) {
      shards_.push_back({safetensors::single_file, {index, index}});
      shard_bytes = 0;
    }
    ++shards_.back().tensors.end;
    shard_bytes += bytes;
  }
  for (size_t index = 0; shards_.size() > 1 && index < shards_.size(); ++index) {
    shards_[index].name =
        fmt::format("model-{:05}-of-{:05}.safetensors", index + 1, shards_.size());
  }
  std::filesystem::create_directories(folder_);
}

void WeightWriter::start_shard() {
  const auto& [name, range] = shards_[shards_written_];
  file_ = std::make_unique<AtomicFile>(folder_ / name);
  file_->write(safetensors::header(std::span(tensors_).subspan(range.begin, range.size())));
}

void WeightWriter::write(const Tensor& tensor) {
  if (tensors_written_ == std::ssize(tensors_)) fail("more tensors were written than listed.");
  const TensorInfo& info = tensors_[tensors_written_];
  if (tensor.sizes() != at::IntArrayRef(info.shape)) {
    fail("tensor {} was listed as [{}], and written as [{}].", info.name,
         fmt::join(info.shape, ", "), fmt::join(tensor.sizes(), ", "));
  }
  if (!file_) start_shard();

  const Tensor flat = tensor.detach().reshape(-1);
  const Tensor buffer = at::empty({chunk_at(0, flat)}, info.dtype);
  for (int64_t start = 0; start < flat.numel(); start += chunk_elements) {
    const Tensor chunk = buffer.narrow(0, 0, chunk_at(start, flat));
    const std::span bytes = bytes_of(chunk.copy_(flat.narrow(0, start, chunk.numel())));
    file_->write({bytes.data(), bytes.size()});
  }

  if (++tensors_written_ == shards_[shards_written_].tensors.end) {
    file_->commit();
    file_.reset();
    ++shards_written_;
  }
}

void WeightWriter::finish() {
  if (tensors_written_ < std::ssize(tensors_)) {
    fail("tensor {} was listed, and never written.", tensors_[tensors_written_].name);
  }
  if (shards_.size() > 1) {
    safetensors::Index index;
    int64_t total_bytes = 0;
    for (const auto& [name, range] : shards_) {
      for (const TensorInfo& tensor : std::span(tensors_).subspan(range.begin, range.size())) {
        index[tensor.name] = name;
        total_bytes += safetensors::byte_count(tensor);
      }
    }
    safetensors::write_index(folder_ / safetensors::index_file, index, total_bytes);
  }
  remove_older_weights();
}

/// Weights that were sharded in another way would be read in place of the new ones.
void WeightWriter::remove_older_weights() const {
  std::filesystem::remove(
      folder_ / (shards_.size() > 1 ? safetensors::single_file : safetensors::index_file));
  for (const auto& item : std::filesystem::directory_iterator(folder_)) {
    const std::string name = item.path().filename();
    const bool is_shard = fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name.c_str(), 0) == 0;
    if (is_shard && std::ranges::count(shards_, name, &Shard::name) == 0) {
      std::filesystem::remove(item.path());
    }
  }
}

}  // namespace weft
