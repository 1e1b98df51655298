"""What the README and the manual say of the reproductions follows from their stored tables."""

import math
import statistics
from collections import defaultdict

from tests import program
from tests.analysis.synthetic import read

TABLE = program.ROOT / "docs/reproductions/small-ladder/results.csv"


def test_the_readme_quotes_the_reports_answer(posweep, tmp_path):
    lines = (program.ROOT / "README.md").read_text().splitlines()
    quoted = " ".join(line.removeprefix("> ") for line in lines if line.startswith("> "))
    answer = posweep("report", TABLE, "--paired", "--out", tmp_path).stdout
    assert quoted == answer.splitlines()[0]


def test_the_manual_has_the_tables_perplexities():
    columns = [("pile-sample", "128", size) for size in ("57k", "150k", "595k")]
    columns += [("pile-sample", "512", "57k"), ("wikitext-2", "128", "57k")]
    values = defaultdict(lambda: defaultdict(list))
    for row in read(TABLE):
        column = row["dataset"], row["seq_len"], row["size"]
        values[row["encoding"]][column].append(math.exp(float(row["loss"])))
    manual = (program.ROOT / "docs/reproductions.md").read_text()
    assert len(values) == 5
    for encoding, cells in values.items():
        seeds = [cells[column] for column in columns]
        texts = [f"{statistics.fmean(each):.2f} ± {statistics.stdev(each):.2f}" for each in seeds]
        assert f"| `{encoding}` | {' | '.join(texts)} |" in manual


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
