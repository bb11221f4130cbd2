#include "weft/weights/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>

#include <c10/util/accumulate.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/weights/file_tensor.h"
#include "weft/weights/weight_file.h"

namespace weft::safetensors {
namespace {

/// Stores objects as trees. `Json` would take quadratic time on a large model's tensor names.
using SortedJson = nlohmann::json;

constexpr int64_t length_bytes = sizeof(uint64_t);
constexpr uint64_t longest_header = 100'000'000;  // The safetensors library's limit.
constexpr int64_t most_json_values = 4'000'000;   // A tensor takes about ten.

using NamedType = std::pair<std::string_view, DType>;
constexpr auto types = std::to_array<NamedType>({
    {"F64", DType::Double},
    {"F32", DType::Float},
    {"F16", DType::Half},
    {"BF16", DType::BFloat16},
    {"F8_E4M3", DType::Float8_e4m3fn},
    {"F8_E5M2", DType::Float8_e5m2},
    {"F8_E4M3FNUZ", DType::Float8_e4m3fnuz},
    {"F8_E5M2FNUZ", DType::Float8_e5m2fnuz},
    {"F8_E8M0", DType::Float8_e8m0fnu},
    {"C64", DType::ComplexFloat},
    {"I64", DType::Long},
    {"I32", DType::Int},
    {"I16", DType::Short},
    {"I8", DType::Char},
    {"U64", DType::UInt64},
    {"U32", DType::UInt32},
    {"U16", DType::UInt16},
    {"U8", DType::Byte},
    {"BOOL", DType::Bool},
});

std::string read_header_text(const InputFile& file) {
  refuse_lfs_pointer(file);
  const int64_t size = file.size();
  if (size < length_bytes) damaged(file.path(), "the file is cut short at {} bytes", size);

  const uint64_t length = FileCursor(file, {0, length_bytes}).little_endian(length_bytes);
  if (length > longest_header) {
    damaged(file.path(), "not a safetensors file: a header of {} bytes is too large", length);
  }
  if (std::cmp_greater(length, size - length_bytes)) {
    damaged(file.path(), "the file is cut short at {} bytes, inside its header", size);
  }
  std::string text(length, '\0');
  file.read(length_bytes, text);
  return text;
}

/// A parsed value takes far more memory than its text, so the values are counted first. Neither
/// parsing nor freeing recurses, so any nesting within the limit is safe. Invalid JSON returns a
/// `discarded` value.
SortedJson parse_bounded(const std::string& text, const Path& path) {
  const auto starts_value = [](char each) { return each == ',' || each == '[' || each == '{'; };
  if (std::ranges::count_if(text, starts_value) > most_json_values)
    damaged(path, "its JSON has more than {} values", format_count(most_json_values));
  return SortedJson::parse(text, nullptr, /*allow_exceptions=*/false);
}

/// The field `key`, if it is a list of non-negative integers.
std::optional<Shape> counts(const SortedJson& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  Shape values;
  for (const SortedJson& value : *list) {
    if (!value.is_number_unsigned() || value.get<int64_t>() < 0) return std::nullopt;
    values.push_back(value.get<int64_t>());
  }
  return values;
}

StoredTensor parse_entry(const Path& path, const std::string& name, const SortedJson& entry,
                         int64_t data_start) {
  const auto shape = counts(entry, "shape");
  const auto offsets = counts(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 || dtype == entry.end() || !dtype->is_string()) {
    damaged(path, "tensor {:?} lacks a valid dtype, shape or data_offsets", name);
  }
  const std::string_view written = dtype->get_ref<const std::string&>();
  const auto* type = std::ranges::find(types, written, &NamedType::first);
  if (type == types.end()) {
    reject("{}: tensor {:?} has type {}, which weft cannot read.\nUse an unquantized model.",
           path.string(), name, excerpt(written));
  }

  TensorInfo info{name, type->second, *shape};
  const Range bytes{offsets->front(), offsets->back()};
  if (overflows(info) || bytes.end > std::numeric_limits<int64_t>::max() - data_start) {
    damaged(path, "the size of tensor {:?} overflows", name);
  }
  if (bytes.size() != byte_count(info)) {
    damaged(path, "tensor {:?} is {} [{}], which takes {} bytes, but its offsets span {}", name,
            written, fmt::join(*shape, ", "), byte_count(info), bytes.size());
  }
  return {std::move(info), {data_start + bytes.begin, data_start + bytes.end}};
}

void check_coverage(const InputFile& file, std::span<const StoredTensor> tensors, int64_t start) {
  std::multimap<std::pair<int64_t, int64_t>, std::string_view> by_place;
  for (const auto& [info, bytes] : tensors)
    by_place.emplace(std::pair(bytes.begin, bytes.end), info.name);
  int64_t end = start;
  for (const auto& [place, name] : by_place) {
    if (place.first != end) {
      damaged(file.path(), "tensor {:?} {}", name,
              place.first < end ? "overlaps another" : "follows a gap");
    }
    end = place.second;
  }
  if (const int64_t size = file.size(); size != end) {
    damaged(file.path(), "the file is {}: it has {} bytes, and its header describes {}",
            size < end ? "cut short" : "too long", format_count(size), format_count(end));
  }
}

}  // namespace

std::vector<StoredTensor> read_header(const InputFile& file) {
  const std::string text = read_header_text(file);
  const auto entries = parse_bounded(text, file.path());
  if (!entries.is_object()) damaged(file.path(), "the header is not a JSON object");

  const int64_t data_start = length_bytes + std::ssize(text);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : entries.get_ref<const SortedJson::object_t&>()) {
    if (name == "__metadata__") continue;
    tensors.push_back(parse_entry(file.path(), name, entry, data_start));
  }
  check_coverage(file, tensors, data_start);
  return tensors;
}

Metadata read_metadata(const InputFile& file) {
  const SortedJson entries = parse_bounded(read_header_text(file), file.path());
  const auto found = entries.find("__metadata__");
  Metadata metadata;
  if (found == entries.end() || !found->is_object()) return metadata;
  for (const auto& [key, value] : found->items()) {
    if (value.is_string()) metadata[key] = value;
  }
  return metadata;
}

std::string header(std::span<const TensorInfo> tensors, const Metadata& metadata) {
  SortedJson notes = metadata;
  notes["format"] = "pt";
  std::string text = R"({"__metadata__":)" + notes.dump();
  int64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    const int64_t end = offset + byte_count(tensor);
    text += fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                        SortedJson(tensor.name).dump(), type_name(tensor.dtype),
                        fmt::join(tensor.shape, ","), offset, end);
    offset = end;
  }
  text += '}';
  // Readers that map the file want its data aligned.
  while (text.size() % length_bytes != 0) text += ' ';
  const auto length = std::bit_cast<std::array<char, length_bytes>>(uint64_t{text.size()});
  return std::string(length.data(), length.size()) + text;
}

Index read_index(const Path& path) {
  if (std::cmp_greater(InputFile(path).size(), longest_header))
    damaged(path, "the index is larger than {}", format_bytes(longest_header));
  const auto content = parse_bounded(read_file(path), path);
  if (content.is_discarded()) damaged(path, "the index is not valid JSON");
  const auto files = content.find("weight_map");
  if (files == content.end() || !files->is_object() || files->empty()) {
    damaged(path, "the index has no \"weight_map\" that names tensors");
  }
  Index index;
  for (const auto& [name, entry] : files->get_ref<const SortedJson::object_t&>()) {
    if (!entry.is_string()) damaged(path, "tensor {:?} has no file name", name);
    const auto& file = entry.get_ref<const std::string&>();
    if (!stays_inside(file)) {
      reject(
          "{}: tensor {:?} is in {}, which is not a file inside the model's folder.\n"
          "Correct the index, or use another copy of the model.",
          path.string(), name, excerpt(file));
    }
    index[name] = file;
  }
  return index;
}

void write_index(const Path& path, const Index& index, int64_t total_bytes) {
  SortedJson content;
  content["metadata"]["total_size"] = total_bytes;
  content["weight_map"] = index;
  write_file(path, content.dump(2) + '\n');
}

int64_t byte_count(const TensorInfo& tensor) {
  return c10::multiply_integers(tensor.shape) * c10::elementSize(tensor.dtype);
}

std::string_view type_name(DType dtype) {
  const auto* type = std::ranges::find(types, dtype, &NamedType::second);
  if (type == types.end()) fail("safetensors cannot hold the type {}.", c10::toString(dtype));
  return type->first;
}

}  // namespace weft::safetensors
