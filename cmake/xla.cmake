# A build for TPUs differs from the CPU's only in knowing where its Python is.
if(WEFT_XLA)
  find_file(python_library libpython3.12.so.1.0 PATHS ${WEFT_PREFIX}/lib NO_DEFAULT_PATH REQUIRED)
  set(python_prefix ${WEFT_PREFIX})
  set(python_host ${PROJECT_SOURCE_DIR}/python/weft/xla/host.py)
endif()

file(CONFIGURE OUTPUT python_paths.cpp @ONLY CONTENT [[
#include "weft/kernels/xla/python.h"
const weft::xla::PythonPaths weft::xla::python_paths{
    R"(@python_prefix@)", R"(@python_library@)", R"(@python_host@)"};
]])
target_sources(libweft PRIVATE ${PROJECT_BINARY_DIR}/python_paths.cpp)
