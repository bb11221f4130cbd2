#include "weft/weights/state_dict.h"

#include <algorithm>
#include <map>

#include "weft/base/format.h"
#include "weft/weights/file_tensor.h"

namespace weft {
namespace {

using pickle::Kind;
using pickle::Value;
using Types = std::map<std::string_view, DType>;

const Types storage_types{
    {"torch.DoubleStorage", DType::Double},
    {"torch.FloatStorage", DType::Float},
    {"torch.HalfStorage", DType::Half},
    {"torch.BFloat16Storage", DType::BFloat16},
    {"torch.LongStorage", DType::Long},
    {"torch.IntStorage", DType::Int},
    {"torch.ShortStorage", DType::Short},
    {"torch.CharStorage", DType::Char},
    {"torch.ByteStorage", DType::Byte},
    {"torch.BoolStorage", DType::Bool},
    {"torch.storage.UntypedStorage", DType::Byte},
};

/// These dtypes have no storage class. They are passed as an argument with an untyped storage.
const Types newer_types{
    {"torch.float8_e4m3fn", DType::Float8_e4m3fn},
    {"torch.float8_e5m2", DType::Float8_e5m2},
    {"torch.float8_e4m3fnuz", DType::Float8_e4m3fnuz},
    {"torch.float8_e5m2fnuz", DType::Float8_e5m2fnuz},
    {"torch.uint16", DType::UInt16},
    {"torch.uint32", DType::UInt32},
    {"torch.uint64", DType::UInt64},
};

constexpr std::string_view rebuild_with_type = "torch._utils._rebuild_tensor_v3";

/// Each function's number of arguments. All start with the storage, offset, shape and strides.
const std::map<std::string_view, size_t> tensor_functions{{"torch._utils._rebuild_tensor", 4},
                                                          {"torch._utils._rebuild_tensor_v2", 6},
                                                          {rebuild_with_type, 7}};

bool rebuilds_parameter(std::string_view name) {
  return name == "torch._utils._rebuild_parameter" ||
         name == "torch._utils._rebuild_parameter_with_state";
}

class EntryReader {
 public:
  EntryReader(const Path& path, const std::string& name) : path_(path), name_(name) {}

  PickledTensor read(const Value& entry) const {
    const Value& call = rebuilds_parameter(entry.text) ? item(entry, 0, Kind::call) : entry;
    const auto function = tensor_functions.find(call.text);
    expect(function != tensor_functions.end() && call.items.size() >= function->second);
    if (call.items.size() > function->second && !call.items.back()->items.empty()) {
      reject("{}: tensor {:?} is a negated view.\nCall resolve_neg on it, and save it again.",
             path_.string(), name_);
    }

    // The storage's fields: "storage", the class, the key, the device and the number of elements.
    const Value& storage = item(call, 0, Kind::persistent);
    expect(item(storage, 0, Kind::text).text == "storage");
    // The older format has a sixth field, which has been None since before transformers.
    if (storage.items.size() > 5) item(storage, 5, Kind::none);
    const TensorInfo whole{"", type(storage, 1, storage_types), {count(storage, 4)}};
    const DType dtype = call.text == rebuild_with_type ? type(call, 6, newer_types) : whole.dtype;
    PickledTensor tensor{.info = {name_, dtype, counts(call, 2)},
                         .strides = counts(call, 3),
                         .storage = item(storage, 2, Kind::text).text,
                         .storage_elements = whole.shape[0]};
    const Shape& shape = tensor.info.shape;
    expect(tensor.strides.size() == shape.size() && !overflows(tensor.info) && !overflows(whole));
    tensor.storage_bytes = whole.shape[0] * c10::elementSize(whole.dtype);
    tensor.bytes = bytes_of(tensor, count(call, 1));
    if (tensor.strides == contiguous_strides(shape)) tensor.strides.clear();
    return tensor;
  }

 private:
  void expect(bool holds) const {
    if (!holds) damaged(path_, "tensor {:?} lacks a valid storage, shape or strides", name_);
  }

  const Value& item(const Value& owner, size_t index, Kind kind) const {
    expect(index < owner.items.size() && owner.items[index]->kind == kind);
    return *owner.items[index];
  }

  int64_t count(const Value& owner, size_t index) const {
    const int64_t value = item(owner, index, Kind::integer).integer;
    expect(value >= 0);
    return value;
  }

  Shape counts(const Value& owner, size_t index) const {
    const Value& tuple = item(owner, index, Kind::tuple);
    expect(std::ssize(tuple.items) <= most_dimensions);
    Shape values(tuple.items.size());
    for (size_t dim = 0; dim < values.size(); ++dim) values[dim] = count(tuple, dim);
    return values;
  }

  DType type(const Value& owner, size_t index, const Types& known) const {
    const auto found = known.find(item(owner, index, Kind::global).text);
    expect(found != known.end());
    return found->second;
  }

  Range bytes_of(const PickledTensor& tensor, int64_t first) const {
    const Shape& shape = tensor.info.shape;
    if (std::ranges::count(shape, 0) > 0) return {};
    const auto width = static_cast<int64_t>(c10::elementSize(tensor.info.dtype));
    int64_t last = first;
    bool too_far = false;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      int64_t reach = 0;
      too_far |= __builtin_mul_overflow(shape[dim] - 1, tensor.strides[dim], &reach) ||
                 __builtin_add_overflow(last, reach, &last);
    }
    if (too_far || last >= tensor.storage_bytes / width) {
      damaged(path_, "tensor {:?} reaches past the {} bytes of its storage", name_,
              format_count(tensor.storage_bytes));
    }
    return {first * width, (last + 1) * width};
  }

  const Path& path_;
  const std::string& name_;
};

[[noreturn]] void no_state_dict(const Path& path, const std::string& cause) {
  reject("{} is not a state dict: {}.\nSave model.state_dict() alone, or call save_pretrained.",
         path.string(), cause);
}

}  // namespace

bool is_state_dict_global(std::string_view name) {
  return storage_types.contains(name) || newer_types.contains(name) ||
         tensor_functions.contains(name) || rebuilds_parameter(name);
}

std::vector<PickledTensor> read_state_dict(const Value& root, const Path& path) {
  if (root.kind != Kind::dict) no_state_dict(path, "it holds no dict");
  std::vector<PickledTensor> tensors;
  for (size_t index = 0; index < root.items.size(); index += 2) {
    const Value& key = *root.items[index];
    const Value& entry = *root.items[index + 1];
    constexpr size_t longest_name = 1000;
    if (key.kind != Kind::text || key.text.size() > longest_name) {
      no_state_dict(path, "one of its keys is not a tensor name");
    }
    check_name(path, key.text);
    if (entry.kind != Kind::call) no_state_dict(path, excerpt(key.text) + " is not a tensor");
    tensors.push_back(EntryReader(path, key.text).read(entry));
  }
  return tensors;
}

}  // namespace weft
