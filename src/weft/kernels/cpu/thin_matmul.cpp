#define HWY_TARGET_INCLUDE "weft/kernels/cpu/thin_matmul.cpp"

#include "weft/kernels/cpu/thin_matmul.h"

#include "weft/kernels/cpu/dot_tiles.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// The weight's rows that meet all inputs while they are in the L1 cache.
constexpr int64_t panel_rows = 16;
constexpr int64_t inputs_at_once = 72;

/// Reads a weight a panel at a time.
class Panels {
 public:
  Panels(const Matmul& matmul, const QuantizedMatrix* quantized)
      : weight_(matmul.right.t()), quantized_(quantized) {
    if (quantized == nullptr) return;
    const Matrix& x = matmul.left;
    memory_ = uninitialized({panel_rows, x.columns}, x.is_bfloat16 ? at::kBFloat16 : at::kFloat);
    weight_ = {memory_.data_ptr(), panel_rows, x.columns, x.columns, false, x.is_bfloat16};
  }

  Matrix read(Range rows) const {
    if (quantized_ == nullptr) return weight_.some_rows(rows);
    const Matrix values = weight_.some_rows({0, rows.size()});
    quantized_->dequantize(rows, values);
    return values;
  }

  /// What to prefetch while those rows are multiplied.
  Upcoming after(Range rows, bool is_read_once) const {
    constexpr int64_t most_streamed = 16 << 10;
    const bool is_plain = quantized_ == nullptr;
    const int64_t row_bytes =
        is_plain ? weight_.stride * weight_.element_bytes() : quantized_->row_bytes();
    const auto* start = static_cast<const uint8_t*>(is_plain ? weight_.some_rows(rows).data
                                                             : quantized_->row(rows.begin));
    // Rows are converted a panel at a time, and otherwise read a tile at a time.
    const int64_t distance = (is_plain && is_read_once ? dot_rows : panel_rows) * row_bytes + 4096;
    return {start + distance, rows.size() * row_bytes, is_read_once && distance <= most_streamed};
  }

 private:
  Matrix weight_;
  const QuantizedMatrix* quantized_;
  Tensor memory_;
};

void write_sums(const float* sums, const float* bias, int64_t stride, const Matrix& result) {
  const Row all(result);
  for (int64_t row = 0; row < result.rows; ++row, sums += stride) {
    const Row to = all.part(row * result.stride, result.columns);
    for (int64_t i = 0; i < result.columns; i += lanes) {
      const Vector sum = load(sums + i);
      to.store(i, bias != nullptr ? sum + hn::LoadN(floats, bias + i, result.columns - i) : sum);
    }
  }
}

template <typename Words>
void multiply_panels(const Matmul& matmul, const QuantizedMatrix* quantized, ThinShare& share) {
  WordRowReader<Words> read_inputs;
  WordRowReader<Words> read_rows;
  const WordRows inputs = read_inputs(matmul.left);
  const Panels panels(matmul, quantized);
  const bool is_read_once =
      inputs.count <= dot_inputs &&
      (quantized != nullptr || matmul.right.is_bfloat16 == (Words::per_word == 2));
  // Taking a panel stalls the loads, so rows that need no cache are taken in larger ones.
  const int64_t rows_at_once = is_read_once && quantized == nullptr ? 4 * panel_rows : panel_rows;
  alignas(64) float sums[inputs_at_once * panel_rows];
  for (Range own; !(own = share.take(rows_at_once)).empty();) {
    const WordRows rows = read_rows(panels.read(own));
    Upcoming next = panels.after(own, is_read_once);
    for (int64_t first = 0; first < inputs.count; first += inputs_at_once) {
      const Range some = Range{0, inputs.count}.overlap({first, first + inputs_at_once});
      dot_all<Words>(
          rows, {inputs.data + first * inputs.stride, some.size(), inputs.stride, inputs.depth},
          sums, rows_at_once, std::exchange(next, {}));
      write_sums(sums, matmul.bias != nullptr ? matmul.bias + own.begin : nullptr, rows_at_once,
                 matmul.result.block(some, own));
    }
  }
}

void multiply_outputs(const Matmul& matmul, const QuantizedMatrix* quantized, ThinShare& share) {
  matmul.unit.is_bfloat16 ? multiply_panels<Pairs>(matmul, quantized, share)
                          : multiply_panels<Singles>(matmul, quantized, share);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(multiply_outputs);

/// Each thread has the same share of every matmul's outputs. Cores differ in speed from one moment
/// to the next, so it then helps its neighbour.
void multiply_shares(std::span<const Matmul> matmuls, const QuantizedMatrix* quantized) {
  constexpr int64_t cut_unit = 16;
  int64_t inputs = 0;
  for (const Matmul& matmul : matmuls) inputs += matmul.left.rows * matmul.left.columns;
  const int64_t outputs = matmuls.front().result.columns;
  const int64_t threads = threads_for(divide_up(outputs, cut_unit), inputs * cut_unit);
  const int64_t count = std::ssize(matmuls);
  std::vector<ThinShare> shares(threads * count);
  for (int64_t index = 0; index < threads * count; ++index) {
    const Matmul& matmul = matmuls[index % count];
    const Range own = aligned_part(matmul.left.rows > 0 ? matmul.result.columns : 0, threads,
                                   index / count, cut_unit);
    shares[index].next.store(own.begin, std::memory_order_relaxed);
    shares[index].end = own.end;
  }
  for_each_part(threads, [&](int64_t thread) {
    for (int64_t index = thread * count; index < (thread + 2) * count; ++index) {
      ThinShare& share = shares[index % std::ssize(shares)];
      if (share.next.load(std::memory_order_relaxed) < share.end)
        HWY_DYNAMIC_DISPATCH(multiply_outputs)(matmuls[index % count], quantized, share);
    }
  });
}

}  // namespace

void multiply_thin(std::span<const Matmul> matmuls) {
  if (matmuls.empty()) return;
  // A weight that is stored as [in, out] has no rows to take dot products with.
  matmuls.front().right.transposed ? multiply_shares(matmuls, nullptr) : multiply(matmuls);
}

void multiply_thin(const Matmul& matmul, const QuantizedMatrix& weight) {
  multiply_shares({&matmul, 1}, &weight);
}

}  // namespace weft
#endif
