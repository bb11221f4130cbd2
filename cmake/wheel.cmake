# `cmake --install` fills the wheel's weft/_native: the program, and beside it every library that
# neither glibc nor PyPI's torch brings.
if(NOT WEFT_PYPI)
  return()
endif()

set(site $ORIGIN/../..)
set_target_properties(weft libweft weft_arrow PROPERTIES INSTALL_RPATH
  "$ORIGIN;${site}/torch/lib;${site}/nvidia/cu13/lib;${site}/nvidia/nccl/lib")
foreach(target weft libweft weft_arrow)
  # An RPATH, unlike a RUNPATH, wins over what a cluster's modules put on LD_LIBRARY_PATH.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

install(TARGETS weft libweft weft_arrow DESTINATION .)
install(CODE [[
  set(of_glibc "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util)\\.so")
  # There must be one OpenMP runtime, so torch's serves all.
  set(of_torch "^lib(c10|torch|gomp|cudart|cublas|nccl)")
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
    EXECUTABLES $<TARGET_FILE:weft> MODULES $<TARGET_FILE:weft_arrow>
    PRE_EXCLUDE_REGEXES ${of_glibc} ${of_torch} POST_EXCLUDE_REGEXES "/libweft\\.so$")
  foreach(library ${libraries})
    # A wheel holds no links, so each is copied under the name that it is asked for by.
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/${name})
  endforeach()
]])
