#pragma once

namespace weft {

/// Holds a run's settings, in its folder.
inline constexpr const char* settings_file = "run.yaml";

}  // namespace weft
