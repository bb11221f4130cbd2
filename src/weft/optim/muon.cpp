#include "weft/optim/muon.h"

#include <cmath>

#include "weft/base/profile.h"
#include "weft/mesh/transfer.h"

namespace weft {
namespace {

/// Moves all singular values near to 1. The constants are PyTorch's defaults.
Tensor newton_schulz(const Tensor& matrix) {
  constexpr int steps = 5;
  constexpr double a = 3.4445;
  constexpr double b = -4.7750;
  constexpr double c = 2.0315;
  constexpr double least_norm = 1e-7;
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = is_tall ? matrix.t() : matrix;
  x = x.div(x.norm().clamp_min(least_norm));
  for (int step = 0; step < steps; ++step) {
    const Tensor gram = x.mm(x.t());
    x = x.addmm(gram.addmm(gram, gram, b, c), x, a);
  }
  return is_tall ? x.t() : x;
}

double learning_rate_factor(const Shape& shape, bool matches_adamw) {
  const auto rows = static_cast<double>(shape[0]);
  const auto columns = static_cast<double>(shape[1]);
  return matches_adamw ? 0.2 * std::sqrt(std::max(rows, columns))
                       : std::sqrt(std::max(1.0, rows / columns));
}

}  // namespace

Muon::Muon(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
           const OptimizerOptions& options)
    : AdamW(std::move(parameters), mesh, kernels, options, takes),
      matrices_(where(takes)),
      largest_first_(matrices_),
      momenta_(add_moments("momentum_buffer", matrices_)) {
  std::ranges::stable_sort(largest_first_, std::greater{},
                           [&](size_t index) { return trained()[index].stored.elements(); });
}

void Muon::orthogonalize(std::span<const size_t> matrices) const {
  const MeshCoordinate& place = mesh().place();
  const DType type = options().compute_type;
  const Parameter* own =
      place.rank < std::ssize(matrices) ? &trained()[matrices[place.rank]] : nullptr;
  Piece whole;
  if (own != nullptr)
    whole = {whole_box(own->stored.shape), own->gradient.new_empty(own->stored.shape, type)};

  Transfer there;
  Transfer back;
  for (int rank = 0; rank < place.shape.ranks(); ++rank) {
    if (rank == place.rank) continue;
    if (rank < std::ssize(matrices)) {
      there.send(rank, trained()[matrices[rank]].gradient, type);
      back.receive(rank, trained()[matrices[rank]].gradient, type);
    }
    if (own == nullptr) continue;
    const Tensor theirs = whole.within(own->layout->owned({place.shape, rank}));
    there.receive(rank, theirs, type);
    back.send(rank, theirs, type);
  }
  there.start(mesh().weight_communicator())();
  if (own != nullptr) {
    const Profile::Section section("Muon");
    const Tensor shard = whole.within(own->box);
    if (shard.defined()) shard.copy_(own->gradient);
    whole.values.copy_(newton_schulz(whole.values));
    if (shard.defined()) own->gradient.copy_(shard);
  }
  back.start(mesh().weight_communicator())();
}

void Muon::apply(const Scalars& scalars) {
  AdamW::apply(scalars);
  for_each_slice(matrices_, {&momenta_}, scalars, [&](const Slice& slice) {
    kernels().nesterov(slice.gradient, slice.moments[0],
                       {scalars.gradient_scale, options().muon_momentum, slice.rounding});
  });
  const size_t ranks = mesh().shape().ranks();
  for (std::span<const size_t> rest = largest_first_; !rest.empty();) {
    const size_t count = std::min(ranks, rest.size());
    orthogonalize(rest.first(count));
    rest = rest.subspan(count);
  }
  const Tensor one_unless_skipped = scalars.gradient_scale.mul(0).add_(1);
  for_each_slice(matrices_, {}, scalars, [&](const Slice& slice) {
    const Tensor& update = slice.gradient;
    const double factor =
        learning_rate_factor(trained()[slice.index].stored.shape, options().muon_matches_adamw);
    kernels().descend(
        slice.weight, update,
        {update.new_full({update.size(0)}, factor), update.new_ones({update.size(1)})},
        {.learning_rate = slice.learning_rate,
         .direction_scale = one_unless_skipped,
         .weight_decay = slice.weight_decay,
         .rounding = slice.rounding});
  });
}

}  // namespace weft
