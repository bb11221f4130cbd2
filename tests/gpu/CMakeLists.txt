# host/ does a GPU's work on tensors of the CPU. simulated/ makes a device of that for libtorch.
foreach(part host simulated)
  weft_sources(sources ${CMAKE_CURRENT_SOURCE_DIR}/${part})
  add_library(gpu_${part} OBJECT ${sources})
  weft_batch(gpu_${part})
  target_include_directories(gpu_${part} PUBLIC .)
  target_link_libraries(gpu_${part} PUBLIC weft_options)
  target_precompile_headers(gpu_${part} REUSE_FROM weft_tensor_headers)
endforeach()

add_executable(weft_simulated weft_simulated.cpp)
target_link_libraries(weft_simulated PRIVATE libweft gpu_host gpu_simulated)

# threads/ has CUDA's headers for the host, so that launch_kernel.cu runs under ThreadSanitizer.
add_library(gpu_threads OBJECT threads/grid.cpp threads/launch_kernel.cpp)
target_include_directories(gpu_threads PUBLIC threads ${PROJECT_SOURCE_DIR}/src)
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES -fsanitize)  # It excludes AddressSanitizer.
  target_compile_options(gpu_threads PRIVATE -O1 -g1 -fsanitize=thread)
  target_link_options(gpu_threads INTERFACE -fsanitize=thread)
endif()

add_executable(kernels_on_threads threads/main.cpp)
target_link_libraries(kernels_on_threads PRIVATE gpu_threads libweft gpu_host)
target_compile_options(kernels_on_threads PRIVATE -O0)
