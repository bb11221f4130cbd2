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
