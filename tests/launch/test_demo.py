"""The built-in sweep."""

import math
import shutil
import statistics
import subprocess
from collections import Counter, defaultdict
from itertools import pairwise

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


def bigram_loss(train, valid):
    """In nats a character, with the best of several amounts of smoothing."""
    pairs, firsts, size = Counter(pairwise(train)), Counter(train[:-1]), len(set(train + valid))
    return min(
        statistics.fmean(
            -math.log((pairs[pair] + extra) / (firsts[pair[0]] + extra * size))
            for pair in pairwise(valid)
        )
        for extra in (0.01, 0.1, 1)
    )


@pytest.mark.long
def test_it_decides_every_pair_and_loss_falls_with_size(posweep, posweep_cache, tmp_path):
    result = posweep("demo", cwd=tmp_path, ranks=2)
    assert " left " in result.stderr
    assert result.stdout.splitlines()[0].endswith("No: of 6 pairs, 5 hold and 1 reverses.")
    demo = Results(tmp_path / "results/demo")
    (corpus,) = posweep_cache.glob("demo/*/cmake-manual.txt")
    text = corpus.read_text()
    cut = int(demo.table("runs")[0]["train_tokens"])
    scored = int(demo.column("protocol")[0].rpartition("=")[2])
    bigram = bigram_loss(text[:cut], text[cut : cut + scored + 1])
    losses = defaultdict(list)
    for row in demo.table():
        if row["tuning"] == "false":
            assert float(row["loss"]) < bigram
            losses[row["size"]].append(float(row["loss"]))
    means = [statistics.fmean(values) for values in losses.values()]
    assert [len(values) for values in losses.values()] == [12, 12, 12]
    assert means == sorted(means, reverse=True)
