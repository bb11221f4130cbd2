#include "weft/settings/device_keys.h"

#include <cmath>

#include "weft/base/error.h"
#include "weft/kernels/cuda/cards.h"

namespace weft {
namespace {

void settle_use_cpu(Reading& reading) {
  Settings& all = reading.settings;
  if (std::exchange(all.use_cpu, {}) != true) return;
  if (all.device == "cuda") {
    reject("{} is true, but {} is cuda. Give one of the two.", reading.where("use_cpu"),
           reading.where("device"));
  }
  all.device = "cpu";
}

/// A mesh that leaves no axis open may want fewer than there are.
int64_t usual_nproc(const Settings& settings, Command command) {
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

int usable_gpus(const Settings& settings) {
  if (settings.device == "cpu") return 0;
  if (settings.device == "cuda" && visible_cards().empty())
    reject("device cannot be cuda: {}", why_no_cards());
  return static_cast<int>(visible_cards().size());
}

void combine_device_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  settle_use_cpu(reading);
  if (command == Command::plan && !all.gpu.empty() && !all.devices) {
    all.devices = intended_mesh(all).ranks();
  }
  const bool is_elsewhere = all.prepare_only || (command == Command::plan && all.devices);
  if (is_elsewhere || !find_setting("nproc")->used_by(command)) return;
  if (!reading.has("nproc") || is_among(reading.word("nproc"), "auto none null "))
    all.nproc = usual_nproc(all, command);
  if (!is_among(all.offload, "auto none") && usable_gpus(all) == 0) {
    reading.notes.emplace_back("offload has no effect: on the CPU, all is in the host's memory.");
  }
}

}  // namespace weft
