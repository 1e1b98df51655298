# shellcheck shell=bash
# What the project's scripts share.

# shellcheck source=scripts/activate
source "$(dirname "${BASH_SOURCE[0]}")/activate"

# Inside an environment: the folder that marks it as ours, and the hash of the file that it was
# last installed from, which is there only while the installation is whole.
STATE_FOLDER=.posweep-environment
# shellcheck disable=SC2034
STAMP=$STATE_FOLDER/installed

say() { echo "posweep: $*" >&2; }

# fail CODE MESSAGE...
fail() {
  say "${@:2}"
  exit "$1"
}

# The cores that this process may use. Left alone, nproc would answer with OMP_NUM_THREADS.
cores() { env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc; }

# The GPUs that this process may use. Fails where there are none.
gpus() {
  local count=0
  if [[ ${POSWEEP_CUDA:-} != 0 ]] && command -v nvidia-smi >/dev/null; then
    count=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU') || true
    if ((count > 0)) && [[ -v CUDA_VISIBLE_DEVICES ]]; then
      count=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[^-]') || true
    fi
  fi
  ((count > 0)) && echo "$count"
}

# How many compilers fit, at one a core and 1.5 GiB each.
compile_jobs() {
  local kib limit group
  kib=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)
  # A container or a login node may allow far less than the machine has.
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  while [[ $group == /sys/fs/cgroup* ]]; do
    limit=$(cat "$group/memory.max" 2>/dev/null) || limit=max
    if [[ $limit != max ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
    group=${group%/*}
  done
  local jobs=$((kib / (1536 * 1024)))
  echo $((jobs < 1 ? 1 : jobs < $(cores) ? jobs : $(cores)))
}

# lock FILE WHAT: waits for FILE's lock, and holds it until this script and its children end.
lock() {
  exec 9>>"$1"
  flock --nonblock 9 && return
  say "waiting for another $2"
  flock 9 || say "this file system has no locks; start only one $2 at a time"
}
