#define HWY_TARGET_INCLUDE "weft/kernels/cpu/partial_sums.cpp"

#include "weft/kernels/cpu/partial_sums.h"

#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

void add_range(Range range, const Tensors& terms, const Tensor& total, float scale) {
  std::vector<Row> rows;
  rows.reserve(terms.size());
  for (const Tensor& term : terms) rows.push_back(Row(term).part(range.begin, range.size()));
  const Row result = Row(total).part(range.begin, range.size());
  for (int64_t i = 0; i < result.size(); i += lanes) {
    Vector sum = splat(0);
    for (const Row& row : rows) sum += row.load(i);
    result.store(i, hn::MulAdd(sum, splat(scale), result.load(i)));
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(add_range);

void add_all(const Tensors& terms, const Tensor& total, double scale) {
  for_each_range(total.numel(), std::ssize(terms), [&](Range range) {
    HWY_DYNAMIC_DISPATCH(add_range)(range, terms, total, static_cast<float>(scale));
  });
}

}  // namespace weft
#endif
