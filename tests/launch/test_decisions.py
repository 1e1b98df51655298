"""A folder's stored decisions and tables, under the edits and accidents of ordinary use."""

import collections
import json
import random
import re
import shutil

import pytest

from tests import program
from tests.launch.sweeps import EVERYTHING, snapshot

TABLES = ["results", "curves", "metrics", "distances", "samples", "settings", "runs"]


@pytest.fixture
def tuned(sweep):
    sweep.edit(seeds=[1, 2], train={"lr": "auto", "steps": 10, "decay": "wsd", "warmup": 2})
    sweep.edit(eval={"every": 10, "sample_tokens": 4})
    sweep.run()
    return sweep


def seeds_of(sweep):
    return {row["run_id"]: row for row in sweep.table() if row["tuning"] == "false"}


def starts(sweep):
    return sweep.logs().count("starting at step 0")


def tables(sweep):
    return {name: (sweep.path / f"{name}.csv").read_text() for name in TABLES}


def test_a_choice_stands_until_retune(tuned):
    seeds, trained = seeds_of(tuned), starts(tuned)
    shutil.rmtree(tuned.path / tuned.table()[0]["folder"])
    plan = program.run("plan", tuned.file, "--out", tuned.path).stdout
    assert ", 1 to train" in plan
    assert "superseded" not in plan

    tuned.edit(eval={"max_tokens": 2})
    assert "--retune chooses again" in tuned.run().stdout.replace("`", "")
    assert seeds_of(tuned).keys() == seeds.keys()
    assert starts(tuned) == trained - 1  # the deleted trial has come back from its trunk
    assert set(tuned.column("status")) - {"abandoned"} == {"done"}

    fresh = tuned.run_elsewhere("fresh")
    assert seeds_of(fresh).keys() != seeds.keys()
    done = tuned.run("--retune")
    assert tuned.column("run_id") == fresh.column("run_id")
    assert "earlier runs are superseded" in done.stderr
    assert "--retune" not in done.stdout


@pytest.mark.parametrize("only", ["size=m", "budget=20*"])
def test_a_cell_that_took_a_choice_follows_when_only_its_source_is_retuned(sweep, only):
    sweep.settings["train"].pop("lr")
    sweep.edit(train={"decay": "wsd", "warmup": 2, "steps": [10, 20] if "budget" in only else 10})
    if "size" in only:
        widths = {"s": 16, "m": 24, "l": 32}
        sweep.edit(
            sizes=[{"name": n, "layers": 1, "heads": 2, "width": w} for n, w in widths.items()]
        )
    sweep.run()
    before = [row["lr"] for row in seeds_of(sweep).values()]
    sweep.edit(eval={"max_tokens": 2})
    sweep.run("--retune", "--only", only)
    sweep.run()
    source, taker = [row["lr"] for row in seeds_of(sweep).values()][-2:]
    assert source == taker != before[-1]


def test_a_longer_budget_takes_the_rate_and_the_trunk_that_are_there(tuned):
    before, trained = tuned.column("run_id"), starts(tuned)
    tuned.edit(train={"steps": [10, 40]})
    assert "superseded" not in tuned.run().stderr
    assert tuned.column("run_id")[:-2] == before
    assert starts(tuned) == trained
    assert len({row["lr"] for row in seeds_of(tuned).values()}) == 1


def test_the_message_counts_every_run_that_leaves(tuned):
    leaving = len(tuned.table())
    said = tuned.run("--set", "model.dropout=0.2").stderr
    assert re.findall(r"(\d+) earlier runs? \w+ superseded: (.*?)\. Their", said) == [
        (str(leaving), "model.dropout changed from 0.1 to 0.2")
    ]


def test_granted_seeds_stay_and_keep_their_error_rate(sweep):
    sweep.edit(sizes=EVERYTHING["sizes"], encodings=["none", "t5"], seeds={"min": 2, "max": 3})
    # Under this objective there is no bigram model, which five steps would not beat.
    sweep.edit(train={"steps": 5, "objective": "masked"}, report={"margin": 1e-6})
    sweep.run()
    before = seeds_of(sweep)
    assert collections.Counter(sweep.column("size"))["l"] == 6
    sweep.edit(report={"margin": 5})
    sweep.edit(sizes=[*EVERYTHING["sizes"], {"name": "xl", "layers": 1, "width": 24, "heads": 2}])
    assert "superseded" not in sweep.run().stderr
    assert before.items() <= seeds_of(sweep).items()
    assert collections.Counter(sweep.column("size"))["xl"] == 4


def test_a_lower_minimum_takes_no_seed_away(sweep):
    sweep.edit(seeds=[1, 2, 3], train={"steps": 5})
    sweep.run()
    sweep.edit(seeds={"min": 2, "max": 5})
    assert "superseded" not in program.run("plan", sweep.file, "--out", sweep.path).stdout
    sweep.run()
    assert sweep.column("seed") == ["1", "2", "3"]


def test_missing_folders_blank_no_table_and_out_leaves_the_source_alone(tuned, tmp_path):
    before = tables(tuned)
    for missing in tuned.table()[0]["folder"], "runs", "decisions", "plan.json":
        (tuned.path / missing).rename(tmp_path / missing.replace("/", "-"))
        files = snapshot(tuned.path)
        program.run("report", tuned.path, "--out", tmp_path / "elsewhere")
        assert snapshot(tuned.path) == files
        assert "Provisional" not in program.run("report", tuned.path).stdout
        assert tables(tuned) == before, missing


def test_a_damaged_plan_or_decision_is_made_again(tuned):
    before, trained = tables(tuned), starts(tuned)
    plan = tuned.path / "plan.json"
    assert json.loads(plan.read_text())["format"] == 2
    plan.write_text(plan.read_text().replace('"seeds":[1,2]', '"seeds":[1]'))
    assert "is damaged" in program.run("status", tuned.path, check=False).stderr
    assert "is damaged" in program.run("report", tuned.path).stderr
    assert tables(tuned) == before
    for file in tuned.path.glob("decisions/*/*.json"):
        if '"choice"' in file.read_text():
            file.write_text("")
    assert "plan.json.damaged" in tuned.run().stderr
    assert (tables(tuned), starts(tuned)) == (before, trained)


def test_a_release_that_computes_a_run_differently_asks_first(sweep):
    sweep.run()
    # This is how its folder would look to a release that gave the same settings another id.
    (folder,) = {file.parent for file in sweep.files("config.json")}
    (old,) = sweep.column("run_id")
    for file in folder / "config.json", sweep.path / "results.csv":
        file.write_text(file.read_text().replace(old, "0" * 12))
    folder.rename(str(folder).replace(old, "0" * 12))
    before = snapshot(sweep.path)
    refused = sweep.run(check=False)
    assert (refused.returncode, snapshot(sweep.path)) == (2, before)
    assert "--retrain" in refused.stderr
    assert "computes them differently" in sweep.run("--retrain").stderr
    assert sweep.column("run_id") == [old]


def test_prune_leaves_the_tables_and_what_unfinished_runs_need(sweep, tmp_path):
    sweep.edit(encodings=["t5", "rope", {"name": "drope", "type": "none", "continues": "rope"}])
    sweep.edit(train={"decay": "wsd", "warmup": 2})
    sweep.run("--only", "encoding=t5,encoding=rope")
    outside = tmp_path / "mine.h5"
    outside.touch()
    (sweep.path / "trunks/link").symlink_to(tmp_path)
    before = snapshot(sweep.path / "runs")
    *listed, total = program.run("prune", sweep.path, "--dry-run").stdout.splitlines()
    assert snapshot(sweep.path / "runs") == before
    assert total.startswith("would delete 2 files")
    program.run("prune", sweep.path)
    assert set(listed) == set(map(str, before.keys() - snapshot(sweep.path / "runs").keys()))
    assert [file.parent.name[:4] for file in sweep.files("*.h5")] == ["rope"]

    sweep.run()
    finished = tables(sweep)
    program.run("prune", sweep.path)
    assert not sweep.files("*.h5") + list(sweep.path.glob("trunks/*/*/*.h5"))
    assert outside.exists()
    pruned = sweep.path / sweep.table()[0]["folder"]
    assert "was pruned" in program.run("eval", pruned, check=False).stderr
    sweep.run()
    assert tables(sweep) == finished


def test_prune_refuses_while_a_job_trains(sweep):
    sweep.start_training()
    assert "a job is training here" in program.run("prune", sweep.path, check=False).stderr


@pytest.mark.long
def test_a_tuned_sweep_resumes_to_the_same_bits_after_25_random_kills(sweep):
    sweep.edit(**EVERYTHING, checkpoint={"every": 3})
    unbroken = sweep.run_elsewhere("unbroken")
    draw = random.Random(0)
    for _ in range(25):
        # Each is killed at a random one of its writes. Three crashes in one run would fail it.
        started = sweep.start("--retry-failed", hold=sweep.hold("*"))
        writes = iter(range(draw.randrange(90), -1, -1))
        started.run_until(lambda left=writes: next(left) == 0, "some writes")
        started.kill()
    sweep.run("--retry-failed")
    for column in "run_id", "lr", "tuned_options", "loss":
        assert sweep.column(column) == unbroken.column(column)
    assert sweep.curve() == unbroken.curve()
    assert sweep.table("verdicts") == unbroken.table("verdicts")
