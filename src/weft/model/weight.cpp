#include "weft/model/weight.h"

#include <cmath>
#include <numbers>

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/kernels/streams.h"
#include "weft/model/weight_format.h"

namespace weft {

void Parameter::for_each_row(const std::function<void(std::span<float>, int64_t)>& visit) const {
  if (value.numel() == 0) return;
  if (!value.is_cpu()) {
    const Parameter copy{stored, layout, box, value.cpu()};
    copy.for_each_row(visit);
    value.copy_(copy.value);
    return;
  }
  const int64_t width = box.back().size();
  const int64_t rows = value.numel() / width;
  auto* wide = value.scalar_type() == at::kFloat ? value.data_ptr<float>() : nullptr;
  auto* narrow = wide == nullptr ? value.data_ptr<c10::BFloat16>() : nullptr;
#pragma omp parallel for
  for (int64_t row = 0; row < rows; ++row) {
    int64_t start = 0;
    int64_t rest = row * width;
    for (int64_t dim = std::ssize(box) - 1, stride = 1; dim >= 0; stride *= stored.shape[dim--]) {
      start += (box[dim].begin + rest % box[dim].size()) * stride;
      rest /= box[dim].size();
    }
    if (wide != nullptr) {
      visit({wide + row * width, static_cast<size_t>(width)}, start);
    } else {
      std::vector<float> widened(narrow + row * width, narrow + (row + 1) * width);
      visit(widened, start);
      std::ranges::copy(widened, narrow + row * width);
    }
  }
}

void Parameter::overwrite(const Visit& visit) const {
  if (!tiling) {
    visit(*this);
    return;
  }
  xla::replace(value, tiling->upload(value.scalar_type(), [&](const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) visit({stored, layout, piece.box, piece.values});
  }));
}

void Parameter::edit(const Visit& visit) const {
  const std::vector<Piece> before = tiling ? tiling->download(value) : std::vector<Piece>();
  overwrite([&](const Parameter& piece) {
    if (tiling) piece.value.copy_(std::ranges::find(before, piece.box, &Piece::box)->values);
    visit(piece);
  });
}

const WeightFormat* WeightStorage::format_of(const WeightSpec& spec) const {
  const StoredTensor& first = spec.front();
  if (!first.is_block_linear() || !is_fixed(spec)) return nullptr;
  const auto in_file = [&](const StoredTensor& part) {
    const auto found = formats_in_files.find(part.name);
    return found != formats_in_files.end() ? found->second : nullptr;
  };
  const WeightFormat* own = in_file(first);
  if (own != nullptr && std::ranges::count(spec, own, in_file) == std::ssize(spec)) return own;
  return first.is_router() ? nullptr : quantization;
}

DType WeightStorage::type_of(const WeightSpec& spec) const {
  const StoredTensor& first = spec.front();
  if (!first.feeds_matmul() || first.belongs_to_adapter()) return at::kFloat;
  if (format_of(spec) != nullptr) return at::kByte;
  return is_fixed(spec) ? fixed_matrices : matrices;
}

bool WeightStorage::is_fixed(const WeightSpec& spec) const {
  return std::ranges::all_of(spec,
                             [&](const StoredTensor& part) { return fixed.contains(part.name); });
}

bool WeightStorage::updates(const StoredTensor& tensor) const {
  return trains && tensor.role != Role::buffer && !frozen.contains(tensor.name);
}

bool WeightStorage::updates_any(const WeightSpec& spec) const {
  return std::ranges::any_of(spec, [&](const StoredTensor& part) { return updates(part); });
}

bool WeightStorage::can_stack(const WeightSpec& spec) const {
  return format_of({spec.front()}) == nullptr &&
         std::ranges::all_of(spec, [&](const StoredTensor& part) {
           return updates(part) == updates(spec.front()) &&
                  fixed.contains(part.name) == fixed.contains(spec.front().name);
         });
}

bool WeightStorage::needs_bfloat16_copy(const WeightSpec& spec) const {
  const DType kept = type_of(spec);
  return type_in_use(spec.front(), kept, updates_any(spec), at::kBFloat16) != kept;
}

DType type_in_use(const StoredTensor& tensor, DType kept, bool trains, DType compute) {
  // The embedding and the head are too large to upcast whole, and their kernels don't need it.
  const bool stays = !tensor.feeds_matmul() || tensor.belongs_to_adapter() || kept == at::kByte ||
                     (tensor.is_embedding_or_head && !trains && c10::elementSize(kept) == 2);
  return stays ? kept : compute;
}

Weight::Weight(const WeightSpec& spec, std::vector<Layout> layouts, const MeshCoordinate& place,
               const WeightStorage& weight_storage, at::Device device, const Pod* pod)
    : fused_layout_{std::move(layouts), spec.front().split ? spec.front().split->dim : 0,
                    spec.front().stack_size},
      is_frozen_(!weight_storage.updates_any(spec)) {
  const WeightFormat* quantized = weight_storage.format_of(spec);
  for (Layout& part : fused_layout_.parts) {
    for (Box& box : used_boxes_.emplace_back(part.used(place))) {
      if (spec.front().transposed) std::ranges::reverse(box);
    }
    if (quantized != nullptr) part = quantized->layout_of(part);
  }
  if (quantized != nullptr) fused_layout_.dim = 0;
  pod != nullptr ? allocate(spec, *pod, weight_storage)
                 : allocate(spec, place, weight_storage, device);
  for (Parameter& parameter : parameters_) {
    parameter.format = quantized;
    // The fused matmul still adds to the gradient of a frozen part, but nothing ever reads that.
    if (!weight_storage.updates(parameter.stored)) parameter.gradient.reset();
  }
}

void Weight::allocate(const WeightSpec& spec, const Pod& pod, const WeightStorage& weight_storage) {
  tiled_ =
      std::make_unique<TiledWeight>(pod, fused_layout_, weight_storage.type_of(spec), !is_frozen_);
  for (size_t index = 0; index < spec.size(); ++index) {
    const TiledWeight::Part& part = tiled_->parts()[index];
    parameters_.push_back({spec[index], &fused_layout_.parts[index], whole_box(spec[index].shape),
                           part.values, part.gradient, part.stored});
  }
}

void Weight::allocate(const WeightSpec& spec, const MeshCoordinate& place,
                      const WeightStorage& weight_storage, at::Device device) {
  const DType type = weight_storage.type_of(spec);
  const int64_t elements = fused_layout_.stored_elements(place);
  stored_ = weight_storage.on_host ? empty_pinned({elements}, type, device)
                                   : at::empty({elements}, at::device(device).dtype(type));
  if (weight_storage.copies_to_bfloat16 && weight_storage.needs_bfloat16_copy(spec))
    bfloat16_copy_ = stored_.new_empty({elements}, at::kBFloat16);
  const std::vector<Piece> values = fused_layout_.owned_pieces(place, stored_);
  std::vector<Piece> gradients(values.size());
  if (!is_frozen_) {
    stored_gradient_ = at::zeros({elements}, at::device(device).dtype(at::kFloat));
    gradients = fused_layout_.owned_pieces(place, stored_gradient_);
  }
  for (size_t index = 0; index < spec.size(); ++index) {
    parameters_.push_back({spec[index], &fused_layout_.parts[index], values[index].box,
                           values[index].values, gradients[index].values});
  }
}

Tensor Weight::as_computed(const Tensor& used) const {
  const StoredTensor& first = parameters_.front().stored;
  if (!used.defined()) fail("{} is used outside its block.", first.name);
  return first.transposed && format() == nullptr ? used.mT() : used;
}

Tensor Weight::value() const { return as_computed(used_); }

Tensor Weight::gradient() const { return is_frozen() ? Tensor() : as_computed(accumulator_); }

std::vector<PackedBox> Weight::packed_boxes() const {
  std::vector<PackedBox> boxes;
  int64_t first = 0;
  for (size_t part = 0; part < parameters_.size(); ++part) {
    const StoredTensor& tensor = parameters_[part].stored;
    const Tensor blocks = value().narrow(0, first, fused_layout_.parts[part].shape.front());
    first += blocks.size(0);
    for (const Box& box : used_boxes_[part]) {
      boxes.push_back({blocks, tensor.shape[tensor.transposed ? 0 : 1], box[0], box[1]});
    }
  }
  return boxes;
}

Range Weight::outputs_of(size_t part) const {
  Range rows{0, 0};
  for (size_t index = 0; index <= part; ++index) {
    rows.begin = rows.end;
    for (const Box& box : used_boxes_[index]) rows.end += box.front().size();
  }
  return rows;
}

DType Weight::type_used(DType compute) const {
  const Parameter& first = parameters_.front();
  return type_in_use(first.stored, first.value.scalar_type(), !is_frozen(), compute);
}

Stored Weight::stored(DType compute) const { return {&fused_layout_, stored_, type_used(compute)}; }

Stored Weight::converted(DType compute, const Kernels& kernels) {
  if (!bfloat16_copy_.defined()) {
    return {&fused_layout_, stored_, type_used(compute),
            kernels.converts_weights(compute) && stored_.scalar_type() != at::kHalf};
  }
  if (std::exchange(is_copy_stale_, false)) bfloat16_copy_.copy_(stored_);
  return {&fused_layout_, bfloat16_copy_, at::kBFloat16};
}

void Weight::hold_gathered(DType compute, const Tensor& after) {
  hold(tiled_->gather(type_used(compute), after));
}

void Weight::open_gradient(const Mesh& mesh) {
  if (is_frozen() || accumulator_.defined()) return;
  accumulator_ = tiled_ ? tiled_->make_accumulator() : make_accumulator(mesh, stored_gradient());
}

void initialize(const Parameter& parameter, uint64_t seed) {
  const StoredTensor& stored = parameter.stored;
  if (parameter.tiling) {
    parameter.overwrite([&](const Parameter& piece) { initialize(piece, seed); });
    return;
  }
  parameter.value.fill_(stored.initial_mean);
  if (stored.initial_deviation == 0) return;
  const RandomKey key = RandomKey(seed).fold(stored.name);
  parameter.for_each_row([&](std::span<float> row, int64_t start) {
    for (int64_t index = 0; index < std::ssize(row); ++index) {
      const int64_t position = 2 * (start + index);
      if (stored.starts_uniform) {
        row[index] +=
            stored.initial_deviation * std::numbers::sqrt3 * (2 * key.uniform(position) - 1);
        continue;
      }
      // The Box-Muller transform of two uniform numbers.
      const float radius = std::sqrt(-2 * std::log(static_cast<float>(1 - key.uniform(position))));
      const float angle = 2 * std::numbers::pi * key.uniform(position + 1);
      row[index] += stored.initial_deviation * radius * std::cos(angle);
    }
  });
}

Tensor draw_rows(const StoredTensor& matrix, Range rows, uint64_t seed) {
  const Box box{rows, {0, matrix.shape.back()}};
  const Parameter drawn{
      .stored = matrix, .box = box, .value = at::empty(shape_of(box), at::kFloat)};
  initialize(drawn, seed);
  return drawn.value;
}

}  // namespace weft
