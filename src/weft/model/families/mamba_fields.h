#pragma once

#include "weft/model/config_reader.h"
#include "weft/model/layers/mamba2.h"

namespace weft::families {

/// The range that Mamba-2's time step is clamped to.
std::pair<double, double> read_step_limits(const ConfigReader& config, const std::string& key);

/// The fields that start with "mamba_", as Falcon-H1 and Granite 4 have them. `width` is that of
/// all heads.
Mamba2Config read_mamba(const ConfigReader& config, int64_t width);

}  // namespace weft::families
