#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"

usage() {
  cat <<'END'
usage: ./run.sh [SWEEP.yaml] [options]

Installs what is missing, builds posweep, and runs the sweep on this machine under mpirun.
Without a file it runs the demo. Ctrl-C saves and stops; the same command again resumes.

Options are those of `posweep run`, such as:
  --out DIR          where results go (results/NAME)
  --set KEY=VALUE    change a setting, as in train.steps=500
  --only PATTERN     train only some runs, as in encoding=rope

Variables:
  POSWEEP_ENV        where compilers and libraries are installed (~/.cache/posweep/env)
  POSWEEP_CACHE      where prepared data is kept
  POSWEEP_CUDA       1 or 0: build with or without CUDA (with, where there is an NVIDIA driver)
  POSWEEP_RANKS      how many processes to start (one per GPU, or else one per core)
END
}

# The file may stand anywhere among the options; a word that follows one may be its value.
command=demo
previous=
for argument; do
  if [[ $argument == -h || $argument == --help ]]; then
    usage
    exit
  elif [[ $argument != -* && ($previous != -* || $previous == *=* || $previous == --retry-failed) ]]; then
    [[ $command == run || -e $argument ]] ||
      fail 2 "there is no sweep file $argument; see $0 --help"
    command=run
  fi
  previous=$argument
done
ranks=${POSWEEP_RANKS:-$(gpus || cores)}
[[ $ranks =~ ^[1-9][0-9]*$ ]] || fail 2 "POSWEEP_RANKS must be a whole number above 0, not '$ranks'"

POSWEEP_TESTS=0 "$POSWEEP_ROOT/scripts/install-environment"
"$POSWEEP_ROOT/scripts/build" posweep >&2

# Open MPI answers any exit code but 0 with a banner, although posweep has said why it stopped.
without_banner() {
  sed -uE '/^-{74}$/ { N; /\n\w+ detected that one or more processes exited with non-zero/ {
    :rest; N; /\n-{74}$/! b rest; d } }' >&2
}

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
if ((${SLURM_JOB_NUM_NODES:-1} == 1)); then
  export OMPI_MCA_btl=${OMPI_MCA_btl:-self,sm} # or Open MPI warns of the network interfaces
fi
# Open MPI counts no hardware threads as slots, hence --oversubscribe.
# On INT or TERM mpirun kills its ranks within a second, too soon for them to save, but it passes
# USR1 on. So it gets a process group of its own, which the terminal's signals do not reach.
set -m
mpirun -n "$ranks" --oversubscribe --bind-to none --stdin none \
  "$POSWEEP_ROOT/${POSWEEP_BUILD:-build}/bin/posweep" "$command" "$@" 2> >(without_banner) &
launcher=$!
# SIGKILL cannot be trapped, so a third group ends mpirun if this script goes first.
while kill -0 "$launcher"; do
  kill -0 $$ || kill "$launcher"
  sleep 1
done &>/dev/null &
set +m

tell() { kill "-$1" "$launcher" 2>/dev/null || true; }
trap 'tell USR1' USR1 TERM HUP
trap 'trap "tell TERM" INT; tell USR1; say "saving; press Ctrl-C again to stop at once" || true' INT
trap : PIPE # Ctrl-C also ends a `tee` that reads our messages
trap 'tell TSTP; kill -STOP $$; tell CONT' TSTP
while true; do # a trapped signal ends a wait early
  wait "$launcher" && status=0 || status=$?
  kill -0 "$launcher" 2>/dev/null || exit "$status"
done
