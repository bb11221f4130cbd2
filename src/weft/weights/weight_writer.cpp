#include "weft/weights/weight_writer.h"

#include <set>

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/mesh/layout.h"
#include "weft/weights/file_names.h"

namespace weft {

WeightWriter::WeightWriter(const Path& folder, std::vector<TensorInfo> tensors,
                           int64_t max_shard_bytes, CopiedTensors copied)
    : folder_(folder), tensors_(std::move(tensors)), copied_(std::move(copied)) {
  tensors_.insert(tensors_.end(), copied_.tensors.begin(), copied_.tensors.end());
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
  make_folders(folder_);
}

WeightWriter WeightWriter::of_adapter(const Path& folder, std::vector<TensorInfo> tensors,
                                      safetensors::Metadata metadata) {
  WeightWriter writer(folder, std::move(tensors), INT64_MAX);
  writer.shards_.front().name = adapter_weights_file;
  writer.metadata_ = std::move(metadata);
  return writer;
}

void WeightWriter::start_shard() {
  const auto& [name, range] = shards_[shards_written_];
  file_ = std::make_unique<AtomicFile>(folder_ / name, AtomicFile::Mode::direct);
  digest_ = Digest();
  append(safetensors::header(std::span(tensors_).subspan(range.begin, range.size()), metadata_));
}

void WeightWriter::append(std::string_view bytes) {
  file_->write(bytes);
  digest_.add(std::span(bytes));
  sums_[shards_[shards_written_].name].bytes += std::ssize(bytes);
}

void WeightWriter::write(const Tensor& rows) {
  if (tensors_written_ == std::ssize(tensors_)) fail("more tensors were written than listed.");
  const TensorInfo& info = tensors_[tensors_written_];
  const int64_t values = c10::multiply_integers(info.shape);
  values_written_ += rows.numel();
  const bool is_of_stack =
      info.shape.size() == 3 && rows.dim() == 2 && rows.size(1) == info.shape[2];
  if ((rows.dim() != std::ssize(info.shape) && !is_of_stack) || values_written_ > values) {
    fail("tensor {} was listed as [{}], and written as [{}].", info.name,
         fmt::join(info.shape, ", "), fmt::join(rows.sizes(), ", "));
  }
  if (!file_) start_shard();
  const Tensor converted = rows.detach().to(at::kCPU, info.dtype).contiguous();
  append({static_cast<const char*>(converted.const_data_ptr()), converted.nbytes()});
  if (values_written_ < values) return;

  values_written_ = 0;
  if (++tensors_written_ == shards_[shards_written_].tensors.end) {
    file_->commit();
    file_.reset();
    sums_[shards_[shards_written_++].name].checksum = digest_.text();
  }
}

std::vector<WeightWriter::File> WeightWriter::files() const {
  std::vector<File> all;
  for (const auto& [name, range] : shards_) {
    const auto tensors = std::span(tensors_).subspan(range.begin, range.size());
    all.push_back({name, safetensors::header(tensors, metadata_), 0});
    for (const TensorInfo& tensor : tensors)
      all.back().data_bytes += safetensors::byte_count(tensor);
  }
  return all;
}

void WeightWriter::read_copies(const std::function<void(const Tensor&)>& visit) const {
  for (const auto& [name, dtype, shape] : copied_.tensors) {
    const bool is_tiny = c10::multiply_integers(shape) <= 1;
    for (const Box& box : is_tiny ? std::vector<Box>(1, whole_box(shape)) : row_blocks(shape)) {
      const Tensor rows = at::zeros(shape_of(box), dtype);
      if (const auto stored = copied_.stored_rows.find(name); stored != copied_.stored_rows.end()) {
        const Range part = box.front().overlap({0, stored->second});
        if (!part.empty()) copied_.reader->read_rows(name, part, rows_of(rows, {0, part.size()}));
      } else {
        copied_.reader->read_rows(name, box.empty() ? Range{0, 1} : box.front(), rows);
      }
      visit(rows);
    }
  }
}

FileSums WeightWriter::write_index() const {
  if (shards_.size() == 1) return {};
  safetensors::Index index;
  int64_t total_bytes = 0;
  for (const auto& [name, range] : shards_) {
    for (const TensorInfo& tensor : std::span(tensors_).subspan(range.begin, range.size())) {
      index[tensor.name] = name;
      total_bytes += safetensors::byte_count(tensor);
    }
  }
  const Path path = folder_ / safetensors::index_file;
  safetensors::write_index(path, index, total_bytes);
  return {{safetensors::index_file, FileSum::of(read_file(path))}};
}

FileSums WeightWriter::finish() {
  if (tensors_written_ + copied_.tensors.size() == tensors_.size())
    read_copies([this](const Tensor& rows) { write(rows); });
  if (tensors_written_ < std::ssize(tensors_)) {
    fail("tensor {} was listed, and never written.", tensors_[tensors_written_].name);
  }
  sums_.merge(write_index());
  return sums_;
}

}  // namespace weft
