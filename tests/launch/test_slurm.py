"""`posweep submit` and the plain job script, against a real Slurm."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
import yaml

from tests import program
from tests.launch.slurm import running_slurm, why_not
from tests.launch.sweeps import EVERYTHING, is_alive, snapshot, wait_until


@pytest.fixture(scope="module")
def daemons():
    if reason := why_not():
        pytest.skip(reason)
    with running_slurm() as started:
        yield started


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.cancel_all()


def submit(sweep, env, *args, check=True, **cluster):
    file = sweep.file.parent / "cluster.yaml"
    file.write_text(yaml.safe_dump(cluster))
    arguments = ("submit", sweep.file, "--cluster", file, "--out", sweep.path, *args)
    return program.run(*arguments, env=env, cwd=file.parent, check=check)


def job_logs(sweep):
    return "".join(path.read_text() for path in sweep.path.glob("slurm/*/logs/*.log"))


def first_lease(sweep):
    """Waits for a run to take a step, and returns its holder."""
    events = wait_until(lambda: sweep.files("tensorboard/*"), "a step")[0]
    return json.loads((events.parents[1] / "leases/1").read_text())


def release_once_signalled(sweep, hold):
    """Slurm's signals arrive some time after the command that sends them has returned."""
    (pid,) = hold.pids()
    wait_until(lambda: sweep.files("leases/1.signalled-0") or not is_alive(pid), "the signal")
    hold.release()


@pytest.mark.usefixtures("page")
def test_a_requeued_array_ends_like_an_unbroken_sweep(sweep, slurm):
    sweep.edit(encodings=["t5", "rope", "none"], parallel={"ranks_per_run": 2})
    unbroken = sweep.run_elsewhere("unbroken", ranks=2)
    cluster = {"time": 10, "runs_per_job": 1, "max_jobs": 1, "cpus_per_rank": 1}
    hold = sweep.hold()
    sent = submit(sweep, hold.variables(slurm.env), **cluster).stdout
    assert re.findall(r"([\w-]+)\.sbatch", sent) == ["prepare", "train-1", "train-2", "report"]
    frozen = sweep.file.read_text()
    sweep.file.write_text("an edit that no queued job may see")

    wait_until(hold.pids, "a step")
    slurm.call("scancel", "--batch", "--signal=USR1", *slurm.jobs("--states=RUNNING"))
    release_once_signalled(sweep, hold)
    sweep.file.write_text(frozen)
    assert "nothing to submit" in submit(sweep, slurm.env, **cluster).stdout
    sweep.file.write_text("another")
    slurm.drain()
    assert job_logs(sweep).count("requeueing") == sweep.logs().count("resuming") == 1
    assert sweep.column("loss") == unbroken.column("loss")
    assert sweep.curve() == unbroken.curve()
    assert (sweep.path / "report.html").exists()

    sweep.edit(seeds=[1, 2])
    assert "3 finished, 3 to send" in submit(sweep, slurm.env, "--dry-run", **cluster).stdout
    assert slurm.jobs() == []


def test_users_text_stays_text_and_tuning_comes_first(sweep, slurm):
    text = """a b'c"d $(touch marker) `touch marker` #;%j"""
    sweep.path = sweep.path.with_name(text)
    sweep.edit(name=text, encodings=[{"name": text, "type": "t5"}], train={"lr": [1e-4, 1e-2]})
    cluster = {"options": [f"--comment={text}"], "setup": "echo set up", "launcher": "mpirun"}
    hold = sweep.hold()
    submit(sweep, hold.variables(slurm.env), **cluster)
    assert slurm.call("squeue", "--noheader", "--format=%k").splitlines()[0] == text
    hold.release()
    slurm.drain()
    assert sweep.column("status") == ["done"] * 3
    assert sweep.column("encoding") == [text] * 3
    assert job_logs(sweep).count("set up") == 4
    assert list(sweep.file.parent.rglob("marker")) == []


def test_one_submission_tunes_shares_trunks_and_adds_seeds(sweep, slurm):
    sweep.edit(**EVERYTHING)
    unbroken = sweep.run_elsewhere("unbroken")
    assert "core-hours are left" in submit(sweep, slurm.env, cpus_per_rank=1).stdout
    slurm.drain()
    for column in "run_id", "loss", "flops":
        assert sweep.column(column) == unbroken.column(column)
    assert sweep.table("verdicts") == unbroken.table("verdicts")
    assert "nothing to submit" in submit(sweep, slurm.env).stdout


def test_one_submission_adjusts_the_default_rate_up_a_ladder(sweep, slurm):
    del sweep.settings["train"]["lr"]
    widths = 8, 16, 24, 32
    sweep.edit(sizes=[{"name": f"w{w}", "layers": 1, "width": w, "heads": 2} for w in widths])
    unbroken = sweep.run_elsewhere("unbroken")
    submit(sweep, slurm.env, cpus_per_rank=1)
    slurm.drain()
    for column in "run_id", "lr", "loss":
        assert sweep.column(column) == unbroken.column(column)
    trials = [row["size"] for row in sweep.table() if row["seed"] != "1"]
    assert 3 <= trials.count("w16") <= 5
    assert 3 <= trials.count("w24") <= 5
    assert "w32" not in trials
    assert "nothing to submit" in submit(sweep, slurm.env).stdout


def test_a_crashed_job_comes_back_and_a_cancelled_one_does_not(sweep, slurm):
    sweep.edit(train={"steps": 10_000_000})
    submit(sweep, slurm.env, setup="export SQUEUE_STATES=R,PD")
    os.kill(first_lease(sweep)["pid"], signal.SIGKILL)
    wait_until(lambda: len(sweep.files("tensorboard/*")) == 2, "the run to start again")
    slurm.call("scancel", *slurm.jobs("--states=RUNNING"))
    slurm.drain()
    assert job_logs(sweep).count("requeueing") == 1
    assert sweep.column("status") == ["stopped"]


def test_preparation_outlasts_the_time_limit(sweep, slurm):
    warn_once = "[[ $SLURM_JOB_NAME != *prepare || -n $SLURM_RESTART_COUNT ]] || kill -USR1 $$"
    submit(sweep, slurm.env, setup=warn_once)
    slurm.drain()
    assert job_logs(sweep).count("requeueing") == 1
    assert sweep.column("status") == ["done"]


def test_a_job_that_never_advances_is_not_requeued_for_ever(sweep, slurm):
    submit(sweep, slurm.env, setup="[[ $SLURM_JOB_NAME != *train ]] || kill -USR1 $$")
    slurm.drain()
    assert job_logs(sweep).count("requeueing") == 2
    assert "raise time" in job_logs(sweep)


def test_a_run_on_two_nodes_outlives_the_loss_of_one_whatever_the_users_variables(sweep, slurm):
    sweep.edit(parallel={"ranks_per_run": 2}, checkpoint={"every": 10})
    unbroken = sweep.run_elsewhere("unbroken", ranks=2)
    of_a_job = {"SLURM_MEM_PER_CPU": 1, "SLURM_MEM_PER_NODE": 1, "SLURM_ARRAY_JOB_ID": 7}
    of_a_site = {"SBATCH_EXPORT": "NONE", "SBATCH_PARTITION": "absent", "SBATCH_TIMELIMIT": "x"}
    setup = [f"export {name}={value}" for name, value in program.MPI_SETTINGS.items()]
    setup.append("export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo")
    cluster = {"partition": "both", "time": 10, "ranks_per_node": 1, "cpus_per_rank": 1}
    hold = sweep.hold("step-*.h5")
    setup += [f"export {name}='{value}'" for name, value in hold.variables().items() if value]
    submit(sweep, slurm.env | of_a_job | of_a_site, setup=setup, **cluster)
    wait_until(hold.pids, "a checkpoint")
    assert slurm.call("squeue", "--noheader", "--states=RUNNING", "--format=%D") == "2\n"
    slurm.call("scontrol", "update", "NodeName=b", "State=DOWN", "Reason=lost")
    # Slurm refuses this if the node has already come back by itself.
    slurm.call("scontrol", "update", "NodeName=b", "State=RESUME", check=False)
    release_once_signalled(sweep, hold)
    slurm.drain()
    assert "resuming" in sweep.logs()
    assert sweep.column("loss") == unbroken.column("loss")


def test_held_jobs_are_named(sweep, slurm):
    submit(sweep, slurm.env, options=["--hold"])
    assert "JobHeld" in submit(sweep, slurm.env).stderr


def test_srun_without_pmix_is_refused(sweep, slurm):
    command = program.command("run", sweep.file, "--out", sweep.path)
    output = sweep.file.with_name("srun.txt")
    slurm.call("srun", "--mpi=none", "-n2", f"--output={output}", *command, check=False)
    assert output.read_text().count("each is alone in its MPI world") == 1
    assert not sweep.path.exists()


def test_a_refusal_by_sbatch_is_passed_on(sweep, slurm):
    result = submit(sweep, slurm.env, partition="absent", check=False)
    assert result.returncode == 1
    assert "invalid partition" in result.stderr
    assert slurm.jobs() == []


def test_the_plain_job_script_requeues_itself(sweep, slurm, monkeypatch):
    monkeypatch.setenv("PATH", f"{program.BIN}:{os.environ['PATH']}")
    script = program.ROOT / "examples/job.sbatch"
    options = ("--parsable", "--ntasks-per-node=2", f"--chdir={sweep.file.parent}")
    hold = sweep.hold()
    arguments = (*options, script, sweep.file, "--out", sweep.path)
    job = slurm.call("sbatch", *arguments, env=hold.variables()).strip()
    wait_until(hold.pids, "a step")
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    release_once_signalled(sweep, hold)
    slurm.drain()
    assert sweep.column("status") == ["done"]
    assert "resuming" in sweep.logs()


@pytest.mark.long
def test_slurms_own_warning_of_the_time_limit_requeues_a_job(sweep, slurm):
    sweep.edit(train={"steps": 10_000_000})
    submit(sweep, slurm.env, time=2, warning_seconds=40)
    wait_until(lambda: "resuming" in sweep.logs(), "the requeued job")
    assert "stopped on request" in sweep.logs()


def test_a_bad_cluster_file_changes_nothing(sweep):
    result = submit(sweep, {}, "--dry-run", time="2h", check=False)
    assert result.returncode == 2
    assert "cluster.yaml:1" in result.stderr
    assert snapshot(sweep.path) == {}


def test_a_job_for_gpus_never_takes_the_cpu_unasked(sweep):
    submit(sweep, {}, "--dry-run", gpus_per_node=1)
    (submission,) = sweep.path.glob("slurm/*")
    program.run("job", submission, "prepare")
    task = {"SLURM_ARRAY_TASK_ID": 0, "CUDA_VISIBLE_DEVICES": ""}
    script = ["bash", submission / "train-1.sbatch"]
    result = subprocess.run(script, env=program.environment(task), capture_output=True, text=True)
    assert result.returncode == 2
    assert "submitted for GPUs, but" in result.stderr
    assert sweep.column("status") == ["pending"]


def test_dry_runs_share_a_folder(sweep):
    sweep.edit(seeds=[1, 2])
    submit(sweep, {}, "--dry-run", runs_per_job=1, max_array_size=1)
    submit(sweep, {}, "--dry-run")
    assert [path.name for path in sweep.path.glob("slurm/*/train-*")] == ["train-1.sbatch"]
    assert "--dry-run" in program.run("status", sweep.path, check=False).stderr


@pytest.fixture
def stubs(tmp_path):
    """Writes scripts that stand in for Slurm's programs, and gives the PATH that finds them."""
    folder = tmp_path / "stubs"
    folder.mkdir()

    def write(**scripts):
        usual = dict.fromkeys(["sbatch", "squeue", "scontrol", "srun", "sleep"], ":")
        for name, script in (usual | scripts).items():
            (folder / name).write_text(f'#!/bin/bash\necho "$*" >>"$0.calls"\n{script}\n')
            (folder / name).chmod(0o755)
        return {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": 7}

    write.calls = lambda name: (folder / f"{name}.calls").read_text().splitlines()
    return write


def run_script(sweep, env):
    (script,) = sweep.path.glob("slurm/*/train-1.sbatch")
    return subprocess.run(
        ["bash", script], env=program.environment(env), capture_output=True, text=True
    )


def test_a_site_without_pmix_or_arrays_gets_mpirun_and_plain_jobs(sweep, stubs):
    sweep.edit(parallel={"ranks_per_run": 2})
    env = stubs(srun="echo pmi2", scontrol="echo 'MaxArraySize = 0'")
    submit(sweep, env, "--dry-run")
    script = next(sweep.path.glob("slurm/*/train-1.sbatch")).read_text()
    assert "supervise mpirun -n 2" in script
    assert "--array" not in script

    submit(sweep, env, "--dry-run", launcher="false")
    assert "never started" in run_script(sweep, env).stderr
    assert not any("requeue" in call for call in stubs.calls("scontrol"))


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        ({}, "mpirun is not on PATH, and this Slurm lacks PMIx"),
        ({"launcher": "mpirun"}, "mpirun is not on PATH"),
        ({"launcher": "srun"}, "does not have pmix"),
        ({"launcher": "srun -l --mpi=cray_shasta"}, "does not have cray_shasta"),
        ({"launcher": "srun --mpi=pmi2"}, ""),
        ({"launcher": "mpirun", "setup": "module load mpi"}, ""),
    ],
)
def test_jobs_that_could_not_start_are_not_queued(sweep, stubs, tmp_path, launcher, cause):
    sweep.edit(parallel={"ranks_per_run": 2})
    (tmp_path / "stubs" / "env").symlink_to(shutil.which("env"))
    env = stubs(srun="echo none pmi2", sbatch="echo 7") | {"PATH": tmp_path / "stubs"}
    result = submit(sweep, env, check=False, **launcher)
    assert cause in result.stderr
    assert (result.returncode, sweep.path.exists()) == ((2, False) if cause else (0, True))


def test_requeueing_outlasts_a_busy_controller(sweep, stubs):
    submit(sweep, {}, "--dry-run", setup="kill -USR1 $$")
    run_script(sweep, stubs(scontrol='(($(wc -l <"$0.calls") > 2))'))
    assert stubs.calls("scontrol") == ["requeue Incomplete 7"] * 3


def test_the_queue_is_read_on_the_jobs_cluster_and_cancelled_tasks_are_sent_again(sweep, stubs):
    submit(sweep, stubs(sbatch="echo '7;x'"))
    assert "afterok:7 " in stubs.calls("sbatch")[1]
    ending = stubs(sbatch="echo '8;x'", squeue="echo '7_0|COMPLETING|None'")
    mark = sweep.path / "slurm/1/logs/requeued-0"
    mark.touch()
    assert "nothing to submit" in submit(sweep, ending).stdout
    mark.unlink()
    assert "1 to send" in submit(sweep, ending).stdout
    assert stubs.calls("squeue")[0].endswith("--clusters=x")
