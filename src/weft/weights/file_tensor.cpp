#include "weft/weights/file_tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>
#include <c10/util/strides.h>

namespace weft {
namespace {

/// The most elements to buffer at a time when converting dtype, layout or device.
constexpr int64_t chunk_elements = 1 << 19;

/// Reads `count` consecutive values, and returns a pointer past the last byte written.
char* read_run(const FileTensor& tensor, int64_t first, int64_t count, char* output) {
  const auto width = static_cast<int64_t>(c10::elementSize(tensor.info.dtype));
  Range wanted{first * width, (first + count) * width};
  for (const Range extent : tensor.extents) {
    const Range part = wanted.overlap({0, extent.size()});
    tensor.file->read(extent.begin + part.begin, {output, static_cast<size_t>(part.size())});
    output += part.size();
    wanted = wanted.shifted(-extent.size());
  }
  return output;
}

bool is_one_run(at::IntArrayRef sizes, at::IntArrayRef strides) {
  int64_t length = 1;
  for (size_t dim = sizes.size(); dim-- > 0; length *= sizes[dim]) {
    if (sizes[dim] > 1 && strides[dim] != length) return false;
  }
  return true;
}

char* read_runs(const FileTensor& tensor, int64_t first, at::IntArrayRef sizes,
                at::IntArrayRef strides, char* output) {
  if (is_one_run(sizes, strides)) {
    return read_run(tensor, first, c10::multiply_integers(sizes), output);
  }
  for (int64_t index = 0; index < sizes[0]; ++index) {
    output =
        read_runs(tensor, first + index * strides[0], sizes.slice(1), strides.slice(1), output);
  }
  return output;
}

/// Splits `view` in halves until each part fits in a small buffer. `strides` are the file's, sorted
/// from largest to smallest.
void read_in_chunks(const FileTensor& tensor, int64_t first, const Shape& strides,
                    const Tensor& view) {
  const at::IntArrayRef sizes = view.sizes();
  const bool direct =
      view.is_cpu() && view.is_contiguous() && view.scalar_type() == tensor.info.dtype;
  if (direct || view.numel() <= chunk_elements) {
    const Tensor buffer = direct ? view : at::empty(sizes, tensor.info.dtype);
    read_runs(tensor, first, sizes, strides, static_cast<char*>(buffer.data_ptr()));
    if (!direct) view.copy_(buffer);
    return;
  }
  int64_t dim = 0;
  while (sizes[dim] == 1) ++dim;
  const int64_t half = sizes[dim] / 2;
  read_in_chunks(tensor, first, strides, view.narrow(dim, 0, half));
  read_in_chunks(tensor, first + half * strides[dim], strides,
                 view.narrow(dim, half, sizes[dim] - half));
}

/// Reads the values in file order, so that each read is as long as possible.
void read_strided(const FileTensor& tensor, int64_t first, Shape strides, const Tensor& view) {
  Shape order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t dim) { return strides[dim]; });
  std::ranges::sort(strides, std::greater());
  read_in_chunks(tensor, first, strides, view.permute(order));
}

/// In the file a head's rows are [pair, half], and in the result [half, pair].
void read_interleaved(const FileTensor& tensor, Range rows, const Tensor& destination) {
  const int64_t head = tensor.interleaved_head;
  const Range whole{rows.begin / head * head, round_up(rows.end, head)};
  Shape shape = tensor.info.shape;
  Shape strides = tensor.strides.empty() ? contiguous_strides(shape) : tensor.strides;
  const int64_t step = strides.front();
  shape.front() = whole.size();
  const Tensor heads = whole == rows ? destination : at::empty(shape, tensor.info.dtype);
  strides.front() = 2 * step;
  strides.insert(strides.begin(), {head * step, step});
  read_strided(tensor, whole.begin * step, strides, heads.unflatten(0, {-1, 2, head / 2}));
  if (whole != rows) destination.copy_(rows_of(heads, rows.shifted(-whole.begin)));
}

}  // namespace

void FileTensor::read_rows(Range rows, const Tensor& destination) const {
  if (destination.numel() == 0) return;
  const Tensor flat = destination.detach().view(-1);
  if (strides.empty() && interleaved_head == 0) {
    read_in_chunks(*this, rows.begin * (flat.numel() / rows.size()), {1}, flat);
    return;
  }
  Shape shape = info.shape;
  shape.front() = rows.size();
  if (interleaved_head > 0) {
    read_interleaved(*this, rows, flat.view(shape));
  } else {
    read_strided(*this, rows.begin * strides.front(), strides, flat.view(shape));
  }
}

FileTensor FileTensor::part(int64_t matrix, Range rows, const std::string& name) const {
  const Shape all = strides.empty() ? contiguous_strides(info.shape) : strides;
  FileTensor result{{name, info.dtype, {rows.size(), info.shape[2]}}, file};
  if (!strides.empty()) result.strides = {all[1], all[2]};
  auto skipped =
      static_cast<int64_t>((matrix * all[0] + rows.begin * all[1]) * c10::elementSize(info.dtype));
  for (const Range extent : extents) {
    if (skipped < extent.size()) result.extents.push_back({extent.begin + skipped, extent.end});
    skipped = std::max<int64_t>(0, skipped - extent.size());
  }
  return result;
}

Shape contiguous_strides(const Shape& shape) {
  const auto strides = c10::contiguous_strides(shape);
  return {strides.begin(), strides.end()};
}

bool overflows(const TensorInfo& tensor) {
  auto bytes = static_cast<int64_t>(c10::elementSize(tensor.dtype));
  // Skips zeros, so that no part of an empty tensor's shape can overflow either.
  return std::ranges::any_of(tensor.shape, [&](int64_t size) {
    return size > 0 && __builtin_mul_overflow(bytes, size, &bytes);
  });
}

}  // namespace weft
