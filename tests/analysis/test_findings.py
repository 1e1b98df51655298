"""What the README and docs/findings.md say of the headline sweep follows from its stored tables."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tests import program

TABLES = program.ROOT / "docs/findings"
PAGE = (program.ROOT / "docs/findings.md").read_text()
SIZES = ["10k", "40k", "150k", "330k"]
ENDS = ["10k", "330k"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("findings")
    answer = program.run("report", TABLES, "--out", out).stdout
    return answer, pd.read_csv(out / "verdicts.csv").query("role == 'headline'")


@pytest.fixture(scope="module")
def runs():
    return pd.read_csv(TABLES / "results.csv").query("selected and not tuning")


def assert_row(encoding, cells):
    assert f"| `{encoding}` | {' | '.join(cells)} |" in PAGE


def over_seeds(values):
    text = "n/a" if values.isna().all() else f"{values.mean():.2f} ± {values.std():.2f}"
    return text.replace("-0.00", "0.00")


def test_the_readme_quotes_the_reports_answer(report):
    lines = (program.ROOT / "README.md").read_text().splitlines()
    quoted = [line.removeprefix("> ").rstrip("\\") for line in lines if line.startswith("> ")]
    # The next step is left out, since a sweep's folder gives it as a command and a table cannot.
    assert quoted == report[0].partition("\nNext: ")[0].splitlines()


def test_the_verdicts(report):
    counts = report[1].verdict.value_counts()
    assert set(counts.index) == {"holds", "undecided"}
    assert f"{counts.holds} [hold]" in PAGE
    assert f"leave {counts.undecided} undecided" in PAGE


def test_the_perplexities(runs):
    assert runs.encoding.nunique() == 7
    assert (runs.loss < 0.9 * runs.bigram_loss).all()
    for encoding, own in runs.groupby("encoding"):
        assert_row(encoding, [over_seeds(np.exp(own.loss[own["size"] == size])) for size in SIZES])


def test_the_longer_windows(runs):
    metrics = pd.read_csv(TABLES / "metrics.csv").merge(
        runs[runs["size"] == "330k"], on="run_id", suffixes=("", "_of_run")
    )
    assert metrics.query("metric == 'needle_accuracy'").value.max() == 0
    for encoding, own in metrics.groupby("encoding"):
        far = own[own.protocol.str.contains("long_context")]
        cells = [np.exp(far.value[far.eval_len == length]) for length in (128, 512)]
        cells.append(own.query("metric == 'needle_loss' and eval_len == 512").value)
        assert_row(encoding, map(over_seeds, cells))


def test_the_outcome_of_the_forecast(runs):
    pairs = pd.read_csv(TABLES / "before-330k/forecast.csv")
    loss = runs[runs["size"] == "330k"].groupby("encoding").loss.mean()
    gap = pairs.a.map(loss) - pairs.b.map(loss)
    sure = (pairs.chance - 0.5).abs() >= 0.4
    right = sure & ((pairs.chance > 0.5) == (gap < 0))
    within = gap.between(pairs.gap_low, pairs.gap_high)
    assert f"sure of {sure.sum()} pairs and right about {right.sum()}," in PAGE
    assert f"and {within.sum()} of the {len(pairs)} gaps" in PAGE


def test_no_setting_by_hand_lets_a_loser_win(runs):
    tuned = runs[runs.seed == 1].set_index(["encoding", "size"]).loss
    tried = pd.read_csv(TABLES / "by-hand.csv")
    tried["encoding"] = tried.encoding.str.partition("-")[0]
    best = tried.groupby(["encoding", "size"]).loss.min()
    for encoding in runs.encoding.unique():
        assert_row(
            encoding, [f"{loss[encoding, size]:.3f}" for size in ENDS for loss in (tuned, best)]
        )
    for size in ENDS:
        order = tuned[:, size].sort_values()
        for winner, loser in itertools.combinations(order.index, 2):
            assert order[winner] < best[loser, size]
    assert f"its tuned run was {(tuned - best).max():.3f} nats" in PAGE
