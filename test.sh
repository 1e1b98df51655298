#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"

usage="usage: ./test.sh [--long]

Installs what is missing, builds, and runs the C++ tests and then the Python tests.
  --long             also run the tests that are too slow for CI, and then all others on the
                     wheel's torch
  POSWEEP_TEST_DATA  a folder of real corpora; without it, the tests that need one are skipped"

pytest_options=() long=0
for argument; do
  case $argument in
    --long) pytest_options+=(--long) long=1 ;;
    -h | --help)
      echo "$usage"
      exit
      ;;
    *) fail 2 "unknown argument '$argument'"$'\n'"$usage" ;;
  esac
done
if [[ -n ${POSWEEP_TEST_DATA:-} ]]; then
  [[ -d $POSWEEP_TEST_DATA ]] || fail 2 "POSWEEP_TEST_DATA names no folder: $POSWEEP_TEST_DATA"
  POSWEEP_TEST_DATA=$(realpath "$POSWEEP_TEST_DATA")
fi

cd "$POSWEEP_ROOT"
scripts/install-environment
scripts/build

# Tests share the cores, so threads and ranks that wait must not spin.
export OMP_WAIT_POLICY=passive OMPI_MCA_mpi_yield_when_idle=1
# The user's own Python packages must not shadow the environment's.
export PYTHONNOUSERSITE=1
unset PYTHONPATH
jobs=$(compile_jobs)
if python -c 'import xdist' 2>/dev/null; then
  pytest_options+=(--numprocesses "$jobs" --dist loadfile)
fi

status=0
ctest --test-dir "${POSWEEP_BUILD:-build}" --parallel "$jobs" --output-on-failure \
  --no-tests=error --progress || status=1
python -m pytest "${pytest_options[@]}" || status=1
if ((long)) && ! has_pip_torch "$POSWEEP_ENV"; then
  say "now the same on the wheel's torch, which adds the null card"
  .ci/with-cuda ./test.sh || status=1
fi
exit "$status"
