#include "weft/kernels/failure.h"

#include <new>

#include <c10/util/Exception.h>

namespace weft {

std::string explain_failure(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  std::string message = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr &&
      message.find("can't allocate memory") == std::string::npos) {
    return message;
  }
  return "out of memory. Training takes up to 16 bytes a weight, and more for each token.\n"
         "Try --gradient_checkpointing, --micro_batch_size 1, or a lower --max_length.";
}

}  // namespace weft
