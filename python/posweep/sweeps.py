"""Sweeps and reports as pandas tables. The program does the work, and this reads its files."""

import csv
import hashlib
import html
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from posweep.program import call

if TYPE_CHECKING:
    from posweep.model import Model

Source = str | os.PathLike[str]
Settings = Mapping[str, Any]

NAMES = ["dataset", "seq_len", "size", "budget", "recipe", "encoding", "seed", "lr", "tuning"]
NAMES += ["variant"]
# A size may be called 1e3, and an encoding NA.
TEXTS = ["run_id", "parent_id", "dataset", "size", "budget", "recipe", "encoding", "subset"]
TEXTS += ["a", "b", "from", "to", "caveats", "reason", "seed_looks", "scored_on", "tuned_options"]
TEXTS += ["variant", "unit"]
ADDED_FILE = "added-metrics.csv"
ADDED_COLUMNS = ["step", "split", "protocol", "metric", "eval_len", "subset", "value"]
ADDED_COLUMNS += ["higher_is_better"]


def read_table(file: Path) -> pd.DataFrame:
    """Only an empty number is missing, and texts lose the apostrophe that guards a formula."""
    header = pd.read_csv(file, nrows=0).columns
    texts = [column for column in header if column in TEXTS]
    table = pd.read_csv(
        file,
        dtype=dict.fromkeys(texts, str),
        keep_default_na=False,
        na_values={column: ["", "nan"] for column in header if column not in texts},
        float_precision="round_trip",
    )
    for column in texts:
        table[column] = table[column].str.replace(r"^'(?='*[=+\-@\t\r])", "", regex=True)
    return table


class Report:
    """A report's folder. As a notebook cell's value, it shows the page."""

    def __init__(self, path: Source, answer: str = "") -> None:
        self.path = Path(path).absolute()
        #: What the program printed, where it has just run.
        self.answer = answer

    @property
    def verdicts(self) -> pd.DataFrame:
        """A row for each pair of encodings in each comparison."""
        return read_table(self.path / "verdicts.csv")

    @property
    def agreement(self) -> pd.DataFrame:
        """A row for each comparison."""
        return read_table(self.path / "agreement.csv")

    @property
    def forecast(self) -> pd.DataFrame:
        """A row for each pair, with the chance that `a` is the better at a size not trained."""
        return read_table(self.path / "forecast.csv")

    @property
    def shortlist(self) -> pd.DataFrame:
        """A row for each rival, with its chance of being best there, and whether to keep it."""
        table = read_table(self.path / "shortlist.csv")
        return table.astype({"keep": "boolean"})

    def __repr__(self) -> str:
        return self.answer or f"<posweep.{type(self).__name__} in {self.path}>"

    def _repr_html_(self) -> str | None:
        page = self.path / "report.html"
        if not page.exists():
            return None
        # In such a frame, a link to "#methods" would load the notebook's own page.
        text = page.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width: 100%; height: 48rem; border: 0; background: white"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(text)}"></iframe>'


class Sweep(Report):
    """A sweep's folder. Its tables carry the runs' names, and are read anew at each use."""

    def __init__(self, path: Source, tuning: bool = False, answer: str = "") -> None:
        super().__init__(path, answer)
        #: Whether the tables have the runs that only chose rates and options, and the seeds that
        #: a challenge replaced.
        self.tuning = tuning
        if not (self.path / "results.csv").exists():
            raise FileNotFoundError(f"{self.path} has no results.csv, so it is no sweep's folder")

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run."""
        table = read_table(self.path / "results.csv")
        counts = table["selected"] & ~table["tuning"]
        return table if self.tuning else table[counts].reset_index(drop=True)

    @property
    def curves(self) -> pd.DataFrame:
        """Training and validation loss by step."""
        return self._named(read_table(self.path / "curves.csv"))

    @property
    def metrics(self) -> pd.DataFrame:
        """Every measurement of the finished runs. Choose the `metric` before you average."""
        table = read_table(self.path / "metrics.csv")
        done = set(self.results.query("status == 'done'")["run_id"])
        # The program copies added scores into that table only when it next writes to this folder.
        files = self.path.glob(f"runs/*/*/*/*/{ADDED_FILE}")
        by_run = {file.parent.name.rpartition("-")[2]: file for file in files}
        parts = [read_table(by_run[run]).assign(run_id=run) for run in sorted(done & by_run.keys())]
        if parts:
            added, key = pd.concat(parts), ["run_id", "metric"]
            replaced = table.set_index(key).index.isin(added.set_index(key).index)
            table = pd.concat([table[~replaced], added], ignore_index=True)
        return self._named(table)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        results = self.results
        names = [name for name in NAMES if name in results]
        own = table.drop(columns=[name for name in names if name in table])
        if "tokens" in own:  # runs with two names have their curve twice
            own = own.drop_duplicates(["run_id", "step", "split"])
        return results[["run_id", *names]].merge(own, on="run_id")

    def folder(self, run_id: str) -> Path:
        """The folder of that run."""
        found = list(self.path.glob(f"runs/*/*/*/*-{run_id}"))
        if not found:
            raise FileNotFoundError(f"{self.path} has no run {run_id}")
        return found[0]

    def settings_of(self, run_id: str) -> Settings:
        """Those with which a finished run was last evaluated."""
        folder = self.folder(run_id)
        # While a run is evaluated again, its config.json is ahead of the tables.
        status = json.loads((folder / "state.json").read_bytes())["status"]
        if status not in ("done", "diverged", "abandoned"):
            raise LookupError(f"run {run_id} is unfinished; `posweep run` goes on with it")
        return dict(json.loads((folder / "config.json").read_bytes())["settings"])

    def load(self, trust_code: bool = False, **names: object) -> "Model":
        """The model of the finished run with these names; by default that of the first seed."""
        from posweep.model import load

        runs = self.results.query("status == 'done'")
        for column, value in names.items():
            runs = runs[runs[column].astype(str) == str(value)]
        runs = runs[runs["seed"] == runs["seed"].min()].drop_duplicates("run_id")
        if len(runs) != 1:
            differ = [name for name in NAMES if name in runs and runs[name].nunique() > 1]
            raise LookupError(
                f"{len(runs)} finished runs have {names}"
                + (f"; choose by {', '.join(differ)}" if differ else "")
            )
        run_id = runs["run_id"].iloc[0]
        self.settings_of(run_id)  # It refuses a run whose encoding may not be the table's.
        return load(self.folder(run_id), trust_code=trust_code)

    def add_metrics(
        self,
        run_id: str,
        values: Mapping[str, float],
        protocol: str = "",
        higher_is_better: bool | Mapping[str, bool | None] | None = None,
    ) -> None:
        """Stores scores of your own with a finished run. `report(metric=NAME)` then ranks by one.

        Runs are compared only where their `protocol` is the same. `higher_is_better` is one
        direction for all of them, or one for each name.
        """
        folder, length = self.folder(run_id), self.settings_of(run_id)["seq_len"]
        step = json.loads((folder / "state.json").read_bytes())["step"]
        if taken := set(read_table(folder / "metrics.csv")["metric"]).intersection(values):
            raise ValueError(f"posweep measures {taken.pop()} itself; choose another name")
        if not isinstance(higher_is_better, Mapping):
            higher_is_better = dict.fromkeys(values, higher_is_better)
        rows, path = {}, folder / ADDED_FILE
        if path.exists():
            with path.open(encoding="utf-8", newline="") as file:
                for row in csv.DictReader(file):
                    rows[row["metric"]] = [row.get(column) for column in ADDED_COLUMNS]
        for name, value in values.items():
            direction = {True: "true", False: "false", None: ""}[higher_is_better.get(name)]
            rows[name] = [step, "test", protocol, name, length, "", repr(float(value)), direction]
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", newline="", dir=folder, delete=False
        ) as pending:
            csv.writer(pending, lineterminator="\n").writerows([ADDED_COLUMNS, *rows.values()])
            pending.flush()
            os.fsync(pending.fileno())
        Path(pending.name).chmod((folder / "metrics.csv").stat().st_mode)
        Path(pending.name).replace(path)


def as_json(value: object) -> str:
    def plain(other: Any) -> object:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if isinstance(other, Mapping):
            return dict(other)
        return other.tolist() if hasattr(other, "tolist") else list(other)

    return json.dumps(value, default=plain, ensure_ascii=False, indent=1)


@contextmanager
def sweep_arguments(
    sweep: Source | Settings, out: Source | None, changes: Settings | None, only: str | None
) -> Iterator[list[str]]:
    words = [f"--set={key}={as_json(value)}" for key, value in (changes or {}).items()]
    words += [f"--out={os.fspath(out)}"] if out else []
    words += [f"--only={only}"] if only else []
    if not isinstance(sweep, Mapping):
        yield [*words, str(Path(sweep).absolute())]
        return
    with tempfile.TemporaryDirectory() as folder:  # as a sweep's folder keeps its own file
        context = {"format": 1, "base": Path.cwd(), "default_name": "sweep", "set": []}
        Path(folder, "sweep-context.json").write_text(as_json(context), "utf-8")
        Path(folder, "sweep.yaml").write_text(as_json(sweep) + "\n", "utf-8")
        yield [*words, f"{folder}/sweep.yaml"]


def run(
    sweep: Source | Settings,
    out: Source | None = None,
    *,
    set: Settings | None = None,
    only: str | None = None,
    retune: bool = False,
    threads: int | None = None,
    launcher: Sequence[str] = (),
    quiet: bool = False,
) -> Sweep:
    """Trains what is unfinished of a sweep file, or of a dict with the same keys.

    `set` overrides dotted keys, as `--set` does. `launcher` is such as ["mpirun", "-n", "4"]. An
    interrupt saves and stops, and the same call goes on from there.
    """
    with sweep_arguments(sweep, out, set, only) as words:
        if out is None:
            out = re.findall(r"^\d+ runs: .*?, in (.*)$", call(["plan", *words], True), re.M)[0]
        more = [f"--threads={threads}"] if threads else []
        more += ["--retune"] * retune
        return Sweep(out, answer=call(["run", *more, *words], quiet, launcher))


def plan(
    sweep: Source | Settings,
    out: Source | None = None,
    *,
    set: Settings | None = None,
    only: str | None = None,
) -> pd.DataFrame:
    """Checks a sweep, and lists its runs and costs. Those not `certain` depend on results."""
    with sweep_arguments(sweep, out, set, only) as words:
        return pd.DataFrame(map(json.loads, call(["plan", "--json", *words]).splitlines()))


def open(path: Source, tuning: bool = False) -> Sweep:
    """Reads a sweep's folder as it is. `report` brings the tables of a running one up to date."""
    return Sweep(path, tuning)


def report(
    source: Source | Sweep | pd.DataFrame,
    out: Source | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    where: Settings | None = None,
    paired: bool = False,
    **options: object,
) -> Report:
    """Gives verdicts for a sweep, a CSV file or a table.

    `options` are the keys of a sweep file's `report`, such as metric, eval_len and margin. With
    any of them, a sweep's own report stays, and by default this one goes to reports/ in its
    folder. `columns` maps our names to a table's own.
    """
    words = [f"--set=report.{key}={as_json(value)}" for key, value in options.items()]
    words += [f"--column={ours}={theirs}" for ours, theirs in (columns or {}).items()]
    words += [f"--where={column}={value}" for column, value in (where or {}).items()]
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(source, pd.DataFrame):
            path, out = Path(scratch, "table.csv"), out or "table-report"
            source.to_csv(path, index=False)
        else:
            path = source.path if isinstance(source, Sweep) else Path(source).absolute()
        if out is None and not path.is_dir():
            out = path.with_name(f"{path.stem}-report")
        elif out is None:
            name = hashlib.sha256(repr(words).encode()).hexdigest()[:8]
            out = path / "reports" / name if words else path
        words += ["--paired"] * paired + [f"--out={os.fspath(out)}", str(path)]
        answer = call(["report", *words])
    return Sweep(path, answer=answer) if Path(out).absolute() == path else Report(out, answer)
