#include "weft/data/sources/arrow/row_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>

#include "weft/data/sources/input.h"
#include "weft/data/sources/json_row.h"

namespace weft::sources {
namespace {

using arrow::Array;
using arrow::Type;

constexpr std::array<bool, 256> needs_escape = [] {
  std::array<bool, 256> table{};
  for (int byte = 0; byte < ' '; ++byte) table[byte] = true;
  table['"'] = table['\\'] = true;
  return table;
}();

template <typename Kind>
const Kind& as(const Array& array) {
  return static_cast<const Kind&>(array);
}

class RowWriter {
 public:
  explicit RowWriter(std::string& json) : json_(json) {}

  bool has_room() const { return json_.size() <= largest_row; }

  void object(const arrow::StructArray& array, int64_t index, bool keeps_nulls) {
    json_ += '{';
    for (int field = 0; field < array.num_fields(); ++field) {
      const std::shared_ptr<Array> column = array.field(field);
      if (!keeps_nulls && column->IsNull(index)) continue;
      text(array.struct_type()->field(field)->name());
      json_ += ':';
      value(*column, index);
      json_ += ',';
    }
    close('}');
  }

 private:
  void value(const Array& array, int64_t index) {
    if (array.IsNull(index)) {
      json_ += "null";
      return;
    }
    switch (array.type_id()) {
      case Type::BOOL:
        json_ += as<arrow::BooleanArray>(array).Value(index) ? "true" : "false";
        break;
      case Type::INT8: integer(as<arrow::Int8Array>(array).Value(index)); break;
      case Type::INT16: integer(as<arrow::Int16Array>(array).Value(index)); break;
      case Type::INT32: integer(as<arrow::Int32Array>(array).Value(index)); break;
      case Type::INT64: integer(as<arrow::Int64Array>(array).Value(index)); break;
      case Type::UINT8: integer(as<arrow::UInt8Array>(array).Value(index)); break;
      case Type::UINT16: integer(as<arrow::UInt16Array>(array).Value(index)); break;
      case Type::UINT32: integer(as<arrow::UInt32Array>(array).Value(index)); break;
      case Type::UINT64: integer(as<arrow::UInt64Array>(array).Value(index)); break;
      case Type::FLOAT: real(as<arrow::FloatArray>(array).Value(index)); break;
      case Type::DOUBLE: real(as<arrow::DoubleArray>(array).Value(index)); break;
      case Type::STRING:
      case Type::LARGE_STRING:
      case Type::STRING_VIEW: text(bytes_of(array, index)); break;
      case Type::BINARY:
      case Type::LARGE_BINARY:
      case Type::BINARY_VIEW: binary(array, index); break;
      case Type::DECIMAL32:
      case Type::DECIMAL64:
      case Type::DECIMAL128:
      case Type::DECIMAL256:
      case Type::DATE32: printed(array, index); break;
      case Type::LIST: list(as<arrow::ListArray>(array), index); break;
      case Type::LARGE_LIST: list(as<arrow::LargeListArray>(array), index); break;
      case Type::FIXED_SIZE_LIST: list(as<arrow::FixedSizeListArray>(array), index); break;
      case Type::LIST_VIEW: list(as<arrow::ListViewArray>(array), index); break;
      case Type::LARGE_LIST_VIEW: list(as<arrow::LargeListViewArray>(array), index); break;
      case Type::MAP: map(as<arrow::MapArray>(array), index); break;
      case Type::STRUCT: object(as<arrow::StructArray>(array), index, /*keeps_nulls=*/false); break;
      case Type::DICTIONARY: entry(as<arrow::DictionaryArray>(array), index); break;
      case Type::EXTENSION: extension(as<arrow::ExtensionArray>(array), index); break;
      default: unsupported(array);
    }
  }

  static std::string_view bytes_of(const Array& array, int64_t index) {
    if (arrow::is_binary_like(array.type_id())) return as<arrow::BinaryArray>(array).GetView(index);
    if (arrow::is_large_binary_like(array.type_id())) {
      return as<arrow::LargeBinaryArray>(array).GetView(index);
    }
    return as<arrow::BinaryViewArray>(array).GetView(index);
  }

  template <typename Integer>
  void integer(Integer number) {
    std::array<char, 24> digits;
    const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
    json_.append(digits.data(), end - digits.data());
  }

  /// Writes an exponent, so that 1.0 stays distinct from the integer 1.
  void real(double number) {
    if (!std::isfinite(number)) {
      json_ += "null";
      return;
    }
    std::array<char, 32> digits;
    const char* end =
        std::to_chars(digits.begin(), digits.end(), number, std::chars_format::scientific).ptr;
    json_.append(digits.data(), end - digits.data());
  }

  void text(std::string_view bytes) {
    bytes = bytes.substr(0, largest_row);
    json_ += '"';
    while (has_room()) {
      const size_t plain =
          std::ranges::find_if(bytes, [](uint8_t byte) { return needs_escape[byte]; }) -
          bytes.begin();
      json_ += bytes.substr(0, plain);
      if (plain == bytes.size()) break;
      const char byte = bytes[plain];
      if (byte >= ' ' || byte == '\n') {
        json_ += '\\';
        json_ += byte == '\n' ? 'n' : byte;
      } else {
        json_ += fmt::format("\\u{:04x}", static_cast<int>(byte));
      }
      bytes.remove_prefix(plain + 1);
    }
    json_ += '"';
  }

  /// Older writers of Parquet do not mark their text as text.
  void binary(const Array& array, int64_t index) {
    const std::string_view bytes = bytes_of(array, index);
    if (bytes.find('\0') == npos && is_utf8(bytes)) {
      text(bytes);
    } else {
      unsupported(array);
    }
  }

  void printed(const Array& array, int64_t index) {
    const auto scalar = array.GetScalar(index);
    if (scalar.ok()) {
      text((*scalar)->ToString());
    } else {
      unsupported(array);
    }
  }

  template <typename List>
  void list(const List& array, int64_t index) {
    const Array& items = *array.values();
    const int64_t end = array.value_offset(index) + array.value_length(index);
    json_ += '[';
    for (int64_t item = array.value_offset(index); item < end && has_room(); ++item) {
      value(items, item);
      json_ += ',';
    }
    close(']');
  }

  void map(const arrow::MapArray& array, int64_t index) {
    if (!arrow::is_string(array.keys()->type_id())) {
      unsupported(array);
      return;
    }
    const int64_t end = array.value_offset(index) + array.value_length(index);
    json_ += '{';
    for (int64_t item = array.value_offset(index); item < end && has_room(); ++item) {
      value(*array.keys(), item);
      json_ += ':';
      value(*array.items(), item);
      json_ += ',';
    }
    close('}');
  }

  void entry(const arrow::DictionaryArray& array, int64_t index) {
    value(*array.dictionary(), array.GetValueIndex(index));
  }

  /// The `datasets` library keeps values of mixed shapes as JSON text.
  void extension(const arrow::ExtensionArray& array, int64_t index) {
    if (array.extension_type()->extension_name() == "arrow.json") {
      json_ += bytes_of(*array.storage(), index).substr(0, has_room() ? largest_row : 0);
    } else {
      value(*array.storage(), index);
    }
  }

  void unsupported(const Array& array) {
    json_ += "{\"unsupported\":";
    text(array.type()->name());
    json_ += '}';
  }

  void close(char bracket) {
    if (json_.back() == ',') json_.pop_back();
    json_ += bracket;
  }

  std::string& json_;
};

}  // namespace

bool write_row(const arrow::StructArray& columns, int64_t row, std::string& json) {
  RowWriter writer(json);
  writer.object(columns, row, /*keeps_nulls=*/true);
  return writer.has_room();
}

}  // namespace weft::sources
