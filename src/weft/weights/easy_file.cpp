#include "weft/weights/easy_file.h"

#include <algorithm>
#include <charconv>
#include <set>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/weights/msgpack.h"
#include "weft/weights/safetensors.h"

namespace weft {
namespace {

using msgpack::expect;
using msgpack::Header;
using msgpack::read_text;

/// The fields of a training state, other than its parameters.
const std::set<std::string_view> state_fields{"step", "opt_state", "tx_init", "hyperparameters",
                                              "module_config_args"};

const std::map<std::string_view, DType> array_types{
    {"float64", DType::Double},
    {"float32", DType::Float},
    {"float16", DType::Half},
    {"bfloat16", DType::BFloat16},
    {"float8_e4m3fn", DType::Float8_e4m3fn},
    {"float8_e5m2", DType::Float8_e5m2},
    {"int64", DType::Long},
    {"int32", DType::Int},
    {"int16", DType::Short},
    {"int8", DType::Char},
    {"uint64", DType::UInt64},
    {"uint32", DType::UInt32},
    {"uint16", DType::UInt16},
    {"uint8", DType::Byte},
    {"bool", DType::Bool},
};

/// A record is a two-element array whose first element is a short array that starts with a string.
bool starts_like_a_record(const InputFile& file) {
  const std::string start = start_of(file, 3);
  return start.size() == 3 && start[0] == '\x92' && (start[1] & 0xf0) == 0x90 &&
         ((start[2] & 0xe0) == 0xa0 || start[2] == '\xd9');
}

void require(bool holds, const FileCursor& cursor, const std::string& name) {
  if (!holds) damaged(cursor.path(), "the array {} lacks a valid shape or chunks", excerpt(name));
}

void add_dimension(FileCursor& cursor, TensorInfo& info) {
  info.shape.push_back(expect(cursor, msgpack::Kind::integer));
  require(info.shape.back() >= 0 && std::ssize(info.shape) <= most_dimensions, cursor, info.name);
}

void check_size(const FileTensor& array, const Path& path) {
  int64_t bytes = 0;
  for (const Range extent : array.extents) bytes += extent.size();
  if (!overflows(array.info) && bytes == safetensors::byte_count(array.info)) return;
  damaged(path, "the array {} is {} {}, but has {} bytes", excerpt(array.info.name),
          c10::toString(array.info.dtype), array.info.shape, format_count(bytes));
}

/// Flax's extension type 1 is an array, and type 3 is a scalar. Both hold [shape, dtype, bytes].
bool is_array(const Header& header) {
  return header.kind == msgpack::Kind::extension &&
         (header.extension_type == 1 || header.extension_type == 3);
}

FileTensor read_array(FileCursor cursor, const std::string& name) {
  FileTensor array{.info = {name}};
  require(expect(cursor, msgpack::Kind::array) == 3, cursor, name);
  for (int64_t left = expect(cursor, msgpack::Kind::array); left > 0; --left) {
    add_dimension(cursor, array.info);
  }
  const std::string type = read_text(cursor);
  if (!array_types.contains(type)) {
    reject("{}: the array {} has type {}, which weft cannot read.\nUse an unquantized model.",
           cursor.path().string(), excerpt(name), excerpt(type));
  }
  array.info.dtype = array_types.at(type);
  array.extents = {cursor.skip(expect(cursor, msgpack::Kind::binary))};
  check_size(array, cursor.path());
  return array;
}

/// Flax writes a tuple as a map from "0", "1" and so on.
template <typename Visit>
void for_each_member(FileCursor& cursor, const std::string& name, const Visit& visit) {
  const int64_t count = expect(cursor, msgpack::Kind::map);
  for (int64_t index = 0; index < count; ++index) {
    require(read_text(cursor) == std::to_string(index), cursor, name);
    visit();
  }
}

/// Flax stores an array of over a gigabyte as a map of its shape and flat chunks. A chunk may end
/// in the middle of a row.
FileTensor read_chunked(FileCursor& cursor, int64_t fields, const std::string& name) {
  FileTensor array{.info = {name}};
  for (; fields > 0; --fields) {
    const std::string field = read_text(cursor);
    if (field == "shape") {
      for_each_member(cursor, name, [&] { add_dimension(cursor, array.info); });
    } else if (field == "chunks") {
      for_each_member(cursor, name, [&] {
        const Header header = msgpack::read_header(cursor);
        require(is_array(header), cursor, name);
        const FileTensor chunk = read_array(cursor.take(header.number), name);
        require(array.extents.empty() || chunk.info.dtype == array.info.dtype, cursor, name);
        array.info.dtype = chunk.info.dtype;
        array.extents.push_back(chunk.extents.front());
      });
    } else {
      require(field == "__msgpack_chunked_array__", cursor, name);
      expect(cursor, msgpack::Kind::boolean);
    }
  }
  require(!array.extents.empty(), cursor, name);
  check_size(array, cursor.path());
  return array;
}

/// Some EasyDeL versions encode a float setting in the key: float<*TYPE*>name<*VALUE*>0.5
void read_setting(const std::string& key, FileCursor& payload, EasyFile& contents) {
  constexpr std::string_view before = "float<*TYPE*>";
  constexpr std::string_view between = "<*VALUE*>";
  if (const size_t end = key.find(between); end != std::string::npos) {
    double value = 0;
    const char* digits = key.data() + end + between.size();
    if (key.starts_with(before) &&
        std::from_chars(digits, key.data() + key.size(), value).ec == std::errc()) {
      contents.config[key.substr(before.size(), end - before.size())] = value;
    }
    return;
  }
  const Header header = msgpack::read_header(payload);
  if (header.kind == msgpack::Kind::real) contents.config[key] = header.real;
  if (header.kind == msgpack::Kind::integer)
    contents.config[key] = static_cast<double>(header.number);
}

void read_record(FileCursor& cursor, EasyFile& contents) {
  const bool is_pair = expect(cursor, msgpack::Kind::array) == 2;
  std::vector<std::string> path;
  constexpr int64_t deepest = 100;
  const int64_t depth = expect(cursor, msgpack::Kind::array);
  if (!is_pair || depth == 0 || depth > deepest) {
    damaged(cursor.path(), "the record before byte {} has no valid path",
            format_count(cursor.position()));
  }
  while (std::ssize(path) < depth) path.push_back(read_text(cursor));
  FileCursor payload = cursor.take(expect(cursor, msgpack::Kind::binary));

  if (state_fields.contains(path.front())) {
    // A state that was saved without its optimizer has None there.
    if (path.front() == "opt_state" && depth > 1) contents.has_optimizer_state = true;
    if (path.front() == "module_config_args" && depth == 2)
      read_setting(path[1], payload, contents);
    return;
  }
  while (path.size() > 1 && path.front() == "params") path.erase(path.begin());
  const std::string name = fmt::format("{}", fmt::join(path, "/"));
  check_name(cursor.path(), name);
  const Header header = msgpack::read_header(payload);
  if (!is_array(header) && header.kind != msgpack::Kind::map) return;
  if (contents.arrays.contains(name)) damaged(cursor.path(), "{} is there twice", excerpt(name));
  contents.arrays[name] = is_array(header) ? read_array(payload.take(header.number), name)
                                           : read_chunked(payload, header.number, name);
}

}  // namespace

bool is_easy_file(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  if (path.extension() == ".easy") return true;
  return starts_like_a_record(InputFile(path));
}

EasyFile read_easy_file(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  refuse_lfs_pointer(*file);
  if (!starts_like_a_record(*file)) damaged(path, "not a file that EasyDeL wrote");
  EasyFile contents;
  for (FileCursor cursor(*file, {0, file->size()}); !cursor.at_end();) {
    read_record(cursor, contents);
  }
  if (contents.arrays.empty()) {
    reject("{} holds no parameters.\nSave or copy the model again.", path.string());
  }
  for (auto& [name, array] : contents.arrays) array.file = file;
  return contents;
}

}  // namespace weft
