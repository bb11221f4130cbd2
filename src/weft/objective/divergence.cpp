#include "weft/objective/divergence.h"

#include <cmath>
#include <limits>

#include <ATen/ops/linalg_vecdot.h>
#include <ATen/ops/stack.h>

namespace weft {
namespace {

/// Turns logits into log-probabilities in place, and returns the probabilities and the largest
/// log-probability.
std::pair<Tensor, Tensor> normalize_logits(const Tensor& logits, const Mesh& mesh) {
  const Tensor own_largest =
      logits.size(1) > 0 ? logits.amax(1)
                         : logits.new_full({logits.size(0)}, std::numeric_limits<float>::lowest());
  logits.sub_(mesh.stack(own_largest, {Axis::tp}).amax(0).unsqueeze(1));
  const Tensor weights = logits.exp();
  const Tensor sums = mesh.sum(weights.sum(1), Axis::tp)().unsqueeze(1);
  logits.sub_(sums.log());
  return {weights.div_(sums), sums.log().neg().squeeze(1)};
}

/// 0 where the target is on another rank.
Tensor at_target_rows(const Tensor& values, const Tensor& targets) {
  if (values.size(1) == 0) return values.new_zeros(targets.sizes());
  const Tensor rows = targets.clamp(0, values.size(1) - 1);
  return values.gather(1, rows.unsqueeze(1)).squeeze(1).masked_fill(rows.ne(targets), 0);
}

}  // namespace

Divergences jensen_shannon(const Tensor& student, const Tensor& teacher, const Tensor& targets,
                           double beta, const Mesh& mesh) {
  const auto [p, largest] = normalize_logits(student, mesh);
  const Tensor q = normalize_logits(teacher, mesh).first;
  const Tensor own_entropies = at::linalg_vecdot(p, student).neg();
  const Tensor own_log_probs = at_target_rows(student, targets);

  // Both become their log-ratio to what they are compared with.
  if (beta == 0) {
    teacher.sub_(student);
  } else if (beta == 1) {
    student.sub_(teacher);
  } else {
    // Where the mixture underflows, so do the probabilities that multiply its logarithm.
    const Tensor mixture = p.lerp(q, beta).clamp_min_(std::numeric_limits<float>::min()).log_();
    student.sub_(mixture);
    teacher.sub_(mixture);
  }
  const Tensor none = largest.new_zeros(largest.sizes());
  const Tensors sums = mesh.sum(at::stack({beta > 0 ? at::linalg_vecdot(p, student) : none,
                                           beta < 1 ? at::linalg_vecdot(q, teacher) : none,
                                           own_entropies, own_log_probs}),
                                Axis::tp)()
                           .unbind();
  const double of_student = beta == 1 ? 1 : 1 - beta;
  if (beta == 0) {
    student.copy_(p).sub_(q);
  } else {
    student.sub_(sums[0].unsqueeze(1)).mul_(p);
    if (beta < 1) student.mul_(of_student);
  }
  return {sums[0].mul(of_student).add(sums[1], beta == 0 ? 1 : beta), sums[2], sums[3],
          sums[3].ge(largest).to(at::kFloat)};
}

}  // namespace weft
