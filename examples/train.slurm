#!/usr/bin/env bash
# Trains examples/chat.yaml on two CPU nodes. Compute nodes are often offline, so first run this on
# the login node, in the checkout's root. It builds build/weft, downloads the model, and checks the
# data:
#
#   ./run train examples/chat.yaml --prepare_only
#
# Then submit from the same folder. The nodes must share this folder and the Hub cache.
# Arguments after the script's name go to weft. The first may be another YAML file, which must set
# `output_dir` to a literal path unless you pass --output_dir:
#
#   sbatch examples/train.slurm --output_dir runs/two-nodes
#   sbatch --nodes 8 --time 24:00:00 examples/train.slurm examples/llama2-13b.yaml
#
# For GPUs, build with WEFT_BACKEND=cuda, and submit with WEFT=build-cuda/weft and --gpus-per-node.
#
# Five minutes before the time limit, Slurm signals weft, which saves a checkpoint and stops. The
# job is then requeued, and resumes from that checkpoint. The five minutes must cover one step and
# one save. scancel also saves a checkpoint, but does not requeue the job.
#
#SBATCH --job-name=weft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export HF_HUB_OFFLINE=1
[[ ${1:-} == *.yaml || ${1:-} == *.yml ]] || set -- examples/chat.yaml "$@"
output_dir=$(sed -nE "s/^(output|save)_dir: *[\"']?([^\"' ]+).*/\2/p" "$1")
arguments=()
while (($# > 0)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  case $1 in
    --output[_-]dir | --save[_-]dir) output_dir=$2 ;;
    # Start from scratch only on the first launch, not after a requeue.
    --resume | --resume[_-]from[_-]checkpoint)
      [[ ${SLURM_RESTART_COUNT:-0} == 0 || ($2 != never && $2 != false) ]] || set -- "$1" auto "${@:3}"
      ;;
  esac
  arguments+=("$1")
  shift
done

if [[ -z $output_dir ]]; then
  echo "error: this script needs output_dir, to see whether the run goes on. Pass --output_dir." >&2
  exit 2
fi

status_time() { stat -c %y "$output_dir/status.json" 2>/dev/null || true; }
before=$(status_time)
# scancel signals this script too. It must keep running until weft has saved.
cancelled=false
trap 'cancelled=true' TERM

# Each task is a rank, and finds the others through srun's variables. For several ranks per node,
# such as one per CPU socket, either pass --nproc 2 to weft or set --ntasks-per-node=2 above.
# With --kill-on-bad-exit, a task that fails ends the others, even those that hang.
exit_status=0
srun --kill-on-bad-exit "${WEFT:-build/weft}" train "${arguments[@]}" || exit_status=$?

# Ignore a status.json from an earlier launch, or a job that fails to start would requeue forever.
if ! $cancelled && [[ $(status_time) != "$before" ]] && grep -q stopped "$output_dir/status.json" &&
  [[ $(squeue --noheader --format=%T --jobs="$SLURM_JOB_ID") == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$exit_status"
