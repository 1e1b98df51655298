"""Variants, budgets of equal cost, abandoned trials and shared runs, with the real trainer."""

import json

import pytest

from tests import program

OWN = """
import posweep, torch

class Gate(posweep.Encoding):
    main_setting = "gain"

    def __init__(self, shape, gain: float = 2):
        super().__init__()
        if gain > 4:
            raise ValueError("too high")
        self.gain, self.gate = gain, torch.nn.Linear(shape.width, shape.heads)
        self.by_chance = torch.nn.Parameter(torch.ones(shape.heads, 16))

    def score_terms(self, input, scale, context):
        gates = self.gate(input) * self.gain * self.by_chance.mean(1)
        return [posweep.KeyDecay(torch.nn.functional.logsigmoid(gates).mT.double().cumsum(2))]
"""


def with_variants(sweep, *variants, **train):
    del sweep.settings["encodings"], sweep.settings["train"]["steps"]
    sweep.edit(variants=list(variants), train=train)


def losses_at(results, length):
    rows = [row for row in results.table("metrics") if row["metric"] == "loss"]
    return {row["run_id"]: float(row["value"]) for row in rows if row["eval_len"] == str(length)}


def test_variants_at_equal_flops(sweep):
    muon = {"name": "muon", "train": {"optimizer": "muon"}}
    with_variants(sweep, {"name": "adamw", "encoding": "rope"}, muon, flops=[1e8, 2e8])
    sweep.edit(seeds=[1, 2])
    answer = sweep.run().stdout
    assert set(sweep.column("encoding")) == {"rope"}
    assert {row["variant"] for row in sweep.table("curves")} == {"adamw", "muon"}
    last = {row["variant"]: row for row in sweep.table()}
    assert int(last["muon"]["tokens"]) < 0.9 * int(last["adamw"]["tokens"])
    assert [float(row["flops"]) for row in last.values()] == pytest.approx([2e8, 2e8], rel=0.02)
    (pair,) = sweep.table("verdicts")
    assert (pair["a"], pair["b"]) == ("adamw", "muon")
    assert "unequal" not in answer


def test_minutes_are_timed_once(sweep):
    with_variants(sweep, "rope", minutes=0.02)
    sweep.edit(seeds=[1, 2])
    sweep.run()
    timing, *seeds = sweep.table()
    state = json.loads((sweep.path / timing["folder"] / "state.json").read_text())
    assert timing["tuning"] == "true"
    assert {int(row["tokens"]) // 80 for row in seeds} == {round(1.2 / state["step_seconds"])}
    before = sweep.column("run_id")
    sweep.edit(seeds=[1, 2, 3])
    sweep.run()
    assert sweep.column("run_id")[:3] == before
    assert sweep.column("tokens")[3] == seeds[0]["tokens"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_run_that_is_behind_halfway_is_abandoned_for_good(sweep, ranks):
    hopeless = {"name": "a", "train": {"give_up_above": 1}}
    with_variants(sweep, hopeless, {"name": "b", "train": {"give_up_above": 9}}, steps=30)
    sweep.edit(parallel={"ranks_per_run": 2})
    sweep.run(ranks=ranks)
    assert sweep.column("status") == ["abandoned", "done"]
    assert sweep.column("tokens") == [str(15 * 80), str(30 * 80)]
    assert "Runs diverged" in program.run("report", sweep.path).stdout
    assert "0 to train" in program.run("plan", sweep.file, "--out", sweep.path).stdout


def test_tuning_anew_after_another_analysis_trains_nothing(sweep):
    sweep.edit(train={"lr": "auto", "steps": 10})
    sweep.run()
    before = sweep.column("run_id")
    sweep.edit(eval={"lengths": [32]})
    sweep.run("--retune")
    assert sweep.column("run_id") == before


def test_scalings_at_evaluation_share_one_run(sweep):
    scaled = [{"name": s, "type": "rope", "scaling": s, "eval_only": True} for s in ("yarn", "ntk")]
    sweep.edit(encodings=["rope", *scaled], eval={"lengths": [64]})
    sweep.run()
    assert len(set(sweep.column("loss"))) == len(set(sweep.column("tokens"))) == 1
    assert sweep.column("flops")[1:] == ["0", "0"]
    together = list(losses_at(sweep, 64).values())
    assert len(set(together)) == 3
    sweep.edit(encodings=scaled[1:])
    assert list(losses_at(sweep.run_elsewhere("alone"), 64).values()) == together[2:]


def test_tuning_can_aim_at_the_reports_length(sweep):
    sweep.edit(encodings=[{"type": "rope", "base": [2, 30, 1e5]}], report={"eval_len": 256})
    sweep.edit(tune_for="report", train={"steps": 100, "lr": 0.02})
    sweep.run()
    far = losses_at(sweep, 256)
    *trials, seed = sweep.table()
    decided = json.loads(max(sweep.path.glob("decisions/*/2.json")).read_text())["decision"]
    assert decided["results"] == {row["run_id"]: far[row["run_id"]] for row in trials[:3]}
    assert seed["search_space"] == "base: 3 values; by loss at length 256"


def test_a_python_encoding_has_its_main_setting_tuned(sweep, tmp_path):
    (tmp_path / "gate.py").write_text(OWN)
    del sweep.settings["train"]["lr"]
    sweep.edit(encodings=[{"type": "python", "file": "gate.py"}], train={"steps": 4})
    sweep.run()
    assert set(sweep.column("search_space")) == {"lr: auto; gain: auto"}
    gains = {float(options[5:]) for options in sweep.column("tuned_options")}
    assert {0.5, 2} <= gains
    assert max(gains) <= 4


def test_mup_finds_the_matrices_that_read_the_width():
    from posweep import encoding

    shape = encoding.Shape(layers=1, width=16, heads=2, train_length=8)
    module = encoding.construct(encoding.find_class(OWN, "gate.py"), shape, {})
    assert encoding.parameters_reading_width(module, shape, {}) == ["gate.weight"]
