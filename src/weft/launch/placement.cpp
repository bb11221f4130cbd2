#include "weft/launch/placement.h"

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/random.h"
#include "weft/kernels/xla/hosts.h"

namespace weft {
namespace {

constexpr int64_t most_ranks = 1 << 20;

/// These ports are below Linux's ephemeral range.
constexpr int pod_port = 29517;
constexpr int first_slurm_port = 20000;
constexpr int slurm_ports = 12000;

/// Step ids from here on are Slurm's batch and interactive steps, which are not srun tasks.
constexpr int64_t first_special_step = 0xfffffff0;

using Names = std::initializer_list<const char*>;

/// The first of the variables that is set; empty if none is.
std::string variable(Names names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return {};
}

std::optional<int64_t> number(Names names) {
  for (const char* name : names) {
    const std::string text = variable({name});
    if (text.empty()) continue;
    int64_t value = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value).ptr != end || value < 0) {
      reject("the variable {} is {}; expected a whole number. Correct or unset it.", name,
             excerpt(text));
    }
    return value;
  }
  return std::nullopt;
}

/// The values from a launcher's environment variables, before validation.
struct Announced {
  Launcher launcher = Launcher::none;
  std::optional<int64_t> process;
  std::optional<int64_t> processes;
  std::string address;
  bool one_host = false;
  bool port_is_taken = false;
  bool is_first_on_host = true;
  bool is_one_rank = false;  ///< the launcher starts one process per GPU
  std::string job;
};

std::optional<Announced> from_torchrun() {
  if (variable({"RANK"}).empty() || variable({"WORLD_SIZE"}).empty()) return std::nullopt;
  Announced found{Launcher::torchrun, number({"RANK"}), number({"WORLD_SIZE"})};
  const std::string host = variable({"MASTER_ADDR"});
  const int64_t port = std::min<int64_t>(number({"MASTER_PORT"}).value_or(0), 1 << 16);
  if (!host.empty() && port > 0) found.address = Endpoint{host, static_cast<int>(port)}.to_string();
  found.is_first_on_host = number({"LOCAL_RANK"}).value_or(0) == 0;
  found.is_one_rank = true;
  found.port_is_taken = variable({"TORCHELASTIC_USE_AGENT_STORE"}) == "True";
  found.one_host = number({"LOCAL_WORLD_SIZE"}) == found.processes;
  // Not TORCHELASTIC_RESTART_COUNT, which each node's agent counts for itself. "none" is the
  // default of --rdzv-id, and so names no job.
  if (const std::string id = variable({"TORCHELASTIC_RUN_ID"}); id != "none") found.job = id;
  return found;
}

/// Whether the command was started from the shell of `srun --pty`. SLURM_PTY_PORT is not enough,
/// since steps started from that shell inherit it. But their tasks have no terminal, and a command
/// that is itself the task stays in the task's Unix process group.
bool is_from_slurm_shell() {
  if (variable({"SLURM_PTY_PORT"}).empty() || number({"SLURM_PROCID"}) > 0) return false;
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", number({"SLURM_TASK_PID"}).value_or(0))),
               status);
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  int64_t group = 0;
  int64_t terminal = 0;
  // A container may hide the task's process.
  if (!(fields >> skipped >> skipped >> group >> skipped >> terminal))
    return isatty(STDIN_FILENO) == 1;
  return terminal != 0 && group != getpgrp();
}

/// SLURM_PROCID and SLURM_NTASKS are not enough: batch scripts and interactive shells have them
/// too.
bool is_slurm_task() {
  return !variable({"SLURM_STEP_ID", "SLURM_STEP_NODELIST", "SLURM_STEP_NUM_TASKS"}).empty() &&
         number({"SLURM_STEP_ID"}).value_or(0) < first_special_step && !is_from_slurm_shell();
}

std::optional<Announced> from_slurm() {
  if (!is_slurm_task()) return std::nullopt;
  Announced found{Launcher::slurm, number({"SLURM_PROCID"}),
                  number({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"})};
  const std::string job = variable({"SLURM_JOB_ID"});
  found.job = job + '.' + variable({"SLURM_STEP_ID"});
  found.one_host = number({"SLURM_STEP_NUM_NODES"}) == 1;
  found.is_first_on_host = number({"SLURM_LOCALID"}).value_or(0) == 0;
  found.is_one_rank = found.processes > number({"SLURM_STEP_NUM_NODES"}).value_or(1);
  const std::string node =
      first_slurm_node(variable({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"}));
  const uint64_t port = first_slurm_port + RandomKey(0).fold(found.job).bits(0) % slurm_ports;
  if (!node.empty()) found.address = Endpoint{node, static_cast<int>(port)}.to_string();
  return found;
}

Announced with_settings(Announced found, const LaunchSettings& settings) {
  if (settings.process_id || settings.num_processes == 1) {
    found.launcher = Launcher::user;
    found.process = settings.process_id.value_or(0);
    found.one_host = false;
    found.is_first_on_host = true;
    found.job.clear();
  }
  if (settings.num_processes) found.processes = settings.num_processes;
  if (!settings.coordinator_address.empty()) {
    found.address = settings.coordinator_address;
    found.one_host = found.port_is_taken = false;
  }
  return found;
}

[[noreturn]] void refuse_without(std::string_view missing) {
  reject(
      "{} is missing. A job of several hosts takes --coordinator_address HOST:PORT,\n"
      "--num_processes and --process_id, unless srun or torchrun starts it.",
      missing);
}

}  // namespace

Placement find_placement(const LaunchSettings& settings) {
  std::optional<Announced> launcher = from_torchrun();
  if (!launcher) launcher = from_slurm();
  const Announced found = with_settings(launcher.value_or(Announced{}), settings);
  const int64_t nproc = settings.nproc.value_or(found.is_one_rank ? 1 : std::max(1, settings.gpus));
  Placement placement{.nproc = static_cast<int>(nproc), .on_gpus = settings.gpus > 0};
  if (!found.processes) {
    if (settings.process_id || !settings.coordinator_address.empty()) {
      refuse_without("num_processes");
    }
    return placement;
  }
  if (!found.process) refuse_without("process_id");
  if (*found.process >= *found.processes) {
    reject("this is process {} of {}, but they count from 0. Check --process_id.", *found.process,
           *found.processes);
  }
  if (*found.processes == 1) return placement;
  if (*found.processes > most_ranks / nproc) {
    reject("{} processes with nproc {} are more than {} ranks. Check --num_processes.",
           *found.processes, nproc, most_ranks);
  }
  if (found.address.empty()) refuse_without("coordinator_address");
  const std::optional<Endpoint> coordinator = Endpoint::parse(found.address);
  if (!coordinator) {
    reject(
        "coordinator_address is {}; expected process 0's host and a free port, as in node1:29500.",
        excerpt(found.address));
  }
  placement.launcher = found.launcher;
  placement.process = static_cast<int>(*found.process);
  placement.processes = static_cast<int>(*found.processes);
  placement.coordinator = *coordinator;
  if (found.one_host) placement.coordinator.host = loopback_address;
  placement.port_is_taken = found.port_is_taken;
  placement.is_first_on_host = found.is_first_on_host;
  placement.job = found.job + variable({"WEFT_JOB_ID"});
  return placement;
}

Placement find_placement_in_pod(LaunchSettings settings) {
  if (const auto& [index, addresses, slice] = xla::workers(); addresses.size() > 1) {
    if (!settings.num_processes) settings.num_processes = addresses.size();
    if (!settings.process_id) settings.process_id = index;
    if (settings.coordinator_address.empty()) {
      settings.coordinator_address = Endpoint{addresses.front(), pod_port}.to_string();
    }
  }
  Placement placement = find_placement(settings);
  placement.on_tpus = true;
  return placement;
}

std::string first_slurm_node(std::string_view list) {
  std::string name;
  while (!list.empty() && list.front() != ',') {
    const bool is_range = list.front() == '[';
    name += is_range ? list.substr(1, list.find_first_of(",-]") - 1) : list.substr(0, 1);
    list.remove_prefix(is_range ? std::min(list.find(']'), list.size() - 1) + 1 : 1);
  }
  return name;
}

bool leaves_slurm_tasks_idle(const Placement& placement) {
  const auto allocated = [](const char* name) {
    return std::strtoll(variable({name}).c_str(), nullptr, 10);
  };
  return !is_slurm_task() && (allocated("SLURM_NTASKS") > placement.ranks() ||
                              allocated("SLURM_JOB_NUM_NODES") > placement.processes);
}

}  // namespace weft
