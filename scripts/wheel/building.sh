# shellcheck shell=bash
# Builds the wheel, for `./run wheel` and for pip. Needs `root` and scripts/environment.sh.
#
# All work is done in the user's cache, on a copy of the sources. pip clones to a new path each
# time, and at a fixed one the toolchain and ccache's objects serve again.

state=$(readlink -m "${XDG_CACHE_HOME:-$HOME/.cache}/weft/wheel")
prefix=$state/toolchain
glibc=2.28 # environment-wheel.yml's

prepare_toolchain() {
  local found
  found=$(getconf GNU_LIBC_VERSION 2>/dev/null) || found="another C library"
  if [[ $found != glibc* ]] || ! printf '%s\n' "glibc $glibc" "$found" | sort --check=quiet -V; then
    refuse "PyPI's torch needs glibc $glibc or later, and this host has $found. Use a container."
  fi
  [[ $state != *[[:space:],]* ]] ||
    refuse "conda's compiler cannot work in \"$state\". Set XDG_CACHE_HOME to a path without" \
      "spaces or commas."
  CONDA_OVERRIDE_GLIBC=$glibc ensure_environment "$prefix" environment.yml environment-wheel.yml
}

# build_native FOLDER: fills FOLDER/native and FOLDER/licenses.
build_native() {
  prepare_toolchain
  # pip's isolation is for its own Python, and another conda's flags are for another compiler.
  unset PYTHONPATH PYTHONHOME CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH LD_RUN_PATH \
    CUDAFLAGS CUDAHOSTCXX CMAKE_PREFIX_PATH NVCC_PREPEND_FLAGS
  export PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1
  local source=$state/source
  quietly "installing torch from PyPI" python "$root/scripts/wheel/fetch_torch.py" "$state/pypi"
  rm -rf "$source"
  mkdir "$source"
  cp -R "$root"/{CMakeLists.txt,CMakePresets.json,bench,cmake,src} "$source"
  quietly "configuring the wheel's build" \
    cmake -S "$source" --preset wheel -DWEFT_PREFIX="$prefix" -DWEFT_PYPI="$state/pypi"
  say "compiling (some minutes the first time)"
  with_heartbeat "compiling" ninja -C "$source/build-wheel" -j "$(parallel_jobs)" weft >&2
  say "gathering the libraries"
  python "$root/scripts/wheel/gather.py" "$prefix" "$source/build-wheel" "$1/native"
  python "$root/scripts/wheel/licenses.py" "$prefix" "$1/native" "$1/licenses"
  python "$root/scripts/wheel/relocate.py" "$state" "$1/native" "$glibc"
}

# build_wheel [FOLDER]: has hatchling build it, as pip does, which comes back to build_native.
build_wheel() {
  [[ $# -le 1 && ${1:-} != -* ]] || refuse "./run wheel takes one argument, the folder for the wheel."
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    refuse "weft needs x86-64 Linux, and this is $(uname -sm). Use such a host or container."
  local folder
  folder=$(readlink -m "${1:-$root/dist}")
  exclusively prepare_toolchain
  cd "$root" || exit
  exec "$prefix/bin/python" -I -B -m hatchling build --target wheel --directory "$folder"
}
