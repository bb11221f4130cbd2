#include "weft/export/gguf/gguf_file.h"

#include <dlfcn.h>
#include <gguf.h>

#include <ATen/Parallel.h>
#include <c10/util/accumulate.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"

// One of ggml's functions, from a library that only these commands load.
#define WEFT_GGML(name) reinterpret_cast<decltype(&(name))>(ggml_symbol(#name))

namespace weft::gguf {
namespace {

void* ggml_symbol(const char* name) {
  static void* const library = dlopen("libggml-base.so.0", RTLD_LAZY | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr)
    fail("cannot load ggml, which writes GGUF: {}.\nInstall weft again.", dlerror());
  return symbol;
}

using Header = std::unique_ptr<gguf_context, decltype(&gguf_free)>;

template <typename Value>
void set_list(gguf_context* header, const char* key, gguf_type type, const Json& list) {
  const auto values = list.get<std::vector<Value>>();
  WEFT_GGML(gguf_set_arr_data)(header, key, type, values.data(), values.size());
}

void set_field(gguf_context* header, const char* key, const Json& value) {
  if (value.is_boolean()) return WEFT_GGML(gguf_set_val_bool)(header, key, value);
  if (value.is_number_float()) return WEFT_GGML(gguf_set_val_f32)(header, key, value);
  if (value.is_number()) return WEFT_GGML(gguf_set_val_u32)(header, key, value);
  if (value.is_string())
    return WEFT_GGML(gguf_set_val_str)(header, key, value.get_ref<const std::string&>().c_str());
  const Json first = value.empty() ? Json("") : value.front();
  if (first.is_boolean()) return set_list<int8_t>(header, key, GGUF_TYPE_BOOL, value);
  if (first.is_number_float()) return set_list<float>(header, key, GGUF_TYPE_FLOAT32, value);
  if (first.is_number()) return set_list<int32_t>(header, key, GGUF_TYPE_INT32, value);
  std::vector<const char*> texts;
  for (const Json& text : value) texts.push_back(text.get_ref<const std::string&>().c_str());
  WEFT_GGML(gguf_set_arr_str)(header, key, texts.data(), texts.size());
}

std::string header_bytes(const Contents& contents) {
  const Header header(WEFT_GGML(gguf_init_empty)(), WEFT_GGML(gguf_free));
  for (const auto& [key, value] : contents.metadata.items())
    set_field(header.get(), key.c_str(), value);
  const std::unique_ptr<ggml_context, decltype(&ggml_free)> shapes(
      WEFT_GGML(ggml_init)({.mem_size = WEFT_GGML(ggml_tensor_overhead)() * contents.tensors.size(),
                            .no_alloc = true}),
      WEFT_GGML(ggml_free));
  for (const auto& [name, values, type] : contents.tensors) {
    const Shape sizes(values.shape.rbegin(), values.shape.rend());
    ggml_tensor* tensor = WEFT_GGML(ggml_new_tensor)(shapes.get(), type,
                                                     static_cast<int>(sizes.size()), sizes.data());
    WEFT_GGML(gguf_add_tensor)(header.get(), WEFT_GGML(ggml_set_name)(tensor, name.c_str()));
  }
  std::string bytes(WEFT_GGML(gguf_get_meta_size)(header.get()), '\0');
  WEFT_GGML(gguf_get_meta_data)(header.get(), bytes.data());
  return bytes;
}

int64_t bytes_of_values(ggml_type type, int64_t count) {
  return static_cast<int64_t>(WEFT_GGML(ggml_row_size)(type, count));
}

int64_t unpadded_bytes(const FileTensor& tensor) {
  return bytes_of_values(tensor.type, c10::multiply_integers(tensor.values.shape));
}

/// f32 and bf16 hold whatever the model has. The other types would turn it into other numbers.
void check_range(const FileTensor& tensor, const Tensor& values) {
  constexpr float largest_f16 = 65504;
  if (tensor.type == GGML_TYPE_F32 || tensor.type == GGML_TYPE_BF16) return;
  const auto [least, most] = values.aminmax();
  if (least.item<float>() >= -largest_f16 && most.item<float>() <= largest_f16) return;
  reject(
      "{} has values that are not finite, or too large for {}.\nPass --quantization bf16, or "
      "export an earlier checkpoint.",
      tensor.name, WEFT_GGML(ggml_type_name)(tensor.type));
}

std::string quantized(const FileTensor& tensor, const Tensor& values) {
  check_range(tensor, values);
  const int64_t columns = tensor.values.shape.size() > 1 ? tensor.values.shape.back() : 1;
  if (values.numel() % columns != 0) fail("a part of {} does not have whole rows", tensor.name);
  std::string bytes(bytes_of_values(tensor.type, values.numel()), '\0');
  const auto quantize = WEFT_GGML(ggml_quantize_chunk);
  at::parallel_for(0, values.numel() / columns, 1, [&](int64_t first, int64_t end) {
    quantize(tensor.type, values.const_data_ptr<float>(), bytes.data(), first * columns,
             end - first, columns, /*imatrix=*/nullptr);
  });
  return bytes;
}

}  // namespace

int64_t Contents::tensor_bytes() const {
  int64_t total = 0;
  for (const FileTensor& tensor : tensors)
    total += round_up(unpadded_bytes(tensor), GGUF_DEFAULT_ALIGNMENT);
  return total;
}

int64_t block_size(ggml_type type) { return WEFT_GGML(ggml_blck_size)(type); }

void write(const Contents& contents, AtomicFile& file) {
  log::Activity activity("exporting");
  const Stopwatch stopwatch;
  const int64_t total = contents.tensor_bytes();
  int64_t written = 0;
  const auto append = [&](const std::string& bytes) {
    file.write(bytes);
    written += std::ssize(bytes);
    const double done = static_cast<double>(written) / total;
    activity.update(fmt::format("exporting {}{} of {}  {} left",
                                log::is_terminal() ? log::bar(done, 20) + ' ' : "",
                                format_bytes(written), format_bytes(total),
                                format_duration(stopwatch.seconds() * (1 - done) / done)));
  };
  file.write(header_bytes(contents));
  for (const FileTensor& tensor : contents.tensors) {
    const int64_t end = written + unpadded_bytes(tensor);
    for (const LazyTensor::Part& part : tensor.values.parts)
      append(quantized(tensor, part().contiguous()));
    if (written != end) fail("{} does not have the size that was declared", tensor.name);
    append(std::string(round_up(end, GGUF_DEFAULT_ALIGNMENT) - end, '\0'));
  }
}

std::string read_text_field(const Path& file, const char* key) {
  const int64_t size = InputFile(file).size();
  WEFT_GGML(ggml_log_set)([](ggml_log_level /*level*/, const char* /*text*/, void* /*data*/) {},
                          nullptr);
  const Header header(WEFT_GGML(gguf_init_from_file)(file.c_str(), {.no_alloc = true}),
                      WEFT_GGML(gguf_free));
  const int64_t last = header ? WEFT_GGML(gguf_get_n_tensors)(header.get()) - 1 : -1;
  if (last < 0 || std::cmp_less(size, WEFT_GGML(gguf_get_data_offset)(header.get()) +
                                          WEFT_GGML(gguf_get_tensor_offset)(header.get(), last) +
                                          WEFT_GGML(gguf_get_tensor_size)(header.get(), last)))
    reject("{} is not a GGUF model, or it is cut short.\nExport or copy it again.", file.string());
  const int64_t field = WEFT_GGML(gguf_find_key)(header.get(), key);
  const bool is_text =
      field >= 0 && WEFT_GGML(gguf_get_kv_type)(header.get(), field) == GGUF_TYPE_STRING;
  return is_text ? WEFT_GGML(gguf_get_val_str)(header.get(), field) : "";
}

}  // namespace weft::gguf
