#!/bin/bash
# A whole sweep in one job, for those who write their own scripts:
#   sbatch job.sbatch SWEEP.yaml [options of posweep run]
# Add your partition, account and GPUs (one per task), as in --gres=gpu:4.
#SBATCH --job-name=posweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

export SLURM_EXPORT_ENV=ALL # or under --export=NONE the ranks inherit nothing
export PMIX_MCA_psec=${PMIX_MCA_psec-^munge} # Slurm may offer munge, which not every PMIx has
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  posweep run "$@" --expect-ranks "$SLURM_NTASKS" &
launcher=$!
# Slurm warns only this shell of the time limit; passed on, the warning makes every run save.
trap 'kill -USR1 "$launcher"' USR1
while kill -0 "$launcher" 2>/dev/null; do
  wait "$launcher"
done
wait "$launcher"
status=$?

# At most 20 times, in case the limit is too short to save anything. Slurm's calls may time out.
unset "${!SQUEUE_@}"
for pause in 0 5 30; do
  ((status == 75 && ${SLURM_RESTART_COUNT:-0} < 20)) || break
  sleep "$pause"
  state=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) || continue
  if [[ $state != RUNNING ]] || scontrol requeue Incomplete "$SLURM_JOB_ID"; then
    break
  fi
done
exit "$status"
