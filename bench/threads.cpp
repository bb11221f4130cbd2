// An OpenMP tool that shows how a run would scale, even on fewer cores than it has threads. It
// measures each thread's CPU time in every parallel region, libtorch's included, and the main
// thread's time between regions. bench/threads.py loads it, and explains the output.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <map>
#include <omp-tools.h>
#include <string>
#include <vector>

namespace {

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

struct Totals {
  int64_t regions = 0;
  double work = 0;     ///< of all threads
  double longest = 0;  ///< of the busiest thread in each region
  double serial = 0;   ///< just before the regions
};

/// Only the main thread's regions are measured.
struct Recorder {
  std::map<void*, std::string> names;
  std::map<std::string, Totals> totals;
  std::vector<double> of_threads;
  double last_end = 0;
  Totals* current = nullptr;
};

Recorder& recorder() {
  static auto* const all = new Recorder;  // The tool outlives static destructors.
  return *all;
}

thread_local bool is_main_thread = false;
thread_local double task_start = 0;
thread_local double* task_seconds = nullptr;

/// Empty unless the address is in a named function of weft's, other than its thread helpers.
std::string function_at(void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_sname == nullptr) return {};
  char* demangled = abi::__cxa_demangle(info.dli_sname, nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : "";
  std::free(demangled);
  const bool is_helper = name.starts_with("weft::for_each") || name.starts_with("weft::multiply");
  return name.starts_with("weft::") && !is_helper ? name.substr(6, name.find('(') - 6) : "";
}

const std::string& caller() {
  std::array<void*, 64> stack{};
  const int depth = backtrace(stack.data(), stack.size());
  for (int frame = 0; frame < depth; ++frame) {
    const auto [entry, is_new] = recorder().names.try_emplace(stack[frame]);
    if (is_new) entry->second = function_at(stack[frame]);
    if (!entry->second.empty()) return entry->second;
  }
  return recorder().names[nullptr];
}

void region_begins(ompt_data_t* /*task*/, const ompt_frame_t* /*frame*/, ompt_data_t* region,
                   unsigned threads, int /*flags*/, const void* /*code*/) {
  Recorder& all = recorder();
  region->ptr = nullptr;
  if (!is_main_thread || all.current != nullptr) return;
  const double serial = thread_seconds() - all.last_end;
  all.current = &all.totals[caller()];
  all.current->serial += serial;
  all.of_threads.assign(threads, 0);
  region->ptr = &all;
}

void task_event(ompt_scope_endpoint_t end, ompt_data_t* region, ompt_data_t* /*task*/,
                unsigned /*threads*/, unsigned index, int flags) {
  if ((flags & ompt_task_initial) != 0 || end != ompt_scope_begin || region->ptr == nullptr) return;
  task_seconds = &recorder().of_threads[index];
  task_start = thread_seconds();
}

void barrier_event(ompt_sync_region_t /*kind*/, ompt_scope_endpoint_t end, ompt_data_t* /*region*/,
                   ompt_data_t* /*task*/, const void* /*code*/) {
  if (end != ompt_scope_begin || task_seconds == nullptr) return;
  *task_seconds = thread_seconds() - task_start;
  task_seconds = nullptr;
}

void region_ends(ompt_data_t* region, ompt_data_t* /*task*/, int /*flags*/, const void* /*code*/) {
  if (region->ptr == nullptr) return;
  // A region of one thread has no barrier.
  barrier_event(ompt_sync_region_barrier_implicit_parallel, ompt_scope_begin, nullptr, nullptr,
                nullptr);
  Recorder& all = recorder();
  ++all.current->regions;
  for (const double seconds : all.of_threads) all.current->work += seconds;
  all.current->longest += std::ranges::max(all.of_threads);
  // Each step ends in the optimizer, so a line after it is a snapshot between two steps.
  const bool is_update = all.current == &all.totals["CpuKernels::adamw"];
  static bool was_update = false;
  if (was_update && !is_update) {
    for (const auto& [name, totals] : all.totals) {
      std::printf("%ld %f %f %f %s\n", totals.regions, totals.work, totals.longest, totals.serial,
                  name.c_str());
    }
    std::puts("");
    std::fflush(stdout);
    all.totals.clear();
  }
  was_update = is_update;
  all.current = nullptr;
  all.last_end = thread_seconds();
}

int initialize(ompt_function_lookup_t lookup, int /*device*/, ompt_data_t* /*data*/) {
  const auto set = reinterpret_cast<ompt_set_callback_t>(lookup("ompt_set_callback"));
  set(ompt_callback_parallel_begin, reinterpret_cast<ompt_callback_t>(region_begins));
  set(ompt_callback_parallel_end, reinterpret_cast<ompt_callback_t>(region_ends));
  set(ompt_callback_implicit_task, reinterpret_cast<ompt_callback_t>(task_event));
  set(ompt_callback_sync_region, reinterpret_cast<ompt_callback_t>(barrier_event));
  is_main_thread = true;
  return 1;
}

}  // namespace

extern "C" ompt_start_tool_result_t* ompt_start_tool(unsigned /*version*/,
                                                     const char* /*runtime*/) {
  static ompt_start_tool_result_t tool{initialize, [](ompt_data_t*) {}, {}};
  return &tool;
}
