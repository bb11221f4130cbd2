// LoRA's matmuls are so thin that they are memory-bound. So each thread takes a few tokens at a
// time through all of the matmuls, while those rows are in the cache.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/lora.cpp"

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/matrix.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/random_bits.h"
#include "weft/kernels/cpu/threads.h"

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

/// Copies the rows `tokens` of x to `buffer`, or with `adds_back` adds `buffer` to them. Dropout is
/// applied either way.
void move_rows(const Tensor& x, Range tokens, const Dropout& dropout, float* buffer,
               bool adds_back) {
  const int64_t width = x.size(1);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row row = Row(x).part(token * x.stride(0), width);
    const Row copy(buffer + (token - tokens.begin) * width, width);
    const DropoutMask drop(dropout, token);
    for (int64_t i = 0; i < width; i += lanes) {
      adds_back ? row.store(i, row.load(i) + drop(i, copy.load(i)))
                : copy.store(i, drop(i, row.load(i)));
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(move_rows);

constexpr int64_t tokens_at_once = 48;

/// One thread's view of a matrix of activations as float32, after dropout. It copies only if it
/// must.
class TokenRows {
 public:
  explicit TokenRows(const Tensor& x, Dropout dropout = {}) : x_(x), dropout_(std::move(dropout)) {
    if (x.defined() && (x.scalar_type() != at::kFloat || dropout_.is_on())) {
      buffer_ = uninitialized({tokens_at_once, x.size(1)});
    }
  }

  Matrix read(Range tokens) const {
    if (buffer_.defined()) move(tokens, /*adds_back=*/false);
    return at(tokens);
  }

  void add_matmul(Range tokens, const Matrix& left, const Matrix& right) const {
    sgemm(left, right, at(tokens), /*accumulate=*/!buffer_.defined());
    if (buffer_.defined()) move(tokens, /*adds_back=*/true);
  }

 private:
  Matrix at(Range tokens) const {
    const int64_t width = x_.size(1);
    if (buffer_.defined()) return {buffer_.data_ptr<float>(), tokens.size(), width, width};
    const int64_t stride = std::max(x_.stride(0), width);
    return {x_.data_ptr<float>() + tokens.begin * stride, tokens.size(), width, stride};
  }

  void move(Range tokens, bool adds_back) const {
    HWY_DYNAMIC_DISPATCH(move_rows)(x_, tokens, dropout_, buffer_.data_ptr<float>(), adds_back);
  }

  const Tensor& x_;
  Dropout dropout_;
  Tensor buffer_;
};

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

/// Calls `work` on each block of tokens that belongs to the thread `part`.
void for_token_blocks(int64_t tokens, int64_t parts, int64_t part,
                      c10::function_ref<void(Range)> work) {
  const Range mine = even_part(tokens, parts, part);
  for (int64_t first = mine.begin; first < mine.end; first += tokens_at_once) {
    work(mine.overlap({first, first + tokens_at_once}));
  }
}

}  // namespace

Tensor CpuKernels::add_lora(const Tensor& x, const Lora& term, const Tensor& output) const {
  const Profile::Section section("LoRA");
  const bool has_work = check_low_rank(x, term, output);
  const Range rank{0, term.down.size(0)};
  Tensor lora_hidden = uninitialized({x.size(0), rank.size()});
  if (!has_work) return lora_hidden.zero_();
  const Tensor down = term.down.t().contiguous();
  const Tensor up = term.up.mul(term.scale).t().contiguous();
  const int64_t parts = threads_for(x.size(0), x.size(1) + output.size(1));
  for_each_part(parts, [&](int64_t part) {
    const TokenRows inputs(x, term.dropout);
    const TokenRows outputs(output);
    for_token_blocks(x.size(0), parts, part, [&](Range tokens) {
      const Matrix middle = Matrix::of(lora_hidden).block(tokens, rank);
      sgemm(inputs.read(tokens), Matrix::of(down), middle, /*accumulate=*/false);
      outputs.add_matmul(tokens, middle, Matrix::of(up));
    });
  });
  return lora_hidden;
}

void CpuKernels::lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                               const Lora& term, const LoraGradients& gradients) const {
  const Profile::Section section("LoRA, backward");
  if (!check_low_rank(x, term, gradient)) return;
  const Range rank{0, term.down.size(0)};
  expect_tensor("the output of LoRA A", lora_hidden, {x.size(0), rank.size()}, at::kFloat);
  expect_optional("the gradient of LoRA's input", gradients.x, x.sizes(), x.scalar_type());
  const Tensor up = term.up.mul(term.scale);
  const int64_t parts = threads_for(x.size(0), x.size(1) + gradient.size(1));
  const Tensor for_down = up.new_zeros({parts, rank.size(), x.size(1)});
  const Tensor for_up = up.new_zeros({parts, rank.size(), gradient.size(1)});
  for_each_part(parts, [&](int64_t part) {
    const TokenRows upstream(gradient);
    const TokenRows inputs(x, term.dropout);
    const TokenRows downstream(gradients.x, term.dropout);
    const Tensor scratch = uninitialized({tokens_at_once, rank.size()});
    const Matrix own_down = Matrix::of(for_down[part]);
    const Matrix own_up = Matrix::of(for_up[part]);
    for_token_blocks(x.size(0), parts, part, [&](Range tokens) {
      const Matrix above = upstream.read(tokens);
      const Matrix middle = Matrix::of(scratch).block({0, tokens.size()}, rank);
      sgemm(above, Matrix::of(up), middle, /*accumulate=*/false);
      if (gradients.up.defined()) {
        sgemm(Matrix::of(lora_hidden).block(tokens, rank).t(), above, own_up, /*accumulate=*/true);
      }
      if (gradients.down.defined())
        sgemm(middle.t(), inputs.read(tokens), own_down, /*accumulate=*/true);
      if (gradients.x.defined()) downstream.add_matmul(tokens, middle, Matrix::of(term.down));
    });
  });
  if (gradients.down.defined()) gradients.down.add_(for_down.sum(0));
  if (gradients.up.defined()) gradients.up.add_(for_up.sum(0).t(), term.scale);
}

}  // namespace weft
#endif
