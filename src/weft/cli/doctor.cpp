#include <map>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/version.h"
#include "weft/cli/commands.h"
#include "weft/data/local_cache.h"
#include "weft/kernels/cuda/startup_check.h"
#include "weft/kernels/device.h"
#include "weft/kernels/self_check.h"
#include "weft/kernels/xla/xla_kernels.h"
#include "weft/launch/cluster_hardware.h"
#include "weft/launch/connection_check.h"

namespace weft::cli {
namespace {

constexpr std::array types{std::pair{"float32", at::kFloat}, std::pair{"bfloat16", at::kBFloat16}};

constexpr size_t column_width = 23;  ///< of the result in float32

void print_line(std::string_view label, std::string_view text) {
  print(fmt::format("{:9}{}\n", label, text));
}

std::string describe_own_device(const ClusterHardware& hardware) {
  if (const xla::Devices* tpus = hardware.tpus) {
    const int64_t memory = hardware.least_room.most;
    return fmt::format("{} of the {} of {}", tpus->own.size(), counted(tpus->count, "device"),
                       tpus->is_real
                           ? fmt::format("a TPU {}, with {} each", tpus->kind,
                                         memory > 0 ? format_bytes(memory) : "unknown memory")
                           : fmt::format("XLA's {} plugin, a stand-in", tpus->kind));
  }
  const Gpu* gpu = own_gpu();
  if (gpu == nullptr) {
    return fmt::format("CPU ({}{}), {}; the host has {}", cpu_instruction_set(),
                       cpu_multiplies_bfloat16() ? ", bfloat16 matmuls" : "",
                       counted(hardware.threads, "thread"), format_bytes(memory_room().most));
  }
  const GpuInfo& gpu_info = gpu->info();
  return fmt::format("{} (compute capability {:.1f}{}), with {} of {} free", gpu_info.name,
                     gpu_info.capability / 10.0, gpu_info.has_bfloat16() ? "" : ", so no bfloat16",
                     format_bytes(gpu->room().free), format_bytes(gpu_info.memory));
}

void report_devices(const ProcessGroup& process_group, const ClusterHardware& hardware) {
  const std::vector<std::string> devices =
      process_group.gather("device", describe_own_device(hardware));
  for (int rank = 0; process_group.is_first() && rank < process_group.size(); ++rank) {
    print_line(rank == 0 ? "devices" : "",
               fmt::format("{}: {}", process_group.name_of(rank), devices[rank]));
  }
}

/// Prints each kernel's worst result over all ranks. Returns a description of a failure, if any.
std::string report_kernels(const ProcessGroup& process_group, const ClusterHardware& hardware) {
  const log::Activity activity("checking the kernels");
  std::map<Operation, std::string> lines;
  std::string wrong;
  for (const auto& [type_name, type] : types) {
    Gpu* gpu = own_gpu();
    if (gpu != nullptr && type == at::kBFloat16 && !hardware.all_multiply_bfloat16) continue;
    Json own = Json::array();
    for (const KernelCheck& check : gpu != nullptr ? check_all_kernels(*gpu, type)
                                                   : check_against_reference(cpu_kernels(), type))
      own.push_back({check.operation, check.error, check.tolerance, check.failure});
    // Only some ranks' GPUs may have a kernel.
    std::map<Operation, std::pair<KernelCheck, int>> worst;
    const std::vector<std::string> all =
        process_group.gather(fmt::format("kernels/{}", type_name), to_bytes(own));
    for (int rank = 0; rank < process_group.size(); ++rank) {
      for (const Json& fields : from_bytes(all[rank])) {
        const std::pair found(KernelCheck{fields[0], fields[1], fields[2], fields[3]}, rank);
        auto& known = worst.emplace(found.first.operation, found).first->second;
        if (found.first.error > known.first.error) known = found;
      }
    }
    for (const auto& [check, rank] : worst | std::views::values) {
      std::string& line = lines[check.operation];
      if (line.empty() && type != at::kFloat) line.resize(column_width, ' ');
      line += fmt::format("  {} {:5} ({:.0e})", type_name, check.passed() ? "ok" : "WRONG",
                          check.error);
      if (check.passed()) continue;
      wrong = fmt::format("{} in {} on {} {}", name_of(check.operation), type_name,
                          process_group.name_of(rank),
                          check.failure.empty() ? "disagrees with its reference" : "fails");
      if (!check.failure.empty()) line += ": " + check.failure;
    }
  }
  if (!process_group.is_first()) return {};
  print_line("kernels", "against their references, with the largest relative error");
  for (const auto& [operation, line] : lines)
    print_line("", fmt::format("{:19}{}", name_of(operation), line));
  return wrong;
}

/// Checks Pallas attention. XLA compiles all other TPU kernels from the reference implementations.
void report_pallas(const ProcessGroup& process_group, const xla::Devices& tpus) {
  constexpr int64_t head_dim = 128;
  xla::arrange(1, tpus.count, 1, 1, at::kBFloat16);
  int stage = 0;
  const auto holds_for_all = [&](bool holds) {
    const auto all = process_group.gather(fmt::format("pallas {}", ++stage), holds ? "yes" : "no");
    return std::ranges::count(all, "no") == 0;
  };
  const KernelCheck check =
      check_flash({.rows = tpus.count, .tp = 1}, head_dim, at::kBFloat16, holds_for_all);
  if (!process_group.is_first()) return;
  print_line("", fmt::format("Pallas' attention    bfloat16 {} ({:.0e}){}{}",
                             check.passed() ? "ok" : "WRONG, so jobs will use the reference",
                             check.error, check.failure.empty() ? "" : " ",
                             check.failure.substr(0, check.failure.find('\n'))));
}

void report_connections(ProcessGroup& process_group) {
  if (process_group.size() == 1) {
    Gpu* gpu = own_gpu();
    if (gpu != nullptr) check_nccl_to_self(*gpu);
    print_line("network",
               gpu != nullptr
                   ? "ok from the GPU to itself, through NCCL"
                   : "none to check: start doctor as you start train, such as with --nproc 2");
    return;
  }
  const log::Activity activity("checking the connections");
  const ConnectionSpeed speed = check_connections(process_group);
  const std::vector<std::string> speeds = process_group.gather(
      "speed", fmt::format("{}/s, {:.2f} ms round trip, from {}",
                           format_bytes(static_cast<int64_t>(speed.bytes_per_second)),
                           1e3 * speed.round_trip_seconds, process_group.address()));
  if (!process_group.is_first()) return;
  print_line("network", fmt::format("ok between all {} ranks", process_group.size()));
  for (int rank = 0; rank < process_group.size(); ++rank) {
    print_line("", fmt::format("rank {} to {}: {}", rank, (rank + 1) % process_group.size(),
                               speeds[rank]));
  }
}

}  // namespace

void examine(ProcessGroup& process_group) {
  const ClusterHardware hardware(process_group);
  prepare_cpu(hardware.threads);
  if (process_group.is_first()) {
    print_line("versions", fmt::format("weft {}, libtorch {}, {}", full_version(),
                                       libtorch_version(), cpu_library_versions()));
    if (is_built_for_gpus()) print_line("", gpu_driver()->versions());
    if (hardware.tpus != nullptr) print_line("", "PyTorch/XLA " + hardware.tpus->version);
  }
  report_devices(process_group, hardware);
  const std::string wrong = report_kernels(process_group, hardware);
  if (hardware.tpus != nullptr && hardware.tpus->is_real)
    report_pallas(process_group, *hardware.tpus);
  report_connections(process_group);
  if (!wrong.empty()) {
    fail(
        "the kernel for {}.\n{}, and report this "
        "output as a bug.",
        wrong, own_gpu() != nullptr ? "Expect a slow run there" : "Do not train there");
  }
}

void doctor(Settings settings) {  // NOLINT(performance-unnecessary-value-param): as all commands
  if (settings.clear_cache) {
    const LocalCache cache(settings.cache_dir);
    const auto [removed, kept] = cache.trim(0);
    print(fmt::format("Removed {} from {} and {}.\n", format_bytes(removed),
                      cache.tokens().string(), cache.rows().string()));
    if (kept > 0)
      print(fmt::format("{} stays: a run is using it, or it cannot be locked.\n",
                        format_bytes(kept)));
    return;
  }
  run_on_all_ranks({placement_of(settings, Command::doctor), settings.timeout.seconds,
                    std::string(name_of(Command::doctor))},
                   examine);
}

}  // namespace weft::cli
