#include "weft/weights/weight_reader.h"

#include <algorithm>
#include <set>

#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/paths.h"
#include "weft/weights/easy_file.h"
#include "weft/weights/safetensors.h"
#include "weft/weights/torch_file.h"
#include "weft/weights/weight_formats.h"

namespace weft {
namespace {

std::vector<FileTensor> tensors_in(const Path& path, bool is_pickled) {
  const auto file = std::make_shared<const InputFile>(path);
  if (is_pickled) return torch_file::read_tensors(file);
  std::vector<FileTensor> tensors;
  for (const auto& [info, bytes] : safetensors::read_header(*file)) {
    tensors.push_back({info, file, {bytes}});
  }
  return tensors;
}

}  // namespace

WeightReader::WeightReader(const Path& path) : path_(path) {
  if (is_easy_file(path)) {
    entries_ = read_easy_file(path).arrays;
  } else {
    add_folder();
  }
}

WeightReader::WeightReader(Path path, const std::vector<FileTensor>& tensors)
    : path_(std::move(path)) {
  for (const FileTensor& tensor : tensors) entries_.emplace(tensor.info.name, tensor);
}

void WeightReader::add_folder() {
  const bool of_adapter = is_adapter(names_in(path_));
  const auto entries =
      of_adapter ? std::span<const WeightsEntry>(adapter_entries) : weights_entries;
  const auto found = std::ranges::find_if(
      entries, [&](const WeightsEntry& each) { return has_entry(path_ / each.file); });
  if (found == entries.end()) {
    reject(
        "{} has no weights: no {} or pytorch_model.bin is there, nor an index of shards.\n"
        "Name a folder that holds one of them.",
        path_.string(), safetensors::single_file);
  }
  if (found->is_index) {
    add_shards(*found);
    return;
  }
  const Path file = path_ / found->file;
  for (const FileTensor& tensor : tensors_in(file, found->is_pickled)) {
    entries_[tensor.info.name] = tensor;
  }
  if (entries_.empty()) {
    reject("{} holds no tensors.\nSave or download the model again.", file.string());
  }
}

void WeightReader::add_shards(const WeightsEntry& index_entry) {
  const safetensors::Index index = safetensors::read_index(path_ / index_entry.file);
  std::set<std::string> shards;
  for (const auto& [name, shard] : index) shards.insert(shard);

  for (const std::string& shard : shards) {
    if (!has_entry(path_ / shard)) {
      reject("{} is missing, though {} names it.\nDownload or copy the whole model again.",
             (path_ / shard).string(), index_entry.file);
    }
    for (const FileTensor& tensor : tensors_in(path_ / shard, index_entry.is_pickled)) {
      const auto listed = index.find(tensor.info.name);
      const bool belongs_elsewhere = listed != index.end() && listed->second != shard;
      if (!belongs_elsewhere) entries_[tensor.info.name] = tensor;
    }
  }
  for (const auto& [name, shard] : index) {
    if (entries_.contains(name)) continue;
    reject("{} lacks tensor {:?}, which {} places there.\nDownload or copy the whole model again.",
           (path_ / shard).string(), name, index_entry.file);
  }
}

const FileTensor& WeightReader::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    reject("the weights in {} lack tensor {:?}.\nCheck that config.json belongs to them.",
           path_.string(), name);
  }
  return found->second;
}

void WeightReader::join_quantized(const Quantization& quantization, bool transposed_linears) {
  quantized_ = take_quantized(entries_, quantization, transposed_linears);
}

const QuantizedTensor* WeightReader::quantized(const std::string& name) const {
  const auto found = quantized_.find(name);
  return found != quantized_.end() ? &found->second : nullptr;
}

TensorInfo WeightReader::add_part(const std::string& name, const std::string& stack, int64_t expert,
                                  Range rows) {
  const QuantizedTensor* packed = quantized(stack);
  if (packed == nullptr)
    return entries_.emplace(name, entry(stack).part(expert, rows, name)).first->second.info;
  if (rows.size() != packed->info.shape[1])
    reject("{}: {} is quantized in a layout that weft cannot read.\nUse the unquantized model.",
           path_.string(), stack);
  return quantized_.emplace(name, packed->expert(expert, name)).first->second.info;
}

std::vector<TensorInfo> WeightReader::list() const {
  std::vector<TensorInfo> tensors;
  tensors.reserve(entries_.size());
  for (const auto& [name, stored] : entries_) tensors.push_back(stored.info);
  for (const auto& [name, stored] : quantized_) tensors.push_back(stored.info);
  std::ranges::sort(tensors, {}, &TensorInfo::name);
  return tensors;
}

const Path& WeightReader::file_of(const std::string& name) const {
  return (quantized_.contains(name) ? quantized_.at(name).file : entry(name).file)->path();
}

void WeightReader::read_rows(const std::string& name, Range rows, const Tensor& destination) const {
  const QuantizedTensor* packed = quantized(name);
  const TensorInfo& info = packed != nullptr ? packed->info : entry(name).info;
  if (!c10::isFloatingType(info.dtype) && destination.scalar_type() != info.dtype) {
    reject(
        "{}: tensor {:?} has type {}, and a weight must have a float type.\n"
        "Use an unquantized model.",
        file_of(name).string(), name, safetensors::type_name(info.dtype));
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
  packed != nullptr ? packed->read_rows(rows, destination)
                    : entry(name).read_rows(rows, destination);
}

}  // namespace weft
