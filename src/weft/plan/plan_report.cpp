#include "weft/plan/plan_report.h"

#include <ranges>

#include "weft/base/format.h"
#include "weft/plan/fitting.h"
#include "weft/settings/mesh_values.h"

namespace weft {
namespace {

constexpr size_t most_meshes_shown = 8;

constexpr std::array<std::pair<const char*, double MemoryUse::*>, 6> categories{{
    {"weights", &MemoryUse::weights},
    {"gradients", &MemoryUse::gradients},
    {"optimizer", &MemoryUse::optimizer},
    {"activations", &MemoryUse::activations},
    {"buffers", &MemoryUse::buffers},
    {"program", &MemoryUse::program},
}};

std::string size_line(std::string_view name, double bytes, std::string_view remark = "") {
  return fmt::format("  {:13}{:>8}{}{}\n", name, format_bytes(bytes), remark.empty() ? "" : "  ",
                     remark);
}

/// Formats a size in a unit that represents it exactly.
std::string size_flag(int64_t bytes) {
  for (const auto& [unit, size] : {std::pair<const char*, int64_t>{"GB", 1'000'000'000},
                                   {"GiB", 1 << 30},
                                   {"MB", 1'000'000}}) {
    if (bytes % size == 0) return fmt::format("{}{}", bytes / size, unit);
  }
  return std::to_string(bytes);
}

std::string ranking_table(const std::vector<Plan>& plans) {
  const auto shown = plans | std::views::take(most_meshes_shown);
  size_t width = 15;
  for (const Plan& plan : shown) width = std::max(width, plan.mesh.to_string().size());
  std::string text = fmt::format("\nmeshes, the best first\n  {:{}}{:>6}{:>10}{:>10}{:>20}{:>12}\n",
                                 "dp,fsdp,tp,sp", width, "time", "peak", "traffic",
                                 "micro-batch tokens", "recomputed");
  for (const Plan& plan : shown) {
    text += fmt::format("  {:{}}{:>6}{:>10}{:>10}{:>20}{:>12}\n", plan.mesh.to_string(), width,
                        plan.fits ? fmt::format("{:.2f}", plan.cost / plans.front().cost) : "-",
                        format_bytes(plan.memory.peak()), format_bytes(plan.traffic.total()),
                        format_count(plan.held_tokens),
                        counted(plan.execution.recomputed_blocks, "block"));
  }
  return text + fmt::format("  {} of {} fit. Times are estimates, relative to the first.\n",
                            std::ranges::count_if(plans, &Plan::fits), plans.size());
}

Json plan_to_json(const Plan& plan) {
  Json values = {{"fits", plan.fits},
                 {"peak_memory_bytes", std::llround(plan.memory.peak())},
                 {"mesh", mesh_to_json(sizes_of(plan.mesh))},
                 {"micro_batch_tokens", plan.held_tokens},
                 {"recomputed_blocks", plan.execution.recomputed_blocks},
                 {"keeps_matmul_inputs", plan.execution.keeps_matmul_inputs},
                 {"keeps_bfloat16_weights", plan.execution.keeps_bfloat16_weights},
                 {"loss_chunk", plan.execution.loss_chunk},
                 {"offloaded_bytes", std::llround(plan.memory.offloaded)}};
  for (const auto& [name, field] : categories)
    values["memory_bytes"][name] = std::llround(plan.memory.*field);
  for (const Axis axis : all_axes) {
    values["traffic_bytes"][std::string(name_of(axis))] = std::llround(plan.traffic.along(axis));
  }
  return values;
}

}  // namespace

int64_t PlanReport::checkpoints_at_once() const {
  return work.settings.save_strategy == "no" ? 0 : work.settings.checkpoints_to_keep() + 1;
}

std::optional<double> PlanReport::least_seconds() const {
  const Device& device = work.device;
  const bool is_bfloat16 = work.settings.dtype == "bfloat16";
  const double rate = device.gpu_model != nullptr ? device.gpu_model->rate(is_bfloat16)
                      : device.chip != nullptr    ? device.chip->rate_in(is_bfloat16)
                                                  : 0;
  if (rate == 0) return std::nullopt;
  // The network gets no faster.
  const double sustained = device.flops_per_second > 0 ? device.flops_per_second : rate;
  return std::max(plan.computing / rate + (plan.cost - plan.computing) / sustained,
                  std::ranges::max(plan.sending) / sustained);
}

std::string PlanReport::flags() const {
  const Settings& settings = work.settings;
  std::string text = fmt::format(
      "--mesh {} --dtype {} --max_length {}{} --total_batch_size {}", plan.mesh.to_string(),
      settings.dtype, settings.max_length.value_or(0),
      // An explicit max_length would otherwise truncate chats.
      settings.truncation == true ? "" : " --truncation false", settings.total_batch_size);
  if (settings.devices) {
    const int64_t row = divide_up(work.rows.longest, plan.mesh.size(Axis::sp));
    text += fmt::format(" --micro_batch_size {}", divide_up(plan.held_tokens, row));
  }
  if (plan.execution.offload != Offload::none)
    text += plan.execution.offload == Offload::all ? " --offload all" : " --offload optimizer";
  if (settings.memory_limit) text += " --memory_limit " + size_flag(limit);
  return text;
}

std::string PlanReport::to_text() const {
  const Settings& settings = work.settings;
  std::string text =
      fmt::format("{} on mesh {}, in {}; steps of {} of {}\n{}\n\nmemory of each device\n",
                  counted(plan.mesh.ranks(), "device"), plan.mesh.to_string(), settings.dtype,
                  counted(settings.total_batch_size * settings.gradient_accumulation_steps, "row"),
                  counted(work.rows.longest, "token"), describe_execution(work, plan));
  for (const auto& [name, field] : categories) text += size_line(name, plan.memory.*field);
  text += size_line("peak", plan.memory.peak(),
                    fmt::format("{} in {}{}", plan.fits ? "fits" : "does not fit",
                                settings.memory_limit ? "" : owner_of_limit, format_bytes(limit)));
  const double rate = work.device.flops_per_second;
  if (const std::optional<double> seconds = least_seconds(); seconds && work.device.is_tpu) {
    text += fmt::format("\nAt the peak rate of the {}, a step would take {:.3g} s.\n",
                        work.settings.tpu, *seconds);
  }

  if (rate > 0) {
    text += fmt::format(
        "\nAt a sustained {:.3g} TFLOP/s, a step would take {:.3g} s, and compute for {:.3g} s of "
        "that.\n",
        rate / 1e12, plan.cost / rate, plan.computing / rate);
  }

  if (plan.mesh.ranks() > 1) text += "\nsent by each device per step\n";
  for (const Axis axis : all_axes) {
    if (plan.mesh.size(axis) == 1) continue;
    text += size_line(name_of(axis), plan.traffic.along(axis),
                      rate > 0 ? fmt::format("in {:.3g} s", plan.sending.along(axis) / rate) : "");
  }

  text += "\ndisk\n" + size_line("checkpoint", checkpoint_bytes,
                                 settings.save_total_limit == 0 ? "all are kept" : "");
  text += size_line(work.model.adapter.exists() ? "adapter" : "model", model_bytes);
  if (settings.checkpoints_to_keep() > 0 && checkpoints_at_once() > 0) {
    text +=
        size_line("at most", checkpoints_at_once() * checkpoint_bytes,
                  fmt::format("{} kept, and one being written", settings.checkpoints_to_keep()));
  }
  if (ranking.size() > 1) text += ranking_table(ranking);
  return text + '\n' + (plan.fits ? "Train with:  " + flags() : describe_remedies(remedies)) + '\n';
}

Json PlanReport::to_json() const {
  Json values = plan_to_json(plan);
  values["memory_limit_bytes"] = limit;
  values["dtype"] = work.settings.dtype.name();
  values["disk_bytes"] = {{"checkpoint", checkpoint_bytes}, {"model", model_bytes}};
  if (const std::optional<double> seconds = least_seconds())
    values["seconds_at_peak_rate"] = *seconds;
  if (const double rate = work.device.flops_per_second; rate > 0) {
    values["seconds"] = {{"step", plan.cost / rate}, {"computing", plan.computing / rate}};
    for (const Axis axis : all_axes)
      values["seconds"][std::string(name_of(axis))] = plan.sending.along(axis) / rate;
  }
  values["flags"] = flags();
  values["meshes"] = values["remedies"] = Json::array();
  for (const Plan& other : ranking) {
    values["meshes"].push_back(plan_to_json(other));
    values["meshes"].back()["relative_time"] = other.cost / ranking.front().cost;
  }
  for (const Remedy& remedy : remedies) {
    values["remedies"].push_back(
        {{"flags", remedy.flags}, {"peak_memory_bytes", std::llround(remedy.peak)}});
  }
  return values;
}

}  // namespace weft
