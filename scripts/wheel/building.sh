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

# build_native FOLDER TORCH_RELEASE MINIMAL(ON|OFF): fills FOLDER/native and FOLDER/licenses.
build_native() {
  prepare_toolchain
  # pip's isolation is for its own Python, and another conda's flags are for another compiler.
  unset PYTHONPATH PYTHONHOME CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH LD_RUN_PATH \
    CUDAFLAGS CUDAHOSTCXX CMAKE_PREFIX_PATH NVCC_PREPEND_FLAGS
  export PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1
  export CCACHE_DIR=${CCACHE_DIR:-$state/ccache}
  local source=$state/source pypi=$state/pypi/$2
  quietly "installing torch $2 from PyPI" python "$root/scripts/wheel/fetch_torch.py" "$pypi" "$2"
  rm -rf "$source"
  mkdir "$source"
  cp -R "$root"/{CMakeLists.txt,CMakePresets.json,bench,cmake,src} "$source"
  quietly "configuring the wheel's build" \
    cmake -S "$source" --preset wheel -DWEFT_PREFIX="$prefix" -DWEFT_PYPI="$pypi" -DWEFT_MINIMAL="$3"
  say "compiling (some minutes the first time)"
  with_heartbeat "compiling" ninja -C "$source/build-wheel" -j "$(parallel_jobs)" weft >&2
  say "gathering the libraries"
  python "$root/scripts/wheel/gather.py" "$prefix" "$source/build-wheel" "$1/native"
  python "$root/scripts/wheel/licenses.py" "$prefix" "$1/native" "$1/licenses"
  python "$root/scripts/wheel/relocate.py" "$state" "$1/native" "$glibc"
  echo "$2" >"$1/native/torch-release.txt" # for python/weft/_libraries.py
}

# read_wheel_options ARGS…: sets `folder`, `torch` and `minimal`. It checks the release as variant.py
# does, so that a mistake shows before the toolchain and its Python are installed.
read_wheel_options() {
  local usage="Usage: ./run wheel [FOLDER] [--torch RELEASE] [--minimal]" releases listed
  mapfile -t releases < <(grep '^[0-9]' "$root/scripts/wheel/torch-releases.txt")
  folder="" torch=${releases[-1]} minimal=false
  while (($#)); do
    case $1 in
      -h | --help) echo "$usage" && exit ;;
      --minimal) minimal=true ;;
      --torch=*) torch=${1#*=} ;;
      --torch)
        [[ ${2:--} != -* ]] || refuse "--torch needs a release, as in --torch ${releases[0]}."
        torch=$2
        shift
        ;;
      -*) refuse "./run wheel has no option $1. $usage" ;;
      *)
        [[ -z $folder ]] || refuse "./run wheel takes one folder, and got $folder and $1. $usage"
        folder=$1
        ;;
    esac
    shift
  done
  # torch.__version__ has this label, though the version on PyPI does not.
  torch=${torch%+cu13[0-9]}
  if ! printf '%s\n' "${releases[@]}" | grep -xF -- "$torch" >/dev/null; then
    printf -v listed '%s, ' "${releases[@]::${#releases[@]}-1}"
    refuse "weft cannot be built for torch \"$torch\"; expected ${listed%, } or ${releases[-1]}," \
      "which PyPI has for CUDA 13."
  fi
  folder=$(readlink -m -- "${folder:-$root/dist}")
}

# build_wheel ARGS…: has the backend build it, as pip does, which comes back to build_native.
build_wheel() {
  local folder torch minimal
  read_wheel_options "$@"
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    refuse "weft needs x86-64 Linux, and this is $(uname -sm). Use such a host or container."
  mkdir -p "$folder" 2>/dev/null && [[ -w $folder ]] ||
    refuse "cannot write the wheel in $folder. Name another folder."
  exclusively prepare_toolchain
  exec "$prefix/bin/python" -E -s -B "$root/scripts/wheel/backend.py" "$folder" \
    "torch=$torch" "minimal=$minimal"
}
