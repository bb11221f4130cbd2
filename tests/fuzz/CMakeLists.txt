# The fuzz targets link only with the `fuzz` preset. In the others they are here for the linters.
# Each compiles the sources that it needs, and not all of libweft.

add_library(fuzz_options INTERFACE)
target_include_directories(fuzz_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_options INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

# fuzz_library(NAME SOURCES PATTERN… [USES LIBRARY…]): the .cpp files that match, under src/weft.
function(fuzz_library name)
  cmake_parse_arguments(part "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM part_SOURCES REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/weft/\\0.cpp")
  file(GLOB sources ${part_SOURCES})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC fuzz_options ${part_USES})
  if(name STREQUAL fuzz_base)
    target_precompile_headers(${name} PRIVATE
      <filesystem> <map> <vector> <fmt/format.h> <nlohmann/json.hpp>)
  else()
    target_precompile_headers(${name} REUSE_FROM fuzz_base)
  endif()
endfunction()

fuzz_library(fuzz_base USES iconv SOURCES
  base/error base/files base/format base/json base/log base/redaction base/signals
  base/standard_streams base/wide_text)
target_sources(fuzz_base PRIVATE entry.cpp)
fuzz_library(fuzz_weights USES weft_tensors SOURCES
  weights/easy_file weights/file_tensor weights/msgpack weights/pickle weights/safetensors weights/state_dict
  weights/torch_file weights/weight_file weights/zip_archive)
fuzz_library(fuzz_jinja USES utf8proc SOURCES
  chat/jinja/* chat/*)
fuzz_library(fuzz_tokens USES simdjson::simdjson oniguruma utf8proc sentencepiece OpenSSL::Crypto
  SOURCES tokenizer/*)
fuzz_library(fuzz_rows USES simdjson::simdjson utf8proc zlib zstd SOURCES
  data/sources/compression data/sources/csv_* data/sources/encoding data/sources/file_kind
  data/sources/input data/sources/json_* data/sources/other_formats data/sources/row_source
  data/sources/text_file tokenizer/unicode*)
fuzz_library(fuzz_requests USES utf8proc SOURCES
  chat/jinja/* chat/* data/fields data/marks data/messages data/row_shape data/tools
  serve/api_request)

function(fuzz_target name library)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${library} fuzz_base)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_precompile_headers(fuzz_${name} REUSE_FROM fuzz_base)
  target_compile_options(fuzz_${name} PRIVATE -fPIC)  # as the precompiled header has
endfunction()

fuzz_target(safetensors fuzz_weights)
fuzz_target(pickle fuzz_weights)
fuzz_target(easy fuzz_weights)
fuzz_target(template fuzz_jinja)
fuzz_target(tokenizer fuzz_tokens)
fuzz_target(csv fuzz_rows)
fuzz_target(request fuzz_requests)
