#include "weft/checkpoint/snapshot.h"

#include <thread>

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <gmock/gmock.h>

#include "weft/kernels/device.h"

namespace weft {
namespace {

TEST(Snapshot, IsSavedByAThreadThatKeepsToOneCore) {
  prepare_cpu(2);
  std::thread([] {
    use_one_core_in_this_thread();
    at::arange(1 << 20, at::kFloat).clone();
    EXPECT_EQ(at::get_num_threads(), 1);
  }).join();
}

TEST(Snapshot, KeepsItsValuesWheneverTheOriginalsChange) {
  const Shape shape{2500, 1000};  // three blocks
  const Layout layout{shape};
  const Tensor expected = at::arange(2500 * 1000, at::kFloat).view(shape);
  for (int blocks_before = 0; blocks_before <= 6; ++blocks_before) {
    const Tensors originals{expected.clone(), expected.clone()};
    const auto set_of = [&](const Tensor& values) {
      return Snapshot::Set{{{"weight", Role::linear, shape}, &layout, whole_box(shape), values}};
    };
    Snapshot snapshot({set_of(originals[0]), set_of(originals[1])});
    Tensors streamed;
    const auto change_if_due = [&] {
      if (std::ssize(streamed) != blocks_before) return;
      EXPECT_EQ(snapshot.attached_bytes(), (blocks_before > 3 ? 1 : 2) * expected.nbytes());
      snapshot.detach();
      for (const Tensor& original : originals) original.zero_();
    };
    change_if_due();
    for (size_t set = 0; set < 2; ++set) {
      snapshot.stream({}, set, [&](const StoredTensor& /*tensor*/, const Tensor& rows) {
        streamed.push_back(rows);
        change_if_due();
      });
    }
    EXPECT_TRUE(at::cat(streamed).equal(expected.repeat({2, 1})));
  }
}

}  // namespace
}  // namespace weft
