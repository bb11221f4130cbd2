# For the wheel: takes libtorch and NVIDIA's libraries from the PyPI packages in WEFT_PYPI.
if(NOT WEFT_PYPI)
  return()
endif()

list(APPEND CMAKE_PREFIX_PATH ${WEFT_PYPI}/torch ${WEFT_PYPI}/nvidia/nccl)

# NVIDIA's packages have no libNAME.so for CMake to find.
set(nvidia ${WEFT_PYPI}/nvidia)
set(nccl_LIBRARY ${nvidia}/nccl/lib/libnccl.so.2 CACHE FILEPATH "")
foreach(name cudart cublas cublasLt)
  set(CUDA_${name}_LIBRARY ${nvidia}/cu13/lib/lib${name}.so.13 CACHE FILEPATH "")
endforeach()
set(CUDA_culibos_LIBRARY "" CACHE FILEPATH "")  # for static cuBLAS; CMake would take the host's

# torch has headers of its own fmt, protobuf and oneDNN, which must not hide the environment's.
include_directories(SYSTEM ${WEFT_PREFIX}/include)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-idirafter${nvidia}/cu13/include>")

# Messages that name a source file must not tell where the wheel was built.
foreach(folder ${PROJECT_SOURCE_DIR} ${WEFT_PYPI} ${WEFT_PREFIX})
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${folder}/=>)
endforeach()
