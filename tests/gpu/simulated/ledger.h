#pragma once

#include <fstream>
#include <map>
#include <mutex>

#include "weft/kernels/cuda/gpu.h"

// A simulated GPU does all work at once, in the order of the calls. The ledger tracks which other
// orders a real GPU could have used, and aborts if a result could depend on the order.

namespace weft::simulated {

/// How far each stream has got, as known at some point.
using Clock = std::map<int64_t, int64_t>;

/// The stream that this thread's work goes to.
int64_t& current_stream();

/// Prints the message, and aborts: the code under test could catch an exception.
[[noreturn]] void violation(const std::string& message);

/// What a CUDA graph holds: calls with their addresses, and the memory behind those.
struct Graph {
  std::vector<std::function<void()>> calls;
  Tensors memory;
};

class Ledger {
 public:
  /// The host address behind a device address. Reading the device address itself crashes.
  static void* behind(const void* address);

  /// Both kinds start as NaN.
  void* allocate(size_t bytes);
  void* allocate_pinned(size_t bytes);
  void release(void* address);
  bool is_pinned(const void* address);

  /// Notes that the current stream uses a device tensor or a pinned tensor.
  void use(const Tensor& tensor, Use use);

  Clock mark(int64_t stream);
  void wait(int64_t stream, const Clock& mark);
  void host_waits(int64_t stream, std::string_view why);

  /// Adds a line to the file that WEFT_SIMULATED_TRACE names.
  void trace(std::string_view line);

  /// Adds the call to the graph that is being captured, if there is one.
  void record(std::function<void()> call) const {
    if (capturing != nullptr) capturing->calls.push_back(std::move(call));
  }

  Graph* capturing = nullptr;
  int64_t held = 0;
  int64_t peak = 0;
  int64_t limit = INT64_MAX;
  int claimed = 0;
  std::atomic<bool> is_stuck = false;  ///< once set, waiting for the GPU hangs

 private:
  struct Access {
    Range bytes;
    int64_t stream;
    int64_t time;
    Use use;
  };

  struct Block {
    int64_t bytes;
    std::optional<int64_t> stream;  ///< the stream that allocated it; none if pinned
    std::vector<Access> accesses;
  };

  bool has_seen(int64_t stream, const Access& access);

  std::recursive_mutex mutex_;
  std::map<const void*, Block> blocks_;
  std::map<int64_t, Clock> clocks_;
  Clock finished_;  ///< as far as the host knows
  std::ofstream trace_;
};

Ledger& ledger();

/// Makes libtorch's spare device type the simulated GPU.
void install_device();

}  // namespace weft::simulated
