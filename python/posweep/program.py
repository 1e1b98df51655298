"""Starts the program posweep."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


class PosweepError(RuntimeError):
    """The program failed. `code` is 2 for a mistake in its input, and 75 if it was stopped."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def command() -> list[str]:
    """The wheel's own program, else the checkout's, else the one on PATH."""
    if (PACKAGE / "bin" / "posweep").exists():
        return [sys.executable, "-c", START, str(PACKAGE.parent)]
    built = PACKAGE.parents[1] / os.environ.get("POSWEEP_BUILD", "build") / "bin" / "posweep"
    return [str(built) if built.exists() else "posweep"]


START = """
import runpy, sys
sys.path[0] = sys.argv.pop(1)
runpy.run_module("posweep", run_name="__main__", alter_sys=True)
"""


def call(arguments: Sequence[str], quiet: bool = False, launcher: Sequence[str] = ()) -> str:
    """Returns its output, and passes its progress on as it comes.

    An interrupt is passed on too, and raised again once the program has saved and stopped.
    """
    messages: list[str] = []
    interrupted = False
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            [*launcher, *command(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={"POSWEEP_PYTHON": sys.executable, **os.environ},
            start_new_session=True,  # or a terminal's Ctrl-C would reach it twice
        ) as process,
    ):
        assert process.stderr is not None
        while True:
            try:
                for line in process.stderr:
                    messages.append(line)
                    if not quiet:
                        print(line, end="", file=sys.stderr, flush=True)
                process.wait()
                break
            except KeyboardInterrupt:
                # mpirun hands USR1 to its ranks, but ends them on any other signal.
                process.send_signal(signal.SIGUSR1 if launcher else signal.SIGINT)
                interrupted = True
        output.seek(0)
        text = output.read()
    if interrupted:
        raise KeyboardInterrupt
    if process.returncode != 0:
        errors = [index for index, line in enumerate(messages) if "error: " in line]
        raise PosweepError(process.returncode, "".join(messages[errors[0] if errors else -3 :]))
    return text
