"""Sends a sweep's runs to Weights & Biases: `posweep wandb` gives DIR PROJECT ENTITY MODE."""

import csv
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

try:
    import wandb
except ImportError:
    sys.exit(f"{sys.executable} lacks the package wandb; install it, or set POSWEEP_PYTHON")

Row = dict[str, str]

NAMES = ["dataset", "seq_len", "size", "budget", "recipe", "encoding", "seed", "lr", "tuning"]
NAMES += ["variant"]


def rows(file: Path) -> Iterator[Row]:
    """Without the apostrophe that guards a cell from spreadsheets."""
    guarded = tuple(f"'{sign}" for sign in "=+-@")
    with file.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines):
            yield {key: cell[cell.startswith(guarded) :] for key, cell in row.items()}


def send(folder: Path, result: Row, points: Iterable[Row], options: dict[str, Any]) -> bool:
    """False if an earlier call has written the same for `wandb sync`."""
    run_id, record = result["run_id"], json.dumps([result, options])
    marks = folder.glob(f"wandb/offline-*-{run_id}/posweep.json")
    if options["mode"] == "offline" and any(mark.read_text() == record for mark in marks):
        return False
    stored = json.loads((folder / result["folder"] / "config.json").read_bytes())
    names = {key: result[key] for key in NAMES if result.get(key)}
    counts = (result["tuning"], result["selected"]) == ("false", "true")
    # The id is ours, so sending again adds only the runs that have finished since.
    with wandb.init(
        **options,
        id=run_id,
        resume="allow",
        name=Path(result["folder"]).name,
        job_type="train" if counts else "tuning",
        config=stored["settings"] | {"names": names, "data": stored["dataset"]},
        dir=folder,
        settings=wandb.Settings(
            quiet=True, console="off", x_disable_stats=True, x_disable_meta=True
        ),
    ) as run:
        unsent, mark = run.step, Path(run.dir).with_name("posweep.json")
        for point in points:
            values = {f"loss/{point['split']}": float(point["loss"])}
            if int(point["step"]) >= unsent:
                run.log(values | {"tokens": int(point["tokens"])}, step=int(point["step"]))
        numbers = ["loss", "perplexity", "params", "tokens", "flops", "seconds"]
        run.summary.update({key: float(result[key]) for key in numbers if result[key]})
        run.summary["status"] = result["status"]
    mark.write_text(record)
    return True


def main() -> None:
    folder, project, entity, mode = Path(sys.argv[1]), *sys.argv[2:]
    name = json.loads((folder / "report.json").read_bytes())["name"]
    # W&B refuses these characters in a project's name, and more than 128 of any.
    project = project or re.sub(r"[/\\#?%:]", "-", name)[:128]
    options = {"project": project, "entity": entity or None, "mode": mode or None, "group": name}
    results = {row["run_id"]: row for row in rows(folder / "results.csv")}
    sent, failures = 0, []
    for run_id, points in itertools.groupby(rows(folder / "curves.csv"), lambda p: p["run_id"]):
        result = results.pop(run_id, None)
        if result is None or result["status"] not in ("done", "diverged", "abandoned"):
            continue
        try:
            sent += send(folder, result, points, options)
        except (wandb.errors.UsageError, wandb.errors.AuthenticationError) as error:
            sys.exit(f"wandb: {error}")  # Every other run would meet the same.
        except (wandb.Error, OSError, ValueError) as error:
            failures.append(f"run {run_id}: {error}")
    print(f"gave {sent} finished runs to wandb")
    if failures:
        advice = "these runs were not sent (one that was deleted in W&B needs another --project):"
        sys.exit("\n".join([advice, *failures]))


if __name__ == "__main__":
    main()
