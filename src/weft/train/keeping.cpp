#include "weft/train/keeping.h"

namespace weft {

Keeping keeping_of(const Settings& /*settings*/, const Architecture& /*model*/, Command command) {
  return {.trains = command == Command::train};
}

}  // namespace weft
