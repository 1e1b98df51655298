#!/usr/bin/env python
"""Measures the default tuning against a fine grid over the rate and each main setting.

usage: python benchmarks/tuning.py TEXT OUT [CASES]

The grid has whole steps of the search's own scale, and then half steps around its best. Its lowest
loss is partly luck, so its three best points and the default's choice are all trained on three new
seeds. The regret is the choice's mean loss minus the lowest of those three means. That lowest mean
is partly luck too, so the regret of the grid's own best point is given as a control.
Build posweep and `source scripts/activate` first. All six cases take an hour on two cores, and
CASES takes only the first so many. A second call goes on where the first stopped.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import Any

from against_pytorch import POSWEEP
from scaling import mpirun

Row = dict[str, str]
Settings = dict[str, Any]

# Each encoding's main setting, and the values of the first grid.
GRIDS: dict[str, tuple[str, list[float]]] = {
    "learned": ("scale", [1 / 16, 1 / 4, 1, 4, 16]),
    "sinusoidal": ("scale", [1 / 16, 1 / 4, 1, 4, 16]),
    "alibi": ("min_slope", [1 / 128, 1 / 32, 1 / 8, 1 / 2, 2]),
    "t5": ("gain", [1, 4, 16, 64, 256]),
    "rope": ("base", [10, 100, 1e3, 1e4]),
    "fox": ("init_bias", [-4, -2, 0, 2, 4]),
}
RATES = [0.002, 0.004, 0.008, 0.016]
# Layers, width, heads and length. The search was designed on other shapes.
SHAPES = [(1, 40, 2, 48), (2, 32, 2, 24), (1, 24, 2, 96)]
BATCHES = [576, 288]
# Much shorter runs stay near a bigram model, where seeds differ by 0.1 nats.
TOKENS = 900 * 576


def train(out: Path, base: Settings, **more: Any) -> list[Row]:
    out.parent.mkdir(parents=True, exist_ok=True)
    out.with_suffix(".yaml").write_text(json.dumps(base | more))
    command = [*mpirun(2), str(POSWEEP), "run", str(out.with_suffix(".yaml")), "--out", str(out)]
    without_pages = os.environ | {"POSWEEP_PYTHON": "false"}
    subprocess.run(command, env=without_pages, check=True, capture_output=True)
    with (out / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def variant(name: str, encoding: str, rates: list[float], values: list[float]) -> Settings:
    return {
        "name": name,
        "encoding": {"type": encoding, GRIDS[encoding][0]: values},
        "train": {"lr": rates, "parametrization": "mup"},
    }


def best_points(rows: list[Row], encoding: str) -> list[tuple[float, float]]:
    """Each rate and value that was tried on the tuning seed, best first."""
    tried = [r for r in rows if r["encoding"] == encoding and r["seed"] == "0" and r["loss"]]
    tried.sort(key=lambda row: float(row["loss"]))
    points = [(float(r["lr"]), float(r["tuned_options"].partition("=")[2])) for r in tried]
    return list(dict.fromkeys(points))


def half_steps(value: float, grid: list[float]) -> list[float]:
    if grid[0] < 0:
        return [value + side * (grid[1] - grid[0]) / 2 for side in (-1, 0, 1)]
    return [value * (grid[1] / grid[0]) ** (side / 2) for side in (-1, 0, 1)]


def mean_loss(rows: list[Row], name: str) -> float:
    seeds = [row for row in rows if row["variant"] == name and row["tuning"] == "false"]
    return statistics.fmean(float(row["loss"] or "inf") for row in seeds)


def measure(out: Path, base: Settings) -> list[tuple[float, float]]:
    """For each encoding, the regret of the default and that of the grid's best point."""
    default = train(out / "default", base, encodings=list(GRIDS))
    coarse = [variant(name, name, RATES, values) for name, (_, values) in GRIDS.items()]
    grid = train(out / "coarse", base, variants=coarse, seeds=[1])
    fine = []
    for name, (_, values) in GRIDS.items():
        rate, value = best_points(grid, name)[0]
        fine.append(variant(name, name, half_steps(rate, RATES), half_steps(value, values)))
    grid += train(out / "fine", base, variants=fine, seeds=[1])
    finalists = [
        variant(f"{name}-{place}", name, [rate], [value])
        for name in GRIDS
        for place, (rate, value) in enumerate(best_points(grid, name)[:3])
    ]
    final = train(out / "final", base, variants=finalists)
    regrets = []
    for name in GRIDS:
        best = min(mean_loss(final, f"{name}-{place}") for place in range(3))
        rows = [row for row in default if row["encoding"] == name]
        cost = sum(float(row["flops"]) for row in rows if row["tuning"] == "true")
        regrets.append((mean_loss(default, name) - best, mean_loss(final, f"{name}-0") - best))
        print(
            f"{out.name} {name:10} regret {regrets[-1][0]:+.3f} for"
            f" {cost / float(rows[-1]['flops']):.1f} runs: lr={rows[-1]['lr']}"
            f" {rows[-1]['tuned_options']}",
            flush=True,
        )
    return regrets


def settings(text: Path, shape: tuple[int, ...], batch: int, steps: int) -> Settings:
    layers, width, heads, length = shape
    return {
        "datasets": [{"name": "text", "files": str(text.resolve()), "tokenizer": "byte"}],
        "seq_lens": length,
        "model": {"layers": layers, "width": width, "heads": heads},
        "train": {"steps": steps, "batch_tokens": batch},
        "eval": {"every": steps, "max_tokens": 16384},
        "checkpoint": {"keep": "none"},
    }


def main(text: str, out: str, cases: str = "6") -> None:
    regrets = []
    for shape, batch in list(product(SHAPES, BATCHES))[: int(cases)]:
        name = "-".join(map(str, (*shape, batch)))
        regrets += measure(Path(out) / name, settings(Path(text), shape, batch, TOKENS // batch))
    columns = {
        "The default's regret": [own for own, _ in regrets],
        "The grid's regret": [grid for _, grid in regrets],
        "The default minus the grid": [own - grid for own, grid in regrets],
    }
    for title, values in columns.items():
        print(
            f"{title}: {sum(value <= 0.02 for value in values)} of {len(values)} within 0.02 nats;"
            f" mean {statistics.fmean(values):.3f}, worst {max(values):.3f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
