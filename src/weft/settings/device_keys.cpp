#include "weft/settings/device_keys.h"

#include <cmath>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/numa.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/xla/chips.h"
#include "weft/kernels/xla/hosts.h"

namespace weft {
namespace {

void settle_use_cpu(Reading& reading) {
  Settings& all = reading.settings;
  if (std::exchange(all.use_cpu, {}) != true) return;
  if (all.device == "cuda" || all.device == "tpu") {
    reject("{} is true, but {} is {}. Give one of the two.", reading.where("use_cpu"),
           reading.where("device"), all.device);
  }
  all.device = "cpu";
}

/// One process per GPU, or fewer if a mesh without a -1 needs fewer.
int64_t usual_nproc(const Settings& settings, Command command) {
  if (is_launched(command) && uses_tpus(settings)) return 1;
  int64_t gpus = usable_gpus(settings);
  if (std::ranges::count(settings.mesh, -1) == 0) {
    int64_t ranks = 1;
    for (const int64_t size : settings.mesh) ranks = std::min(gpus, ranks * std::min(gpus, size));
    gpus = ranks;
  }
  if (!is_launched(command)) return std::max<int64_t>(1, gpus);
  return find_placement({std::nullopt, settings.coordinator_address, settings.num_processes,
                         settings.process_id, static_cast<int>(gpus)})
      .nproc;
}

/// A process for each NUMA node, where a job on one host's CPU would otherwise span several.
void spread_over_numa_nodes(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (command == Command::doctor || all.mesh != all_along_fsdp || usable_gpus(all) > 0 ||
      uses_tpus(all) || placement_of(all, command).processes > 1) {
    return;
  }
  const std::vector<Cores> nodes = numa_nodes(allowed_cores());
  const auto count = static_cast<int>(nodes.size());
  const Cores first = numa_cores_of(nodes, 0, count);
  if (first.empty() || usable_cores() <= std::ssize(first)) return;
  if (all.per_device_train_batch_size || all.memory_limit) {
    reading.notes.push_back(fmt::format(
        "this host has {0} NUMA nodes, and --nproc {0} would be faster. It is not the default "
        "here, because {1} counts for each process.",
        count, all.memory_limit ? "memory_limit" : "per_device_train_batch_size"));
  } else if (command == Command::eval || only_generates(command) ||
             all.total_batch_size * all.gradient_accumulation_steps >= count) {
    all.nproc = count;
  }
}

void settle_planned_tpus(Reading& reading) {
  Settings& all = reading.settings;
  if (all.tpu.empty()) {
    if (!all.gpu.empty() || all.devices || !uses_tpus(all)) return;
    // Do not open real TPUs: a job may be using them, and opening a pod's waits for all its hosts.
    all.tpu = xla::workers().slice;
  }
  if (all.tpu.empty()) {
    all.device = "tpu";
    all.devices = xla::devices().count;
    return;
  }
  const TpuSlice slice = tpu_named(all.tpu);
  if (slice.model == nullptr) {
    Names known;
    for (const TpuModel& model : known_tpus()) known.emplace_back(model.generation);
    reject("{} is {}; expected a slice such as v3-8 or v4-32, of {}.", reading.where("tpu"),
           excerpt(all.tpu), fmt::join(known, ", "));
  }
  if (!all.gpu.empty()) reject("gpu and tpu are both given. Give one of the two.");
  if (all.devices.value_or(slice.devices) != slice.devices) {
    reject("devices is {}, and a {} has {}. Leave it out.", *all.devices, all.tpu, slice.devices);
  }
  all.device = "tpu";
  all.devices = slice.devices;
}

void review_for_tpus(Reading& reading) {
  Settings& all = reading.settings;
  if (all.load_in_4bit == true) {
    reject("load_in_4bit does not work on TPUs. Leave it out: fsdp spreads the frozen weights.");
  }
  if (all.mesh[static_cast<int>(Axis::ep)] != 1)
    reject("ep does not work on TPUs. Give its ranks to fsdp.");
  if (all.neftune_noise_alpha > 0)
    reject("NEFTune does not work on TPUs. Pass --neftune_noise_alpha 0.");
  if (all.optimizer == "muon") reject("muon does not work on TPUs. Pass --optimizer adamw.");
  if (all.optimizer == "adamw_8bit") {
    all.optimizer = "adamw";
    reading.notes.emplace_back("on TPUs adamw_8bit runs as adamw, in more memory.");
  }
  if (all.reduce_dtype == "bfloat16") {
    all.reduce_dtype = "float32";
    reading.notes.emplace_back("reduce_dtype has no effect on TPUs.");
  }
  if (std::exchange(all.nproc, 1) > 1) {
    reading.notes.emplace_back("nproc has no effect: one process drives a host's TPUs.");
  }
  if (all.offload != "auto" && all.offload != "none") {
    reading.notes.emplace_back("offload has no effect on TPUs.");
  }
  all.offload = "none";
  if (std::exchange(all.profile, false)) {
    reading.notes.emplace_back("profile has no effect: on TPUs, a step is one compiled program.");
  }
}

}  // namespace

MeshShape intended_mesh(const Settings& settings) {
  constexpr double most_ranks = 1 << 30;
  double fixed = 1;
  for (const int64_t size : settings.mesh) fixed *= static_cast<double>(std::abs(size));
  const auto named = static_cast<double>(settings.nproc * settings.num_processes.value_or(1));
  const bool is_open = std::ranges::count(settings.mesh, -1) > 0;
  const double ranks = is_open ? fixed * std::max(1.0, std::floor(named / fixed)) : fixed;
  return resolve_mesh(settings.mesh, static_cast<int>(std::min(ranks, most_ranks)));
}

int usable_gpus(const ComputeSettings& settings) {
  if (settings.device == "cpu" || settings.device == "tpu") return 0;
  if (settings.device == "cuda" && visible_gpus().empty())
    reject("device cannot be cuda: {}", why_no_gpus());
  return static_cast<int>(visible_gpus().size());
}

bool uses_tpus(const ComputeSettings& settings) {
  if (settings.device == "auto") return is_built_for_tpus() && has_xla_devices();
  if (settings.device != "tpu") return false;
  if (!is_built_for_tpus()) {
    reject(
        "device cannot be tpu: this build has no PyTorch/XLA.\nStart ./run in a checkout on a TPU "
        "host, which builds with it, or pass --device auto.");
  }
  if (!has_xla_devices()) {
    reject(
        "device cannot be tpu: this host has none.\nPJRT_DEVICE=CPU CPU_NUM_DEVICES=8 gives a "
        "stand-in on the CPU.");
  }
  return true;
}

MeshShape mesh_of(const Settings& settings, int ranks) {
  return uses_tpus(settings) ? resolve_device_mesh(settings.mesh, xla::devices().count)
                             : resolve_mesh(settings.mesh, ranks);
}

void combine_device_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  settle_use_cpu(reading);
  if (command == Command::plan) {
    settle_planned_tpus(reading);
    if (all.device == "tpu" && all.gpu.empty()) review_for_tpus(reading);
  }
  if (command == Command::plan && !all.gpu.empty() && !all.devices) {
    all.devices = intended_mesh(all).ranks();
  }
  const bool is_elsewhere = all.prepare_only || (command == Command::plan && all.devices);
  const bool looks_for_gpus = all.device == "auto" && find_setting("device")->used_by(command);
  if (!is_elsewhere && looks_for_gpus && has_unusable_gpus())
    log::warn("the GPUs stay unused, and the CPU computes: {}", why_no_gpus());
  if (is_elsewhere || !find_setting("nproc")->used_by(command)) return;
  if (all.answers_one_user(command) && all.mesh == all_along_fsdp) return;
  if (!reading.has("nproc") || is_among(reading.word("nproc"), "auto none null ")) {
    all.nproc = usual_nproc(all, command);
    spread_over_numa_nodes(reading, command);
  }
  if (is_launched(command) && uses_tpus(all)) review_for_tpus(reading);
  if (all.offload != "auto" && all.offload != "none" && usable_gpus(all) == 0) {
    reading.notes.emplace_back("offload has no effect: on the CPU, everything is in host memory.");
  }
}

}  // namespace weft
