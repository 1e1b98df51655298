"""Retrieval, with models whose reach is known."""

import math
import random
import string

import pytest

from tests.evaluation.conftest import Sweep

DEPTHS = ["0", "0.25", "0.5", "0.75", "1"]


@pytest.fixture(scope="module")
def copiers(posweep, tmp_path_factory):
    """Trained on text that repeats itself, which teaches a model to copy."""
    folder, draws = tmp_path_factory.mktemp("needles"), random.Random(1)
    lines = [
        "".join(draws.sample(string.ascii_letters, draws.randint(6, 30))) * 4 for _ in range(4000)
    ]
    (folder / "text.txt").write_text("".join(lines))
    return Sweep(
        posweep,
        folder,
        ranks=2,
        datasets=[{"files": "text.txt", "tokenizer": "char"}],
        seq_lens=64,
        seeds=[1, 2],
        sizes=[{"name": "small", "layers": 1, "width": 64, "heads": 2}],
        model={"canon": True, "qk_norm": True},
        encodings=[
            {"name": "far", "type": "none"},
            {"name": "near", "type": "none", "model": {"window": 2}, "train": {"steps": 5}},
            {"type": "learned", "train": {"steps": 5}},
        ],
        train={"steps": 400, "batch_tokens": 512, "lr": 0.01, "optimizer": "muon"},
        eval={"max_tokens": 1000, "lengths": [16, 128], "needles": 50},
    )


def values(sweep, encoding, metric, length):
    run = sweep.run_id(encoding=encoding, seed="1")
    rows = sweep.table("metrics.csv", run_id=run, metric=metric, eval_len=str(length))
    return {row["subset"]: float(row["value"]) for row in rows}


def test_a_model_that_copies_gains_at_every_depth(copiers):
    gains, found = (values(copiers, "far", f"needle_{name}", 64) for name in ("loss", "accuracy"))
    assert list(gains) == list(found) == ["", *DEPTHS]
    assert max(gains.values()) < -1
    assert gains[""] == pytest.approx(sum(gains[depth] for depth in DEPTHS) / 5)
    assert found[""] > 0.3


def test_a_model_that_cannot_reach_the_needle_gains_nothing(copiers):
    gains = values(copiers, "near", "needle_loss", 128)
    assert [gains[depth] for depth in DEPTHS[:-1]] == pytest.approx([0] * 4, abs=1e-6)
    assert values(copiers, "near", "needle_accuracy", 128)[""] == 0


def test_windows_without_room_or_past_a_table_are_not_applicable(copiers):
    for encoding, length in [("far", 16), ("learned", 128)]:
        assert all(map(math.isnan, values(copiers, encoding, "needle_loss", length).values()))


def test_a_checkpoint_gets_the_same_needles(copiers, measure):
    run = copiers.folder(encoding="far", seed="1")
    rows = measure("eval", run, "--set", "eval.needles=50", ranks=2)
    again = {row["subset"]: float(row["value"]) for row in rows if row["metric"] == "needle_loss"}
    assert again == pytest.approx(values(copiers, "far", "needle_loss", 64), abs=1e-4)


@pytest.mark.parametrize("metric", ["needle_loss", "needle_accuracy"])
def test_the_report_ranks_by_them_and_draws_them(posweep, copiers, tmp_path, metric):
    asked = ["--set", f"report.metric={metric}", "--set", "report.eval_len=64"]
    answer = posweep("report", copiers.out, "--out", tmp_path, *asked).stdout
    assert f"{metric} at length 64" in answer
    assert answer.partition("\nencoding ")[2].splitlines()[1].startswith("far ")
    assert "length 128" in (tmp_path / "figures" / f"{metric}.csv").read_text()


def test_the_leader_is_named_by_accuracy_once_needles_are_found(posweep, copiers, tmp_path):
    assert values(copiers, "far", "needle_accuracy", 128)[""] > 0.5
    answer = posweep("report", copiers.out, "--out", tmp_path).stdout
    assert "In needle_accuracy at length 128 (exploratory), far is " in answer


def test_needles_that_cannot_be_measured_are_refused(refused, copiers, tmp_path):
    run = "run", copiers.out.parent / "sweep.yaml", "--out", tmp_path
    refused("at least 32 tokens", *run, "--set", "seq_lens=16", "--set", "eval.lengths=[]")
    refused("needles: 50", *run, "--set", "eval.needles=0", "--set", "report.metric=needle_loss")
    refused("predicts the next token", *run, "--set", "train.objective=masked")
