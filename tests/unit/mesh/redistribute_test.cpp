#include "weft/mesh/redistribute.h"

#include <ATen/ops/cat.h>

#include "mesh/thread_mesh.h"
#include "weft/mesh/whole_rows.h"

namespace weft {
namespace {

/// As under the built-in partition rules, which flat buffers can serve.
void make_regular(Layout& layout, const MeshShape& mesh) {
  layout.splits = {{Axis::fsdp, Axis::ep, Axis::sp}, {}};
  if (!layout.usage) return;
  auto& [dim, ranges] = *layout.usage;
  layout.splits[dim].insert(layout.splits[dim].begin(), Axis::tp);
  for (int index = 0; index < std::ssize(ranges); ++index)
    ranges[index] = {even_part(layout.shape[dim], mesh.size(Axis::tp), index)};
}

/// Two matrices, cut at random, of which each rank along tp uses two random stretches, or all.
FusedLayout draw_bundle(Draw& draw, const MeshShape& mesh) {
  FusedLayout fused_layout{.dim = draw.between(0, 1)};
  const bool is_shared = draw.coin();
  const int64_t across = draw.one_of({1, 5, 400});
  const bool is_regular = draw.coin();
  for (int part = 0; part < 2; ++part) {
    Layout layout{Shape(2, across), Splits(2)};
    const int64_t along = layout.shape[fused_layout.dim] = draw.one_of({1, 7, 500});
    for (const Axis axis : all_axes) {
      if (draw.between(0, 2) == 0) continue;
      Axes& split = layout.splits[draw.between(0, 1)];
      split.insert(draw.coin() ? split.begin() : split.end(), axis);
    }
    if (is_shared) layout.usage = {fused_layout.dim};
    for (int index = 0; is_shared && index < mesh.size(Axis::tp); ++index) {
      std::array<int64_t, 4> ends{};
      for (int64_t& end : ends) end = draw.between(0, along);
      std::ranges::sort(ends);
      layout.usage->ranges.push_back({{ends[0], ends[1]}, {ends[2], ends[3]}});
    }
    if (is_regular) make_regular(layout, mesh);
    fused_layout.parts.push_back(layout);
  }
  return fused_layout;
}

Tensor cut(Tensor whole, const Box& box) {
  for (int dim = 0; dim < 2; ++dim) whole = whole.slice(dim, box[dim].begin, box[dim].end);
  return whole;
}

Tensor used_of(const FusedLayout& fused_layout, const Tensors& wholes,
               const MeshCoordinate& place) {
  Tensors pieces;
  for (size_t part = 0; part < wholes.size(); ++part) {
    for (const Box& box : fused_layout.parts[part].used(place))
      pieces.push_back(cut(wholes[part], box));
  }
  return at::cat(pieces, fused_layout.dim);
}

/// Ranks that repeat each other's work along tp find the same gradient.
int gradient_factor(const FusedLayout& fused_layout, const MeshCoordinate& place) {
  return 1 + (fused_layout.parts[0].usage ? place.rank : place.index(token_axes));
}

Tensor expected_gradient(const FusedLayout& fused_layout, size_t part, const Tensor& whole,
                         const MeshShape& shape) {
  Tensor sum = whole.new_zeros(whole.sizes());
  for (int rank = 0; rank < shape.ranks(); ++rank) {
    const MeshCoordinate place{shape, rank};
    if (!fused_layout.parts[part].usage && place.index(Axis::tp) > 0) continue;
    for (const Box& box : fused_layout.parts[part].used(place)) {
      cut(sum, box).add_(cut(whole, box), gradient_factor(fused_layout, place));
    }
  }
  return sum;
}

TEST(Redistribute, BringsValuesToTheirUsersAndGradientsToTheirOwnersOnAnyMesh) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const MeshShape shape = draw_mesh(draw);
    const FusedLayout fused_layout = draw_bundle(draw, shape);
    const DType type = draw.coin() ? at::kFloat : at::kBFloat16;
    // Whole numbers, so that sums in any order are exact.
    const Tensors wholes{draw.normal(fused_layout.parts[0].shape, at::kFloat, 99).round(),
                         draw.normal(fused_layout.parts[1].shape, at::kFloat, 99).round()};
    on_every_rank(
        shape,
        [&](const Mesh& mesh) {
          SCOPED_TRACE(testing::Message() << "seed " << seed << ", rank " << mesh.place().rank);
          const MeshCoordinate& place = mesh.place();
          const Stored weight{&fused_layout,
                              wholes[0].new_full({fused_layout.stored_elements(place)}, NAN), type};
          const std::vector<Piece> owned = fused_layout.owned_pieces(place, weight.flat);
          for (int part = 0; part < 2; ++part)
            owned[part].values.copy_(cut(wholes[part], owned[part].box));
          refresh(mesh, {weight})();
          const Tensor used = used_of(fused_layout, wholes, place);
          EXPECT_TRUE(gather(mesh, {weight})().front().equal(used.to(type)));

          const Stored gradient{&fused_layout, weight.flat.new_zeros(weight.flat.sizes())};
          for (int update = 1; update <= 2; ++update) {
            reduce(mesh, {gradient},
                   {make_accumulator(mesh, gradient)
                        .add_(used, gradient_factor(fused_layout, place))})();
            settle(mesh, {gradient})();
            for (int part = 0; part < 2; ++part) {
              const Tensor own = fused_layout.owned_pieces(place, gradient.flat)[part].values;
              const Tensor sum = collect(mesh, fused_layout.parts[part],
                                         whole_box(fused_layout.parts[part].shape), own);
              EXPECT_TRUE(mesh.is_first() ? sum.equal(expected_gradient(fused_layout, part,
                                                                        wholes[part], shape))
                                          : !sum.defined());
              own.zero_();
            }
          }
        },
        /*has_collectives=*/seed % 3 > 0);
  }
}

TEST(Redistribute, EachRowIsReadAndWrittenByOneRank) {
  for (unsigned seed = 0; seed < 15; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const MeshShape shape = draw_mesh(draw);
    const Layout layout = draw_bundle(draw, shape).parts.front();
    const Tensor whole = draw.normal(layout.shape);
    const Tensor written = whole.new_zeros(whole.sizes());
    std::atomic<int64_t> rows_read = 0;
    on_every_rank(shape, [&](const Mesh& mesh) {
      const Box box = layout.owned(mesh.place());
      const Piece owned{box, whole.new_empty(shape_of(box))};
      scatter_in_parallel(mesh, layout, owned, at::kFloat, [&](Range rows) {
        rows_read += rows.size();
        return rows_of(whole, rows);
      });
      EXPECT_TRUE(owned.values.equal(cut(whole, box)));
      collect_in_parallel(
          mesh, layout,
          [&](Range rows) { return rows_of(owned.values, rows.shifted(-box.front().begin)); },
          [&](Range rows, const Tensor& values) { rows_of(written, rows).add_(values); });
    });
    EXPECT_EQ(rows_read, whole.size(0));
    EXPECT_TRUE(written.equal(whole));
  }
}

TEST(Mesh, StacksInTheOrderOfTheRanks) {
  on_every_rank(MeshShape({3, 1, 2, 1}).with(Axis::ep, 2), [](const Mesh& mesh) {
    const int64_t rank = mesh.place().rank;
    const Tensor all = mesh.stack(tensor_of<int64_t>({rank})).flatten();
    EXPECT_TRUE(all.equal(tensor_of<int64_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})));
    EXPECT_TRUE(
        mesh.along(all, data_axes).equal(tensor_of<int64_t>({0, 2, 4, 6, 8, 10}).add(rank % 2)));
    EXPECT_TRUE(mesh.along(all, {Axis::dp}).equal(tensor_of<int64_t>({0, 4, 8}).add(rank % 4)));
  });
}

TEST(Mesh, SumsToTheSameBitsOnEveryRankOfAnAxis) {
  for (const int64_t elements : {0, 2, 1001}) {
    const Tensor terms = Draw(1).normal({10, elements}, at::kBFloat16);
    on_every_rank(MeshShape({1, 2, 5, 1}), [&](const Mesh& mesh) {
      const Tensor sum = mesh.sum(terms[mesh.place().rank].clone(), Axis::tp)();
      const Tensor mine = terms.narrow(0, int64_t{5} * mesh.index(Axis::fsdp), 5);
      EXPECT_TRUE(sum.equal(mine.sum(0, false, at::kDouble).to(at::kBFloat16)));
    });
  }
}

}  // namespace
}  // namespace weft
