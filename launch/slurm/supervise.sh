# shellcheck shell=bash disable=SC2034 # the job script that follows reads `status`
# Slurm warns this shell alone of the time limit (--signal=B:USR1), and the launcher passes the
# signal to the ranks, which save and exit with 75.
warned=0
launcher=
warn_ranks() {
  warned=1
  [[ -z $launcher ]] || kill -USR1 "$launcher" 2>/dev/null
}
trap warn_ranks USR1 TERM

# A busy controller lets calls time out.
patiently() {
  local pause
  for pause in 1 4 15 30; do
    "$@" && return
    sleep "$pause"
  done
  "$@"
}

# requeue [MARK]: the file MARK tells `posweep submit` that this job will be back.
requeue() {
  # An array's last task has the id of the whole array, so name the task.
  local job=$SLURM_JOB_ID
  [[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  unset "${!SQUEUE_@}" # the user's filters would hide it
  # A job that is being cancelled must stay cancelled.
  case $(patiently squeue --noheader --jobs="$job" --format=%T) in
    COMPLETING | CANCELLED | PREEMPTED | TIMEOUT | PENDING | REQUEUED) ;;
    *)
      echo "requeueing job $job" | tee -a "${1:-/dev/null}" >&2
      patiently scontrol requeue Incomplete "$job"
      ;;
  esac
}

# happened_over LIMIT FILE: counts one more time in the file.
happened_over() {
  echo "$status" >>"$2"
  (($(wc -l <"$2") > $1))
}

# Without NVIDIA's Multi-Process Service, the processes on a card take turns.
start_mps() {
  [[ -z ${CUDA_MPS_PIPE_DIRECTORY:-} ]] || return 0 # the site runs it
  # It numbers the cards that it sees from 0, so any other number would then name no card.
  if [[ ${CUDA_VISIBLE_DEVICES:-0} =~ ^(0|GPU-.*)$ ]] && mps=$(mktemp -d) &&
    CUDA_MPS_PIPE_DIRECTORY=$mps CUDA_MPS_LOG_DIRECTORY=$mps nvidia-cuda-mps-control -d; then
    export CUDA_MPS_PIPE_DIRECTORY=$mps
    trap 'echo quit | nvidia-cuda-mps-control; rm -rf "$mps"' EXIT
  else
    rm -rf "${mps:-}"
    echo "posweep: warning: MPS did not start, so the runs on this GPU take turns" >&2
  fi
}

# Runs a command to its end and sets `status`. The command is in the background, since a shell
# runs no trap while it waits for one in the foreground.
supervise() {
  status=75
  ((warned == 0)) || return 0
  "$@" &
  launcher=$!
  ((warned == 0)) || warn_ranks # it came before there was anyone to tell
  while true; do
    wait "$launcher" && status=0 || status=$?
    # A signal ends the wait too. Bash remembers the status of a child that has ended.
    kill -0 "$launcher" 2>/dev/null || break
  done
  wait "$launcher" && status=0 || status=$?
  launcher=
}
