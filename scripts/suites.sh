# shellcheck shell=bash
# The suites that `./run test` leaves out. Needs `root` and scripts/environment.sh.

# Installs a wheel as a user would, away from the checkout's libraries, and uses it.
check_wheel() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  "$root/run" wheel "$folder" "$@"
  "${XDG_CACHE_HOME:-$HOME/.cache}/weft/wheel/toolchain/bin/python" -m venv "$folder/venv"
  "$folder/venv/bin/pip" install --quiet --no-compile "$folder"/*.whl
  cd "$folder"
  venv/bin/weft doctor --device cpu
  venv/bin/python "$root/tests/installed.py" "$root/examples"
)

# run_suite NAME [ARGS…]
run_suite() {
  case ${1:-} in
    slow) "$root/run" test -m slow --dist=worksteal "${@:2}" ;;
    model) "$root/run" test -m real_model --numprocesses=0 "${@:2}" ;;
    xla) WEFT_BACKEND=tpu "$root/run" test "${@:2}" ;;
    sanitizers) WEFT_PRESET=sanitizers "$root/run" test "${@:2}" ;;
    cluster) "$root/tests/cluster/run" "${@:2}" ;;
    wheel) check_wheel "${@:2}" ;;
    *) refuse "./run suite needs one of slow, model, xla, sanitizers, cluster and wheel." ;;
  esac
}
