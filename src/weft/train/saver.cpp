#include "weft/train/saver.h"

#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/profile.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

/// The part of the free memory that copies may take.
constexpr double share_for_copies = 0.75;

}  // namespace

Saver::Saver(const JobSetup& setup, const MeshCoordinate& place)
    : setup_(setup), mesh_(setup.make_side_mesh(place, "checkpoints")) {}

Saver::~Saver() {
  if (!thread_.joinable()) return;
  // If a rank has died, the thread would wait forever.
  setup_.process_group().size() > 1 && !is_ready() ? thread_.detach() : thread_.join();
}

void Saver::begin(std::shared_ptr<Snapshot> snapshot, Work work) {
  wait();
  snapshot_ = std::move(snapshot);
  std::packaged_task<double()> task([saved = snapshot_, mesh = mesh_, save = std::move(work)] {
    use_one_core_in_this_thread();
    const Stopwatch stopwatch;
    save(*saved, mesh);
    return stopwatch.seconds();
  });
  result_ = task.get_future();
  thread_ = std::thread([run = std::move(task), saved = snapshot_]() mutable {
    run();
    ++saved->progress();
    saved->progress().notify_all();
  });
}

void Saver::release_originals(const MemoryBudget& budget) {
  if (!is_busy()) return;
  const Profile::Section section("copying or waiting for a checkpoint");
  const int64_t bytes = snapshot_->attached_bytes();
  if (bytes == 0) return;
  const int64_t free = available_memory_bytes() / setup_.hardware().neighbours;
  // The copies are in host memory, which a GPU's memory limit does not cover.
  const int64_t spare = setup_.backend().limits_host_memory()
                            ? budget.limit - std::max(budget.peak, resident_memory_bytes())
                            : free;
  if (bytes < share_for_copies * std::min(free, spare)) {
    snapshot_->detach();
    return;
  }
  if (!std::exchange(has_lacked_memory_, true)) {
    log::info("A copy of {} does not fit in memory, so training waits for checkpoints.",
              format_bytes(bytes));
  }
  wait();
}

bool Saver::is_ready() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool Saver::is_busy() {
  if (thread_.joinable() && is_ready()) wait();
  return thread_.joinable();
}

void Saver::wait() {
  if (!thread_.joinable()) return;
  // Waking after each block lets the watchdog distinguish a slow disk from a dead one.
  const auto follow = [&] {
    std::atomic<int64_t>& progress = snapshot_->progress();
    for (int64_t seen = progress; !is_ready(); seen = progress) progress.wait(seen);
  };
  const log::Activity activity("saving a checkpoint");
  mesh_.is_first() ? follow() : setup_.process_group().wait_for(0, follow);
  thread_.join();
  snapshot_.reset();
  seconds_ = result_.get();
}

}  // namespace weft
