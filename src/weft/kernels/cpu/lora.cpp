// LoRA's matmuls are so thin that they are memory-bound. So each thread takes a few tokens at a
// time through all of the matmuls, while those rows are in the cache.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/lora.cpp"

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/matmul_packing.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/partial_sums.h"
#include "weft/kernels/cpu/threads.h"
// The order of these includes matters.
#include "weft/kernels/cpu/random_bits.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

class DropoutMask {
 public:
  HWY_INLINE DropoutMask(const Dropout& dropout, int64_t token)
      : dropout_(dropout),
        is_on_(dropout.is_on()),
        factor_(splat(1 / (1 - dropout.rate))),
        threshold_(word(dropout.threshold())) {
    if (is_on_) key_ = mix(word(dropout.token_keys.const_data_ptr<int64_t>()[token] ^ dropout.key));
  }

  HWY_INLINE Vector operator()(int64_t i, Vector x) const {
    if (!is_on_) return x;
    const Bits bits = hn::ShiftRight<8>(mix_columns(key_, dropout_.first_column + i));
    return hn::IfThenZeroElse(hn::RebindMask(floats, bits < threshold_), x * factor_);
  }

 private:
  const Dropout& dropout_;
  bool is_on_;
  Vector factor_;
  Bits threshold_;
  Bits key_ = word(0);
};

constexpr int64_t tokens_at_once = 48;

/// A float32 matrix whose sizes are padded to whole vectors.
class Padded {
 public:
  Padded(int64_t rows, int64_t columns)
      : rows_(rows),
        columns_(columns),
        // An odd number of cache lines spreads the rows over all sets of the cache.
        stride_((divide_up(columns, 16) | 1) * 16),
        memory_(uninitialized({round_up(rows, lanes) * stride_})),
        data_(memory_.data_ptr<float>()) {}

  static Padded of(const Matrix& source) {
    Padded copy(source.rows, source.columns);
    copy.assign(source);
    return copy;
  }

  /// The source may be smaller.
  void assign(const Matrix& source) {
    rows_ = source.rows;
    columns_ = source.columns;
    pack<Singles, true>(source,
                        {data_, round_up(rows_, lanes), round_up(columns_, lanes), stride_});
  }

  Matrix matrix() const { return {data_, rows_, columns_, stride_}; }

  /// Sets this to scale × left · right, or adds left · right to it.
  void multiply(const Matrix& left, const Padded& right, float scale, bool accumulate) {
    rows_ = left.rows;
    multiply_tile<Singles>(
        {static_cast<const float*>(left.data), left.stride, right.data_, right.stride_, data_,
         stride_, rows_, left.columns, round_up(columns_, lanes), accumulate},
        scale);
  }

  /// Both apply the dropout to the rows `tokens` of x.
  void read(const Tensor& x, Range tokens, const Dropout& dropout) {
    rows_ = tokens.size();
    for_each_vector(x, tokens, dropout,
                    [](Row row, int64_t i, float* own, const DropoutMask& drop)
                        HWY_ATTR { store(own, drop(i, row.load(i))); });
  }
  void add_to(const Tensor& x, Range tokens, const Dropout& dropout = {}) const {
    for_each_vector(x, tokens, dropout,
                    [](Row row, int64_t i, float* own, const DropoutMask& drop)
                        HWY_ATTR { row.store(i, row.load(i) + drop(i, load(own))); });
  }

 private:
  template <typename Work>
  HWY_INLINE void for_each_vector(const Tensor& x, Range tokens, const Dropout& dropout,
                                  const Work& work) const {
    const Row all(x);
    const int64_t stride = x.stride(0);
    const int64_t width = columns_;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const Row row = all.part(token * stride, width);
      if (token + 2 < tokens.end) row.part(2 * stride, width).prefetch();
      float* own = data_ + (token - tokens.begin) * stride_;
      const DropoutMask drop(dropout, token);
      for (int64_t i = 0; i < width; i += lanes) work(row, i, own + i, drop);
    }
  }

  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  Tensor memory_;
  float* data_;
};

void forward(Range all, const Tensor& x, const Lora& term, const Tensor& lora_hidden,
             const Tensor& output) {
  const Padded down = Padded::of(Matrix::of(term.down).t());
  const Padded up = Padded::of(Matrix::of(term.up).t());
  Padded inputs(tokens_at_once, x.size(1));
  Padded hidden(tokens_at_once, lora_hidden.size(1));
  Padded outputs(tokens_at_once, output.size(1));
  for (int64_t first = all.begin; first < all.end; first += tokens_at_once) {
    const Range tokens = all.overlap({first, first + tokens_at_once});
    inputs.read(x, tokens, term.dropout);
    hidden.multiply(inputs.matrix(), down, 1, /*accumulate=*/false);
    std::fill_n(lora_hidden.data_ptr<float>() + first * lora_hidden.size(1),
                tokens.size() * lora_hidden.size(1), 0.F);
    hidden.add_to(lora_hidden, tokens);
    outputs.multiply(hidden.matrix(), up, term.scale, /*accumulate=*/false);
    outputs.add_to(output, tokens);
  }
}

/// `own` has this thread's terms of the gradients of A and B, which are overwritten.
void backward(Range all, const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
              const Lora& term, const LoraGradients& own) {
  const int64_t rank = lora_hidden.size(1);
  const Padded down = Padded::of(Matrix::of(term.down));
  const Padded up = Padded::of(Matrix::of(term.up));
  Padded upstream(tokens_at_once, gradient.size(1));
  Padded inputs(tokens_at_once, x.size(1));
  Padded middle(tokens_at_once, rank);
  Padded transposed(rank, tokens_at_once);
  Padded of_down(rank, x.size(1));
  Padded of_up(rank, gradient.size(1));
  for (int64_t first = all.begin; first < all.end; first += tokens_at_once) {
    const Range tokens = all.overlap({first, first + tokens_at_once});
    const bool adds = first != all.begin;
    upstream.read(gradient, tokens, {});
    middle.multiply(upstream.matrix(), up, term.scale, /*accumulate=*/false);
    if (own.up.defined()) {
      transposed.assign(Matrix::of(lora_hidden).some_rows(tokens).t());
      of_up.multiply(transposed.matrix(), upstream, 1, adds);
    }
    if (own.down.defined()) {
      inputs.read(x, tokens, term.dropout);
      transposed.assign(middle.matrix().t());
      of_down.multiply(transposed.matrix(), inputs, 1, adds);
    }
    if (own.x.defined()) {
      inputs.multiply(middle.matrix(), down, 1, /*accumulate=*/false);
      inputs.add_to(own.x, tokens, term.dropout);
    }
  }
  if (own.down.defined()) of_down.add_to(own.down.zero_(), {0, rank});
  if (own.up.defined()) Padded::of(of_up.matrix().t()).add_to(own.up.zero_(), {0, own.up.size(0)});
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(forward);
HWY_EXPORT(backward);

/// Checks the operands, and returns whether there is anything to compute.
bool check_low_rank(const Tensor& x, const Lora& term, const Tensor& output) {
  expect_dims("LoRA's input", x, 2);
  expect_dims("LoRA B", term.up, 2);
  const DType compute = expect_compute_type("LoRA's input", x.scalar_type());
  expect_tensor("LoRA's input", x, x.sizes(), compute);
  expect_tensor("LoRA A", term.down, {term.up.size(1), x.size(1)}, at::kFloat);
  expect_tensor("LoRA B", term.up, term.up.sizes(), at::kFloat);
  expect_tensor("LoRA's output", output, {x.size(0), term.up.size(0)}, compute,
                Strides::last_contiguous);
  expect_optional("dropout's keys", term.dropout.token_keys, {x.size(0)}, at::kLong);
  return x.numel() > 0 && term.up.numel() > 0;
}

}  // namespace

Tensor CpuKernels::add_lora(const Tensor& x, const Lora& term, const Tensor& output) const {
  const Profile::Section section("LoRA");
  const bool has_work = check_low_rank(x, term, output);
  Tensor lora_hidden = uninitialized({x.size(0), term.down.size(0)});
  if (!has_work) return lora_hidden.zero_();
  for_each_range(x.size(0), x.size(1) + output.size(1), [&](Range tokens) {
    HWY_DYNAMIC_DISPATCH(forward)(tokens, x, term, lora_hidden, output);
  });
  return lora_hidden;
}

void CpuKernels::lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                               const Lora& term, const LoraGradients& gradients) const {
  const Profile::Section section("LoRA, backward");
  if (!check_low_rank(x, term, gradient)) return;
  expect_tensor("the output of LoRA A", lora_hidden, {x.size(0), term.down.size(0)}, at::kFloat);
  expect_optional("the gradient of LoRA's input", gradients.x, x.sizes(), x.scalar_type());
  expect_optional("the gradient of LoRA A", gradients.down, term.down.sizes(), at::kFloat);
  expect_optional("the gradient of LoRA B", gradients.up, term.up.sizes(), at::kFloat);
  const int64_t parts = threads_for(x.size(0), x.size(1) + gradient.size(1));
  Tensors of_down(parts);
  Tensors of_up(parts);
  for_each_part(parts, [&](int64_t part) {
    if (gradients.down.defined()) of_down[part] = uninitialized(term.down.sizes());
    if (gradients.up.defined()) of_up[part] = uninitialized(term.up.sizes());
    HWY_DYNAMIC_DISPATCH(backward)(even_part(x.size(0), parts, part), gradient, x, lora_hidden,
                                   term, {gradients.x, of_down[part], of_up[part]});
  });
  if (gradients.down.defined()) add_all(of_down, gradients.down);
  if (gradients.up.defined()) add_all(of_up, gradients.up, term.scale);
}

}  // namespace weft
#endif
