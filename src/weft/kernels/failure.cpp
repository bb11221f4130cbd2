#include "weft/kernels/failure.h"

#include <new>

#include <c10/util/Exception.h>

#include "weft/base/error.h"

namespace weft {
namespace {

std::function<std::string()> memory_advice = [] {
  return "Pass a lower --memory_limit. `weft plan` shows what the job needs, and what lowers that.";
};

bool is_lack_of_memory(const std::exception& error, const std::string& message) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return false;
  // The out-of-memory messages of libtorch and XLA.
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         message.starts_with("CUDA error: out of memory") ||
         message.find("RESOURCE_EXHAUSTED") != std::string::npos ||
         message.find("Allocator: can't allocate memory") != std::string::npos;
}

}  // namespace

void advise_on_memory(std::function<std::string()> advice) { memory_advice = std::move(advice); }

std::string explain_failure(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  std::string message = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
  if (!is_lack_of_memory(error, message)) return message;
  try {
    return "out of memory. " + memory_advice();
  } catch (const std::bad_alloc&) {
    return "out of memory";  // short enough to need no allocation
  }
}

}  // namespace weft
