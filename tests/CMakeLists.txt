find_package(GTest CONFIG REQUIRED)

add_subdirectory(gpu)

weft_sources(unit_tests ${CMAKE_CURRENT_SOURCE_DIR}/unit)
add_executable(weft_tests ${unit_tests})
weft_batch(weft_tests)
target_link_libraries(weft_tests PRIVATE libweft gpu_host hwy::hwy GTest::gmock_main)
target_include_directories(weft_tests PRIVATE unit)
target_precompile_headers(weft_tests PRIVATE
  <filesystem> <random> <fmt/format.h> <nlohmann/json.hpp> <gmock/gmock.h> <ATen/core/Tensor.h>)
# The tests spend their time in libweft, and compile twice as fast unoptimized.
target_compile_options(weft_tests PRIVATE -O0)

# A probe shows one part of the library to the Python tests, which hold its oracle.
weft_sources(probes ${CMAKE_CURRENT_SOURCE_DIR}/probes)
foreach(source ${probes})
  cmake_path(GET source STEM probe)
  add_executable(${probe} ${source})
  target_link_libraries(${probe} PRIVATE libweft)
  target_compile_options(${probe} PRIVATE -O0)
endforeach()

weft_import(sentencepiece_train sentencepiece_trainer.h sentencepiece_train)
target_link_libraries(sentencepiece_probe PRIVATE sentencepiece_train sentencepiece)

add_subdirectory(fuzz EXCLUDE_FROM_ALL)
