"""`run`, `plan` and `status` on sweeps that nothing disturbs."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import h5py
import pytest

from tests import program
from tests.launch.sweeps import snapshot


@pytest.mark.usefixtures("page")
def test_a_sweep_leaves_its_tables_and_is_not_trained_twice(sweep):
    name = 'a/b, "c"'
    sweep.edit(encodings=["none", {"name": name, "type": "rope"}], seeds=[2, 1])
    sweep.edit(eval={"sample_tokens": 5})
    first = sweep.run(ranks=2)
    rows = sweep.table()
    assert [(row["encoding"], row["seed"]) for row in rows] == [
        (encoding, seed) for encoding in ("none", name) for seed in "21"
    ]
    expected = {"dataset": "text", "seq_len": "16", "size": "tiny", "budget": "30 steps"}
    expected |= {"lr": "0.003", "selected": "true", "tuning": "false", "status": "done"}
    for row in rows:
        assert row | expected | {"tokens": "2400"} == row
        assert float(row["perplexity"]) == pytest.approx(math.exp(float(row["loss"])))
        assert (row["run_id"], "30", "valid", row["loss"]) in sweep.curve()
        assert float(row["flops"]) > 6 * 2400 * int(row["non_embedding_params"]) * 0.9
    assert {row["run_id"] for row in sweep.table("metrics")} == set(sweep.column("run_id"))
    assert [row["run_id"] for row in sweep.table("samples")] == sweep.column("run_id")
    assert first.stdout.count("Validation perplexity by") == 1
    assert (sweep.path / "report.html").exists()
    assert len(sweep.files("tensorboard/events.out.tfevents.*")) == 4

    before = snapshot(sweep.path / "runs")
    assert sweep.run().stdout == first.stdout
    assert snapshot(sweep.path / "runs") == before


def test_ranks_and_micro_batches_give_the_same_losses(sweep):
    sweep.edit(parallel={"ranks_per_run": 3})
    sweep.run()
    for ranks, micro_batch in ((2, 0), (3, 1), (None, 2)):
        other = sweep.run_elsewhere(
            f"out-{ranks}", "--set", f"train.micro_batch={micro_batch}", ranks=ranks
        )
        assert f'"ranks":{ranks or 1}' in other.logs()
        assert [point[:3] for point in other.curve()] == [point[:3] for point in sweep.curve()]
        for ours, theirs in zip(sweep.curve(), other.curve(), strict=True):
            assert float(theirs[3]) == pytest.approx(float(ours[3]), abs=1e-4)


def test_the_world_splits_anew_for_each_group_size(sweep):
    wide = {"name": "rope", "parallel": {"ranks_per_run": 2}}
    sweep.edit(encodings=["t5", wide])
    sweep.run(ranks=3)
    assert re.findall(r'"ranks":(\d)', sweep.logs()) == ["2", "1"]


def test_ranks_share_the_cpus_and_a_lone_process_takes_all(sweep):
    def threads(**options):
        text = sweep.run(env={"OMP_NUM_THREADS": None}, **options).stderr
        return int(re.search(r"of (\d+) thread", text)[1])

    alone = threads()
    assert 1 <= alone <= len(os.sched_getaffinity(0))
    assert threads(ranks=2) == max(1, alone // 2)


def test_a_binding_that_leaves_cpus_idle_is_named(sweep):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    bound = ["taskset", "--cpu-list", str(cpus[0]), *program.command("doctor", "--out", sweep.path)]
    result = subprocess.run(
        [*program.mpirun(1), *bound], env=program.environment(), capture_output=True, text=True
    )
    assert f"bound to 1 of this host's {len(cpus)} CPUs" in result.stderr
    assert "bound to" not in sweep.run(ranks=1).stderr


def test_plan_and_status_in_json_say_what_the_tables_do(sweep, posweep):
    def lines(*words):
        return list(map(json.loads, posweep(*words, "--json").stdout.splitlines()))

    sweep.edit(encodings=[{"name": '12 "é"', "type": "t5"}], train={"lr": [1e-3, 3e-3]})
    planned = lines("plan", sweep.file, "--out", sweep.path)
    assert [run["lr"] for run in planned] == [1e-3, 3e-3, None]
    sweep.run()
    # The last run's id depends on the rate that tuning chooses.
    assert [run["run_id"] for run in planned] == [*sweep.column("run_id")[:2], None]
    for plan, run, row in zip(planned, lines("status", sweep.path), sweep.table(), strict=True):
        for column in "run_id", "encoding", "seed", "lr", "status", "loss":
            assert str(run[column]) == row[column]
        assert (sweep.path / run["folder"] / "final.h5").exists()
        assert [plan[key] for key in ("params", "tokens", "flops")] == [
            float(row[key]) for key in ("params", "tokens", "flops")
        ]


def test_a_diverged_run_is_a_result(sweep):
    sweep.edit(encodings=[{"name": "rope", "train": {"lr": 1e6, "clip": 0}}, "t5"])
    sweep.run()
    assert sweep.column("status") == ["diverged", "done"]
    assert sweep.column("loss")[0] == ""
    assert re.search(r"diverged .* loss", sweep.status())


def test_h5py_opens_a_checkpoint(sweep):
    sweep.edit(checkpoint={"every": 10, "keep": "last"})
    sweep.run()
    (path,) = sweep.files("step-*.h5")
    sizes = {}
    with h5py.File(path) as file:
        assert file.attrs["step"] == 30
        assert json.loads(file.attrs["config"])["encoding"]["type"] == "t5"
        for group, members in file.items():
            arrays = []
            members.visititems(lambda _, item, found=arrays: found.append(item))
            sizes[group] = sum(item[...].size for item in arrays if isinstance(item, h5py.Dataset))
    params = int(sweep.column("params")[0])
    assert sorted(sizes.values()) == [params, 2 * params]


def test_edits_reuse_evaluate_again_or_supersede(sweep, posweep):
    def plan():
        before = snapshot(sweep.path)
        text = posweep("plan", sweep.file, "--out", sweep.path).stdout
        assert snapshot(sweep.path) == before
        return text

    sweep.run()
    (first,) = sweep.table()
    sweep.edit(encodings=[{"name": "renamed", "type": "t5"}, "rope"])
    assert re.search(r"renamed .* reused .*\n.* rope .* new", plan())
    sweep.run("--only", "encoding=ren*")
    assert sweep.table()[0] == first | {"encoding": "renamed", "variant": "renamed"}
    assert sweep.column("status") == ["done", "pending"]

    sweep.edit(encodings=["t5"], eval={"max_tokens": 500})
    trained = [point for point in sweep.curve() if point[2] == "train"]
    assert "evaluated again" in plan()
    sweep.run()
    (again,) = sweep.table()
    assert again["run_id"] == first["run_id"]
    assert again["loss"] != first["loss"]
    assert "resuming at step 30" in sweep.logs()
    assert [point for point in sweep.curve() if point[2] == "train"] == trained

    old_files = snapshot(sweep.path / "runs")
    sweep.edit(train={"lr": 1e-3})
    change = "1 earlier run is superseded: train.lr changed from 0.003 to 0.001"
    assert change in plan()
    assert change in sweep.run().stderr
    assert old_files.items() < snapshot(sweep.path / "runs").items()
    for name in ("results", "curves", "metrics"):
        assert first["run_id"] not in (sweep.path / f"{name}.csv").read_text()


@pytest.mark.parametrize("change", ["nothing", "limit", "text"])
@pytest.mark.usefixtures("page")
def test_curves_scored_on_different_tokens_are_not_drawn_together(sweep, change):
    valid = sweep.file.with_name("valid.txt")
    corpus = sweep.settings["datasets"][0]
    text = Path(corpus["files"][0]).read_text()
    valid.write_text(text[:2000])
    sweep.edit(datasets=[corpus | {"valid_files": str(valid), "held_out_copies": "keep"}])
    sweep.run()
    if change == "limit":
        sweep.edit(eval={"curve_tokens": 64})
    elif change == "text":
        valid.write_text(text[2000:5000])
    sweep.edit(encodings=["t5", "rope"])
    answer = sweep.run().stdout
    mixed = change != "nothing"
    keys = {row["scored_on"] for row in sweep.table("curves") if row["split"] == "valid"}
    assert len(keys) == 1 + mixed
    page = (sweep.path / "report.html").read_text()
    for text in (answer, page):
        assert ("not all scored on the same tokens" in text) == mixed
    split = "Training" if mixed else "Validation"
    assert f"tokens.</b> {split} perplexity" in page


def test_a_grid_with_holes_is_compared_where_it_has_both_ends(sweep):
    wide = {"name": "wide", "layers": 1, "width": 32, "heads": 2}
    sweep.edit(sizes=[*sweep.settings["sizes"], wide], seq_lens=[8, 16], seeds=[1, 2])
    holes = [{"size": "wide", "seq_len": 16}, {"size": "wide", "encoding": "t5"}]
    sweep.edit(encodings=["none", "rope", "t5"], exclude=holes, train={"steps": 3})
    answer = sweep.run().stdout
    assert sweep.column("status") == ["done"] * 16
    assert "At size wide (length 8), " in answer
    assert "Provisional" not in answer
    compared = [
        (row["axis"], row["seq_len"] or row["size"], row["a"], row["b"])
        for row in sweep.table("verdicts")
        if row["gap_from"] and row["gap_to"]
    ]
    assert compared == [
        ("size", "8", "none", "rope"),
        ("seq_len", "tiny", "none", "rope"),
        ("seq_len", "tiny", "none", "t5"),
        ("seq_len", "tiny", "rope", "t5"),
    ]

    before = snapshot(sweep.path / "runs")
    sweep.edit(exclude=[])
    sweep.run()
    assert sweep.column("status") == ["done"] * 24
    assert before.items() < snapshot(sweep.path / "runs").items()


@pytest.mark.parametrize(
    ("headline", "warning"),
    [
        ({"seq_len": 16}, "no two levels"),
        ({"axis": "seq_len", "size": "wide"}, "no two levels"),
        ({}, "too few seeds"),
        ({"axis": "seq_len", "size": "tiny"}, None),
    ],
)
def test_a_plan_warns_of_the_headline_that_the_report_will_have(sweep, posweep, headline, warning):
    hole = {"size": "wide", "seq_len": 16}
    wide = {"name": "wide", "layers": 1, "width": 32, "heads": 2, "seeds": 1}
    sweep.edit(sizes=[*sweep.settings["sizes"], wide], seq_lens=[8, 16], seeds=[1, 2, 3])
    sweep.edit(encodings=["none", "rope"], exclude=[hole], report={"headline": headline})
    planned = posweep("plan", sweep.file, "--out", sweep.path)
    for words in ("no two levels", "too few seeds"):
        assert (words in planned.stdout + planned.stderr) == (words == warning)


def test_rates_are_tuned_on_a_seed_of_their_own(sweep):
    sweep.edit(seeds=[1, 2], train={"lr": [1e-5, 1e-2, 1e6], "clip": 0})
    sweep.run(ranks=2)
    columns = ("seed", "lr", "tuning", "selected", "status")
    assert [tuple(row[name] for name in columns) for row in sweep.table()] == [
        ("0", "1e-05", "true", "false", "done"),
        ("0", "0.01", "true", "true", "done"),
        ("0", "1000000", "true", "false", "diverged"),
        ("1", "0.01", "false", "true", "done"),
        ("2", "0.01", "false", "true", "done"),
    ]
    assert len(sweep.states()) == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encodings": ["ropee"]}, r"sweep.yaml:\d+: .*did you mean 'rope'"),
        ({"seq_lens": [500_000], "train": {"batch_tokens": 500_000}}, r"sweep.yaml:\d+: .*short"),
        ({"datasets": [{"name": "x", "files": "absent.txt"}]}, r"sweep.yaml:\d+: .*absent.txt"),
        ({"encodings": ["coupled"]}, r"sweep.yaml: position coupling needs"),
    ],
)
def test_bad_input_is_refused_once_and_changes_nothing(sweep, posweep_cache, changes, message):
    sweep.edit(**changes)
    result = sweep.run(ranks=2, check=False)
    assert result.returncode == 2
    assert len(re.findall(message, result.stderr)) == 1
    assert not sweep.path.exists()
    assert snapshot(posweep_cache) == {}


@pytest.mark.parametrize("command", [["plan"], ["submit", "--dry-run"]])
def test_what_a_dataset_cannot_give_is_refused_before_queueing(sweep, posweep, command):
    sweep.edit(datasets=[{"name": "addition", "max_size": 4}], eval={"stride": 4})
    result = posweep(*command, sweep.file, "--out", sweep.path, check=False)
    assert result.returncode == 2
    assert "eval.stride needs running text" in result.stderr
    assert not sweep.path.exists()


def test_plan_gives_the_work_left_in_core_hours(posweep, tmp_path):
    (tmp_path / "sweep.yaml").write_text("{datasets: pile, encodings: rope, sizes: 100k}")
    text = posweep("plan", "sweep.yaml", "--set", "train.lr=1e-3", cwd=tmp_path).stdout
    flops = float(re.search(r"of which (\S+) are left", text)[1])
    hours, rate = re.search(r"(\S+) core-hours if a core sustains (\d+) GFLOP/s", text).groups()
    assert float(hours) == pytest.approx(flops / (int(rate) * 1e9 * 3600), rel=0.01)


def test_plan_warns_of_a_curve_that_costs_more_than_training(posweep, tmp_path):
    (tmp_path / "sweep.yaml").write_text("{datasets: pile, encodings: rope}")
    assert "for its curve" in posweep("plan", "sweep.yaml", cwd=tmp_path).stderr
    limited = posweep("plan", "sweep.yaml", "--set", "eval.curve_tokens=100k", cwd=tmp_path)
    assert "for its curve" not in limited.stderr


@pytest.mark.parametrize(("limit", "tokens"), [(500, "499"), (1_000_000, "all")])
def test_a_split_that_its_dataset_cuts_short_is_not_called_whole(sweep, limit, tokens):
    valid = {"valid_files": str(program.ROOT / "LICENSE"), "valid_tokens": limit}
    sweep.edit(datasets=[sweep.settings["datasets"][0] | valid], eval={"max_tokens": 0})
    sweep.run()
    assert sweep.column("protocol") == [f"windows=disjoint tokens={tokens}"]


def test_bad_usage_is_refused_once(sweep):
    result = sweep.run("--ouput", "x", ranks=2, check=False)
    assert (result.returncode, result.stderr.count("--ouput")) == (2, 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("results.csv", "mine", "would be replaced"), ("posweep.json", '{"format": 3}', "version 3")],
)
def test_a_folder_that_is_not_ours_is_left_alone(sweep, name, content, message):
    sweep.path.mkdir()
    (sweep.path / name).write_text(content)
    result = sweep.run(check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert snapshot(sweep.path) == {sweep.path / name: content.encode()}


def test_finished_runs_stay_in_the_tables_when_their_data_leaves_the_cache(sweep, tmp_path):
    (text,) = sweep.settings["datasets"]
    sweep.edit(datasets=[text, text | {"name": "bytes", "tokenizer": "byte"}])
    sweep.run()
    before = sweep.table()
    sweep.run("--only", "dataset=text", env={"POSWEEP_CACHE": tmp_path / "another cache"})
    assert sweep.table() == before


def test_a_generated_task_runs_at_several_lengths(sweep):
    task = {"name": "addition", "max_size": 2, "max_position": 6, "valid_problems": 20}
    sweep.edit(datasets=[task], seq_lens=[10, 16], train={"steps": 2})
    sweep.run()
    assert sweep.column("status") == ["done", "done"]
