"""What a sweep's folder gives back after an edit, a new build or damage."""

import json

import pytest

from tests import program


def test_damaged_small_files_are_made_again_from_the_weights(sweep):
    sweep.edit(seeds=[1, 2, 3, 4])
    sweep.run()
    before = sweep.column("loss"), sweep.table("metrics")
    states = sweep.files("state.json")
    states[0].write_text("")
    states[1].write_text(json.dumps(json.loads(states[1].read_text()) | {"loss": 1.5}))
    states[2].with_name("metrics.csv").unlink()
    states[3].with_name("curve.csv").write_text("step,tokens,split,loss\n")
    said = sweep.run().stderr
    assert (sweep.column("loss"), sweep.table("metrics")) == before
    assert all(str(state.parent) in said for state in states)
    assert sweep.logs().count("starting at step 0") == 4


@pytest.mark.parametrize("keep", ["none", pytest.param("weights", marks=pytest.mark.long)])
def test_a_shorter_length_leaves_the_finished_runs_their_results(sweep, keep):
    sweep.edit(checkpoint={"keep": keep})
    sweep.run()
    (loss,) = sweep.column("loss")
    sweep.edit(seq_lens=[16, 8])
    answer = sweep.run().stdout
    assert sweep.column("status") == ["done", "done"]
    assert sweep.column("loss")[0] == loss
    assert ("kept no weights" in answer) == (keep == "none")


def test_scores_of_a_replaced_test_file_leave_the_tables(sweep, corpus):
    def losses():
        rows = sweep.table("metrics")
        return {row["split"]: row["value"] for row in rows if row["metric"] == "loss"}

    test = sweep.file.with_name("test.txt")
    sweep.settings["datasets"][0] |= {"test_files": str(test), "tokenizer": "byte"}
    sweep.edit(checkpoint={"keep": "none"}, eval={"test": True, "sample_tokens": 3})
    test.write_text("The first text of this test. " * 3)
    sweep.run()
    before = losses()
    test.write_text("Another text takes its place. " * 3)
    sweep.run()
    assert losses() == {"valid": before["valid"]}
    assert (sweep.column("status"), sweep.table("samples")) == (["done"], [])
    test.write_text("The first text of this test. " * 3)
    sweep.run()
    assert losses() == before


def test_a_damaged_parent_names_the_folder_to_delete(sweep):
    sweep.edit(encodings=["rope", {"type": "none", "continues": "rope"}])
    sweep.run("--only", "encoding=rope")
    (weights,) = sweep.files("final.h5")
    weights.write_bytes(weights.read_bytes()[:9000])
    assert f"delete {weights.parent} to train" in sweep.run(check=False).stderr


@pytest.mark.long
def test_plan_counts_no_finished_run_as_new(sweep):
    def plan(change):
        return program.run("plan", sweep.file, "--out", sweep.path, "--set", change).stdout

    sweep.edit(seeds=[1, 2], train={"lr": [1e-3, 1e-2]})
    sweep.run()
    assert "0 reused, 4 evaluated again, 0 to train" in plan("eval.shuffle_draws=5")
    assert "2 reused, 2 reused if its rate wins, 1 to train" in plan("train.lr=[1e-3, 1e-2, 0.1]")
    assert "0.00e+00 are left" in plan("eval.max_tokens=500")


@pytest.mark.long
@pytest.mark.usefixtures("page")
def test_a_stopped_sweep_leaves_no_report_of_superseded_runs(sweep):
    sweep.run()
    sweep.edit(train={"steps": 10_000_000})
    started = sweep.start_training()
    started.process.terminate()
    started.end()
    left = {path.name for path in sweep.path.iterdir()}
    assert not left & {"verdicts.csv", "scaling.csv", "forecast.csv", "report.html"}
    assert list(sweep.path.glob("figures/*")) == []
