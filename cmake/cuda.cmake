# Adds src/weft/kernels/cuda/native, the only code that needs CUDA's libraries, to a CUDA build.
if(NOT WEFT_CUDA)
  return()
endif()

# Code for 8.0 also runs on 8.6 and 8.9. Newer cards compile the PTX of 9.0 when they first meet it.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile for")
set(CMAKE_CUDA_COMPILER ${WEFT_PREFIX}/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_STANDARD 20)
enable_language(CUDA)

find_package(CUDAToolkit REQUIRED)
weft_import(nccl nccl.h nccl)
weft_import(c10_cuda c10/cuda/CUDAStream.h c10_cuda)
find_library(torch_cuda_LIBRARY torch_cuda REQUIRED)

set(native ${PROJECT_SOURCE_DIR}/src/weft/kernels/cuda/native)
add_library(weft_programs OBJECT ${native}/launch_kernel.cu)
target_include_directories(weft_programs PRIVATE src)

weft_sources(native_sources ${native})
add_library(weft_native OBJECT ${native_sources})
weft_batch(weft_native)
target_link_libraries(weft_native PRIVATE weft_options c10_cuda nccl CUDA::cudart CUDA::cublas)
target_precompile_headers(weft_native REUSE_FROM weft_tensor_headers)

# libtorch_cuda registers its operators as it loads.
target_link_libraries(libweft PRIVATE weft_programs weft_native
  "-Wl,--push-state,--no-as-needed,${torch_cuda_LIBRARY},--pop-state")
