"""Kills, signals, hangs, and jobs that meet in one folder."""

import json
import os
import platform
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests import program
from tests.launch.sweeps import Started, snapshot

ENDLESS = {"steps": 10_000_000}


def preloading(folder, source):
    """The variables with which a program takes the functions of a C source for the system's."""
    (folder / "own.c").write_text(source)
    compiler = f"{platform.machine()}-conda-linux-gnu-gcc"
    subprocess.run([compiler, "-shared", "-fPIC", "own.c", "-o", "own.so"], cwd=folder, check=True)
    return {"LD_PRELOAD": folder / "own.so"}


@pytest.mark.parametrize(("ranks", "threads"), [(None, 2), (2, 1)])
def test_kill_at_any_moment_changes_no_bit(sweep, ranks, threads):
    sweep.edit(train={"steps": 60}, checkpoint={"every": 7}, parallel={"ranks_per_run": 2})
    unbroken = sweep.run_elsewhere("unbroken", "--threads", threads, ranks=ranks)
    # A save writes the curve, the state and the checkpoint, and then removes an older checkpoint.
    for moment in "state.json.*.pending", "state.json", "step-*.pending", "step-*.h5":
        started = sweep.start("--threads", threads, ranks=ranks, hold=sweep.hold("step-*.h5"))
        started.wait_until_held()
        started.run_to(moment)
        started.kill()
    sweep.run("--threads", threads, ranks=ranks)
    assert sweep.logs().count("resuming") == 4
    assert sweep.column("loss") == unbroken.column("loss")
    assert sweep.curve() == unbroken.curve()
    assert [int(point[1]) for point in sweep.curve() if point[2] == "train"] == [*range(1, 61)]


def test_a_run_resumes_on_other_numbers_of_ranks(sweep):
    sweep.edit(parallel={"ranks_per_run": 3})
    unbroken = sweep.run_elsewhere("unbroken")
    for ranks in (2, 3):
        started = sweep.start_training(ranks=ranks)
        os.kill(started.pids()[-1], signal.SIGUSR1)
        assert started.end()[0] == 75
    sweep.run()
    assert sweep.logs().count("changed since the checkpoint") == 2
    loss = float(sweep.column("loss")[0])
    assert loss == pytest.approx(float(unbroken.column("loss")[0]), abs=1e-4)


@pytest.mark.parametrize(("number", "rank"), [(signal.SIGUSR1, 1), (signal.SIGTERM, 2)])
def test_a_signal_to_one_rank_stops_every_group(sweep, number, rank):
    sweep.edit(seeds=[1, 2, 3], train=ENDLESS, parallel={"ranks_per_run": 2})
    started = sweep.start_training(ranks=3, runs=2)
    assert "2 running, 1 pending" in sweep.status()
    program.run("report", sweep.path)
    assert sweep.column("status") == ["running", "running", "pending"]
    os.kill(started.pids()[rank], number)
    code, output = started.end()
    assert code == 75, output
    assert sweep.column("status") == ["stopped", "stopped", "pending"]
    saved = [int(path.stem[5:]) for path in sweep.files("step-*.h5")]
    assert saved == [state["step"] for state in sweep.states()]


def test_mpirun_passes_on_a_request_to_stop(sweep):
    sweep.edit(train=ENDLESS, parallel={"ranks_per_run": 2})
    started = sweep.start_training(ranks=2)
    started.process.send_signal(signal.SIGUSR1)
    code, output = started.end()
    assert code == 75, output
    assert sweep.newest_checkpoint() == sweep.states()[0]["step"]


def start_two_jobs(sweep, **options):
    """Neither goes on before the other has a run too, so that they are sure to meet."""
    hold = sweep.hold()
    jobs = [sweep.start(hold=hold, **options) for _ in range(2)]
    for job in jobs:
        job.wait_until(lambda pid=job.process.pid: pid in hold.pids(), "a step")
    hold.release()
    return jobs


def test_jobs_share_a_folder_and_a_cache_where_locks_are_refused(sweep, tmp_path):
    no_locks = preloading(
        tmp_path, "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }"
    )
    sweep.edit(seeds=[1, 2, 3, 4], train={"steps": 200}, checkpoint={"every": 50})
    jobs = start_two_jobs(sweep, env=no_locks)
    assert [job.end()[0] for job in jobs] == [0, 0]
    assert [state["status"] for state in sweep.states()] == ["done"] * 4
    assert sweep.logs().count("starting at") == 4


@pytest.mark.parametrize("ranks_per_run", [1, 2])
def test_a_hung_rank_ends_the_job(sweep, ranks_per_run):
    sweep.edit(seeds=[1, 2], train=ENDLESS, parallel={"ranks_per_run": ranks_per_run, "timeout": 3})
    started = sweep.start(ranks=2)  # a hold would itself count as a hang
    started.wait_until(lambda: len(sweep.files("tensorboard/*")) == 2 // ranks_per_run, "a step")
    os.kill(started.pids()[1], signal.SIGSTOP)
    code, output = started.end()
    assert code == 1
    assert "has hung or died" in output


def test_three_deaths_fail_a_run_until_it_is_asked_for(sweep):
    sweep.edit(seeds=[1, 2], train=ENDLESS)
    for _ in range(3):
        sweep.start_training().kill()
    started = sweep.start_training()
    started.process.terminate()
    assert started.end()[0] == 75
    assert sweep.column("status") == ["failed", "stopped"]
    result = sweep.run("--only", "seed=1", check=False)
    assert result.returncode == 1
    assert "died 3 times" in result.stderr
    assert "--retry-failed" in sweep.status()
    sweep.start_training("--retry-failed")
    assert "1 running, 1 stopped" in sweep.status()


def test_a_dead_rank_ends_the_job_and_only_its_run_is_blamed(sweep):
    sweep.edit(seeds=[1, 2], train=ENDLESS)
    started = sweep.start_training(ranks=2, runs=2)
    started.pids()
    victim, bystander = sweep.files("leases/1")
    os.kill(json.loads(victim.read_text())["pid"], signal.SIGKILL)
    code, output = started.end()
    assert code != 0
    assert "signal 9" in output
    assert [path.name for path in victim.parent.iterdir()] == ["1"]
    assert (bystander.parent / "1.signalled-0").exists()


def test_a_run_too_large_for_memory_fails_and_spares_the_rest(sweep):
    huge = {"name": "huge", "layers": 1024, "width": 65536}
    sweep.edit(sizes=[*sweep.settings["sizes"], huge])
    limited = ["prlimit", f"--as={16 << 30}", *program.command("run", sweep.file)]
    result = subprocess.run([*limited, "--out", sweep.path], capture_output=True, check=False)
    assert result.returncode == 1
    assert sweep.column("status") == ["done", "failed"]
    assert re.search("failed .*memory", sweep.status())


def test_two_jobs_never_train_the_same_run(sweep):
    sweep.edit(seeds=[*range(1, 25)])
    for started in start_two_jobs(sweep):
        code, output = started.end()
        assert code == 0, output
    assert sweep.column("status") == ["done"] * 24
    assert sweep.logs().count("starting at step 0") == len(sweep.files("leases/*[0-9]")) == 24


def test_a_job_may_end_while_a_live_one_holds_its_run(sweep):
    sweep.edit(train=ENDLESS, parallel={"timeout": 8})
    started = sweep.start()  # a hold would count as a hang
    started.wait_until(lambda: sweep.files("tensorboard/*"), "a step")
    assert "another job is training" in sweep.run().stderr
    assert sweep.column("status") == ["running"]


def test_a_job_that_lost_its_claim_writes_nothing_more(sweep):
    sweep.edit(checkpoint={"every": 10})
    frozen = sweep.start_training("--set", "parallel.timeout=2", freezes=True)
    sweep.run()  # must not take the silent holder for a live one and leave
    assert sweep.column("status") == ["done"]
    before = snapshot(sweep.path / "runs")
    frozen.process.send_signal(signal.SIGCONT)
    code, output = frozen.end()
    assert code == 0
    assert "another job has taken this run over" in output
    # It was frozen inside a write to its own TensorBoard file.
    changed = dict(snapshot(sweep.path / "runs").items() - before.items())
    assert [path for path in changed if path.parent.name != "tensorboard"] == []


def test_a_requeued_job_takes_over_its_claim_at_once(sweep):
    job = {"SLURM_JOB_ID": 7}
    sweep.start_training(env=job, freezes=True)
    assert "waiting" not in sweep.run(env=job | {"SLURM_RESTART_COUNT": 1}).stderr
    assert sweep.column("status") == ["done"]


def test_one_rank_worlds_are_refused(sweep):
    step = {"SLURM_STEP_NUM_TASKS": 4, "SLURM_PROCID": 0}
    result = sweep.run(env=step, check=False)
    assert result.returncode == 2
    assert "srun --mpi=pmix" in result.stderr
    result = sweep.run("--expect-ranks", 3, ranks=2, check=False)
    assert (result.returncode, result.stderr.count("3 ranks were expected")) == (2, 1)
    assert not sweep.path.exists()
    sweep.run("--expect-ranks", 1, env=step)


def test_a_rank_that_is_stuck_while_it_trains_alone_ends_the_job(sweep):
    sweep.edit(train=ENDLESS)
    started = sweep.start_training()
    started.process.send_signal(signal.SIGUSR1)
    started.end()
    (checkpoint,) = sweep.files("step-*.h5")
    checkpoint.unlink()
    os.mkfifo(checkpoint)  # opening it waits for ever, as on a dead file server
    result = sweep.run("--set", "parallel.timeout=2", check=False)
    assert result.returncode == 1
    assert "made no progress within parallel.timeout" in result.stderr


def test_a_signal_ends_a_long_evaluation(sweep):
    sweep.edit(eval={"probe_steps": 10**8}, parallel={"ranks_per_run": 2})
    started = sweep.start(ranks=2)
    started.wait_until(lambda: sweep.files("final.h5"), "the evaluation")
    os.kill(started.pids()[1], signal.SIGUSR1)
    assert started.end()[0] == 75
    assert sweep.column("status") == ["stopped"]


def test_a_long_evaluation_goes_on_from_where_it_was_stopped(sweep, tmp_path):
    sweep.edit(eval={"shuffle_draws": 20_000})
    # A part is saved only if it took a second, so this clock gains two at each reading.
    hurried = preloading(
        tmp_path,
        """
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        int clock_gettime(clockid_t clock, struct timespec* now) {
          static long gained;
          int result = syscall(SYS_clock_gettime, clock, now);
          if (clock == CLOCK_MONOTONIC && syscall(SYS_gettid) == getpid()) {
            now->tv_sec += gained += 2;
          }
          return result;
        }
        """,
    )
    started = sweep.start("--threads", 1, env=hurried, hold=sweep.hold("final.h5"))
    started.wait_until_held()
    started.run_to("evaluation.partial")  # with the perplexity
    started.run_to("evaluation.partial")  # with the first part of the draws
    started.process.send_signal(signal.SIGUSR1)
    assert started.end()[0] == 75
    sweep.run("--threads", 1)
    assert "the evaluation goes on after" in sweep.logs()
    assert sweep.table("metrics") == sweep.run_elsewhere("unbroken", "--threads", 1).table(
        "metrics"
    )
    assert sweep.files("evaluation.partial") == []


def in_shell(sweep, script):
    """Runs a line of bash in which "$@" is the command that runs the sweep."""
    command = program.command("run", sweep.file, "--out", sweep.path)
    return subprocess.run(["bash", "-c", script, "bash", *command], capture_output=True, text=True)


def test_messages_never_land_in_a_file_that_took_a_closed_descriptor(sweep):
    sweep.edit(train=ENDLESS)
    command = program.command("run", sweep.file, "--out", sweep.path)
    closed = ["bash", "-c", 'exec "$@" <&- >&- 2>&-', "bash", *command]
    sweep.started.append(started := Started(closed, sweep.file.with_name("log")))
    started.wait_until(lambda: sweep.files("tensorboard/*"), "a step")
    assert {str(Path(f"/proc/{started.process.pid}/fd/{n}").readlink()) for n in range(3)} == {
        "/dev/null"
    }


def test_a_job_outlives_the_reader_of_its_messages_but_not_a_lost_answer(sweep):
    assert in_shell(sweep, 'set -o pipefail; "$@" 2>&1 >/dev/full | true').returncode == 1
    assert sweep.column("status") == ["done"]


def test_a_limit_on_file_size_is_a_named_failure_and_no_death(sweep):
    sweep.edit(datasets=[{"name": "text", "files": str(program.ROOT / "README.md")}])
    sweep.edit(model={"ffn_width": 2048})
    result = in_shell(sweep, 'ulimit -f 200; "$@"')
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert sweep.files("leases/1.released")


def test_a_job_leaves_a_folder_that_was_moved(sweep):
    sweep.edit(seeds=[1, 2], train=ENDLESS)
    started = sweep.start_training()
    sweep.path.rename(sweep.path.with_name("moved"))
    code, output = started.end()
    assert code == 2
    assert "was moved or removed" in output
    assert not sweep.path.exists()


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "words"), [("train.steps=2", "no answer"), ("eval.max_tokens=99", "gives way")]
)
def test_a_job_never_prints_a_later_sweeps_answer(sweep, change, words):
    sweep.edit(seeds=[1, 2])
    older = sweep.start_training(freezes=True)
    later = sweep.start("--set", change)
    later.wait_until(lambda: "results go to" in later.log.read_text(), "its start")
    older.process.send_signal(signal.SIGCONT)
    code, output = older.end()
    assert (code, later.end()[0]) == (2, 0)
    assert words in output
    assert "Validation perplexity" not in output
    assert sweep.logs().count("resuming") <= 2
