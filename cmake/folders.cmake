find_program(CCACHE ccache)
if(CCACHE)
  # Without these, nothing that uses a precompiled header is ever found in the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} compiler_check=content
      sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()

# Everything compiles with the same options, so that precompiled headers can be shared.
add_library(weft_options INTERFACE)
target_include_directories(weft_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(weft_options INTERFACE WEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(weft_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>  # takes each file of a batch for a header
  -fopenmp -fno-semantic-interposition -fpch-preprocess)
target_link_libraries(weft_options INTERFACE
  weft_tensors fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

function(weft_precompile target)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${target} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${target} PRIVATE weft_options)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <span>
    <string> <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>
    ${ARGN})
endfunction()

weft_precompile(weft_plain_headers)
weft_precompile(weft_tensor_headers <ATen/core/Tensor.h>)

# Compiles a target's files in batches, since most of the time for one file goes into templates that
# its neighbours instantiate too. A file that defines a macro for its headers stays apart.
function(weft_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    file(STRINGS ${source} macros REGEX "^#define ")
    if(macros)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# weft_folder(NAME [TENSORS] [EXCEPT SUBFOLDER] [USES LIBRARY…]): compiles src/weft/NAME into libweft.
function(weft_folder name)
  cmake_parse_arguments(folder TENSORS EXCEPT USES ${ARGN})
  weft_sources(sources ${PROJECT_SOURCE_DIR}/src/weft/${name})
  if(folder_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/src/weft/${name}/${folder_EXCEPT}/")
  endif()
  if(NOT sources)
    return()
  endif()
  add_library(weft_${name} OBJECT ${sources})
  weft_batch(weft_${name})
  target_link_libraries(weft_${name} PRIVATE weft_options ${folder_USES})
  if(folder_TENSORS)
    target_precompile_headers(weft_${name} REUSE_FROM weft_tensor_headers)
  else()
    target_precompile_headers(weft_${name} REUSE_FROM weft_plain_headers)
  endif()
  target_link_libraries(libweft PRIVATE weft_${name})
endfunction()

# A folder's time stamp changes when a file is added, which makes CMake list it again. Unlike
# CONFIGURE_DEPENDS, this lets `ninja -n` tell ./run that there is nothing to do.
function(weft_sources result folder)
  file(GLOB_RECURSE entries LIST_DIRECTORIES true ${folder}/*)
  foreach(entry ${folder} ${entries})
    if(IS_DIRECTORY ${entry})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${entry})
    endif()
  endforeach()
  list(FILTER entries INCLUDE REGEX "\\.cpp$")
  set(${result} ${entries} PARENT_SCOPE)
endfunction()
