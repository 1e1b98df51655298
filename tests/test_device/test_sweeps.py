"""Whole sweeps on the test device: against the CPU's numbers, and under a GPU's faults."""

import json
import os
import signal

import pytest

from posweep.reference.encodings import ENCODINGS
from tests import program
from tests.launch.sweeps import Sweep
from tests.python.examples import EXAMPLES

PROGRAM = "posweep_on_test_device"


@pytest.fixture
def sweep(tmp_path, corpus, monkeypatch):
    monkeypatch.setenv("POSWEEP_PYTHON", "false")  # no figures
    made = Sweep(tmp_path, corpus)
    made.edit(train={"steps": 6, "precision": "float32"}, eval={"max_tokens": 100, "every": 6})
    yield made
    for started in made.started:
        started.kill()


def on_device(sweep, card="", **options):
    return sweep.run(program=PROGRAM, env={"POSWEEP_TEST_DEVICE": card}, **options)


def assert_same_tables(ours, theirs):
    for name, column in [("results", "loss"), ("curves", "loss"), ("metrics", "value")]:
        found, expected = (
            [float(row[column] or "nan") for row in results.table(name)]
            for results in (ours, theirs)
        )
        assert found == pytest.approx(expected, rel=1e-4, nan_ok=True), name
    assert ours.table("samples") == theirs.table("samples")


def test_every_encoding_is_trained_evaluated_and_reported_as_on_the_cpu(sweep, monkeypatch):
    monkeypatch.delenv("POSWEEP_PYTHON")
    hybrid = {"type": "hybrid", "parts": ["rope", "t5", "fox"]}
    plain = [name for name in ENCODINGS if name not in ("hybrid", "python", "coupled")]
    sweep.edit(
        encodings=[hybrid, EXAMPLES["Plateau"], *plain],
        eval={
            "length_multiples": [2],
            "stride": 8,
            "position_segments": 2,
            "shuffle_draws": 4,
            "probe_steps": 2,
            "probe_batch_tokens": 32,
            "sample_tokens": 4,
        },
    )
    assert "on GPU" in sweep.run(program=PROGRAM).stderr
    assert sweep.logs().count('"processor":"test device"') == len(ENCODINGS) - 1
    assert {"probe_error", "loss"} <= {row["metric"] for row in sweep.table("metrics")}
    assert "<svg" in (sweep.path / "report.html").read_text()
    assert_same_tables(sweep, sweep.run_elsewhere("cpu", "--set", "device=cpu"))


def test_a_folder_keeps_the_defaults_that_it_began_with(sweep):
    def precisions(results):
        return {
            row["value"] for row in results.table("settings") if row["key"] == "train.precision"
        }

    del sweep.settings["train"]["precision"]
    sweep.edit()
    assert "defaults" not in on_device(sweep).stderr
    assert precisions(sweep) == {"bf16"}
    ids = sweep.column("run_id")
    mark = sweep.path / "posweep.json"
    for text in mark.read_text(), "":  # the second as after a crash
        mark.write_text(text)
        assert "superseded" not in sweep.run().stderr
        assert sweep.column("run_id") == ids

    on_cpu = sweep.run_elsewhere("cpu", "--set", "device=cpu", program=PROGRAM)
    arguments = ["run", sweep.file, "--out", on_cpu.path]
    said = program.run(*arguments, program=PROGRAM).stderr
    assert "A new one would have train.precision: bf16" in said
    assert "superseded" not in said
    assert precisions(on_cpu) == {"float32"}


def test_a_task_is_scored_as_on_the_cpu(sweep):
    sweep.edit(
        datasets=[{"name": "addition", "max_size": 2, "max_position": 12}],
        encodings=["coupled"],
        eval={"problems": 4},
    )
    on_device(sweep, "graphs: 1")
    assert "each step replays a CUDA graph" in sweep.logs()
    assert "exact_match" in {row["metric"] for row in sweep.table("metrics")}
    assert_same_tables(sweep, sweep.run_elsewhere("cpu", "--set", "device=cpu"))


def test_a_stored_model_is_scored_as_on_the_cpu(sweep):
    on_device(sweep)
    (weights,) = sweep.files("final.h5")
    rows = program.run("eval", weights, "--csv", program=PROGRAM).stdout.splitlines()
    assert float(rows[1].split(",")[-1]) == pytest.approx(float(sweep.column("loss")[0]), rel=1e-6)


@pytest.mark.parametrize(
    ("ranks_per_run", "fault"),
    [
        (1, "fatal: sum"),  # from the start
        (1, "fatal: _fused_adamw_, at: 3"),
        (1, "fatal: download, at: 7"),  # while saving
        (2, "fatal: gelu_backward, at: 3"),  # between two buckets' sums
        (2, "fatal: _fused_adamw_, at: 2"),
        (2, "fatal: download, at: 3"),
    ],
)
def test_one_bad_card_does_not_fail_the_sweep(sweep, ranks_per_run, fault):
    parallel = {"ranks_per_run": ranks_per_run, "shard_optimizer": True}
    sweep.edit(seeds=[1, 2, 3, 4], parallel=parallel, checkpoint={"every": 2})
    done = on_device(sweep, f"{fault}, ranks: [1]", ranks=2)
    assert sweep.column("status") == ["done"] * 4
    warning = f"rank 1 trains no more, since the test device (card-1) on {os.uname().nodename}"
    assert done.stderr.count(warning) == 1
    assert done.stderr.count("the test device has failed") <= 2  # the warning, and one run
    cpu = sweep.run_elsewhere("cpu", "--set", "device=cpu")
    assert_same_tables(sweep, cpu)


def test_without_a_working_card_runs_are_left_for_the_next_job(sweep):
    sweep.edit(seeds=[1, 2, 3])
    done = on_device(sweep, "fatal: _fused_adamw_", check=False)
    assert done.returncode == 1
    assert "none of this job's GPUs works" in done.stderr
    assert sorted(sweep.column("status")) == ["failed", "pending", "pending"]
    on_device(sweep)
    assert sweep.column("status") == ["done"] * 3


def test_a_run_that_breaks_every_card_gets_only_two(sweep):
    sweep.edit(encodings=["fox", "none"])
    done = on_device(sweep, "fatal: log_sigmoid_forward", ranks=3, check=False)
    assert done.returncode == 1
    assert done.stderr.count("trains no more") == 2
    assert sweep.column("status") == ["failed", "done"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_lack_of_memory_halves_the_micro_batch(sweep, ranks):
    sweep.edit(
        train={"batch_tokens": 2048}, eval={"max_tokens": 2048}, parallel={"ranks_per_run": 2}
    )
    on_device(sweep, f"free: 1e6, ranks: [{1 if ranks else 0}]", ranks=ranks)
    assert "step 1: out of memory; going on with micro_batch" in sweep.logs()
    assert_same_tables(sweep, sweep.run_elsewhere("cpu", "--set", "device=cpu"))


def test_a_halved_micro_batch_is_kept_on_resuming(sweep):
    sweep.edit(train={"batch_tokens": 1024})
    sweep.run_elsewhere("trials", program=PROGRAM)  # which a full card would have no room for
    tight = {"POSWEEP_TEST_DEVICE": "free: 1e6"}
    unbroken = sweep.run_elsewhere("unbroken", program=PROGRAM, env=tight)
    started = sweep.start_training(env=tight, program=PROGRAM)
    os.kill(started.pids()[0], signal.SIGUSR1)
    assert started.end()[0] == 75
    on_device(sweep)  # with all the memory
    assert "resuming" in sweep.logs()
    assert "changed since" not in sweep.logs()
    assert sweep.curve() == unbroken.curve()


def test_a_sequence_that_cannot_fit_fails_only_its_run(sweep):
    sweep.edit(seq_lens=[16, 1024], train={"batch_tokens": 1024}, eval={"max_tokens": 2048})
    done = on_device(sweep, "free: 1e6", check=False)
    assert "one sequence does not fit in memory; try train.recompute" in done.stderr
    assert sweep.column("status") == ["done", "failed"]


@pytest.mark.parametrize(("cards", "share"), [(2, "8 GiB"), (1, "4 GiB")])
def test_only_ranks_on_one_card_share_its_memory(tmp_path, cards, share):
    card = {"POSWEEP_TEST_DEVICE": f"cards: {cards}, memory: {8 << 30}"}
    done = program.run("doctor", "--stage", "ranks", "--small", ranks=2, program=PROGRAM, env=card)
    checks = {check["check"]: check for check in map(json.loads, done.stdout.splitlines())}
    assert f"{share} for this rank" in checks["device"]["detail"]


@pytest.mark.parametrize(
    ("fault", "case", "cause"),
    [
        ("key_gradient gates 32: late round", "own attention, width 16", "result 1 errs by"),
        *(
            pytest.param(f"normalise 128: {fault}", "norm, width 16", cause, marks=pytest.mark.long)
            for fault, cause in [
                ("last program", "result 0 errs by"),
                ("last bit", "a second call gives other bits"),
            ]
        ),
    ],
)
def test_a_kernel_that_is_wrong_on_this_card_is_never_trained_with(sweep, fault, case, cause):
    sweep.edit(
        sizes=[{"name": "tiny", "layers": 1, "width": 16, "heads": 1, "ffn_width": 8}],
        encodings=["fox" if "attention" in case else "none"],
        seeds=[1, 2],
        model={"dropout": 0},
        train={"precision": "bf16", "steps": 2, "batch_tokens": 16},
        eval={"max_tokens": 16},
    )
    wrong = {"POSWEEP_TEST_DEVICE": "own: 1", "POSWEEP_TEST_WRONG_KERNEL": fault}
    done = sweep.run(program=PROGRAM, env=wrong)
    assert done.stderr.count("takes a slower kernel") == 1
    assert cause in done.stderr
    assert sweep.logs().count("a slower kernel takes the place of") == 2
    assert sweep.logs().count(f"a slower kernel takes the place of {case}") == 2
    assert "attention: own" not in sweep.logs()
    library = sweep.run_elsewhere("library", "--set", "train.kernels=library", program=PROGRAM)
    assert [float(point[3]) for point in sweep.curve()] == pytest.approx(
        [float(point[3]) for point in library.curve()], rel=1e-3
    )


@pytest.mark.long
def test_the_acceptance_run_goes_on_after_a_stage_that_fails():
    """Only the stage that measures rates draws uniform numbers on the device."""
    card = {"POSWEEP_TEST_DEVICE": "fatal: uniform_", "CXX": "false"}  # nor is PyTorch compiled
    arguments = ["doctor", "--full", "--small", "--json"]
    done = program.run(*arguments, program=PROGRAM, env=card, check=False)
    stages = {stage["stage"]: stage for stage in map(json.loads, done.stdout.splitlines())}
    assert [name for name, stage in stages.items() if not stage["ok"]] == ["machine"], done.stderr
    assert done.returncode == 1
    checks = {check["check"]: check for stage in stages.values() for check in stage["checks"]}
    assert "the test device has failed" in checks["rates"]["detail"]
    assert "the micro-batch fell" in checks["lack of memory"]["detail"]
    assert checks["attention, bf16"]["detail"].endswith("on blocks, cudnn, efficient, flash")
    assert checks["four runs"]["ok"]
