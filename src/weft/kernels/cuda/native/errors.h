#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include "weft/base/error.h"

namespace weft {

/// Each throws unless the status is a success. `what` completes "cannot …".
inline void expect_success(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess) fail("CUDA cannot {}: {}.", what, cudaGetErrorString(status));
}

inline void expect_success(cublasStatus_t status, std::string_view what) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw std::bad_alloc();
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS cannot {}: {}.", what, cublasGetStatusString(status));
}

inline void expect_success(ncclResult_t status, std::string_view what) {
  if (status == ncclSuccess) return;
  fail(
      "NCCL cannot {}: {}. {}\nNCCL_DEBUG=INFO shows more, and NCCL_SOCKET_IFNAME picks the "
      "interface.",
      what, ncclGetErrorString(status), ncclGetLastError(nullptr));
}

}  // namespace weft
