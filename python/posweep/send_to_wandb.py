"""Sends a sweep's runs to Weights & Biases: `posweep wandb` gives DIR PROJECT ENTITY MODE."""

import csv
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

try:
    import wandb
except ImportError:
    sys.exit(f"{sys.executable} lacks the package wandb; install it, or set POSWEEP_PYTHON")

NAMES = ["dataset", "seq_len", "size", "budget", "recipe", "encoding", "seed", "lr", "tuning"]


def rows(file: Path) -> Iterator[dict[str, str]]:
    """Without the apostrophe that guards a cell from spreadsheets."""
    guarded = tuple(f"'{sign}" for sign in "=+-@")
    with file.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines):
            yield {key: cell[cell.startswith(guarded) :] for key, cell in row.items()}


def main() -> None:
    folder, project, entity, mode = Path(sys.argv[1]), *sys.argv[2:]
    name = json.loads((folder / "report.json").read_bytes())["name"]
    results = {row["run_id"]: row for row in rows(folder / "results.csv")}
    sent = 0
    for run_id, points in itertools.groupby(rows(folder / "curves.csv"), lambda p: p["run_id"]):
        result = results.pop(run_id, None)
        if result is None or result["status"] not in ("done", "diverged"):
            continue
        stored = json.loads((folder / result["folder"] / "config.json").read_bytes())
        names = {key: result[key] for key in NAMES if result[key]}
        # The id is ours, so sending again adds only the runs that have finished since.
        with wandb.init(
            project=project or name,
            entity=entity or None,
            mode=mode or None,
            id=run_id,
            resume="allow",
            name=Path(result["folder"]).name,
            group=name,
            job_type="tuning" if result["tuning"] == "true" else "train",
            config=stored["settings"] | {"names": names, "data": stored["dataset"]},
            dir=folder,
            settings=wandb.Settings(
                quiet=True, console="off", x_disable_stats=True, x_disable_meta=True
            ),
        ) as run:
            unsent = run.step
            for point in points:
                values = {f"loss/{point['split']}": float(point["loss"])}
                if int(point["step"]) >= unsent:
                    run.log(values | {"tokens": int(point["tokens"])}, step=int(point["step"]))
            numbers = ["loss", "perplexity", "params", "tokens", "flops", "seconds"]
            run.summary.update({key: float(result[key]) for key in numbers if result[key]})
            run.summary["status"] = result["status"]
        sent += 1
    print(f"gave {sent} finished runs to wandb")


if __name__ == "__main__":
    main()
