#include "weft/plan/fitting.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/kernels/failure.h"
#include "weft/plan/advice.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

/// After an out-of-memory error, the advice aims at this fraction of the planned peak.
constexpr double share_to_retry = 0.8;

std::string holder(const Workload& work) { return work.device.is_tpu ? "device" : "process"; }

[[noreturn]] void refuse_job(const Workload& work, const Plan& plan, int64_t limit, bool is_given) {
  const MemoryUse& memory = plan.memory;
  const double weights = WeightTable(work.model).parameter_count();
  const bool is_alone = work.mesh.ranks() == 1;
  reject("the job needs {}{}, and {} {}.\nOf that, the model takes {}{}.\n{}",
         format_bytes(memory.peak()), is_alone ? "" : " for each " + holder(work),
         is_given             ? "memory_limit is"
         : work.device.is_tpu ? "a device has only"
         : work.device.is_gpu ? (is_alone ? "the GPU has" : "a GPU has only")
                              : (is_alone ? "this host has" : "a host has only"),
         format_bytes(limit), format_bytes(memory.state()),
         is_alone ? fmt::format(", at {:.3g} bytes a weight", memory.state() / weights) : "",
         describe_remedies(find_remedies(work, limit)));
}

std::string advice_after_failure(const Workload& work, double peak) {
  const double less = share_to_retry * peak;
  const std::string cause =
      fmt::format("The job was planned for {}; another program may have taken some of that memory.",
                  format_bytes(peak));
  if (make_plan(work, less).fits) {
    std::string size = format_bytes(less);
    std::erase(size, ' ');
    return fmt::format("{}\nPass --memory_limit {}, which gives the same results.", cause, size);
  }
  return fmt::format("{}\nIn {}, it does not fit as it is. {}", cause, format_bytes(less),
                     describe_remedies(find_remedies(work, less)));
}

std::string describe_engine(const EngineLimits& engine) {
  return fmt::format("generates at most {} at once, with a cache of {}",
                     counted(engine.sequences, "sequence"),
                     counted(engine.pages * page_tokens, "token"));
}

double share_of_tokens_saved(const Workload& work, const Plan& plan) {
  const RowSizes& sizes = work.rows;
  if (!plan.execution.shares_prefixes || sizes.shared == 0) return 0;
  const double rows = work.rows_per_rank() / plan.micro_batches;
  return 1 - sizes.computed(rows, sizes.mean) / (rows * sizes.mean);
}

}  // namespace

MemoryBudget fit_to_memory(const Workload& work, const MemoryRoom& room) {
  const std::optional<ByteSize> given = work.settings.memory_limit;
  const bool is_given = given && given->bytes <= room.most;
  const int64_t most = is_given ? given->bytes : room.most;
  int64_t limit = std::min(most, room.free);
  Plan plan = make_plan(work, limit);
  const char* source = !given                  ? "that is free"
                       : limit == given->bytes ? "of memory_limit"
                                               : "that is free, which is less than memory_limit";
  if (!plan.fits) {
    if (plan.memory.peak() > most) refuse_job(work, plan, most, is_given);
    log::warn(
        "the job needs {} for each {}, and only {} is free now.\nEnd other programs, or it "
        "may {}.",
        format_bytes(plan.memory.peak()), holder(work), format_bytes(limit),
        work.device.is_gpu ? "run out of the GPU's memory" : "swap or be killed");
    limit = most;
    source = is_given ? "of memory_limit" : "that it can have at most";
  }
  if (plan.memory.offloaded > work.device.host_room) {
    reject(
        "offload needs {} of the host's memory for each process, and only {} is free.\nGive the "
        "job more host memory, or try --param_dtype bfloat16, which halves it.",
        format_bytes(plan.memory.offloaded), format_bytes(work.device.host_room));
  }
  advise_on_memory([work, peak = plan.memory.peak()] { return advice_after_failure(work, peak); });
  if (!work.settings.answers_one_user(work.command)) {
    summarize(
        "memory",
        fmt::format("{}{}, within the {} {}", format_bytes(plan.memory.peak()),
                    work.device.is_gpu ? (work.mesh.ranks() > 1 ? " of each GPU" : " of the GPU")
                                       : (work.mesh.ranks() > 1 ? " for each " + holder(work) : ""),
                    format_bytes(limit), source));
    if (work.rows.count > 0) summarize("", describe_execution(work, plan));
    if (work.generated.count > 0) summarize("", describe_engine(plan.execution.engine));
    if (const double saved = share_of_tokens_saved(work, plan); saved >= 0.005)
      summarize(
          "",
          fmt::format("shared prefixes are computed once, which saves about {:.0f}% of the tokens",
                      100 * saved));
  }
  return {plan.execution, limit, std::llround(plan.memory.peak()),
          std::llround(plan.memory.state()), std::llround(plan.memory.program)};
}

std::string describe_execution(const Workload& work, const Plan& plan) {
  Names parts{"at most " + counted(plan.held_tokens, "token") + " per micro-batch"};
  if (const auto rows = work.settings.micro_batch_size)
    parts.back() += ", in at most " + counted(*rows, "row");
  const int64_t blocks = plan.execution.recomputed_blocks;
  if (blocks == work.model.layers()) {
    parts.emplace_back("recomputes each block");
  } else if (blocks > 0) {
    parts.push_back(
        fmt::format("recomputes {} of {}", blocks, counted(work.model.layers(), "block")));
  } else if (work.trains() && plan.execution.keeps_matmul_inputs) {
    parts.emplace_back("recomputes nothing");
  }
  if (plan.execution.keeps_bfloat16_weights)
    parts.emplace_back("keeps the weights in bfloat16 too");
  parts.push_back("the loss in chunks of " + counted(plan.execution.loss_chunk, "token"));
  if (plan.memory.offloaded > 0) {
    parts.push_back(fmt::format("offloads {} of {} to the host",
                                format_bytes(plan.memory.offloaded),
                                plan.execution.offload == Offload::optimizer ? "optimizer state"
                                : work.trains() ? "weights and optimizer state"
                                                : "weights"));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace weft
