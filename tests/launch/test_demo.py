"""The built-in sweep."""

import shutil
import statistics
import subprocess
from collections import Counter, defaultdict

import pytest

from tests import program
from tests.launch.sweeps import Results


def test_the_program_alone_holds_the_demo(tmp_path):
    copy = shutil.copy(program.BIN / "posweep", tmp_path)
    options = ["--set", "train.steps=2", "--only", "size=13k,encoding=rope,seed=1"]
    subprocess.run([copy, "demo", *options], cwd=tmp_path, env=program.environment(), check=True)
    rows = Results(tmp_path / "results/demo").table()
    assert Counter(row["status"] for row in rows if row["tuning"] == "false")["done"] == 1
    assert {row["encoding"] for row in rows if row["status"] == "done"} == {"rope"}


@pytest.mark.long
def test_nothing_reverses_and_loss_falls_with_size(posweep, tmp_path):
    result = posweep("demo", cwd=tmp_path, ranks=2)
    assert " left " in result.stderr
    demo = Results(tmp_path / "results/demo")
    verdicts = Counter(row["verdict"] for row in demo.table("verdicts") if row["from"] == "13k")
    # Once both are well set, ALiBi and RoPE are too close for three seeds.
    assert verdicts["holds"] >= 4
    assert "true" not in {row["confirmed"] for row in demo.table("verdicts")}
    losses = defaultdict(list)
    for row in demo.table():
        if (row["tuning"], row["selected"]) == ("false", "true"):
            assert float(row["loss"]) < float(row["bigram_loss"])
            losses[row["size"]].append(float(row["loss"]))
    means = [statistics.fmean(values) for values in losses.values()]
    assert len(means) == 3
    assert means == sorted(means, reverse=True)
