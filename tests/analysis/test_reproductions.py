"""What the manual says of the reproductions follows from their stored tables."""

import statistics
from collections import defaultdict

from tests import program
from tests.analysis.synthetic import read


def test_the_manual_has_the_errors_on_flip_flop():
    folder = program.ROOT / "docs/reproductions/flip-flop"
    encodings = {row["run_id"]: row["encoding"] for row in read(folder / "results.csv")}
    errors = defaultdict(lambda: defaultdict(list))
    for row in read(folder / "metrics.csv"):
        if row["metric"] == "accuracy":
            errors[encodings[row["run_id"]]][row["subset"]].append(100 * (1 - float(row["value"])))
    manual = (program.ROOT / "docs/reproductions.md").read_text()
    assert len(errors) == 5
    for encoding, cells in errors.items():
        seeds = [cells[condition] for condition in ("", "sparse", "dense")]
        texts = [f"{statistics.fmean(each):.2f} ± {statistics.stdev(each):.2f}" for each in seeds]
        assert f"| `{encoding}` | {' | '.join(texts)} |" in manual


def test_the_manual_has_the_losses_of_patils_study():
    losses = defaultdict(list)
    for row in read(program.ROOT / "docs/reproductions/patil/results.csv"):
        if row["status"] == "done":
            losses[row["encoding"]].append(float(row["loss"]))
    manual = (program.ROOT / "docs/reproductions.md").read_text()
    order = sorted(losses, key=lambda encoding: statistics.fmean(losses[encoding]))
    assert order == ["rope", "learned", "sinusoidal", "alibi"]
    for encoding, seeds in losses.items():
        loss = f"{statistics.fmean(seeds):.3f} ± {statistics.stdev(seeds):.3f}"
        assert f"| `{encoding}` | {loss} | {len(seeds)} |" in manual


def test_the_manual_has_the_effects_of_patils_assumptions():
    loss = {
        row["encoding"]: float(row["loss"])
        for sweep in ("patil", "patil-assumptions")
        for row in read(program.ROOT / "docs/reproductions" / sweep / "results.csv")
        if row["seed"] == "1337"
    }
    labels = {name: f"`{name}`" for name in ("rope", "learned", "sinusoidal")}
    labels |= {"alibi": "`alibi`, slope 1/16", "alibi-steep": "`alibi`, slope 1/4"}
    manual = (program.ROOT / "docs/reproductions.md").read_text()
    for name, label in labels.items():
        plain, dropped = loss[name], loss[f"{name}-dropout"]
        assert f"| {label} | {plain:.3f} | {dropped:.3f} | {dropped - plain:+.3f} |" in manual
