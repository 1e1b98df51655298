"""Fixtures for the tests of commands that work on a checkpoint."""

import csv
import io
import json

import pytest

ANALYSES = {
    "max_tokens": 2000,
    "length_multiples": [2],
    "position_segments": 4,
    "shuffle_draws": 20,
    "probe_steps": 5,
    "probe_batch_tokens": 64,
    "sample_tokens": 12,
    "sample_prompt": 'Ba, "b',
}
SMALL = {"layers": 2, "width": 16, "heads": 2, "init_std": 0.2}


class Sweep:
    """A finished sweep."""

    def __init__(self, posweep, folder, ranks=None, **settings):
        defaults = {
            "name": "test",
            "seq_lens": [16],
            "sizes": [{"name": "small", **SMALL}],
            "seeds": [1],
            "device": "cpu",
            "train": {"steps": 10, "batch_tokens": 128, "lr": 1e-3},
        }
        folder.mkdir(exist_ok=True)
        (folder / "sweep.yaml").write_text(json.dumps(defaults | settings))
        self.out = folder / "out"
        posweep("run", folder / "sweep.yaml", "--out", self.out, ranks=ranks)

    def table(self, name, **wanted):
        with (self.out / name).open(newline="") as file:
            return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]

    def run_id(self, **names):
        (row,) = self.table("results.csv", **names)
        return row["run_id"]

    def folder(self, **names):
        (row,) = self.table("runs.csv", run_id=self.run_id(**names))
        return self.out / row["folder"]


@pytest.fixture(scope="session")
def sweep(posweep, corpus, tmp_path_factory):
    """Three encodings on bytes, with every analysis."""
    return Sweep(
        posweep,
        tmp_path_factory.mktemp("sweep"),
        datasets=[{"name": "text", "files": str(corpus), "tokenizer": "byte"}],
        encodings=["learned", "rope", {"name": "paired", "type": "rope", "layout": "interleaved"}],
        eval=ANALYSES,
    )


@pytest.fixture(scope="session")
def measure(posweep):
    """Runs `eval` or `probe`, and returns its rows."""

    def rows(*args, **options):
        return list(csv.DictReader(io.StringIO(posweep(*args, "--csv", **options).stdout)))

    return rows


@pytest.fixture(scope="session")
def refused(posweep):
    """refused(message, *args): exit code 2, the message once, and no result."""

    def check(message, *args, **options):
        done = posweep(*args, check=False, **options)
        assert (done.returncode, done.stderr.count(message), done.stdout) == (2, 1, ""), done.stderr

    return check
