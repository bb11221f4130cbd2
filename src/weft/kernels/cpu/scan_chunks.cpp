// The recurrence for one chunk of tokens, as float32 matmuls. The rows of Q, K and V are tokens,
// and S is the state before the chunk. D[i, j] is the decay from token j to a token i ≥ j. e[i] is
// the decay from the chunk's start to token i, and w[j] that from token j to the chunk's end.
//
//   Mamba-2      U = beta V
//   delta rule   U = beta (V - e K S) + N U,  where N = -beta (K Kᵀ ⊙ D) below the diagonal
//   output       O = e Q S + (Q Kᵀ ⊙ D) U
//   next state   S' = e[last] S + Kᵀ (w U)
//
// The backward pass first computes every chunk's S and U again, for one head at a time.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/scan_chunks.cpp"

#include "weft/kernels/cpu/scan_chunks.h"

#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/tile_matmul.h"
#include "weft/kernels/cpu/transpose.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

constexpr int64_t chunk_size = recurrence_chunk;
using PerToken = std::array<float, chunk_size>;

/// A view of a float32 matrix whose rows are padded with zeros to whole vectors.
struct Grid {
  float* operator[](int64_t row) const { return data + row * stride; }
  Grid from(int64_t row, int64_t column = 0) const {
    return {(*this)[row] + column, stride, width};
  }
  Row row(int64_t index) const { return {(*this)[index], width}; }

  float* data;
  int64_t stride;
  int64_t width;  ///< without the padding
};

enum class Result { overwritten, added };

void matmul(Grid left, Grid right, Grid result, int64_t rows, int64_t depth, Result mode) {
  multiply_tile<Singles>({left.data, left.stride, right.data, right.stride, result.data,
                          result.stride, rows, depth, round_up(result.width, lanes),
                          mode == Result::added});
}

void transpose_into(Grid to, Grid from, int64_t rows) {
  transpose(from.data, from.stride, rows, from.width, to.data, to.stride);
}

/// to[i] = factors[i] × from[i]
void scale_rows(Grid to, Grid from, int64_t rows, const PerToken& factors) {
  for (int64_t row = 0; row < rows; ++row) to.row(row).assign(from.row(row), factors[row]);
}

void add_to(Row total, Row term, float factor = 1) {
  for (int64_t i = 0; i < total.size(); i += lanes)
    total.store(i, hn::MulAdd(term.load(i), splat(factor), total.load(i)));
}

/// Zeroes the lanes of x, which starts at column `first`, from column `end` on.
HWY_INLINE Vector left_of(int64_t end, int64_t first, Vector x) {
  return hn::IfThenElseZero(hn::FirstN(floats, std::clamp<int64_t>(end - first, 0, lanes)), x);
}

/// One token's values for one head, of a [tokens, heads, width] tensor.
class HeadRows {
 public:
  HeadRows(const Tensor& x, int64_t first_token, int64_t head)
      : first_(Row(x).part(first_token * x.stride(0) + head * x.stride(1), x.size(2))),
        stride_(x.stride(0)) {}
  Row operator[](int64_t token) const { return first_.part(token * stride_, first_.size()); }

 private:
  Row first_;
  int64_t stride_;
};

/// The forward pass, with one thread's scratch memory.
class ChunkScan {
 public:
  ChunkScan(const Recurrence& input, int64_t longest) : input_(input), longest_(longest) {}

  void forward(const ScanTask& task, const RecurrenceResult& result) {
    load_keys(task);
    for (int64_t head = task.heads.begin; head < task.heads.end; ++head) {
      load_state(state_, input_.state, head, continues(task));
      for (int64_t first = 0; first < task.tokens.size(); first += chunk_size) {
        load_chunk(task, head, first);
        find_updates(task, head, state_, values_, updates_);
        matmul(q_.from(first_), state_, values_, size_, key_dim_, Result::overwritten);
        scale_rows(values_, values_, size_, from_start_);
        decayed(square_, qk_.from(first_));
        matmul(square_, updates_, values_, size_, size_, Result::added);
        const HeadRows outputs(result.output, task.tokens.begin + first, head);
        for (int64_t i = 0; i < size_; ++i) outputs[i].assign(values_.row(i));
        advance(state_, state_, updates_);
      }
      if (is_last(task)) store_state(result.state, head, state_);
    }
  }

 protected:
  /// Its stride is an odd number of cache lines, so that a column spreads over the cache's sets.
  Grid make_grid(int64_t rows, int64_t width) {
    constexpr int64_t line = 16;
    const int64_t stride = (divide_up(width, line) | 1) * line;
    return {memory_.emplace_back(uninitialized({rows, stride}).zero_()).data_ptr<float>(), stride,
            width};
  }

  bool continues(const ScanTask& task) const {
    return input_.positions.const_data_ptr<int64_t>()[task.tokens.begin] != 0;
  }
  bool is_last(const ScanTask& task) const { return task.tokens.end == input_.v.size(0); }

  void load_state(Grid state, const Tensor& all, int64_t head, bool is_given) const {
    std::fill(state[0], state[key_dim_], 0.F);
    for (int64_t i = 0; i < key_dim_ && is_given; ++i)
      state.row(i).assign(Row(all).part((head * key_dim_ + i) * value_dim_, value_dim_));
  }
  void store_state(const Tensor& all, int64_t head, Grid state) const {
    for (int64_t i = 0; i < key_dim_; ++i)
      Row(all).part((head * key_dim_ + i) * value_dim_, value_dim_).assign(state.row(i));
  }

  /// What a token's q or k is multiplied by, to have `length`.
  float factor_for(Row x, float length) const {
    return input_.is_delta_rule
               ? length / std::sqrt(dot(x, x) + static_cast<float>(delta_rule_epsilon))
               : 1;
  }
  float query_length() const { return 1 / std::sqrt(static_cast<float>(key_dim_)); }
  /// `all` has key_dim rows for each chunk.
  Grid rows_of_chunk(Grid all, int64_t first) const {
    return all.from(first / chunk_size * key_dim_);
  }

  /// Prepares all that the task's heads share.
  void load_keys(const ScanTask& task) {
    const int64_t key_head = input_.key_head_of(task.heads.begin);
    const HeadRows q(input_.q, task.tokens.begin, key_head);
    const HeadRows k(input_.k, task.tokens.begin, key_head);
    for (int64_t first = 0; first < task.tokens.size(); first += chunk_size) {
      const int64_t size = std::min(chunk_size, task.tokens.size() - first);
      for (int64_t i = first; i < first + size; ++i) {
        q_.row(i).assign(q[i], factor_for(q[i], query_length()));
        k_.row(i).assign(k[i], factor_for(k[i], 1));
      }
      const Grid k_t = rows_of_chunk(k_t_, first);
      transpose_into(k_t, k_.from(first), size);
      matmul(q_.from(first), k_t, {qk_[first], qk_.stride, size}, size, key_dim_,
             Result::overwritten);
      if (input_.is_delta_rule)
        matmul(k_.from(first), k_t, {kk_[first], kk_.stride, size}, size, key_dim_,
               Result::overwritten);
    }
  }

  /// Makes this the current chunk, and finds its decays.
  void load_chunk(const ScanTask& task, int64_t head, int64_t first) {
    first_ = first;
    size_ = std::min(chunk_size, task.tokens.size() - first);
    const int64_t heads = input_.v.size(1);
    const int64_t start = (task.tokens.begin + first) * heads + head;
    const float* log_decay = input_.log_decay.const_data_ptr<float>() + start;
    const float* beta = input_.beta.const_data_ptr<float>() + start;
    // The running sum is kept as two floats, since its differences would lose digits.
    PerToken high{};
    PerToken low{};
    double sum = 0;
    for (int64_t i = 0; i < size_; ++i) {
      sum += log_decay[i * heads];
      high[i] = static_cast<float>(sum);
      low[i] = static_cast<float>(sum - high[i]);
      beta_[i] = beta[i * heads];
    }
    for (int64_t j = 0; j < size_; j += lanes) {
      const Vector of_high = load(&high[j]);
      const Vector of_low = load(&low[j]);
      store(&from_start_[j], exponential(of_high));
      for (int64_t i = 0; i < size_; ++i) {
        store(decay_[i] + j,
              i < j ? splat(0)
                    : left_of(i + 1, j,
                              exponential((splat(high[i]) - of_high) + (splat(low[i]) - of_low))));
      }
    }
    std::copy_n(decay_[size_ - 1], size_, to_end_.begin());
  }

  /// to = scores ⊙ D
  void decayed(Grid to, Grid scores) const {
    for (int64_t i = 0; i < size_; ++i) {
      for (int64_t j = 0; j < size_; j += lanes)
        store(to[i] + j, left_of(i + 1, j, load(scores[i] + j) * load(decay_[i] + j)));
    }
  }

  /// Sets `square_` to N.
  void find_corrections() const {
    decayed(square_, kk_.from(first_));
    for (int64_t i = 0; i < size_; ++i) {
      for (int64_t j = 0; j < size_; j += lanes)
        store(square_[i] + j, left_of(i, j, load(square_[i] + j) * splat(-beta_[i])));
    }
  }

  /// Solves X = B + triangle X in place, by blocks of rows. The triangle's diagonal is 0.
  void substitute(Grid triangle, Grid x, bool is_lower) const {
    constexpr int64_t block_size = 16;
    const auto add_terms = [&](Range rows, Range known) {
      if (known.empty()) return;
      matmul(triangle.from(rows.begin, known.begin), x.from(known.begin), x.from(rows.begin),
             rows.size(), known.size(), Result::added);
    };
    const auto in_order = [&](Range steps) {
      return is_lower ? steps : Range{size_ - steps.end, size_ - steps.begin};
    };
    for (int64_t first = 0; first < size_; first += block_size) {
      const int64_t end = std::min(first + block_size, size_);
      add_terms(in_order({first, end}), in_order({0, first}));
      for (int64_t row = first + 1; row < end; ++row)
        add_terms(in_order({row, row + 1}), in_order({first, row}));
    }
  }

  /// Finds U, and the `errors` that beta multiplies: V - e K S, or V for Mamba-2.
  void find_updates(const ScanTask& task, int64_t head, Grid state, Grid errors,
                    Grid updates) const {
    const HeadRows v(input_.v, task.tokens.begin + first_, head);
    if (input_.is_delta_rule)
      matmul(k_.from(first_), state, updates, size_, key_dim_, Result::overwritten);
    for (int64_t i = 0; i < size_; ++i) {
      errors.row(i).assign(v[i]);
      if (input_.is_delta_rule) add_to(errors.row(i), updates.row(i), -from_start_[i]);
    }
    scale_rows(updates, errors, size_, beta_);
    if (!input_.is_delta_rule) return;
    find_corrections();
    substitute(square_, updates, /*is_lower=*/true);
  }

  void decay_state(Grid to, Grid from) const {
    for (int64_t i = 0; i < key_dim_; ++i) to.row(i).assign(from.row(i), from_start_[size_ - 1]);
  }

  void advance(Grid next, Grid state, Grid updates) const {
    decay_state(next, state);
    scale_rows(values_, updates, size_, to_end_);
    matmul(rows_of_chunk(k_t_, first_), values_, next, key_dim_, size_, Result::added);
  }

  const Recurrence& input_;
  int64_t longest_;
  int64_t chunks_ = divide_up(longest_, chunk_size);
  int64_t key_dim_ = input_.q.size(2);
  int64_t value_dim_ = input_.v.size(2);
  Tensors memory_;

  // For all the task's tokens. A name that ends in _t is a transpose.
  Grid q_ = make_grid(longest_, key_dim_);
  Grid k_ = make_grid(longest_, key_dim_);
  Grid k_t_ = make_grid(chunks_ * key_dim_, chunk_size);
  Grid qk_ = make_grid(longest_, chunk_size);
  Grid kk_ = make_grid(input_.is_delta_rule ? longest_ : 0, chunk_size);

  // For the current chunk.
  int64_t first_ = 0;
  int64_t size_ = 0;
  PerToken beta_{};
  PerToken from_start_{};
  PerToken to_end_{};
  Grid decay_ = make_grid(chunk_size, chunk_size);
  Grid square_ = make_grid(chunk_size, chunk_size);
  Grid state_ = make_grid(key_dim_, value_dim_);
  Grid values_ = make_grid(chunk_size, value_dim_);
  Grid updates_ = make_grid(chunk_size, value_dim_);
};

/// A name that starts with d is a gradient. Here `state_` is that of the state, and `updates_` that
/// of U.
class ChunkScanBackward : ChunkScan {
 public:
  using ChunkScan::ChunkScan;

  void backward(const ScanTask& task, const RecurrenceResult& gradient,
                const RecurrenceGradients& result) {
    const int64_t tokens = task.tokens.size();
    load_keys(task);
    for (const Grid sums : {dq_, dk_, dqk_, dkk_}) std::fill(sums[0], sums[tokens], 0.F);
    for (int64_t first = 0; first < tokens; first += chunk_size)
      transpose_into(rows_of_chunk(q_t_, first), q_.from(first),
                     std::min(chunk_size, tokens - first));
    for (int64_t head = task.heads.begin; head < task.heads.end; ++head) {
      load_state(states_, input_.state, head, continues(task));
      for (int64_t first = 0; first < tokens; first += chunk_size) {
        load_chunk(task, head, first);
        const Grid state = rows_of_chunk(states_, first);
        find_updates(task, head, state, all_errors_.from(first), all_updates_.from(first));
        if (first + chunk_size < tokens)
          advance(state.from(key_dim_), state, all_updates_.from(first));
      }
      load_state(state_, gradient.state, head, is_last(task));
      for (int64_t first = round_up(tokens, chunk_size) - chunk_size; first >= 0;
           first -= chunk_size) {
        load_chunk(task, head, first);
        backward_chunk(task, head, gradient.output, result);
      }
      if (continues(task)) store_state(result.state, head, state_);
    }
    finish_keys(task);
  }

 private:
  /// Adds left · rightᵀ to `sums`. Each row's dot product with `x` is a gradient of a log decay.
  PerToken add_for_keys(Grid sums, Grid x, Grid left, Grid right_t) const {
    matmul(left, right_t, keys_, size_, value_dim_, Result::overwritten);
    PerToken dots{};
    for (int64_t i = 0; i < size_; ++i) {
      add_to(sums.row(first_ + i), keys_.row(i));
      dots[i] = dot(x.row(first_ + i), keys_.row(i));
    }
    return dots;
  }

  /// `dsquare_` is the gradient of factor × scores ⊙ D, row by row. Adds to the gradients of the
  /// scores and the log decays, and returns that of the factors. D's diagonal counts only
  /// `with_diagonal`.
  PerToken through_decay(Grid scores, Grid dscores, const PerToken& factors, bool with_diagonal) {
    PerToken dfactors{};
    PerToken columns{};  // D[i, j] depends on the log decays of the tokens j + 1 to i
    for (int64_t i = size_ - 1; i >= 0; --i) {
      Vector dfactor = splat(0);
      Vector dlog = splat(0);
      for (int64_t j = 0; j <= i; j += lanes) {
        const int64_t end = with_diagonal ? i + 1 : i;
        const Vector term = left_of(end, j, load(dsquare_[i] + j) * load(decay_[i] + j));
        const Vector product = left_of(end, j, term * load(scores[first_ + i] + j));
        float* sum = dscores[first_ + i] + j;
        store(sum, hn::MulAdd(term, splat(factors[i]), load(sum)));
        store(&columns[j], hn::MulAdd(product, splat(factors[i]), load(&columns[j])));
        dfactor += product;
        dlog += left_of(i, j, load(&columns[j]));
      }
      dfactors[i] = sum_lanes(dfactor);
      dlog_decay_[i] += sum_lanes(dlog);
    }
    return dfactors;
  }

  /// e[i] depends on the log decays up to token i.
  void through_from_start(const PerToken& dlogs) {
    float sum = 0;
    for (int64_t i = size_ - 1; i >= 0; --i) dlog_decay_[i] += sum += dlogs[i];
  }

  /// Starts the gradients of U and of the log decays, and decays that of the state.
  void through_next_state(Grid state, Grid updates) {
    matmul(k_.from(first_), state_, updates_, size_, key_dim_, Result::overwritten);
    scale_rows(updates_, updates_, size_, to_end_);
    scale_rows(values_, updates, size_, to_end_);
    transpose_into(state_t_, state_, key_dim_);
    const PerToken dlogs = add_for_keys(dk_, k_, values_, state_t_);
    decay_state(state_, state_);
    float sum = 0;
    for (int64_t i = 0; i < key_dim_; ++i) sum += dot(state.row(i), state_.row(i));
    for (int64_t i = 0; i < size_; sum += dlogs[i++]) dlog_decay_[i] = sum;
  }

  void through_output(const HeadRows& doutput) {
    for (int64_t i = 0; i < size_; ++i) values_.row(i).assign(doutput[i]);
    decayed(square_, qk_.from(first_));
    transpose_into(square_t_, {square_.data, square_.stride, size_}, size_);
    matmul(square_t_, values_, updates_, size_, size_, Result::added);
    matmul(values_, updates_t_, {dsquare_.data, dsquare_.stride, size_}, size_, value_dim_,
           Result::overwritten);
    PerToken ones;
    ones.fill(1);
    through_decay(qk_, dqk_, ones, /*with_diagonal=*/true);
    scale_rows(values_, values_, size_, from_start_);
    through_from_start(add_for_keys(dq_, q_, values_, state_t_));
    matmul(rows_of_chunk(q_t_, first_), values_, state_, key_dim_, size_, Result::added);
  }

  /// Turns the gradient of U into that of beta (V - e K S). Returns N's gradient of -beta.
  PerToken through_delta_rule() {
    find_corrections();
    transpose_into(square_t_, {square_.data, square_.stride, size_}, size_);
    substitute(square_t_, updates_, /*is_lower=*/false);
    matmul(updates_, updates_t_, {dsquare_.data, dsquare_.stride, size_}, size_, value_dim_,
           Result::overwritten);
    PerToken factors{};
    for (int64_t i = 0; i < size_; ++i) factors[i] = -beta_[i];
    const PerToken dfactors = through_decay(kk_, dkk_, factors, /*with_diagonal=*/false);
    for (int64_t i = 0; i < size_; ++i) factors[i] *= from_start_[i];
    scale_rows(values_, updates_, size_, factors);
    through_from_start(add_for_keys(dk_, k_, values_, state_t_));
    matmul(rows_of_chunk(k_t_, first_), values_, state_, key_dim_, size_, Result::added);
    return dfactors;
  }

  void backward_chunk(const ScanTask& task, int64_t head, const Tensor& doutput,
                      const RecurrenceGradients& result) {
    const int64_t start = task.tokens.begin + first_;
    const Grid state = rows_of_chunk(states_, first_);
    const Grid updates = all_updates_.from(first_);
    through_next_state(state, updates);
    transpose_into(state_t_, state, key_dim_);
    transpose_into(updates_t_, updates, size_);
    through_output({doutput, start, head});
    const PerToken dminus_beta = input_.is_delta_rule ? through_delta_rule() : PerToken{};

    const HeadRows dv(result.v, start, head);
    const int64_t heads = input_.v.size(1);
    float* dbeta = result.beta.data_ptr<float>() + start * heads + head;
    float* dlog_decay = result.log_decay.data_ptr<float>() + start * heads + head;
    for (int64_t i = 0; i < size_; ++i) {
      dv[i].assign(updates_.row(i), beta_[i]);
      dbeta[i * heads] = dot(updates_.row(i), all_errors_.row(first_ + i)) - dminus_beta[i];
      dlog_decay[i * heads] = dlog_decay_[i];
    }
  }

  /// Goes back through Q Kᵀ and K Kᵀ, once for all the task's heads, and through the scaling.
  void finish_keys(const ScanTask& task) {
    const int64_t tokens = task.tokens.size();
    for (int64_t first = 0; first < tokens; first += chunk_size) {
      const int64_t size = std::min(chunk_size, tokens - first);
      matmul(dqk_.from(first), k_.from(first), dq_.from(first), size, size, Result::added);
      transpose_into(square_t_, {dqk_[first], dqk_.stride, size}, size);
      matmul(square_t_, q_.from(first), dk_.from(first), size, size, Result::added);
      if (!input_.is_delta_rule) continue;
      transpose_into(square_t_, {dkk_[first], dkk_.stride, size}, size);
      for (int64_t i = 0; i < size; ++i) add_to({square_t_[i], size}, {dkk_[first + i], size});
      matmul(square_t_, k_.from(first), dk_.from(first), size, size, Result::added);
    }
    const auto write = [&](const Tensor& result, const Tensor& given, Grid scaled, Grid dscaled,
                           float length) {
      const HeadRows x(given, task.tokens.begin, input_.key_head_of(task.heads.begin));
      for (int64_t i = 0; i < tokens; ++i) {
        if (input_.is_delta_rule)
          add_to(dscaled.row(i), scaled.row(i),
                 -dot(dscaled.row(i), scaled.row(i)) / (length * length));
        Row(result)
            .part(i * result.stride(0), key_dim_)
            .assign(dscaled.row(i), factor_for(x[i], length));
      }
    };
    write(task.q_gradient, input_.q, q_, dq_, query_length());
    write(task.k_gradient, input_.k, k_, dk_, 1);
  }

  // For all the task's tokens.
  Grid q_t_ = make_grid(chunks_ * key_dim_, chunk_size);
  Grid dq_ = make_grid(longest_, key_dim_);
  Grid dk_ = make_grid(longest_, key_dim_);
  Grid dqk_ = make_grid(longest_, chunk_size);
  Grid dkk_ = make_grid(longest_, chunk_size);
  // For all tokens of the current head.
  Grid states_ = make_grid(chunks_ * key_dim_, value_dim_);
  Grid all_errors_ = make_grid(longest_, value_dim_);
  Grid all_updates_ = make_grid(longest_, value_dim_);
  // For the current chunk.
  PerToken dlog_decay_{};
  Grid dsquare_ = make_grid(chunk_size, chunk_size);
  Grid square_t_ = make_grid(chunk_size, chunk_size);
  Grid state_t_ = make_grid(value_dim_, key_dim_);
  Grid updates_t_ = make_grid(value_dim_, chunk_size);
  Grid keys_ = make_grid(chunk_size, key_dim_);
};

int64_t longest_of(std::span<const ScanTask> tasks) {
  int64_t longest = 0;
  for (const ScanTask& task : tasks) longest = std::max(longest, task.tokens.size());
  return longest;
}

void run_scan(const Recurrence& input, std::span<const ScanTask> tasks,
              const RecurrenceResult& result) {
  ChunkScan scan(input, longest_of(tasks));
  for (const ScanTask& task : tasks) scan.forward(task, result);
}

void run_scan_backward(const Recurrence& input, std::span<const ScanTask> tasks,
                       const RecurrenceResult& gradient, const RecurrenceGradients& result) {
  ChunkScanBackward scan(input, longest_of(tasks));
  for (const ScanTask& task : tasks) scan.backward(task, gradient, result);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(run_scan);
HWY_EXPORT(run_scan_backward);

void scan_tasks(const Recurrence& input, std::span<const ScanTask> tasks,
                const RecurrenceResult& result) {
  if (!tasks.empty()) HWY_DYNAMIC_DISPATCH(run_scan)(input, tasks, result);
}

void scan_tasks_backward(const Recurrence& input, std::span<const ScanTask> tasks,
                         const RecurrenceResult& gradient, const RecurrenceGradients& result) {
  if (!tasks.empty()) HWY_DYNAMIC_DISPATCH(run_scan_backward)(input, tasks, gradient, result);
}

}  // namespace weft
#endif
