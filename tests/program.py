"""How tests start the built programs, alone or under mpirun.

The `posweep` fixture covers most needs. To signal a running program, start it yourself:

    subprocess.Popen(command("run", sweep, ranks=2), env=environment())
"""

import contextlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / os.environ.get("POSWEEP_BUILD", "build") / "bin"

MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,sm",  # one machine: leave the network interfaces alone
}


def mpirun(ranks: int) -> list[str]:
    """The launcher, for any number of ranks on any number of cores."""
    return ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none"]


def command(*args: object, ranks: int | None = None, program: str = "posweep") -> list[str]:
    """The command line of a program in build/bin; with `ranks`, under mpirun."""
    launcher = [] if ranks is None else mpirun(ranks)
    return [*launcher, str(BIN / program), *map(str, args)]


def environment(changes: Mapping[str, object] | None = None) -> dict[str, str]:
    """This process's variables, with the test's private POSWEEP_CACHE. None removes a variable."""
    merged = {**os.environ, **MPI_SETTINGS, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(
    *args: object,
    ranks: int | None = None,
    cwd: Path | str | None = None,
    env: Mapping[str, object] | None = None,
    check: bool = True,
    program: str = "posweep",
    timeout: float = 3600,
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end. `env` adds to the environment; `check` demands exit code 0."""
    line = command(*args, ranks=ranks, program=program)
    with subprocess.Popen(
        line,
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            process.terminate()  # mpirun ends its ranks on TERM, but cannot on KILL
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=10)
            process.kill()
            raise
    if check and process.returncode != 0:
        raise AssertionError(f"{line} exited with {process.returncode}:\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(line, process.returncode, stdout, stderr)
