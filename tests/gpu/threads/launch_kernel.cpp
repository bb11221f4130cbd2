#include "weft/kernels/cuda/native/launch_kernel.cu"  // NOLINT(bugprone-suspicious-include)
