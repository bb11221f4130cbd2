# The presets' toolchain: the compiler and libraries of the environment that ./run makes.
set(WEFT_PREFIX ${CMAKE_CURRENT_LIST_DIR}/../.conda/cpu CACHE PATH "The conda-forge environment")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WEFT_PREFIX)

set(CMAKE_PREFIX_PATH ${WEFT_PREFIX})
set(CMAKE_CXX_COMPILER ${WEFT_PREFIX}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_MAKE_PROGRAM ${WEFT_PREFIX}/bin/ninja CACHE FILEPATH "")
