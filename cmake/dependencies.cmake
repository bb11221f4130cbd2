find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
find_package(simdjson REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)

# For libraries whose own CMake files are missing, or ask for far more than weft links.
function(weft_import target header library)
  find_path(${target}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${target}_LIBRARY ${library} REQUIRED)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${target}_LIBRARY}
                                             INTERFACE_INCLUDE_DIRECTORIES ${${target}_INCLUDE_DIR})
endfunction()

weft_import(yaml yaml.h yaml)
weft_import(oniguruma oniguruma.h onig)
weft_import(iconv iconv.h iconv)
weft_import(utf8proc utf8proc.h utf8proc)
weft_import(sentencepiece sentencepiece_model.pb.h sentencepiece)
target_link_libraries(sentencepiece INTERFACE protobuf::libprotobuf-lite)
weft_import(xxhash xxhash.h xxhash)
weft_import(zlib zlib.h z)
weft_import(zstd zstd.h zstd)
weft_import(arrow arrow/array.h arrow)
weft_import(parquet parquet/arrow/reader.h parquet)
weft_import(dnnl oneapi/dnnl/dnnl.h dnnl)
weft_import(c10 c10/core/Allocator.h c10)
weft_import(torch_cpu ATen/core/Tensor.h torch_cpu)

# libtorch exports some symbols of its own, slower oneDNN, so libdnnl must come first in every
# binary, whether that binary calls it or not.
add_library(weft_tensors INTERFACE)
target_link_libraries(weft_tensors INTERFACE
  "-Wl,--push-state,--no-as-needed,${dnnl_LIBRARY},--pop-state" torch_cpu c10)
target_link_options(weft_tensors INTERFACE -fopenmp)
