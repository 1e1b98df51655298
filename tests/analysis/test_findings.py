"""What the README and docs/findings.md say of the headline sweep follows from its stored tables."""

import math
import statistics
from collections import Counter, defaultdict

import pytest

from tests import program
from tests.analysis.synthetic import read

TABLES = program.ROOT / "docs/findings"
PAGE = program.ROOT / "docs/findings.md"
SIZES = ["25k", "100k", "300k"]
BUDGETS = ["1000 steps", "3000 steps", "8000 steps"]
HEADLINE = {"dataset": "pile-sample", "recipe": "gpt2", "size": "300k", "budget": BUDGETS[-1]}


def report(out, *options):
    answer = program.run("report", TABLES, "--out", out, *options).stdout
    return answer, read(out / "verdicts.csv")


@pytest.fixture(scope="module")
def own_length(tmp_path_factory):
    return report(tmp_path_factory.mktemp("findings"))


def rows_of(verdicts, axis, first, **fixed):
    wanted = HEADLINE | fixed | {axis: "", "axis": axis, "from": first}
    return [row for row in verdicts if wanted.items() <= row.items()]


def assert_on_page(rows):
    page = PAGE.read_text()
    assert [row for row in rows if row not in page] == []


def test_the_readme_quotes_the_reports_answer(own_length):
    lines = (program.ROOT / "README.md").read_text().splitlines()
    quoted = [line.removeprefix("> ").rstrip("\\") for line in lines if line.startswith("> ")]
    assert quoted == own_length[0].partition("\n\n")[0].splitlines()


def test_the_perplexities():
    columns = [({"size": size}, "32") for size in SIZES]
    columns += [({"size": "25k", "recipe": "modern"}, "32")]
    columns += [({"size": "25k", "dataset": "wikitext-2"}, "32"), ({}, "128")]
    loss = {(row["run_id"], row["eval_len"]): row["value"] for row in read(TABLES / "metrics.csv")}
    runs = defaultdict(list)
    for row in read(TABLES / "results.csv"):
        if row["status"] == "done" and row["tuning"] == "false":
            runs[row["encoding"]].append(row)

    def cell(encoding, levels, length):
        seeds = [
            math.exp(float(loss[run["run_id"], length]))
            for run in runs[encoding]
            if (HEADLINE | levels).items() <= run.items()
        ]
        if math.isnan(seeds[0]):
            return "n/a"
        return f"{statistics.fmean(seeds):.2f} ± {statistics.stdev(seeds):.2f}"

    assert len(runs) == 6
    assert_on_page(
        f"| `{name}` | {' | '.join(cell(name, *column) for column in columns)} |" for name in runs
    )


def test_the_counts_of_verdicts(own_length, tmp_path):
    verdicts = own_length[1]
    comparisons = {
        "Size, 25k to 300k": rows_of(verdicts, "size", "25k"),
        "Training, 1,000 to 8,000 steps, at 25k": rows_of(
            verdicts, "budget", BUDGETS[0], size="25k"
        ),
        "The same at 300k": rows_of(verdicts, "budget", BUDGETS[0]),
        "Recipe, `gpt2` to `modern`, at 25k": rows_of(verdicts, "recipe", "gpt2", size="25k"),
        "Corpus, to WikiText-2, at 25k": rows_of(verdicts, "dataset", "pile-sample", size="25k"),
        "Size, scored at length 128": rows_of(
            report(tmp_path, "--set", "report.eval_len=128")[1], "size", "25k"
        ),
    }
    rows = []
    for name, pairs in comparisons.items():
        counts = Counter(pair["verdict"] for pair in pairs)
        assert len(pairs) == 15
        shown = [counts.pop(verdict, 0) for verdict in ("holds", "reverses", "undecided")]
        rows.append(f"| {name} | {' | '.join(map(str, [*shown, counts.total()]))} |")
    assert_on_page(rows)


def test_the_gap_between_none_and_learned(own_length):
    def gap(size, first, end):
        (pair,) = [
            row
            for row in rows_of(own_length[1], "budget", first, size=size)
            if (row["a"], row["b"]) == ("none", "learned")
        ]
        mean, low, high = (float(pair[f"gap_{end}{part}"]) for part in ("", "_low", "_high"))
        return f"{mean:.2f} [{low:.2f}, {high:.2f}]"

    ends = [(BUDGETS[0], "from"), (BUDGETS[1], "from"), (BUDGETS[1], "to")]
    assert_on_page(f"| {size} | {' | '.join(gap(size, *end) for end in ends)} |" for size in SIZES)
