# shellcheck shell=bash
# Makes the conda-forge environment for ./run, which sets `root`.

if [[ $root == *[[:space:],]* ]]; then
  # conda's compiler cannot link from such a path.
  state=${XDG_CACHE_HOME:-$HOME/.cache}/weft/$(cksum <<<"$root" | cut -d' ' -f1)
else
  state=$root/.conda
fi
state=$(readlink -m "$state")
tools=$state/cpu
prefix=$tools

say() { echo "run: $*" >&2; }

refuse() {
  echo "error: $*" >&2
  exit 2
}

# Prints the NVIDIA driver's major version, or nothing. Under WSL only nvidia-smi knows it.
nvidia_driver() {
  {
    if command -v nvidia-smi >/dev/null; then
      nvidia-smi --query-gpu=driver_version --format=csv,noheader
    fi || true
    cat /sys/module/nvidia/version || true
  } 2>/dev/null | awk -F. '/^[0-9]+\./ && !seen++ { print $1 }'
}

# By Google's PCI ids, which src/weft/kernels/xla/chips.cpp has too.
has_tpu() {
  local vendor
  for vendor in $(grep -lsx 0x1ae0 /sys/bus/pci/devices/*/vendor); do
    ! grep -qsxE '0x00(27|56|5e|62|63|6f|76)' "${vendor%/*}/device" || return 0
  done
  return 1
}

choose_backend() {
  local driver least=580 # for environment-cuda.yml's CUDA
  case ${WEFT_BACKEND:-} in
    cpu | cuda | tpu) echo "$WEFT_BACKEND" && return ;;
    "") driver=$(nvidia_driver) ;;
    *) refuse "WEFT_BACKEND is \"$WEFT_BACKEND\"; expected cpu, cuda or tpu." ;;
  esac
  if has_tpu; then
    echo tpu
    return
  fi
  if ((${driver:-0} >= least)); then
    echo cuda
    return
  fi
  [[ -z $driver ]] || say "the GPUs stay unused: the NVIDIA driver is $driver, and weft needs" \
    "$least or later. Update it, or set WEFT_BACKEND=cpu to hide this line."
  echo cpu
}

# with_heartbeat WHAT COMMAND…: runs the command, and shows that it lives where nothing else does.
with_heartbeat() {
  local what=$1 start=$SECONDS status=0
  shift
  if [[ -t 2 && $1 == ninja ]]; then
    "$@"
    return
  fi
  (
    trap 'kill $! 2>/dev/null; exit' TERM
    while kill -0 $$ 2>/dev/null; do
      sleep 8 &
      wait $!
      say "still $what ($((SECONDS - start)) s)"
    done
  ) 9>&- &
  local heartbeat=$!
  "$@" || status=$?
  kill "$heartbeat" 2>/dev/null || true
  return "$status"
}

logged() { "$@" >"$state/log" 2>&1 </dev/null; }

# quietly WHAT COMMAND…: shows the command's output only if it fails.
quietly() {
  local what=$1
  shift
  say "$what"
  with_heartbeat "$what" logged "$@" && return
  tail -n 40 "$state/log" >&2
  echo "error: $what failed. The whole output is in $state/log." >&2
  exit 1
}

# Several ./run at once, as under srun, must not install or compile over each other.
exclusively() {
  mkdir -p "$state"
  {
    if command -v flock >/dev/null && ! flock -w 2 9; then
      say "waiting for another ./run to finish its set-up"
      flock 9 || true
    fi
    "$@"
  } 9>"$state/lock"
}

# How many compilers fit the cores and the memory, a container's limits included.
parallel_jobs() {
  local jobs limit quota period memory
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  if read -r quota period 2>/dev/null </sys/fs/cgroup/cpu.max && [[ $quota != max ]]; then
    limit=$(((quota + period - 1) / period))
    ((jobs <= limit)) || jobs=$limit
  fi
  for memory in "$(awk '/^MemAvailable/ { print $2 "000" }' /proc/meminfo)" \
    "$(cat /sys/fs/cgroup/memory.max 2>/dev/null)"; do
    [[ $memory == [0-9]* ]] || continue
    limit=$((memory / 1500000000))
    ((jobs <= limit)) || jobs=$limit
  done
  echo $((jobs > 0 ? jobs : 1))
}

# A later file's entry takes the place of an earlier one's for the same package.
package_specs() {
  (cd "$root/env" && awk '/^[a-z]/ { listed = /^dependencies:/ }
    listed && $1 == "-" { split($2, parts, "="); specs[parts[1]] = $2 }
    END { for (name in specs) print specs[name] }' "$@" | sort)
}

install_with_rattler() {
  # Under pip, the wheel's hook names a Python that has py-rattler already.
  local venv=$state/rattler python=${WEFT_RATTLER_PYTHON:-}
  if ! "$python" -c 'import rattler' 2>/dev/null; then python=$venv/bin/python; fi
  if ! "$python" -c 'import rattler' 2>/dev/null; then
    command -v python3 >/dev/null ||
      refuse "weft's libraries come from conda-forge. Install micromamba, mamba, conda or python3."
    quietly "making a Python venv, as there is no micromamba, mamba or conda" \
      python3 -m venv --clear "$venv"
    quietly "installing py-rattler from PyPI" "$python" -m pip install 'py-rattler==0.30.*'
  fi
  quietly "installing packages with py-rattler" \
    "$python" "$root/scripts/install_with_rattler.py" "$prefix" "$@"
}

install_packages() {
  local tool action=create
  [[ ! -d $prefix/conda-meta ]] || action=install
  if [[ -n ${SSL_CERT_FILE:-} && -z ${MAMBA_SSL_VERIFY:-}${CONDA_SSL_VERIFY:-} ]]; then
    # mamba would trust only its own certificates, and fail behind a company's proxy.
    local -x MAMBA_SSL_VERIFY=$SSL_CERT_FILE
  fi
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if command -v "$tool" >/dev/null; then
      quietly "installing packages with ${tool##*/}" \
        "$tool" "$action" --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
      return
    fi
  done
  install_with_rattler "$@"
}

# ensure_environment PREFIX FILE…: installs the files' packages unless the stamp lists them all.
ensure_environment() {
  local prefix=$1 stamp=$1/weft-specs specs
  specs=$(package_specs "${@:2}")
  # The wheel's libtorch is PyPI's.
  [[ $* != *environment-wheel.yml ]] || specs=$(grep -v '^libtorch=' <<<"$specs")
  if [[ -f $stamp ]] && grep -qxF "$prefix" "$stamp"; then
    grep -qvxFf "$stamp" <<<"$specs" || return 0
    # Keep the test packages in step where they are installed.
    ! grep -q '^pytest' "$stamp" || specs=$(package_specs environment.yml environment-test.yml)
  else
    [[ ! -e $prefix ]] || say "removing $prefix, which is half made or was made at another path"
    rm -rf "$prefix"
    forget_builds_with "${prefix##*/}"
  fi
  say "preparing the conda-forge environment in $prefix (some gigabytes)"
  local -a list
  mapfile -t list <<<"$specs"
  # The solver would refuse CUDA's packages on a host with no driver, such as a login node.
  [[ $prefix == "$tools" ]] || local -x CONDA_OVERRIDE_CUDA=13.0
  install_packages "${list[@]}"
  printf '%s\n' "$prefix" "${list[@]}" >"$stamp"
}

forget_builds_with() {
  case $1 in
    cpu) rm -f "$root"/build{,-debug,-sanitizers,-fuzz}/{CMakeCache.txt,build.ninja} ;;
    cuda | tpu) rm -f "$root/build-$1"/{CMakeCache.txt,build.ninja} ;;
  esac
}

# ensure_python_packages PREFIX FILE: installs the file's packages from PyPI, unless that was done.
ensure_python_packages() {
  local stamp=$1/weft-$2
  ! cmp -s "$root/env/$2" "$stamp" || return 0
  quietly "installing $2 from PyPI" "$1/bin/python" -m pip install --no-deps -r "$root/env/$2"
  cp "$root/env/$2" "$stamp"
}
