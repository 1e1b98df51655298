"""Folders that the releases ca2c569 and ba8a3ce wrote; tests/fixtures/folders/make.py says how."""

import csv
import json
import os
import shutil
import tarfile

import pytest

from tests import program
from tests.fixtures.folders.make import CASES
from tests.launch.hold import Hold
from tests.launch.sweeps import Results, Started, snapshot

EVERY_CASE = [(release, name) for release, cases in CASES.items() for name in cases]
NAMES = ["run_id", "encoding", "size", "budget", "seed", "lr", "tuning", "selected"]
DESIGN = ["tuned_options", "search_space", "tuning_cell_id", "seed_looks", "parent_id", "folder"]


class Stored(Results):
    """One case, unpacked. Its runs draw no figures, and see a Slurm whose queue is `queue`."""

    def __init__(self, folder, release, name):
        with tarfile.open(program.ROOT / f"tests/fixtures/folders/{release}.tar.xz") as archive:
            members = [member for member in archive if member.name.split("/")[0] == name]
            archive.extractall(folder, members, filter="data")
        self.case, self.queue = folder / name, folder / "queue"
        super().__init__(self.case / "out")
        self.queue.touch()
        for command, line in {"sbatch": "echo 77", "squeue": f"cat '{self.queue}'"}.items():
            (folder / command).write_text(f"#!/bin/sh\n{line}\n")
            (folder / command).chmod(0o755)
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}", "OMP_NUM_THREADS": 1}
        self.env |= {} if name == "python" else {"POSWEEP_PYTHON": "false"}
        self.arguments = ["run", self.case / "sweep.yaml", "--out", self.path]

    def call(self, *arguments, **options):
        return program.run(*arguments, env=self.env, **options)

    def run(self, *more, **options):
        return self.call(*self.arguments, *more, **options)

    def format(self):
        return json.loads((self.path / "posweep.json").read_text())["format"]

    def assert_finished_as_by_its_release(self):
        expected = list(csv.DictReader((self.case / "finished.csv").read_text().splitlines()))
        columns = [name for name in [*NAMES, *DESIGN, "status", "tokens"] if name in expected[0]]
        assert pick(self.table(), columns) == pick(expected, columns)
        # Another processor rounds in other ways. At a rate of 0.512 training is chaotic, and even
        # another micro-batch moves the loss by 0.05, so there the comparison would show nothing.
        found, wanted = (
            [float(row["loss"]) for row in rows if float(row["lr"]) < 0.5]
            for rows in (self.table(), expected)
        )
        assert found == pytest.approx(wanted, abs=1e-4)


def pick(rows, columns):
    return [[row[column] for column in columns] for row in rows]


def finished_runs(results):
    """Every file of the runs that are done."""
    states = [path for path in results.files("state.json") if '"done"' in path.read_text()]
    return {file: data for state in states for file, data in snapshot(state.parent).items()}


@pytest.mark.parametrize(("release", "name"), EVERY_CASE)
def test_it_opens_without_its_sweep_file_and_goes_on_with_it(tmp_path, release, name):
    stored = Stored(tmp_path, release, name)
    rows, before, finished = stored.table(), snapshot(stored.path), finished_runs(stored)
    no_python = {"POSWEEP_PYTHON": "false"}
    lines = program.run("status", stored.path, "--json", env=no_python).stdout.splitlines()
    assert [
        (run["run_id"] or "", run["status"], run["loss"]) for run in map(json.loads, lines)
    ] == [
        (row["run_id"], row["status"], float(row["loss"]) if row["loss"] else None) for row in rows
    ]
    program.run("report", stored.path, "--out", tmp_path / "report", env=no_python)
    assert snapshot(stored.path) == before
    program.run("report", stored.path, env=no_python)
    assert pick(stored.table(), [*NAMES, "loss"]) == pick(rows, [*NAMES, "loss"])
    assert (stored.path / "runs.csv").read_bytes() == before[stored.path / "runs.csv"]

    if name == "outside":
        assert "unknown encoding 'plateau'" in stored.run(check=False).stderr
        assert stored.format() == 1
        return
    assert "superseded" not in stored.run().stderr
    assert stored.format() == 2
    stored.assert_finished_as_by_its_release()
    assert finished.items() <= finished_runs(stored).items()


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("auto", "eval.max_tokens=8"),
        ("trunk", "train.steps=[10, 20, 80]"),
        ("trunk", "train.steps=[10]"),
        ("seeds", "report.margin=5"),
    ],
)
def test_its_decisions_stand_where_the_first_command_is_an_edit(tmp_path, name, edit):
    stored = Stored(tmp_path, "ba8a3ce", name)
    rows = stored.table()
    stored.run("--set", edit)
    kept = {row["run_id"] for row in rows if row["budget"] in stored.column("budget")}
    assert kept <= set(stored.column("run_id"))
    assert set(stored.column("lr")) <= {row["lr"] for row in rows}


@pytest.mark.parametrize(
    ("release", "name"),
    [
        ("ca2c569", "listed-half"),
        *(
            pytest.param("ba8a3ce", name, marks=pytest.mark.long)
            for name in ("auto-half", "seeds", "trunk")
        ),
    ],
)
def test_the_migration_survives_a_kill_after_each_write(tmp_path, release, name):
    stored = Stored(tmp_path, release, name)
    finished = finished_runs(stored)
    copies = []

    def copy_as_a_kill_would_leave_it():
        copies.append(shutil.copytree(stored.path, tmp_path / f"copy-{len(copies)}"))
        return stored.format() == 2

    # The pattern fits the final name of each table and JSON file.
    hold = Hold(tmp_path, "*[nv]")
    started = Started(program.command(*stored.arguments), tmp_path / "log", stored.env, hold)
    try:
        started.run_until(copy_as_a_kill_would_leave_it, "the new format")
    finally:
        started.kill()
    assert len(copies) > 10
    for copy in copies:
        shutil.rmtree(stored.path)
        copy.rename(stored.path)
        stored.run()
        stored.assert_finished_as_by_its_release()
        assert finished.items() <= finished_runs(stored).items()


@pytest.mark.parametrize("release", CASES)
def test_a_copy_without_its_runs_keeps_its_tables(tmp_path, release):
    stored = Stored(tmp_path, release, "listed")
    before = pick(stored.table(), [*NAMES, "loss", "flops"]), stored.curve()
    shutil.rmtree(stored.path / "runs")
    stored.call("report", stored.path)
    assert (pick(stored.table(), [*NAMES, "loss", "flops"]), stored.curve()) == before


@pytest.mark.parametrize("release", CASES)
def test_a_submission_blocks_it_while_queued_and_its_scripts_still_run(tmp_path, release):
    stored = Stored(tmp_path, release, "submission")
    stored.queue.write_text("4242_0|PENDING|Priority\n")
    assert "scancel 4242" in stored.run(check=False).stderr
    assert stored.format() == 1

    submission = stored.path / "slurm/1"
    context = json.loads((submission / "submission.json").read_text())
    (submission / "submission.json").write_text(json.dumps(context | {"base": str(stored.case)}))
    jobs = sorted({int(row["job"]) for row in Results(submission).table("jobs")})
    for part in "prepare", *jobs, "report":
        stored.call("job", submission, part)
    stored.assert_finished_as_by_its_release()


def test_it_waits_for_a_run_that_the_earlier_release_is_training(tmp_path, sweep):
    stored = Stored(tmp_path, "ba8a3ce", "listed")
    sweep.start_training()
    (live,) = sweep.files("leases/1")
    (stored.files("leases")[0] / "2").symlink_to(live)
    assert "an earlier release is training here" in stored.run(check=False).stderr
    assert stored.format() == 1


@pytest.mark.parametrize("damage", ["last cell", "half a row", "folder"])
def test_a_damaged_or_hostile_list_loses_nothing(tmp_path, damage):
    stored = Stored(tmp_path, "ba8a3ce", "listed")
    file = stored.path / "runs.csv"
    text = file.read_text()
    file.write_text(
        {
            "last cell": "".join(text.splitlines(True)[:6]),
            "half a row": text[: text.rindex("id_template")],
            "folder": text.replace(",runs/", ",../mine/"),
        }[damage]
    )
    losses, finished = stored.column("loss"), finished_runs(stored)
    stored.call("report", stored.path)
    assert stored.column("loss") == losses
    stored.run()
    assert stored.column("loss") == losses
    assert finished_runs(stored) == finished
    assert not (stored.case / "mine").exists()
