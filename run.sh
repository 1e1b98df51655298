#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"

usage() {
  cat <<'END'
usage: ./run.sh [SWEEP.yaml] [options]

Installs what is missing, builds posweep, and runs the sweep on this machine under mpirun.
Without a file it runs the demo. Running the same command again resumes.

Options are those of `posweep run`, such as:
  --out DIR          where results go (results/NAME)
  --set KEY=VALUE    change a setting, as in train.steps=500
  --only PATTERN     train only some runs, as in encoding=rope

Variables:
  POSWEEP_ENV        where compilers and libraries are installed (~/.cache/posweep/env)
  POSWEEP_CACHE      where prepared data is kept
  POSWEEP_CUDA       1 or 0: build with or without CUDA (with, where there is an NVIDIA driver)
  POSWEEP_RANKS      how many processes to start (one a GPU, or else one a core)
END
}

# The file may stand anywhere among the options; a word that follows an option is its value.
command=demo
previous=
for argument; do
  if [[ $argument == -h || $argument == --help ]]; then
    usage
    exit
  elif [[ $argument != -* && ($previous != -* || $previous == *=*) ]]; then
    [[ $command == run || -e $argument ]] ||
      fail 2 "there is no sweep file $argument; see $0 --help"
    command=run
  fi
  previous=$argument
done
ranks=${POSWEEP_RANKS:-$(gpus || cores)}
[[ $ranks =~ ^[1-9][0-9]*$ ]] || fail 2 "POSWEEP_RANKS must be a whole number above 0, not '$ranks'"

"$POSWEEP_ROOT/scripts/install-environment"
"$POSWEEP_ROOT/scripts/build" posweep >&2

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
if ((${SLURM_JOB_NUM_NODES:-1} == 1)); then
  export OMPI_MCA_btl=${OMPI_MCA_btl:-self,sm} # or Open MPI warns of the network interfaces
fi
# Open MPI counts no hardware threads as slots, hence --oversubscribe.
exec mpirun -n "$ranks" --oversubscribe --bind-to none --stdin none \
  "$POSWEEP_ROOT/build/bin/posweep" "$command" "$@"
