"""run.sh, test.sh, scripts/activate and scripts/build, in a copy of the checkout."""

import os
import shutil
import signal
from pathlib import Path

import pytest


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_activate_works_from_anywhere_and_twice(sandbox, checkout, shell):
    if not (path := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    source = 'source "my checkout/scripts/activate"'
    script = f'set -u; {source}; {source}; echo "$PATH"'
    done = sandbox.run(path, "-c", script, POSWEEP_ENV="an env/", CDPATH=".")
    folders = [checkout / "build" / "bin", sandbox.folder / "an env/bin", sandbox.folder / "bin"]
    assert done.stdout == ":".join(map(str, folders)) + "\n"


@pytest.fixture
def built(sandbox, checkout):
    """A checkout whose installer and build only say that they ran."""
    sandbox.tool(checkout / "scripts" / "install-environment", "echo install >&2")
    sandbox.tool(checkout / "scripts" / "build", 'echo "build $*"')
    return checkout


@pytest.mark.parametrize(
    ("arguments", "command"),
    [
        ([], "demo"),
        (["--out", "my results"], "demo"),
        (["my sweep.yaml", "--set", "train.lr=1"], "run"),
        (["--out=results", "my sweep.yaml"], "run"),
        (["--retry-failed", "my sweep.yaml"], "run"),
        (["--set", "train.lr=1", "my sweep.yaml"], "run"),
    ],
)
def test_run_starts_an_unbound_rank_a_core(sandbox, built, arguments, command):
    (sandbox.folder / "my sweep.yaml").touch()
    sandbox.tool(built / "build/bin/posweep", 'IFS="|"; echo "$(nproc)|$PWD|$*"')
    done = sandbox.run(built / "run.sh", *arguments, POSWEEP_ENV=os.environ["POSWEEP_ENV"])
    cores = len(os.sched_getaffinity(0))
    line = "|".join([str(cores), str(sandbox.folder), command, *arguments])
    assert done.stdout.splitlines() == [line] * cores
    assert done.stderr == "install\nbuild posweep\n"


def test_run_passes_on_the_exit_code_and_messages_but_no_banner(sandbox, built):
    sandbox.tool(
        built / "build/bin/posweep", "printf -- '-%.0s' {1..74} >&2; echo $'\\nsaved' >&2; exit 75"
    )
    done = sandbox.run(
        built / "run.sh", code=75, POSWEEP_ENV=os.environ["POSWEEP_ENV"], POSWEEP_RANKS=1
    )
    assert done.stderr.splitlines() == ["install", "build posweep", "-" * 74, "saved"]


def test_run_lets_open_mpi_tell_of_a_crash(sandbox, built):
    sandbox.tool(built / "build/bin/posweep", "kill -9 $$")
    done = sandbox.run(built / "run.sh", code=137, POSWEEP_ENV=os.environ["POSWEEP_ENV"])
    assert "signal 9" in done.stderr


def start_ranks(sandbox, built, on_request):
    """Starts run.sh on a stand-in that runs `on_request` when it is asked to stop."""
    waiting = "for _ in {1..1800}; do sleep 0.1; done; echo left behind"
    script = f"trap '' TERM; trap '{on_request}' USR1; echo ready; {waiting}"
    sandbox.tool(built / "build/bin/posweep", script)
    command = ["env", "--default-signal", built / "run.sh"]  # the tests may run under nohup
    job = sandbox.start(*command, POSWEEP_ENV=os.environ["POSWEEP_ENV"], POSWEEP_RANKS=1)
    assert job.stdout.readline() == "ready\n"
    return job


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_run_lets_ranks_save_for_longer_than_mpirun_would(sandbox, built, name):
    with start_ranks(sandbox, built, "sleep 2.5; echo saved; exit 75") as job:
        os.killpg(job.pid, signal.Signals[name])
        assert job.stdout.read() == "saved\n"
        assert job.wait() == 75


def test_a_killed_run_leaves_no_rank_behind(sandbox, built):
    with start_ranks(sandbox, built, "echo saving") as job:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()
        assert job.stdout.read() == ""  # the pipe closes once mpirun has gone


def test_a_second_ctrl_c_does_not_wait(sandbox, built):
    with start_ranks(sandbox, built, "echo saving") as job:
        os.killpg(job.pid, signal.SIGINT)
        assert job.stdout.readline() == "saving\n"
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait() != 0
        assert "Ctrl-C again" in job.stderr.read()


@pytest.mark.parametrize(
    ("command", "variables", "code", "words"),
    [
        (["run.sh", "--help"], {}, 0, "usage: ./run.sh"),
        (["run.sh", "swep.yaml"], {}, 2, "no sweep file swep.yaml"),
        (["run.sh"], {"POSWEEP_RANKS": "0"}, 2, "POSWEEP_RANKS must be"),
        (["test.sh", "--lnog"], {}, 2, "unknown argument '--lnog'"),
        (["test.sh"], {"POSWEEP_TEST_DATA": "nowhere"}, 2, "names no folder"),
    ],
)
def test_help_and_mistakes_come_before_any_set_up(sandbox, built, command, variables, code, words):
    done = sandbox.run(built / command[0], *command[1:], code=code, **variables)
    assert words in done.stdout + done.stderr
    assert "install" not in done.stderr.splitlines()


@pytest.mark.parametrize(("ctest", "pytest_", "code"), [(0, 0, 0), (8, 0, 1), (0, 1, 1)])
def test_test_runs_both_suites_and_fails_with_either(sandbox, built, ctest, pytest_, code):
    sandbox.tool("env/bin/ctest", f"echo ctest; exit {ctest}")
    sandbox.tool("env/bin/python", f'[[ $1 == -m ]] || exit 1; echo "${{*:2}}"; exit {pytest_}')
    sandbox.tool(built / ".ci" / "with-cuda", 'echo "with CUDA: $*"')
    done = sandbox.run(built / "test.sh", "--long", code=code)
    assert done.stdout.splitlines()[-3:] == ["ctest", "pytest --long", "with CUDA: ./test.sh"]


def test_build_is_quiet_until_it_fails_and_follows_the_environment(sandbox, checkout):
    def build(env, code=0):
        return sandbox.run(checkout / "scripts" / "build", code=code, POSWEEP_ENV=env)

    for env in ["first", "second"]:
        (sandbox.folder / env).symlink_to(Path(os.environ["POSWEEP_ENV"]))
    project = """cmake_minimum_required(VERSION 3.24)
        project(small NONE)
        message(WARNING "noise")
        file(WRITE found.txt "${CMAKE_PREFIX_PATH}")
        """
    (checkout / "CMakeLists.txt").write_text(project)
    done = build("first")
    assert "noise" not in done.stdout + done.stderr
    assert build("first").stderr == ""
    build("second")
    assert (checkout / "found.txt").read_text() == str(sandbox.folder / "second")
    (checkout / "CMakeLists.txt").write_text(project + 'message(FATAL_ERROR "the cause")')
    assert "the cause" in build("second", code=1).stderr
    assert "run scripts/install-environment" in build("third", code=1).stderr


def test_loaded_modules_stay_out_of_the_build(sandbox, checkout):
    sandbox.tool("module/fmt/format.h", "#error a module's header")
    (checkout / "main.cpp").write_text("#include <fmt/format.h>\nint main() {}\n")
    (checkout / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.24)
        project(small C CXX)
        find_package(HDF5 REQUIRED COMPONENTS C)
        find_package(fmt REQUIRED)
        add_executable(small main.cpp)
        target_link_libraries(small fmt::fmt)
        """)
    module = sandbox.folder / "module"
    variables = {"POSWEEP_ENV": os.environ["POSWEEP_ENV"], "CPATH": module, "HDF5_ROOT": module}
    sandbox.run(checkout / "scripts" / "build", **variables)
    assert (checkout / "build" / "small").exists()
