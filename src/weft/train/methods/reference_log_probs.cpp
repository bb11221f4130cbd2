// Pairs are scored in the same micro-batches that will first train on them. Their sums then round
// identically, so an unchanged model has a margin of exactly zero in any dtype.

#include "weft/train/methods/reference_log_probs.h"

#include <cmath>

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/job/batch_loader.h"
#include "weft/kernels/tracing.h"
#include "weft/objective/preference.h"
#include "weft/weights/digest.h"
#include "weft/weights/safetensors.h"

namespace weft {
namespace {

constexpr const char* reference_file = "reference_log_probs.safetensors";

Tensor unknown_table(const Examples& examples) {
  return at::full({examples.size(), 2}, NAN, at::kFloat);
}

std::span<char> bytes_of_table(const Tensor& table) {
  return {static_cast<char*>(table.data_ptr()), table.nbytes()};
}

}  // namespace

ReferenceLogProbs::ReferenceLogProbs(const Job& job)
    : job_(job), train_(unknown_table(job.train)), eval_(unknown_table(job.eval)) {}

/// The name includes a checksum of the data and the reference, so stale values are never found.
std::string ReferenceLogProbs::tensor_name(const Examples& examples) const {
  return fmt::format("{}.{}", &examples == &job_.train ? "train" : "eval",
                     FileSum::of(examples.digest() + job_.reference_checksum).checksum);
}

void ReferenceLogProbs::read(const Path& checkpoint, const Mesh& mesh) {
  for (const auto& [examples, table] : {std::pair{&job_.train, train_}, {&job_.eval, eval_}}) {
    if (!mesh.is_first()) {
      table.zero_();
    } else if (std::filesystem::exists(checkpoint / reference_file)) {
      const InputFile file(checkpoint / reference_file);
      for (const auto& [info, bytes] : safetensors::read_header(file)) {
        if (info.name == tensor_name(*examples) &&
            bytes.size() == std::ssize(bytes_of_table(table))) {
          file.read(bytes.begin, bytes_of_table(table));
        }
      }
    }
    for (const Axis axis : all_axes) mesh.sum(table, axis)();
  }
}

std::map<Path, std::string> ReferenceLogProbs::files() const {
  std::string bytes = safetensors::header(
      std::vector<TensorInfo>{{tensor_name(job_.train), at::kFloat, train_.sizes().vec()},
                              {tensor_name(job_.eval), at::kFloat, eval_.sizes().vec()}});
  for (const Tensor& table : {train_, eval_})
    bytes.append(bytes_of_table(table).begin(), bytes_of_table(table).end());
  return {{reference_file, bytes}};
}

bool ReferenceLogProbs::plan(const RunState* run) {
  if (eval_.isnan().any().item<bool>()) tasks_.push_back({&job_.eval, eval_, all_rows(job_.eval)});
  if (run == nullptr) return !tasks_.empty();
  RowOrder order = row_order(job_, *run);
  Position position = run->progress.position;
  const Tensor lacking = train_.isnan().any(1);
  auto lacks = lacking.accessor<bool, 1>();
  // The rest of this epoch plus the next one cover every row.
  const int64_t steps =
      std::min(run->schedule.total_steps - run->progress.step, 2 * order.steps_per_epoch());
  for (int64_t update = 0; update < steps; ++update) {
    Rows rows = order.take(position);
    bool is_needed = false;
    for (const int64_t row : rows) is_needed |= std::exchange(lacks[row], false);
    if (is_needed) tasks_.push_back({&job_.train, train_, std::move(rows)});
  }
  return !tasks_.empty();
}

bool ReferenceLogProbs::compute(Decoder& model, const std::function<bool()>& is_stopped) {
  const Mesh& mesh = model.mesh();
  const PassOptions options{.loss_chunk = job_.budget.execution.loss_chunk};
  int64_t pairs = 0;
  for (const Task& task : tasks_) pairs += std::ssize(task.rows);
  log::Activity activity("scoring the pairs with the reference model");
  const Stopwatch stopwatch;
  double done = 0;
  for (const auto& [examples, table, rows] : std::exchange(tasks_, {})) {
    const BatchLoader loader(job_, *examples, model);
    const RankShare share = loader.distribute_rows(rows);
    const Tensor found = table.new_zeros({std::ssize(rows), 2});
    std::unordered_map<int64_t, int64_t> places;
    for (const int64_t row : rows) places.emplace(row, places.size());
    for (size_t turn = 0; turn < share.micro_batches.size(); ++turn) {
      if (is_stopped()) return false;
      const Rows& micro_batch = share.micro_batches[turn];
      const Batch batch = loader.batch(share, turn);
      const Tensor traced = pair_sums(batch, forward_pass(model, batch, options).log_probs, mesh);
      run_traced(model.device());
      const Tensor sums = traced.cpu();
      for (int64_t index = 0; index < std::ssize(micro_batch); ++index)
        found[places[micro_batch[index]]].copy_(sums[index]);
      done += static_cast<double>(rows.size()) / share.micro_batches.size() / pairs;
      activity.update(
          fmt::format("scoring the pairs with the reference model {:.0f}%  {} left", 100 * done,
                      format_duration(stopwatch.seconds() * std::max(0.0, 1 - done) / done)));
    }
    for (const Axis axis : data_axes) mesh.sum(found, axis)();
    const Tensor indices = at::tensor(rows, at::kLong);
    const Tensor known = table.index_select(0, indices);
    table.index_copy_(0, indices, found.where(known.isnan(), known));
  }
  log::info("Scored {} with the reference model in {}", counted(pairs, "pair"),
            format_duration(stopwatch.seconds()));
  return true;
}

}  // namespace weft
