"""The forecast as users get it, against a second implementation and against what happened."""

import json
import re
import runpy
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests import program
from tests.analysis.synthetic import write_sweep

MODEL = runpy.run_path(str(program.ROOT / "benchmarks/forecast.py"))


def random_ladder(seed):
    rng = np.random.default_rng(seed)
    rivals, count = rng.integers(2, 9), rng.integers(2, 7)
    sizes = 1e6 * np.cumprod(rng.integers(2, 6, count))
    walks = rng.normal(0, 0.01, (rivals, count)).cumsum(axis=1)
    return sizes, 3 - 0.05 * np.log(sizes) + rng.normal(0, 0.03, (rivals, 1)) + walks


def table_of(sizes, scores, metric="loss"):
    rows = [
        {"encoding": f"e{rival}", "size": int(size), metric: scores[rival, column]}
        for rival in range(len(scores))
        for column, size in enumerate(sizes)
    ]
    return pd.DataFrame(rows)


@pytest.fixture
def forecast(posweep, tmp_path):
    def run(table, *options):
        table.to_csv(tmp_path / "table.csv", index=False)
        posweep("report", tmp_path / "table.csv", *options, env={"POSWEEP_PYTHON": "false"})
        pairs = pd.read_csv(tmp_path / "table-report/forecast.csv")
        rivals = pd.read_csv(tmp_path / "table-report/shortlist.csv")
        return pairs, rivals.sort_values("variant", ignore_index=True)

    return run


@pytest.mark.parametrize("seed", range(8))
def test_the_program_computes_the_model_that_was_back_tested(forecast, seed):
    sizes, scores = random_ladder(seed)
    target = sizes[-1] * [10, 1.5, 30][seed % 3]
    options = ["--forecast", f"{target:.0f}"] if seed % 3 else []
    pairs, rivals = forecast(table_of(sizes, scores), *options)

    cut = MODEL["summarise"](sizes, scores, target)
    a, b = np.triu_indices(len(scores), 1)
    gaps = MODEL["gaps"](
        cut._replace(last=cut.last[a] - cut.last[b], drift=cut.drift[a] - cut.drift[b])
    )
    assert set(pairs.target) == {target}
    assert pairs.chance.to_numpy() == pytest.approx(gaps.cdf(0))
    for column, share in ("gap_low", 0.05), ("gap", 0.5), ("gap_high", 0.95):
        assert pairs[column].to_numpy() == pytest.approx(gaps.ppf(share))
    assert rivals.chance_best.sum() == pytest.approx(1)
    drawn = MODEL["chances_of_best"](cut, draws=400_000)
    assert rivals.chance_best.to_numpy() == pytest.approx(drawn, abs=0.005)
    kept = rivals.chance_best[rivals.keep]
    assert kept.sum() >= 0.9 > kept.sum() - kept.min()


def test_units_row_order_and_direction_change_nothing(forecast):
    sizes, scores = random_ladder(3)
    pairs, rivals = forecast(table_of(sizes, scores))
    turned = table_of(sizes * 1000, 100 - 7 * scores, "accuracy").sample(frac=1, random_state=1)
    other_pairs, other_rivals = forecast(turned)
    assert other_pairs.chance.to_numpy() == pytest.approx(pairs.chance)
    assert other_pairs.gap_low.to_numpy() == pytest.approx(-7 * pairs.gap_high)
    assert other_rivals.chance_best.to_numpy() == pytest.approx(rivals.chance_best)
    assert list(other_rivals.keep) == list(rivals.keep)


@pytest.mark.long
def test_the_back_test_reaches_its_targets(real_data):
    table, fitted = MODEL["back_test"](real_data)
    overall = table.loc["all"]
    assert overall.ratio <= 0.87
    assert overall.sure >= 0.45
    assert overall.right >= 0.94
    assert overall["winner kept"] >= 0.9
    assert fitted == pytest.approx(MODEL["SHIPPED"], rel=0.1)


def test_a_published_ladder_cut_at_its_fifth_size(forecast, real_data):
    table = pd.read_csv(real_data / "ladders/loss_to_loss.csv")
    _, rivals = forecast(table[table.parameters < 2e8], "--forecast", "3.31b")
    largest = table[table["size"] == "3.31B"]
    winners = largest.loc[largest.groupby("dataset").loss.idxmin()]
    kept = rivals[rivals.keep]
    assert set(winners.dataset + winners.encoding) <= set(kept.dataset + kept.variant)
    assert len(kept) <= len(rivals) / 2


# The page runs no script, so another page opens it in a frame and measures it.
MEASURE = """<iframe src="report.html" style="width: {width}px; height: 800px; border: 0"
onload="const page = this.contentDocument, root = page.documentElement;
page.querySelectorAll('details').forEach(details => details.open = true);
const bottom = selector => page.querySelector(selector).getBoundingClientRect().bottom;
document.title = JSON.stringify(
  [root.scrollWidth - root.clientWidth, bottom('.lead'), bottom('.first svg')])"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser_the_answer_is_on_the_first_screen_and_nothing_overflows(posweep, tmp_path):
    names = ["rope", "alibi", "learned", "none", "a_name_without_any_space_" * 3]
    folder = write_sweep(tmp_path / "sweep", names, lengths=(64, 128))
    posweep("report", folder)
    for width in (1200, 400):
        (folder / "measure.html").write_text(MEASURE.format(width=width))
        browser = ["chromium", "--headless", "--no-sandbox", "--allow-file-access-from-files"]
        browser += ["--disable-background-networking", f"--user-data-dir={tmp_path / 'profile'}"]
        done = subprocess.run(
            [*browser, "--dump-dom", (folder / "measure.html").as_uri()],
            check=True,
            capture_output=True,
            text=True,
        )
        overflow, *bottoms = json.loads(re.search("<title>(.*)</title>", done.stdout)[1])
        assert overflow == 0
        assert max(bottoms) < 800
