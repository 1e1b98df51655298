"""posweep.run, plan, open and report."""

import html
import json
import os
import signal
import subprocess
import sys

import pytest

import posweep
from tests import program
from tests.launch.sweeps import Started


def test_a_dict_runs_to_named_tables_and_verdicts(sweep, page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sizes = [{"name": name, "layers": 1, "width": w} for name, w in [("1e3", 8), ("NA", 16)]]
    settings = sweep.settings | {
        "name": "mine",
        "sizes": sizes,
        "encodings": ["rope", {"name": "=<b>é", "type": "alibi"}],
        "seeds": range(1, 3),
        "eval": {"max_tokens": 500, "length_multiples": (2,)},
    }
    changes = {"train.lr": [1e-3, 1e-2], "train.steps": 5}
    planned = posweep.plan(settings, set=changes)
    assert not (tmp_path / "results").exists()

    done = posweep.run(settings, set=changes)
    assert done.path == tmp_path / "results" / "mine"
    assert "done" in capfd.readouterr().err
    assert repr(done).count("Does the whole ranking hold?") == 1
    assert done.forecast[["a", "b"]].to_numpy().tolist() == [["rope", "=<b>é"]]
    assert set(done.shortlist["variant"]) == {"rope", "=<b>é"}
    assert html.escape("<svg") in done._repr_html_()
    assert (len(done.results), len(posweep.open(done.path, tuning=True).results)) == (8, 16)
    assert planned["flops"].sum() == pytest.approx(
        posweep.open(done.path, tuning=True).results["flops"].sum()
    )
    for table in done.results, done.curves, done.metrics:
        assert set(table["size"]) == {"1e3", "NA"}
        assert set(table["encoding"]) == {"rope", "=<b>é"}
        assert set(table["seed"]) == {1, 2}
    losses = done.metrics.query("metric == 'loss' and size == 'NA'")
    losses = losses[losses["protocol"].str.contains("disjoint") | (losses["eval_len"] > 16)]
    means = losses.pivot_table("value", "eval_len", "encoding")
    gaps = means["rope"] - means["=<b>é"]
    longer = posweep.report(done, eval_len=32)
    assert longer.verdicts["gap_to"][0] == pytest.approx(gaps[32])
    assert done.verdicts["gap_to"][0] == pytest.approx(gaps[16])
    again = posweep.report(done.results, paired=True)
    assert abs(again.verdicts["gap_to"][0]) == pytest.approx(abs(gaps[16]))

    assert done.load(encoding="rope", size="NA").config["model"]["width"] == 16
    with pytest.raises(LookupError, match="choose by size"):
        done.load(encoding="rope")

    for run in done.results.itertuples():
        done.add_metrics(
            run.run_id, {"quiz/acc": 0.5 + run.seed / 99 + (run.encoding == "rope") / 4}
        )
    assert posweep.report(done, metric="quiz/acc").verdicts["gap_to"][0] == pytest.approx(0.25)
    assert "quiz/acc" in set(done.metrics["metric"])
    with pytest.raises(ValueError, match="measures loss itself"):
        done.add_metrics(run.run_id, {"loss": 0})


def test_models_and_added_scores_follow_an_edit_of_an_evaluation_only_option(sweep):
    def run_with(encoding, **changes):
        sweep.edit(encodings=[encoding], **changes)
        sweep.run()
        rows = [row for row in sweep.table("metrics") if row["metric"] == "mine"]
        assert len(rows) == sum(posweep.open(sweep.path).metrics["metric"] == "mine")
        return [(row["value"], row["higher_is_better"]) for row in rows]

    scaled = {"type": "rope", "scaling": "yarn", "factor": 4, "eval_only": True}
    run_with("rope", eval={"max_tokens": 32})
    done = posweep.open(sweep.path)
    (run_id,) = done.results["run_id"]
    folder = done.folder(run_id)
    # This file has no column for the direction, as those of earlier releases.
    (folder / "added-metrics.csv").write_text(
        "step,split,protocol,metric,eval_len,subset,value\n30,test,,mine,16,,1\n"
    )
    assert run_with("rope", eval={"lengths": [32]}) == [("1", "")]

    assert run_with(scaled) == []
    assert done.load().config["encoding"]["scaling"] == "yarn"
    (expected,) = done.metrics.query("metric == 'loss' and eval_len == 32")["value"]
    printed = program.run("eval", folder, "--length", 32, "--json").stdout
    assert json.loads(printed.splitlines()[0])["value"] == pytest.approx(expected, abs=1e-7)
    done.add_metrics(run_id, {"mine": 2}, higher_is_better=False)

    assert run_with("rope") == [("1", "")]
    assert done.load().config["encoding"]["scaling"] == "none"
    assert run_with(scaled) == [("2.0", "false")]

    (folder / "final.h5").unlink()
    sweep.edit(encodings=["rope"])
    assert "kept no weights" in sweep.run(check=False).stderr
    assert done.metrics.empty
    assert run_with(scaled) == [("2.0", "false")]


def test_a_mistake_raises_the_programs_message(sweep):
    with pytest.raises(posweep.PosweepError, match="did you mean 'rope'") as raised:
        posweep.run(sweep.settings | {"encodings": ["ropee"]}, sweep.path)
    assert raised.value.code == 2


@pytest.mark.parametrize("launcher", [[], program.mpirun(2)])
def test_an_interrupt_saves_and_stops(sweep, tmp_path, launcher):
    sweep.edit(train={"steps": 10**6})
    paths = f"{str(sweep.file)!r}, {str(sweep.path)!r}"
    code = f"import posweep; posweep.run({paths}, launcher={launcher})"
    environment = {"PYTHONPATH": program.ROOT / "python"}
    started = Started([sys.executable, "-c", code], tmp_path / "log", environment)
    sweep.started.append(started)
    started.wait_until(lambda: sweep.files("tensorboard/*"), "a step")
    os.kill(started.process.pid, signal.SIGINT)
    assert started.end()[1].endswith("KeyboardInterrupt\n")
    assert sweep.column("status") == ["stopped"]
    assert sweep.newest_checkpoint() > 0


def test_tables_need_no_torch():
    code = "import posweep, sys; posweep.open; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=program.ROOT / "python", check=True)
