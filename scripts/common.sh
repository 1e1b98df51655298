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

# What the environment in a folder holds.
has_tests() { [[ -d $1/include/gtest ]]; }
has_pip_torch() {
  local found=("$1"/lib/python3*/site-packages/torch/lib/libtorch.so)
  [[ ! -e $1/lib/libtorch.so && -e ${found[0]} ]]
}

# Turns to the CUDA environment and build folder beside the usual ones, unless those have CUDA.
use_cuda_build() {
  if ! has_pip_torch "$POSWEEP_ENV"; then
    POSWEEP_ENV=${POSWEEP_ENV%-cuda}-cuda POSWEEP_BUILD=build-cuda
  fi
  export POSWEEP_CUDA=1 POSWEEP_BUILD=${POSWEEP_BUILD:-build}
  # shellcheck source=scripts/activate
  source "$POSWEEP_ROOT/scripts/activate"
}

# with_progress WHAT LOG COMMAND...: keeps the command's output in LOG and shows only its latest
# line: in place on a terminal, elsewhere twice a minute. A failure shows the end of the log.
with_progress() {
  local line shown=$SECONDS status=0
  "${@:3}" 2>&1 | while IFS= read -r line || [[ -n $line ]]; do
    printf '%s\n' "$line"
    if [[ $line != *[[:alnum:]]* ]]; then
      continue
    elif [[ -t 2 ]]; then
      printf '\r\e[Kposweep: %s: %.56s' "$1" "$line" >&2
    elif ((SECONDS - shown >= 30)); then
      say "$1: ${line:0:100}"
      shown=$SECONDS
    fi
  done >"$2" || status=$?
  if [[ -t 2 ]]; then printf '\r\e[K' >&2; fi
  if ((status != 0)); then
    grep -vE '^ *\[[0-9]+/[0-9]+\] ' "$2" | tail -n 60 | cut -c1-400 >&2 || true
    say "$1 failed; the whole log is $2"
  fi
  return "$status"
}

# Runs a build tool with no variables but these, so that loaded modules (CPATH, HDF5_ROOT) stay out.
# ccache's let it serve one checkout from another's results, precompiled header included.
in_clean_environment() {
  local name kept=()
  for name in HOME TMPDIR XDG_CACHE_HOME "${!CCACHE_@}"; do
    if [[ -v $name ]]; then kept+=("$name=${!name}"); fi
  done
  env -i "${kept[@]}" PATH="$POSWEEP_ENV/bin:/usr/bin:/bin" PYTHONNOUSERSITE=1 \
    CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ \
    CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR="$POSWEEP_ROOT" CCACHE_NOHASHDIR=1 \
    CCACHE_DEPEND=1 \
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime,locale "$@"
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

# How many compilers fit, at one per core and 1.5 GiB each.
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
