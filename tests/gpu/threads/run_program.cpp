#include "weft/kernels/cuda/native/run_program.cu"  // NOLINT(bugprone-suspicious-include)
