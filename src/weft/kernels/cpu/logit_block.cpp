#define HWY_TARGET_INCLUDE "weft/kernels/cpu/logit_block.cpp"

#include "weft/kernels/cpu/logit_block.h"

#include <limits>

#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// Calls `work(row, i)` for each vector of each row.
template <typename Work>
HWY_INLINE void for_each_vector(const Tensor& block, const Work& work) {
  const int64_t height = block.size(0);
  const int64_t width = block.size(1);
  float* data = block.data_ptr<float>();
  for (int64_t r = 0; r < height; ++r) {
    const Row row(data + r * width, width);
    for (int64_t i = 0; i < width; i += lanes) work(row, i);
  }
}

void cap_block(const Tensor& block, double limit) {
  const SoftCap cap(limit);
  const Row all(block.data_ptr<float>(), block.numel());
  for (int64_t i = 0; i < all.size(); i += lanes) all.store(i, cap(all.load(i)));
}

void summarize_block(const Tensor& block, bool capped, const BlockSummary& summary) {
  const int64_t width = block.size(1);
  const Row maxima(summary.maxima, width);
  const Row sums(summary.sums, width);
  const Row totals(summary.totals, width);
  std::fill_n(summary.maxima, width, std::numeric_limits<float>::lowest());
  std::fill_n(summary.sums, width, 0.F);
  for_each_vector(block, [&](Row row, int64_t i)
                             HWY_ATTR { maxima.store(i, hn::Max(row.load(i), maxima.load(i))); });
  if (totals.present()) {
    for_each_vector(
        block, [&](Row row, int64_t i) HWY_ATTR { totals.store(i, totals.load(i) + row.load(i)); });
  }
  for_each_vector(block, [&](Row row, int64_t i) HWY_ATTR {
    const Vector value = exponential(row.load(i) - maxima.load(i));
    if (!capped) row.store(i, value);
    sums.store(i, sums.load(i) + value);
  });
}

void differentiate_block(const Tensor& block, std::optional<double> limit,
                         const BlockSlopes& slopes) {
  const Row maxima(slopes.maxima, block.size(1));
  const Row factors(slopes.factors, block.size(1));
  const Row offsets(slopes.offsets, block.size(1));
  if (!limit) {
    return for_each_vector(block, [&](Row row, int64_t i) HWY_ATTR {
      row.store(i, hn::MulAdd(row.load(i), factors.load(i), offsets.load(i)));
    });
  }
  const SoftCap cap(*limit);
  for_each_vector(block, [&](Row row, int64_t i) HWY_ATTR {
    const Vector logit = row.load(i);
    const Vector value = exponential(logit - maxima.load(i));
    row.store(i, hn::MulAdd(value, factors.load(i), offsets.load(i)) * cap.slope_at(logit));
  });
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(cap_block);
HWY_EXPORT(summarize_block);
HWY_EXPORT(differentiate_block);

void cap_logits(const Tensor& block, double cap) { HWY_DYNAMIC_DISPATCH(cap_block)(block, cap); }

void summarize_logits(const Tensor& block, bool capped, const BlockSummary& summary) {
  HWY_DYNAMIC_DISPATCH(summarize_block)(block, capped, summary);
}

void differentiate_logits(const Tensor& block, std::optional<double> cap,
                          const BlockSlopes& slopes) {
  HWY_DYNAMIC_DISPATCH(differentiate_block)(block, cap, slopes);
}

}  // namespace weft
#endif
