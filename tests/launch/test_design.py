"""Sweeps whose runs follow from other runs: trunks, second stages, tuning and further seeds."""

import json
import shutil

import h5py
import numpy as np
import pytest

from tests import program
from tests.launch.sweeps import EVERYTHING, Results

WSD = {"decay": "wsd", "warmup": 4, "steps": [10, 20, 40, 80]}


def weights(results, row):
    with h5py.File(results.path / row["folder"] / "final.h5") as file:
        return {name: values[...] for name, values in file["weights"].items()}


def cost(results):
    return sum(map(float, results.column("flops")))


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_branch_equals_the_separate_run(sweep, ranks):
    sweep.edit(train=WSD | {"optimizer": "muon" if ranks else "adamw"})
    sweep.edit(parallel={"ranks_per_run": 2, "shard_optimizer": True})
    sweep.run(ranks=ranks)
    alone = sweep.run_elsewhere("alone", "--set", "train.steps=80", ranks=ranks)
    branch, (separate,) = sweep.table()[-1], alone.table()
    for column in "run_id", "loss", "tokens":
        assert branch[column] == separate[column]
    ours, theirs = weights(sweep, branch), weights(alone, separate)
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    assert {point for point in alone.curve() if point[2] == "train"} <= set(sweep.curve())
    assert cost(sweep) / cost(alone) == pytest.approx(94 / 80)


def test_a_longer_budget_goes_on_from_the_trunk_unless_that_is_damaged(sweep):
    sweep.edit(train=WSD | {"steps": [10, 20]})
    sweep.run()
    sweep.edit(train={"steps": 40})
    sweep.run()
    assert sweep.column("inherited_tokens") == [str(16 * 80)]
    (newest,) = sweep.path.glob("trunks/*/32/*.h5")
    newest.write_bytes(newest.read_bytes()[:2000])
    sweep.edit(train={"steps": 80})
    assert "going back" in sweep.run().stderr
    assert sweep.column("inherited_tokens") == [str(16 * 80)]
    assert sweep.column("loss") == sweep.run_elsewhere("alone").column("loss")


def test_a_second_stage_starts_from_its_parents_weights(sweep):
    still = {"steps": 1, "lr": 1e-12, "weight_decay": 0}
    sweep.edit(
        seq_lens=[16, {"len": 40, "continues": 16, "train": still}],
        encodings=["learned", "rope", {"name": "drope", "type": "none", "continues": "rope"}],
    )
    sweep.run()
    rows = {(row["seq_len"], row["encoding"]): row for row in sweep.table()}
    for child, parent in [("learned", "learned"), ("drope", "rope")]:
        assert rows["40", child]["parent_id"] == rows["16", parent]["run_id"]
        assert rows["40", child]["tokens"] == str(31 * 80)
        before, after = weights(sweep, rows["16", parent]), weights(sweep, rows["40", child])
        for name, values in before.items():
            assert np.allclose(after[name][: len(values)], values, atol=1e-9), name
    assert float(rows["16", "drope"]["loss"]) < float(rows["16", "rope"]["loss"])
    assert rows["16", "drope"]["flops"] == rows["16", "rope"]["flops"]

    sweep.edit(train={"steps": 31})
    sweep.run()
    assert not set(sweep.column("run_id")) & {row["run_id"] for row in rows.values()}


def test_a_child_of_a_diverged_run_has_diverged(sweep):
    parent = {"type": "rope", "train": {"lr": 1e30, "clip": 0}}
    sweep.edit(encodings=[parent, {"type": "none", "continues": "rope"}])
    sweep.run()
    assert sweep.column("status") == ["diverged"] * 2


@pytest.mark.usefixtures("page")
def test_kills_and_ranks_change_no_decision(sweep):
    sweep.edit(**EVERYTHING)
    lines = program.run("plan", sweep.file, "--out", sweep.path, "--json").stdout.splitlines()
    planned = [json.loads(line) for line in lines]
    unbroken = sweep.run_elsewhere("unbroken")
    least = sum(run["flops"] for run in planned if run["certain"])
    assert least < cost(unbroken) < sum(run["flops"] for run in planned)
    assert set(unbroken.column("status")) - {"abandoned"} == {"done"}
    assert len({row["seed"] for row in unbroken.table() if row["tuning"] == "false"}) > 2

    for share in 0.1, 0.4, 0.8:
        started = sweep.start(ranks=2, hold=sweep.hold("final.h5"))
        wanted = share * len(unbroken.table())
        started.run_until(lambda n=wanted: len(sweep.files("final.h5")) > n, "some runs")
        started.kill()
    sweep.run(ranks=2)
    for column in "run_id", "lr", "tuned_options", "loss":
        assert sweep.column(column) == unbroken.column(column)
    assert sweep.table("verdicts") == unbroken.table("verdicts")
    page = (sweep.path / "report.html").read_text()
    for part in "Loss by learning rate", "keep=", "were carried over", "analyses after 2, 3":
        assert part in page
    assert "0 to train" in program.run("plan", sweep.file, "--out", sweep.path).stdout


@pytest.mark.parametrize(
    ("parametrization", "only", "untuned"),
    [("mup", "size=*", False), ("mup", "size=s", False), ("standard", "size=*", True)],
)
def test_a_carried_rate_is_untuned_only_without_mup(sweep, parametrization, only, untuned):
    sweep.edit(sizes=EVERYTHING["sizes"], tune_at=EVERYTHING["tune_at"], seeds=[1])
    sweep.edit(encodings=["none", "rope"])
    sweep.edit(train={"lr": [1e-3, 1e-2], "parametrization": parametrization})
    sweep.run("--only", only)
    (pair,) = sweep.table("verdicts")
    assert ("untuned" in pair["caveats"]) == untuned


@pytest.mark.usefixtures("page")
def test_verdicts_along_recipes_on_a_longer_window(sweep):
    sweep.edit(encodings=["rope", "alibi", "learned"], seeds=[1, 2])
    modern = {"name": "modern", "model": {"document_mask": False}}
    sweep.edit(recipes=["gpt2", "llama", modern], report={"eval_len": 64})
    done = sweep.run()
    assert "both recipe gpt2 and modern" in done.stdout
    assert "in loss at length 64 (lower is better)" in done.stdout
    assert "Provisional" not in done.stdout
    names = {row["run_id"]: row for row in sweep.table() if row["recipe"] == "modern"}
    gap = sum(
        float(row["value"]) * {"rope": 0.5, "alibi": -0.5}[names[row["run_id"]]["encoding"]]
        for row in sweep.table("metrics")
        if (row["metric"], row["eval_len"]) == ("loss", "64")
        and names.get(row["run_id"], {}).get("encoding") in ("rope", "alibi")
    )
    first, second, *_ = sweep.table("verdicts")
    assert float(first["gap_to"]) == pytest.approx(gap)
    assert second["reason"] == "an encoding has no loss at length 64"
    assert (
        "The recipe modern has Transformers with RMSNorm"
        in (sweep.path / "report.html").read_text()
    )
    wrong = program.run("report", sweep.path, "--set", "report.eval_len=99", check=False)
    assert wrong.returncode == 2
    assert "eval_len 64" in wrong.stderr


def test_the_folder_keeps_a_sweep_file_that_extends_it(sweep, tmp_path, corpus):
    shutil.copy(corpus, tmp_path / "own.txt")
    sweep.edit(datasets=[{"name": "text", "files": "own.txt"}])
    sweep.run("--set", "train.steps=5")
    kept = sweep.path / "sweep.yaml"
    assert kept.read_text() == sweep.file.read_text()
    ids = sweep.column("run_id")
    kept.write_text(kept.read_text().replace("- t5", "- t5\n- rope"))
    program.run("run", kept, "--out", sweep.path)
    assert Results(sweep.path).column("run_id")[:1] == ids
    kept.write_text("# mine")
    assert "it stays" in sweep.run().stderr
    assert kept.read_text() == "# mine"


def test_a_mask_that_could_do_nothing_is_refused(sweep, corpus):
    def refusal(command, **dataset):
        sweep.edit(datasets=[{"files": str(corpus)} | dataset], recipes="modern")
        done = program.run(command, sweep.file, "--out", sweep.path, check=False)
        assert done.returncode == 2
        return done.stderr

    assert "has no end-of-text token" in refusal("plan")
    assert "no document ends within" in refusal("run", tokenizer="byte-eot")
    lines = {"files": str(corpus), "end_of_text": ord("\n")}
    sweep.edit(datasets=[lines], encodings=["rope"], seeds=[1])
    sweep.run()


@pytest.mark.usefixtures("page")
@pytest.mark.parametrize("longest", [15, 24])
def test_short_documents_do_not_pass_for_extrapolation(sweep, corpus, tmp_path, longest):
    text = corpus.read_text().encode("ascii", "ignore").decode()
    rows = [json.dumps({"text": text[i : i + longest - i % 7]}) for i in range(0, 30000, 25)]
    (tmp_path / "short.jsonl").write_text("\n".join(rows))
    sweep.edit(datasets=[{"files": "short.jsonl", "tokenizer": "byte-eot"}], recipes="modern")
    sweep.edit(encodings=["rope", "alibi"], eval={"lengths": [32, 256]})
    answer = sweep.run().stdout
    table = (sweep.path / "figures" / "extrapolation.tex").read_text()
    if longest == 15:  # With its end-of-text token, no document exceeds the 16 of training.
        assert "windows of" not in answer
        assert {row["value"] for row in sweep.table("metrics") if row["eval_len"] != "16"} == {
            "nan"
        }
    else:
        assert "On longer windows of 256 (at most 25 used) tokens" in answer
        assert "256 (at most 25 used)" in table
