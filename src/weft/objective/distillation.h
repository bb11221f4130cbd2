#pragma once

#include "weft/objective/objective.h"

namespace weft {

struct DistillationOptions {
  double beta;          ///< see `jensen_shannon`
  int64_t common_rows;  ///< the vocab rows that both models have
  int64_t targets;      ///< over all ranks
};

/// The tokens whose logits go through the divergence's elementwise passes at once. On a CPU they
/// then stay in the cache; with tp, each block also costs collectives.
constexpr int64_t divergence_block(bool is_cpu, int tp) { return is_cpu && tp == 1 ? 8 : 128; }

/// The mean divergence from a teacher over all targets. It holds the logits of `loss_chunk` tokens
/// at a time. The teacher's head must have the student's number of rows.
class DistillationLoss final : public Objective {
 public:
  DistillationLoss(Decoder& student, Decoder& teacher, const PassOptions& pass,
                   const DistillationOptions& options);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  /// Adds to the sums. Returns the gradient of `hidden` if it `differentiates`.
  Tensor compare(const Batch& batch, const Tensor& hidden, const Tensor& teacher_hidden,
                 bool differentiates);
  void add_load_balancing(const Tensor& losses);

  Decoder& student_;
  Decoder& teacher_;
  PassOptions pass_;
  DistillationOptions options_;
  Tensor sums_;
};

}  // namespace weft
