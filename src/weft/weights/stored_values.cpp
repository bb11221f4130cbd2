// The half of stored_weights.h that reads values. stored_weights.cpp matches the names.

#include <cmath>

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "weft/mesh/whole_rows.h"
#include "weft/model/weight_format.h"
#include "weft/weights/digest.h"
#include "weft/weights/rounding.h"
#include "weft/weights/stored_weights.h"

namespace weft {

DType StoredWeights::type_of_matrices() const {
  std::set<DType> types;
  for (const auto& [name, info] : matched_) {
    // A sigmoid router is float32 in some files, and is never kept in this dtype.
    if (info.shape.size() == 2 && !in_float32_.contains(name))
      types.insert(c10::elementSize(info.dtype) == 1 ? at::kBFloat16 : info.dtype);
  }
  return types.size() == 1 && !types.contains(at::kDouble) ? *types.begin() : at::kFloat;
}

std::optional<DType> StoredWeights::fine_tuned_from() const {
  constexpr int64_t sample_values = 4096;
  constexpr int64_t most_samples = 512;
  RoundingEvidence of_bfloat16(at::kBFloat16);
  RoundingEvidence of_float16(at::kHalf);
  const int64_t stride = divide_up(std::ssize(matched_), most_samples) | 1;
  for (int64_t index = 0; const auto& [name, info] : matched_) {
    if (index++ % stride != 0 || info.dtype != at::kFloat || info.shape.size() != 2) continue;
    const int64_t rows = std::min(info.shape[0], divide_up(sample_values, info.shape[1]));
    const Tensor sample = read(name, {0, rows}).values;
    const std::span values(sample.const_data_ptr<float>(), sample.numel());
    of_bfloat16.add(values);
    of_float16.add(values);
  }
  if (of_bfloat16.shows_fine_tuning()) return at::kBFloat16;
  return of_float16.shows_fine_tuning() ? std::optional(at::kHalf) : std::nullopt;
}

Tensor StoredWeights::mean_row(const TensorInfo& info) const {
  const Tensor sum = at::zeros({info.shape.back()}, at::kDouble);
  for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
    sum.add_(block.values.nan_to_num(0, 0, 0).sum(0, false, at::kDouble));
  });
  return sum.div_(info.shape.front());
}

void StoredWeights::read_rows(const TensorInfo& info, Range rows, const Tensor& destination) const {
  if (rows.end <= info.shape.front()) {
    reader_->read_rows(info.name, rows, destination);
    return;
  }
  const int64_t stored = std::max<int64_t>(info.shape.front() - rows.begin, 0);
  if (stored > 0) {
    reader_->read_rows(info.name, {rows.begin, rows.begin + stored},
                       destination.slice(0, 0, stored));
  }
  destination.slice(0, stored).copy_(mean_row(info));
}

void StoredWeights::load(const Parameter& parameter, const Mesh& mesh,
                         std::optional<uint64_t> rounding_seed) const {
  const TensorInfo& info = find(parameter.stored.name);
  const Range rows = parameter.box.front();
  const Piece own{parameter.box, parameter.value};
  const auto rounded = [&](const Piece& block) {
    if (rounding_seed) {
      round_stochastically({.stored = parameter.stored, .box = block.box, .value = block.values},
                           at::kBFloat16, *rounding_seed);
    }
    return block;
  };
  Box whole_rows = whole_box(info.shape);
  whole_rows.front() = rows;
  if (mesh.shape().size(parameter.layout->sharding_axes(1)) > 1) {
    // Each rank would otherwise read the other ranks' columns too.
    scatter_in_parallel(mesh, *parameter.layout, own, at::kFloat, [&](Range some) {
      return rounded(read(parameter.stored.name, some)).values;
    });
  } else if (parameter.box == whole_rows && parameter.value.is_cpu() && !rounding_seed) {
    read_rows(info, rows, parameter.value);
  } else if (parameter.value.numel() > 0) {
    for_each_block(info, rows, [&](const Piece& block) {
      own.within(block.box).copy_(rounded(block).within(own.box));
    });
  }
}

void StoredWeights::load_blocks(const Parameter& parameter, const Kernels& kernels) const {
  const std::string& name = parameter.stored.name;
  const QuantizedTensor* packed = reader_->quantized(find(name).name);
  if (packed == nullptr || packed->format != parameter.format) {
    parameter.format->fill(parameter, kernels, [&](Range rows) { return read(name, rows).values; });
    return;
  }
  constexpr int64_t most_blocks = 1 << 16;
  const Range owned = parameter.box.front();
  for (int64_t first = owned.begin; first < owned.end; first += most_blocks) {
    const Range blocks = owned.overlap({first, first + most_blocks});
    rows_of(parameter.value, blocks.shifted(-owned.begin)).copy_(packed->read_blocks(blocks));
  }
}

void StoredWeights::load_into(Decoder& decoder, std::optional<uint64_t> rounding_seed) const {
  const std::vector<Parameter> parameters = decoder.parameters();
  const auto is_rounded = [&](const Parameter& each) {
    return has(each.stored.name) && find(each.stored.name).dtype == at::kFloat &&
           each.value.scalar_type() == at::kBFloat16;
  };
  if (rounding_seed && !(std::ranges::any_of(parameters, is_rounded) && fine_tuned_from()))
    rounding_seed.reset();
  for (const Parameter& parameter : parameters) {
    const std::string& name = parameter.stored.name;
    if (!has(name)) continue;
    if (parameter.format != nullptr) {
      load_blocks(parameter, decoder.kernels());
    } else {
      const auto seed = is_rounded(parameter) ? rounding_seed : std::nullopt;
      parameter.overwrite([&](const Parameter& piece) { load(piece, decoder.mesh(), seed); });
    }
  }
  decoder.note_change();
}

void StoredWeights::for_each_block(const TensorInfo& info, Range rows,
                                   const std::function<void(const Piece&)>& visit) const {
  constexpr int64_t block_elements = 1 << 20;
  Box box = whole_box(info.shape);
  const int64_t fewest_rows = reader_->is_strided(info.name) ? 1024 : 1;
  const int64_t height = std::max(fewest_rows, divide_up(block_elements * info.shape.front(),
                                                         c10::multiply_integers(info.shape)));
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    box.front() = rows.overlap({row, row + height});
    const Piece block{box, at::empty(shape_of(box), at::kFloat)};
    read_rows(info, box.front(), block.values);
    visit(block);
  }
}

Piece StoredWeights::read(const std::string& name, Range rows) const {
  const TensorInfo& info = find(name);
  Box box = whole_box(info.shape);
  box.front() = rows;
  const Piece block{box, at::empty(shape_of(box), at::kFloat)};
  read_rows(info, rows, block.values);
  return block;
}

std::string StoredWeights::checksum() const {
  Digest digest;
  for (const auto& [name, info] : matched_) {
    for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
      digest.add(std::span(block.values.const_data_ptr<float>(), block.values.numel()));
    });
  }
  return digest.text();
}

Mapping StoredWeights::digests() const {
  Mapping all;
  for (const auto& [name, info] : matched_) {
    Digest digest;
    for_each_block(info, {0, info.shape.front()}, [&](const Piece& block) {
      digest.add(std::span(block.values.const_data_ptr<float>(), block.values.numel()));
    });
    all[name] = fmt::format("{} {}", c10::toString(info.dtype), digest.text());
  }
  return all;
}

}  // namespace weft
