"""`posweep report` as users run it, with SciPy as the reference for its statistics."""

import json
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from tests import program
from tests.analysis.synthetic import read, write, write_sweep

ENCODINGS = ["rope", "alibi", "learned", "none"]
FIGURES = {
    "forecast",
    "pairs",
    "ranks",
    "scaling",
    "gap_by_size",
    "gap_by_seq_len",
    "perplexity_by_tokens",
    "perplexity_by_compute",
    "perplexity_by_eval_len",
    "loss_by_position",
    "probe_error",
    "probe_error_untrained",
    "prefix_shuffle",
    "exact_match",
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.ids, self.texts = [], [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for key, value in attrs if key.endswith(("href", "src"))]
        self.ids += [value for key, value in attrs if key == "id"]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def sweep(posweep, tmp_path_factory):
    folder = write_sweep(tmp_path_factory.mktemp("sweep"), ENCODINGS, lengths=(64, 128))
    return folder, posweep("report", folder).stdout


def test_the_answer_stands_above_the_table(sweep):
    folder, text = sweep
    lines = text.partition("\n\n")[0].splitlines()
    assert lines[:2] == [
        "The winner may not hold: rope comes first at size 1m, and alibi at 64m, but that is "
        "unconfirmed.",
        "Does the whole ranking hold? Perhaps not, but that is unconfirmed: of 6 pairs, 4 hold and "
        "2 reverse.",
    ]
    assert len(lines) <= 8
    assert max(map(len, lines)) <= 120
    assert text.splitlines()[-1].startswith("none")
    words = [text for text in Page(folder / "report.html").texts if text.strip()]
    assert words[3 : 3 + len(lines)] == lines  # after the title, the style sheet and the heading
    assert "Validation minus training loss at 64m is 0.0500 nats." in words


def test_the_page_is_self_contained(sweep):
    page = Page(sweep[0] / "report.html")
    assert page.tags.count("svg") == len(FIGURES)
    assert set(page.links) <= {f"#{name}" for name in page.ids}
    assert len(set(page.ids)) == len(page.ids)
    assert not {"script", "link", "img", "i"} & set(page.tags)
    assert {"Wikipedia (en)", "Cost", "Methods", 'It said,\n"rope" <i>twice'} <= set(page.texts)


def test_measures_that_only_another_dataset_has_are_shown(posweep, tmp_path):
    folder = write_sweep(tmp_path, ENCODINGS, datasets=("first", "second"))
    second = {run["run_id"] for run in read(folder / "results.csv") if run["dataset"] == "second"}
    rows = read(folder / "metrics.csv")
    write(folder / "metrics.csv", [row for row in rows if row["run_id"] in second])
    posweep("report", folder)
    assert "Wikipedia (en)" in Page(folder / "report.html").texts
    assert (folder / "figures" / "exact_match.svg").exists()


def test_each_figure_can_be_redrawn_from_its_script_and_data(sweep, tmp_path):
    figures = sweep[0] / "figures"
    assert {path.stem for path in figures.glob("*.svg")} == FIGURES
    assert all((figures / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in FIGURES)
    for name in ("draw.py", "ranks.json", "ranks.csv"):
        shutil.copy(figures / name, tmp_path)
    done = subprocess.run(
        [sys.executable, "draw.py", "ranks.json"], cwd=tmp_path, check=True, capture_output=True
    )
    assert done.stderr == b""

    def marks(folder):
        nodes = ElementTree.parse(folder / "ranks.svg").iter()
        found = ((n.get("d"), n.get("transform"), (n.text or "").strip()) for n in nodes)
        return [mark for mark in found if any(mark)]

    assert marks(tmp_path) == marks(figures)


def test_figures_plot_the_tables_values(sweep):
    folder = sweep[0]
    cell = ("128", "64m", "alibi")
    runs = read(folder / "results.csv")
    losses = [float(r["loss"]) for r in runs if (r["seq_len"], r["size"], r["encoding"]) == cell]

    def points(figure):
        rows = read(folder / "figures" / f"{figure}.csv")
        rows = [row for row in rows if row["name"] == "alibi" and row["panel"] in ("", "size 64m")]
        return [[float(row[key]) for key in ("x", "y", "high")] for row in rows]

    end = [np.exp(np.mean(losses)), np.exp(np.mean(losses) + np.std(losses, ddof=1))]
    assert points("perplexity_by_tokens")[-1] == pytest.approx([20 * 64e6, *end])
    assert points("perplexity_by_compute")[-1] == pytest.approx([120 * 64e6**2, *end])
    assert len(points("perplexity_by_eval_len")) == 1  # it does not apply past its length


def test_the_gap_figure_has_the_verdicts_intervals(sweep):
    folder = sweep[0]
    verdicts = read(folder / "verdicts.csv")
    pairs = [row for row in verdicts if (row["role"], row["a"]) == ("headline", "rope")]
    points = read(folder / "figures" / "gap_by_size.csv")
    assert len(pairs) == 3
    for pair in pairs:
        point = [row for row in points if row["name"] == pair["b"]][-1]
        drawn = [-float(point[key]) for key in ("y", "high", "low")]  # of b minus a
        tested = [float(pair[key]) for key in ("gap_to", "gap_to_low", "gap_to_high")]
        assert drawn == pytest.approx(tested)


def test_extreme_losses_are_still_drawn(posweep, tmp_path):
    folder = write_sweep(tmp_path, ["a", "b"], {"1m": 1e6, "4m": 4e6}, seeds=2)
    rows = read(folder / "metrics.csv")
    for row in rows:
        if row["metric"] == "loss":
            row["value"] = {"256": 400, "512": 705, "1024": 900}.get(row["eval_len"], row["value"])
    write(folder / "metrics.csv", rows)
    assert "warning" not in posweep("report", folder).stderr
    assert (folder / "figures" / "perplexity_by_eval_len.svg").exists()


def test_lengths_are_also_compared_at_a_common_window(sweep):
    for row in read(sweep[0] / "verdicts.csv"):
        if row["axis"] != "seq_len":
            assert row["common_verdict"] == ""
            continue
        shift = 0.1 * (ENCODINGS.index(row["a"]) - ENCODINGS.index(row["b"]))
        assert row["common_gap_from"] == row["gap_from"]
        assert float(row["common_gap_to"]) == pytest.approx(float(row["gap_to"]) + shift)


@pytest.mark.parametrize("paired", [True, False])
def test_statistics_agree_with_scipy(posweep, tmp_path, paired):
    rng = random.Random(2)
    losses = {
        (name, size): [3 + 0.01 * index + rng.gauss(0, 0.004 * (1 + index)) for _ in range(5)]
        for index, name in enumerate("abcde")
        for size in ("125M", "1.3B")
    }
    rows = [
        {"PE": name, "size": size, "seed": seed, "loss": loss, "split": split}
        for (name, size), values in losses.items()
        for seed, loss in enumerate(values)
        for split in ("dev", "test")
    ]
    write(tmp_path / "theirs.csv", rows)
    options = ["--column", "encoding=PE", "--where", "split=dev", *["--paired"] * paired]
    posweep("report", tmp_path / "theirs.csv", *options)

    verdicts = read(tmp_path / "theirs-report" / "verdicts.csv")
    samples = [(losses[row["a"], "1.3B"], losses[row["b"], "1.3B"]) for row in verdicts]
    tests = [
        stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
        for a, b in samples
    ]
    found, own = np.array(
        [[float(row["p_clear_to"]) for row in verdicts], [test.pvalue for test in tests]]
    )
    assert all(found >= own * (1 - 1e-9))
    if paired:
        small, large = (
            np.array(
                [np.subtract(losses[row["a"], size], losses[row["b"], size]) for row in verdicts]
            )
            for size in ("125M", "1.3B")
        )
        there, here = small.std(1, ddof=1), large.std(1, ddof=1)
        pooled = np.hypot(here, there * stats.gmean(here / there)) / 2**0.5
        t = abs(large.mean(1)) * 5**0.5 / np.maximum(pooled, np.median(here))
        undecided = np.array([row["verdict"] == "undecided" for row in verdicts])
        # Five rivals earn three quarters of the other size's four degrees of freedom.
        corrected = 2 * stats.t.sf(t, 7) * undecided.sum() * 0.05 / 0.04
        assert found[undecided] == pytest.approx(corrected.clip(own, 1)[undecided])
    for row, test in zip(verdicts, tests, strict=True):
        bounds = float(row["gap_to_low"]), float(row["gap_to_high"])
        assert bounds == pytest.approx(tuple(test.confidence_interval()))
    means = [[np.mean(losses[name, size]) for name in "abcde"] for size in ("125M", "1.3B")]
    (agreement,) = read(tmp_path / "theirs-report" / "agreement.csv")
    assert float(agreement["kendall_tau"]) == pytest.approx(stats.kendalltau(*means).statistic)


def test_names_stay_text(posweep, tmp_path):
    names = ["<b>a</b>&#x41;", "=1+1", "'it's `pwd`", 'q"; #@x\\', "[5%_$^{}]", "Größe, 日本"]
    names += ["]]> -->", "_$x^2$", 'a id="b" url(#c)', "{{ name }} << x >>"]
    sizes = {"5%d <s>": 1e6, "`pwd` & 'x'": 4e6}
    folder = write_sweep(tmp_path / "it's $HOME", [*names, "no\ufffe"], sizes)
    names.append("no\ufffd")  # XML has no U+FFFE
    assert "warning" not in posweep("report", folder).stderr

    page = Page(folder / "report.html")
    assert set(names) <= set(page.texts)
    assert "s" not in page.tags
    drawn = ElementTree.parse(folder / "figures" / "ranks.svg").getroot().itertext()
    assert {*names, *sizes} <= {text.replace("\u2060", "").strip() for text in drawn}
    assert "'=1+1" in {row["a"] for row in read(folder / "verdicts.csv")}
    latex = (folder / "figures" / "perplexity.tex").read_text(encoding="utf-8")
    assert r"{[}5\%\_\$\textasciicircum{}\{\}{]} & " in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_tables_compile(posweep, tmp_path):
    names = ["[5%_$^{}]", 'q"; #@x\\', "<b>&~|*", "Größe"]
    folder = write_sweep(tmp_path, names, lengths=(64, 128))
    posweep("report", folder)
    tables = sorted(path.stem for path in folder.glob("figures/*.tex"))
    assert tables == ["extrapolation", "gaps", "perplexity", "verdicts"]
    body = "".join(rf"\input{{figures/{table}}}" for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "paper.tex").write_text(start + body + r"\end{document}")
    done = subprocess.run(
        ["pdflatex", "-interaction=batchmode", "paper"],
        cwd=folder,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, (folder / "paper.log").read_text("latin-1")


def test_accuracies_of_kazemnejads_runs(posweep, real_data, tmp_path):
    first, last = "s2s_copy/rsc_tr20_ts40", "s2s_copy/cmc_tr20_ts40"
    options = "--metric", "test_accuracy", "--out", tmp_path, "--set"
    headline = f"report.headline={{axis: dataset, from: {first}, to: {last}}}"
    table = real_data / "results/kazemnejad_runs.csv"
    posweep("report", table, *options, headline, env={"POSWEEP_PYTHON": "false"})
    rows = read(tmp_path / "verdicts.csv")
    (pair,) = (
        row for row in rows if row["role"] == "headline" and row["a"] + row["b"][:2] == "nonet5"
    )
    assert float(pair["gap_from"]) == pytest.approx(0.986 - 0.771, abs=1e-3)
    assert float(pair["gap_to"]) == pytest.approx(0.305 - 0.420, abs=1e-3)
    assert (pair["metric"], pair["margin"]) == ("test_accuracy", "0.01")
    floor = [row for row in rows if row["from"] == "pcfg/productivity"]
    assert {row["verdict"] for row in floor} == {"undecided"}


@pytest.mark.parametrize("python", ["false", "/absent/python"])
def test_without_python_the_numbers_appear_and_nothing_stale_stays(
    posweep, sweep, tmp_path, python
):
    folder = shutil.copytree(sweep[0], tmp_path / "copy")
    (folder / "verdicts.csv").unlink()
    done = posweep("report", folder, env={"POSWEEP_PYTHON": python})
    assert done.stdout == sweep[1]
    (message,) = done.stderr.splitlines()
    assert "set POSWEEP_PYTHON to a Python with matplotlib and Jinja2" in message
    assert read(folder / "verdicts.csv") == read(sweep[0] / "verdicts.csv")
    findings = json.loads((folder / "findings.json").read_bytes())
    assert done.stdout.startswith("\n".join(findings["answer"]["summary"]))
    assert {path.name for path in folder.glob("figures/*")} == {f"{name}.csv" for name in FIGURES}
    assert not (folder / "report.html").exists()


def test_rendering_imports_neither_torch_nor_pandas():
    code = "import sys, posweep.rendering.__main__; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=program.ROOT / "python",
        check=True,
        capture_output=True,
        text=True,
    )
    modules = set(done.stdout.split())
    assert "matplotlib" in modules
    assert not {"torch", "pandas"} & modules


def test_jobs_that_report_at_once_leave_one_whole_report(posweep, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("encoding,size,loss\na,1m,3\nb,1m,4\na,2m,2\nb,2m,3\n")

    def files(out):
        paths = [path for path in out.rglob("*") if path.is_file()]
        return {path.relative_to(out): path.read_bytes() for path in paths}

    outs = [tmp_path / "alone", tmp_path / "shared", tmp_path / "shared"]
    with ThreadPoolExecutor() as jobs:
        list(jobs.map(lambda out: posweep("report", table, "--out", out), outs))
    assert (tmp_path / "alone" / "report.html").exists()
    assert files(tmp_path / "shared") == files(tmp_path / "alone")


def test_a_folder_of_sweeps_is_answered_with_their_names(posweep, tmp_path):
    for name in ("second", "first", "other"):
        (tmp_path / "results" / name).mkdir(parents=True)
    for name in ("second", "first"):
        (tmp_path / "results" / name / "results.csv").touch()
    result = posweep("report", "results", cwd=tmp_path, check=False)
    assert result.returncode == 2
    assert result.stderr.endswith("folders in it: results/first, results/second\n")


def test_set_takes_yaml_as_for_a_sweep(posweep, sweep, tmp_path):
    options = "report", sweep[0], "--out", tmp_path, "--set", "report.headline={to: 4m}"
    answer = posweep(*options, env={"POSWEEP_PYTHON": "false"}).stdout
    assert answer.startswith("The winner holds: rope is clearly best at both size 1m and 4m.")
    assert "takes --set report.KEY" in posweep(*options, "--set", "train.lr=1", check=False).stderr


def test_bad_input_writes_nothing(posweep, sweep, tmp_path):
    out = tmp_path / "out"
    done = posweep("report", sweep[0], "--out", out, "--set", "report.baseline=rop", check=False)
    assert done.returncode == 2
    assert "did you mean 'rope'" in done.stderr
    assert not out.exists()
