"""Every release must open the folders and checkpoints of the earlier ones.

Each tests/fixtures/sweep/version-N holds one finished run and one that was stopped at step 4.
"""

import shutil

import pytest

from tests.launch.sweeps import Results
from tests.program import ROOT

FIXTURES = ROOT / "tests/fixtures/sweep"
FINISHED_LOSS = 3.1203525770041676
UNBROKEN_LOSS = 3.1218472826812  # of the stopped run, had it gone on


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("version-*")), ids=lambda path: path.name)
def test_a_stored_sweep_goes_on(posweep, stored, tmp_path):
    results = Results(shutil.copytree(stored, tmp_path / "out"))
    (weights,) = results.files("final.h5")
    before = weights.read_bytes()
    posweep("run", FIXTURES / "sweep.yaml", "--out", results.path)

    finished, resumed = map(float, results.column("loss"))
    assert finished == FINISHED_LOSS
    assert weights.read_bytes() == before
    assert "resuming at step 4" in results.logs()
    assert resumed == pytest.approx(UNBROKEN_LOSS, abs=1e-5)


def test_the_same_file_still_trains_to_the_same_losses(posweep, tmp_path):
    """Pins the first weights, the order of batches, the dropout masks and every default."""
    results = Results(tmp_path / "out")
    posweep("run", FIXTURES / "sweep.yaml", "--out", results.path, "--only", "seed=1")
    assert float(results.column("loss")[0]) == pytest.approx(FINISHED_LOSS, abs=1e-5)
