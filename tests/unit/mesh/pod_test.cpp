#include "weft/mesh/pod.h"

#include <ATen/ops/zeros.h>

#include "mesh/thread_mesh.h"
#include "weft/mesh/tiled_bundle.h"

namespace weft {
namespace {

/// Its devices are dealt to up to three hosts in no order.
Pod draw_pod(Draw& draw) {
  Pod pod{draw_mesh(draw)};
  pod.devices.resize(draw.between(1, 3));
  for (int device = 0; device < pod.shape.ranks(); ++device) {
    pod.devices[draw.between(0, std::ssize(pod.devices) - 1)].push_back(device);
  }
  return pod;
}

Tiling draw_tiling(Draw& draw, const Pod& pod) {
  Layout layout{{draw.one_of({1, 7, 103}), draw.one_of({1, 6, 31})}, Splits(2)};
  for (const Axis axis : all_axes) {
    if (draw.coin()) layout.splits[draw.between(0, 1)].push_back(axis);
  }
  return draw.coin() ? Tiling::stored(pod, layout) : Tiling::owned(pod, layout);
}

TEST(Tiling, GivesEachElementToOneHostFirst) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    const Pod pod = draw_pod(draw);
    const Tiling tiling = draw_tiling(draw, pod);
    const Piece counts{whole_box(tiling.shape()), at::zeros(tiling.shape())};
    for (const std::vector<Box>& boxes : boxes_by_host_of(tiling, true)) {
      for (const Box& box : boxes) counts.within(box).add_(1);
    }
    EXPECT_TRUE(counts.values.eq(1).all().item<bool>()) << seed;
  }
}

TEST(Tiling, BringsEachHostItsPiecesAndTheFirstHostAllOfThem) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const Pod pod = draw_pod(draw);
    const Tiling tiling = draw_tiling(draw, pod);
    const Piece whole{whole_box(tiling.shape()), draw.normal(tiling.shape())};
    const int64_t cut = draw.between(0, tiling.shape()[0] - 1);
    const Box block{{cut, tiling.shape()[0]}, whole.box[1]};
    const MeshShape hosts({1, static_cast<int>(pod.devices.size()), 1, 1});
    on_every_rank(hosts, [&](const Mesh& mesh) {
      std::vector<Piece> own;
      for (const Box& box : tiling.boxes_of(mesh.place().rank)) {
        own.push_back({box, at::zeros(shape_of(box))});
      }
      const Piece sent{whole.box, mesh.is_first() ? whole.values : Tensor()};
      scatter(mesh, boxes_by_host_of(tiling, false), sent, own, at::kFloat);
      for (const Piece& piece : own) EXPECT_TRUE(piece.values.equal(whole.within(piece.box)));

      const Tensor back = collect(mesh, boxes_by_host_of(tiling, true), block, own, at::kFloat);
      EXPECT_TRUE(!mesh.is_first() || back.equal(whole.within(block))) << seed;
    });
  }
}

}  // namespace
}  // namespace weft
