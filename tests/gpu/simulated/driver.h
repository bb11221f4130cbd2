#pragma once

namespace weft::simulated {

/// From now on, the GPUs that this process sees are simulated.
void install_driver();

}  // namespace weft::simulated
