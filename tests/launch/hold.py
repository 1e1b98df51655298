"""Holds a program at a known point, so that a test that disturbs it never races it."""

import os
import tempfile
from pathlib import Path

from tests import program

# A run opens its TensorBoard file after its first step, and before it looks for a signal.
FIRST_STEP = "events.out.tfevents.*"


class Hold:
    """Each process that is given `variables()` waits when it reaches a file called `name`.

    `name` is a shell pattern. A file is reached when a stream opens it for writing, and when it is
    linked or renamed: before under its old name, and after under its new one. See hold.cpp.

    A held process still handles signals and renews its lease, and parallel.timeout runs on. With
    `freezes` it also gets SIGSTOP, which halts all of that until SIGCONT.
    """

    def __init__(self, parent, name, freezes=False):
        self.folder = Path(tempfile.mkdtemp(prefix="hold-", dir=parent))
        self.freezes = freezes
        # LD_PRELOAD cannot name a path with a space, which the checkout's may have.
        (self.folder / "hold.so").symlink_to((program.BIN / "libhold.so").resolve(strict=True))
        self.move_to(name)

    def variables(self, env=None):
        """`env`, and the variables that make a program heed this hold."""
        env = env or {}
        preloaded = env.get("LD_PRELOAD", os.environ.get("LD_PRELOAD")) or ""
        return env | {
            "LD_PRELOAD": f"{preloaded} {self.folder}/hold.so".strip(),
            "HOLD_FOLDER": self.folder,
            "HOLD_FREEZES": 1 if self.freezes else None,
        }

    def pids(self):
        """The processes that have been held and not let go."""
        return [int(mark.name.removeprefix("held-")) for mark in self.folder.glob("held-*")]

    def let_go(self, pids):
        """They are held again at the next such file."""
        for pid in pids:
            (self.folder / f"held-{pid}").unlink()

    def move_to(self, name):
        """Lets those that are held go on, as far as a file called `name`."""
        held = self.pids()
        (self.folder / "next").symlink_to(name)
        (self.folder / "next").replace(self.folder / "pattern")
        self.let_go(held)

    def release(self):
        (self.folder / "pattern").unlink(missing_ok=True)
