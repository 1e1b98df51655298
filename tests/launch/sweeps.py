"""A tiny sweep in a test's folder, and ways to watch and disturb the processes that train it."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import yaml

from tests import program
from tests.launch.hold import FIRST_STEP, Hold

PATIENCE = 180  # seconds; only a broken test waits so long

# Every kind of decision at once. Seeds go only to a pair that can get a verdict, so the option's
# list spans its whole range, and the objective has no bigram model that such short runs must beat.
EVERYTHING = {
    "sizes": [
        {"name": name, "layers": 1, "width": w, "heads": 2} for name, w in [("s", 8), ("l", 16)]
    ],
    "encodings": ["t5", {"type": "rope", "keep": [0, 1]}],
    "seeds": {"min": 2, "max": 3},
    "tune_at": {"size": "s"},
    "train": {"objective": "masked", "lr": "auto", "decay": "wsd", "warmup": 2, "steps": [10, 20]},
}


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.005)
    return result


def snapshot(folder):
    """Every file below a folder, with its content."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def state_of(pid):
    """The letter that ps shows; Z also for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_alive(pid):
    return state_of(pid) != "Z"


class Results:
    """A sweep's folder."""

    def __init__(self, path):
        self.path = path

    def table(self, name="results"):
        with (self.path / f"{name}.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def column(self, name):
        return [row[name] for row in self.table()]

    def curve(self):
        return [
            (row["run_id"], row["step"], row["split"], row["loss"]) for row in self.table("curves")
        ]

    def files(self, pattern):
        """The files of all runs that match."""
        return sorted(self.path.glob(f"runs/*/*/*/*/{pattern}"))

    def states(self):
        return [json.loads(path.read_text()) for path in self.files("state.json")]

    def logs(self):
        return "".join(path.read_text() for path in self.files("log.txt"))

    def newest_checkpoint(self):
        return max((int(path.stem[5:]) for path in self.files("step-*.h5")), default=0)


class Started:
    """A program running in the background. A `hold` on it lasts until `end`."""

    def __init__(self, command, log, env=None, hold=None):
        self.log = log
        self.hold = hold
        self.ranks = {}
        # The tests may be a shell's background job, whose programs all ignore SIGINT.
        command = ["env", "--default-signal=INT", *command]
        env = program.environment(hold.variables(env) if hold else env)
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def pids(self):
        """The ranks' process ids, by rank; they must all have started."""
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                variables = Path(f"/proc/{pid}/environ").read_bytes()
                rank = variables.partition(b"OMPI_COMM_WORLD_RANK=")[2].partition(b"\0")[0]
                if rank:
                    self.ranks[int(rank)] = int(pid)
        return [self.ranks[rank] for rank in sorted(self.ranks)] or [self.process.pid]

    def wait_until(self, condition, what):
        def holds():
            assert self.process.poll() is None, f"ended before {what}:\n{self.log.read_text()}"
            return condition()

        return wait_until(holds, what)

    def wait_until_held(self, processes=1):
        self.wait_until(lambda: len(self.hold.pids()) >= processes, "its hold")
        if self.hold.freezes:  # a SIGCONT that came before the stop would be lost
            self.wait_until(lambda: {*map(state_of, self.hold.pids())} == {"T"}, "its freeze")

    def run_to(self, name):
        """Lets a held program go on until it is held at a file called `name`."""
        self.hold.move_to(name)
        self.wait_until_held()

    def run_until(self, condition, what):
        """Lets it go on from one hold to the next, until it is held with `condition` true."""

        def held_there():
            held = self.hold.pids()
            if held and condition():
                return True
            self.hold.let_go(held)
            return False

        self.wait_until(held_there, what)

    def end(self):
        """Lets it run to its end, and gives the exit code and all output."""
        if self.hold:
            self.hold.release()
        code = self.process.wait(PATIENCE)
        wait_until(lambda: not any(map(is_alive, self.ranks.values())), "the ranks to end")
        return code, self.log.read_text()

    def kill(self):
        if self.process.poll() is None:
            for pid in {*self.pids(), self.process.pid}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.end()


class Sweep(Results):
    """One run of 30 steps with dropout, in batches of 5 that no 2 or 3 ranks divide evenly."""

    def __init__(self, folder, corpus):
        super().__init__(folder / "out")
        self.file = folder / "sweep.yaml"
        self.started = []
        self.settings = {
            "datasets": [{"name": "text", "files": [str(corpus)], "tokenizer": "char"}],
            "seq_lens": [16],
            "sizes": [{"name": "tiny", "layers": 1, "width": 16, "heads": 2}],
            "encodings": ["t5"],
            "seeds": [1],
            "model": {"dropout": 0.1},
            "train": {"steps": 30, "batch_tokens": 80, "lr": 3e-3, "deterministic": True},
            "eval": {"max_tokens": 1000},
        }
        self.edit()

    def edit(self, **changes):
        for key, value in changes.items():
            old = self.settings.get(key)
            self.settings[key] = old | value if isinstance(old, dict) else value
        self.file.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def run(self, *args, **options):
        return program.run("run", self.file, "--out", self.path, *args, **options)

    def run_elsewhere(self, name, *args, **options):
        other = Results(self.file.parent / name)
        program.run("run", self.file, "--out", other.path, *args, **options)
        return other

    def status(self):
        return program.run("status", self.path).stdout

    def hold(self, name=FIRST_STEP, **options):
        return Hold(self.file.parent, name, **options)

    def start(self, *args, env=None, hold=None, **options):
        """Without a `hold`, only a run that never ends can be disturbed without a race."""
        command = program.command("run", self.file, "--out", self.path, *args, **options)
        log = self.file.parent / f"output-{len(self.started)}.txt"
        self.started.append(Started(command, log, env, hold))
        return self.started[-1]

    def start_training(self, *args, runs=1, freezes=False, **options):
        """Starts the sweep, and returns once `runs` runs are each held after taking one step."""
        started = self.start(*args, hold=self.hold(freezes=freezes), **options)
        started.wait_until_held(runs)
        return started
