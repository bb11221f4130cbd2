cmake_minimum_required(VERSION 3.29)
project(weft VERSION 0.1.0 LANGUAGES CXX)

option(WEFT_TESTS "Build the unit tests and the probes" OFF)
option(WEFT_CUDA "Build for NVIDIA GPUs too" OFF)
option(WEFT_XLA "Build for TPUs too" OFF)
option(WEFT_MINIMAL "Leave out the reader of Parquet and Arrow" OFF)
set(WEFT_PYPI "" CACHE PATH "For the wheel: the folder in which pip has put torch")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/pypi.cmake)
include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

add_library(libweft SHARED)
set_target_properties(libweft PROPERTIES OUTPUT_NAME weft)
target_link_libraries(libweft PUBLIC weft_options)

# A folder includes only from those above it; scripts/check_includes.py reads the order here.
weft_folder(base USES iconv)
weft_folder(kernels TENSORS EXCEPT cuda/native USES hwy::hwy ${CMAKE_DL_LIBS})
weft_folder(mesh TENSORS)
weft_folder(launch TENSORS)
weft_folder(model TENSORS)
weft_folder(optim TENSORS)
weft_folder(passes TENSORS)
weft_folder(objective TENSORS)
weft_folder(generate TENSORS)
weft_folder(settings USES yaml utf8proc)
weft_folder(backend TENSORS)
weft_folder(weights TENSORS USES xxhash)
weft_folder(hub TENSORS USES CURL::libcurl OpenSSL::Crypto)
weft_folder(checkpoint TENSORS USES zlib)
weft_folder(tokenizer USES simdjson::simdjson oniguruma utf8proc sentencepiece OpenSSL::Crypto)
weft_folder(chat USES utf8proc)
weft_folder(data TENSORS EXCEPT sources/arrow
  USES simdjson::simdjson xxhash zlib zstd ${CMAKE_DL_LIBS})
weft_folder(report)
weft_folder(job TENSORS)
weft_folder(plan TENSORS)
weft_folder(completion TENSORS)
weft_folder(reward TENSORS)
weft_folder(export TENSORS USES ggml_headers ${CMAKE_DL_LIBS})
weft_folder(train TENSORS)
weft_folder(serve TENSORS USES httplib_headers OpenSSL::Crypto)
weft_folder(cli TENSORS)

include(cmake/cuda.cmake)
include(cmake/xla.cmake)

file(GLOB_RECURSE all_sources src/*.cpp src/*.cu src/*.h src/*.inc)
add_custom_command(OUTPUT version.cpp DEPENDS ${all_sources} cmake/version.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DSOURCES=${PROJECT_SOURCE_DIR}/src
          -DOUTPUT=version.cpp -P ${PROJECT_SOURCE_DIR}/cmake/version.cmake)
target_sources(libweft PRIVATE ${PROJECT_BINARY_DIR}/version.cpp)

target_include_directories(weft_launch PRIVATE src/weft/launch/gloo_headers)
target_include_directories(weft_launch SYSTEM PRIVATE ${torch_cpu_INCLUDE_DIR}/torch/csrc/api/include)

add_executable(weft src/main.cpp)
target_link_libraries(weft PRIVATE libweft)

if(NOT WEFT_MINIMAL)
  # Arrow brings over a hundred libraries, so only a run that reads its formats loads it.
  weft_sources(arrow_sources ${PROJECT_SOURCE_DIR}/src/weft/data/sources/arrow)
  add_library(weft_arrow MODULE ${arrow_sources})
  target_link_libraries(weft_arrow PRIVATE libweft arrow parquet)
  target_precompile_headers(weft_arrow REUSE_FROM weft_plain_headers)
  add_dependencies(weft weft_arrow)
endif()

foreach(bench bandwidth experts kernels matmuls rates)
  add_executable(bench_${bench} EXCLUDE_FROM_ALL bench/${bench}.cpp)
  target_link_libraries(bench_${bench} PRIVATE libweft)
endforeach()
target_compile_options(bench_bandwidth PRIVATE -march=native)
add_library(bench_threads MODULE EXCLUDE_FROM_ALL bench/threads.cpp)
target_link_libraries(bench_threads PRIVATE weft_options)
if(NOT WEFT_MINIMAL)
  # The baseline for matmuls. libtorch exports some symbols of its own, slower copy, so this one
  # must be loaded first.
  weft_import(dnnl oneapi/dnnl/dnnl.h dnnl)
  target_link_libraries(bench_rates PRIVATE dnnl)
  target_link_libraries(bench_matmuls PRIVATE dnnl)
endif()

if(WEFT_TESTS)
  add_subdirectory(tests)
endif()
