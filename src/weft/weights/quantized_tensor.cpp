#include "weft/weights/quantized_tensor.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/model/config_reader.h"
#include "weft/model/weight_format.h"
#include "weft/weights/safetensors.h"
#include "weft/weights/weight_file.h"

namespace weft {
namespace {

using FileTensors = std::map<std::string, FileTensor>;

int64_t elements_in(const FileTensor& tensor) { return c10::multiply_integers(tensor.info.shape); }

/// Some elements in row-major order, as `type`. With kByte they are the tensor's bytes.
Tensor read_flat(FileTensor tensor, Range elements, DType type) {
  if (type == at::kByte)
    tensor.info = {tensor.info.name, at::kByte, {safetensors::byte_count(tensor.info)}};
  Tensor values = at::empty({elements.size()}, type);
  tensor.read_rows(elements, values);
  return values;
}

Tensor read_whole(const FileTensor& tensor) {
  return read_flat(tensor, {0, elements_in(tensor)}, at::kFloat);
}

Range scaled_by(Range range, int64_t factor) { return {range.begin * factor, range.end * factor}; }

Tensor with_float_scales(const Tensor& bytes, const Tensor& scales) {
  return at::cat({bytes, scales.unsqueeze(1).clone(at::MemoryFormat::Contiguous).view(at::kByte)},
                 1);
}

/// The parts of one quantized tensor.
class QuantizedParts {
 public:
  QuantizedParts(FileTensors& all, const FileTensor& first)
      : all_(all), path_(first.file->path()) {}

  FileTensor take(const std::string& name) {
    auto node = all_.extract(name);
    if (node.empty()) damaged(path_, "a quantized tensor lacks its part {}", excerpt(name));
    if (!node.mapped().strides.empty()) damaged(path_, "{} is not contiguous", excerpt(name));
    return std::move(node.mapped());
  }

  void expect(bool holds, const FileTensor& part) const {
    if (holds) return;
    damaged(path_, "{} is {} with the shape {}, which does not fit its quantized tensor",
            excerpt(part.info.name), safetensors::type_name(part.info.dtype), part.info.shape);
  }

 private:
  FileTensors& all_;
  Path path_;
};

/// `name` is the weight's.
QuantizedTensor take_fp8(QuantizedParts parts, const std::string& name,
                         const Quantization& quantization) {
  const FileTensor bytes = parts.take(name);
  const FileTensor scales = parts.take(name + "_scale_inv");
  const Shape& shape = bytes.info.shape;
  parts.expect(
      bytes.info.dtype == at::kFloat8_e4m3fn && shape.size() == 2 && elements_in(bytes) > 0, bytes);
  const Shape tile = quantization.fp8_tile.empty() ? shape : quantization.fp8_tile;
  const Shape tiles{divide_up(shape[0], tile[0]), divide_up(shape[1], tile[1])};
  const bool is_single = elements_in(scales) == 1 && tiles == Shape{1, 1};
  parts.expect(c10::isFloatingType(scales.info.dtype) && (is_single || scales.info.shape == tiles),
               scales);

  const WeightFormat& format = quantization.fp8_format_for(shape[1]);
  const auto read = [=, size = format.block_values(), width = shape[1]](Range blocks) {
    const Tensor first = at::arange(blocks.begin, blocks.end, at::kLong).mul_(size);
    const Tensor places = first.div(width * tile[0], "floor")
                              .mul_(tiles[1])
                              .add_(first.remainder(width).div_(tile[1], "floor"));
    return with_float_scales(
        read_flat(bytes, scaled_by(blocks, size), at::kByte).view({blocks.size(), size}),
        read_whole(scales).index_select(0, places));
  };
  return {{name, at::kBFloat16, shape}, bytes.file, &format, /*transposed=*/false, read};
}

QuantizedTensor take_mxfp4(QuantizedParts parts, const std::string& name) {
  const WeightFormat& format = mxfp4_format();
  const int64_t size = format.block_values() / 2;
  const FileTensor bytes = parts.take(name + "_blocks");
  const FileTensor scales = parts.take(name + "_scales");
  const Shape& shape = bytes.info.shape;
  parts.expect(bytes.info.dtype == at::kByte && shape.size() == 4 && shape[3] == size, bytes);
  parts.expect(c10::elementSize(scales.info.dtype) == 1 &&
                   scales.info.shape == Shape(shape.begin(), shape.end() - 1),
               scales);
  const auto read = [=](Range blocks) {
    return at::cat(
        {read_flat(bytes, scaled_by(blocks, size), at::kByte).view({blocks.size(), size}),
         read_flat(scales, blocks, at::kByte).unsqueeze(1)},
        1);
  };
  return {{name, at::kBFloat16, {shape[0], shape[2] * format.block_values(), shape[1]}},
          bytes.file,
          &format,
          /*transposed=*/true,
          read};
}

constexpr std::string_view nf4_state_suffix = ".quant_state.bitsandbytes__nf4";

/// What bitsandbytes records about one matrix, as JSON in a tensor of bytes.
struct Nf4State {
  Shape shape;
  DType dtype;
  int64_t block_size;
  int64_t nested_block_size = 0;  ///< 0 unless the absmax values are quantized too
  double nested_offset = 0;
};

Nf4State read_nf4_state(const FileTensor& tensor) {
  constexpr int64_t longest_state = 4096;
  const Path& path = tensor.file->path();
  const Tensor bytes = read_flat(
      tensor, {0, std::min(safetensors::byte_count(tensor.info), longest_state)}, at::kByte);
  const std::string where = fmt::format("{}, {}", path.string(), excerpt(tensor.info.name));
  const ConfigReader fields(
      parse_json({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}, where), where);
  Nf4State state{
      fields.list(
          "shape",
          [](const Json& size) {
            return size.is_number_integer() && size > 0 && size <= INT32_MAX;
          },
          "sizes"),
      fields.choose<DType>(
          "dtype", fields.text("dtype"),
          {{"bfloat16", at::kBFloat16}, {"float16", at::kHalf}, {"float32", at::kFloat}}),
      fields.size("blocksize"), fields.size("nested_blocksize", 0),
      fields.number("nested_offset", 0)};
  if (state.shape.size() != 2) fields.refuse("shape", "two sizes");
  if (state.block_size % nf4::block_values != 0) fields.refuse("blocksize", "a multiple of 64");
  return state;
}

QuantizedTensor take_nf4(QuantizedParts parts, const std::string& name, bool transposed) {
  const Nf4State state = read_nf4_state(parts.take(name + std::string(nf4_state_suffix)));
  const int64_t values = state.shape[0] * state.shape[1];
  const FileTensor bytes = parts.take(name);
  const FileTensor levels = parts.take(name + ".quant_map");
  const FileTensor absmax = parts.take(name + ".absmax");
  const int64_t byte_count = safetensors::byte_count(bytes.info);
  const bool is_nested = state.nested_block_size > 0;
  parts.expect(byte_count == divide_up(values, 2), bytes);
  parts.expect(
      levels.info.shape == Shape{nf4::levels.size()} &&
          read_whole(levels).allclose(at::tensor(at::ArrayRef<float>(nf4::levels), at::kFloat)),
      levels);
  parts.expect(elements_in(absmax) == divide_up(values, state.block_size) &&
                   (absmax.info.dtype == at::kByte) == is_nested,
               absmax);
  FileTensor nested_levels;
  FileTensor nested_absmax;
  if (is_nested) {
    nested_levels = parts.take(name + ".nested_quant_map");
    nested_absmax = parts.take(name + ".nested_absmax");
    parts.expect(elements_in(nested_levels) == 256, nested_levels);
    parts.expect(
        elements_in(nested_absmax) == divide_up(elements_in(absmax), state.nested_block_size),
        nested_absmax);
  }

  const auto read = [=](Range blocks) {
    const Tensor codes = at::zeros({blocks.size() * nf4::level_bytes}, at::kByte);
    const Range stored = scaled_by(blocks, nf4::level_bytes).overlap({0, byte_count});
    rows_of(codes, {0, stored.size()}).copy_(read_flat(bytes, stored, at::kByte));
    const int64_t per_scale = state.block_size / nf4::block_values;
    const Range scales{blocks.begin / per_scale, divide_up(blocks.end, per_scale)};
    const Tensor places = at::arange(blocks.begin, blocks.end, at::kLong).div_(per_scale, "floor");
    Tensor largest =
        read_flat(absmax, scales, at::kFloat).index_select(0, places.sub(scales.begin));
    if (is_nested) {
      largest = read_whole(nested_levels)
                    .index_select(0, largest.to(at::kLong))
                    .mul_(read_whole(nested_absmax)
                              .index_select(0, places.div(state.nested_block_size, "floor")))
                    .add_(state.nested_offset);
    }
    return with_float_scales(codes.view({blocks.size(), nf4::level_bytes}), largest);
  };
  const Shape shape = transposed ? Shape{state.shape[1], state.shape[0]} : state.shape;
  return {{name, state.dtype, shape}, bytes.file, &nf4_format(), transposed, read};
}

}  // namespace

QuantizedTensor QuantizedTensor::expert(int64_t index, const std::string& name) const {
  const int64_t first = index * info.shape[1] * info.shape[2] / format->block_values();
  return {{name, info.dtype, {info.shape[1], info.shape[2]}},
          file,
          format,
          transposed,
          [all = read_blocks, first](Range blocks) { return all(blocks.shifted(first)); }};
}

void QuantizedTensor::read_rows(Range rows, const Tensor& destination) const {
  if (rows.empty()) return;
  if (info.shape.size() == 3) {
    for (int64_t index = rows.begin; index < rows.end; ++index)
      expert(index, info.name)
          .read_rows({0, info.shape[1]}, destination.view({rows.size(), -1})[index - rows.begin]);
    return;
  }
  const int64_t size = format->block_values();
  const int64_t width = info.shape[transposed ? 0 : 1];
  // A row whose index is a multiple of the block size starts a block.
  const Range outputs = transposed ? Range{0, info.shape[1]} : rows;
  const int64_t first = outputs.begin - outputs.begin % size;
  const PackedBox box{read_blocks({first * width / size, divide_up(outputs.end * width, size)}),
                      width, outputs.shifted(-first), transposed ? rows : Range{0, width}};
  const Tensor values = at::empty({box.rows.size(), box.columns.size()}, at::kFloat);
  format->dequantize(cpu_kernels(), box, values);
  destination.view({rows.size(), -1}).copy_(transposed ? values.t() : values);
}

std::map<std::string, QuantizedTensor> take_quantized(FileTensors& tensors,
                                                      const Quantization& quantization,
                                                      bool transposed_linears) {
  using Method = Quantization::Method;
  const Method method = quantization.method;
  if (method == Method::none) return {};
  const std::string_view suffix = method == Method::fp8     ? "_scale_inv"
                                  : method == Method::mxfp4 ? "_blocks"
                                                            : nf4_state_suffix;
  std::vector<FileTensor> markers;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(suffix)) markers.push_back(tensor);
  }
  std::map<std::string, QuantizedTensor> found;
  for (const FileTensor& marker : markers) {
    const std::string name = marker.info.name.substr(0, marker.info.name.size() - suffix.size());
    const QuantizedParts parts(tensors, marker);
    found.emplace(name, method == Method::fp8     ? take_fp8(parts, name, quantization)
                        : method == Method::mxfp4 ? take_mxfp4(parts, name)
                                                  : take_nf4(parts, name, transposed_linears));
  }
  for (const auto& [name, tensor] : tensors) {
    if (method == Method::fp8 && tensor.info.dtype == at::kFloat8_e4m3fn)
      damaged(tensor.file->path(), "{} is in FP8 and lacks its scale", excerpt(name));
  }
  // Only FP8 matmuls need these, and weft computes in 16 or 32 bits.
  std::erase_if(tensors,
                [](const auto& entry) { return entry.first.ends_with(".activation_scale"); });
  return found;
}

}  // namespace weft
