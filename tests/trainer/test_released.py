"""Every built-in encoding gives the ids and the losses that it gave at ca2c569."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests import program
from tests.launch.sweeps import Results

FIXTURES = program.ROOT / "tests/fixtures/released"


def train(posweep, out):
    """A row per run: its names, its id, the loss of each step, and the validation loss."""
    (out / "runs").mkdir()  # A folder that the release began has no newer defaults.
    (out / "posweep.json").write_text('{"format": 1}')
    subprocess.run(
        [posweep, "run", FIXTURES / "sweep.yaml", "--out", out], capture_output=True, check=True
    )
    curves = Results(out).table("curves")
    return [
        [run["dataset"], run["encoding"], run["run_id"]]
        + [row["loss"] for row in curves if row["run_id"] == run["run_id"]]
        for run in Results(out).table()
    ]


def test_every_run_keeps_its_id_and_its_losses(tmp_path):
    found = train(program.BIN / "posweep", tmp_path)
    pinned = list(csv.reader((FIXTURES / "losses.csv").read_text().splitlines()))
    assert [row[:3] for row in found] == [row[:3] for row in pinned]
    for now, then in zip(found, pinned, strict=True):
        # Another processor rounds in other ways.
        assert [*map(float, now[3:])] == pytest.approx([*map(float, then[3:])], abs=1e-5), then[:2]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        csv.writer(sys.stdout, lineterminator="\n").writerows(train(sys.argv[1], Path(folder)))
