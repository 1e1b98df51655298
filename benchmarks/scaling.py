#!/usr/bin/env python
"""Measures posweep against itself: a bias, a window, a second rank, and a long sweep.

Whatever is compared takes turns, and a figure is the median of the rounds' ratios.
Build posweep and `source scripts/activate` first.
"""

import csv
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from against_pytorch import POSWEEP, THREADS, Reply, environment, hardware
from shapes import SHAPES, Shape

ROUNDS = 9


def mpirun(ranks: int) -> list[str]:
    return ["mpirun", "--allow-run-as-root", "-n", str(ranks), "--bind-to", "none"]


def bench(shapes: list[Shape], steps: int, threads: int = THREADS, ranks: int = 1) -> list[Reply]:
    command = [*mpirun(ranks), str(POSWEEP), "bench", "--json"]
    command += ["--steps", str(steps), "--threads", str(threads)]
    for shape in shapes:
        command += ["--shape", json.dumps(shape.settings("cpu"))]
    output = subprocess.check_output(command, env=environment())
    return [json.loads(line) for line in output.splitlines()]


def print_ratio(what: str, ours: list[Reply], others: list[Reply], factor: float = 1) -> None:
    ratios = [
        one["tokens_per_second"] / (factor * other["tokens_per_second"])
        for one, other in zip(ours, others, strict=True)
    ]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    print(f"{what}: {median:.0%} (quartiles {low:.0%} and {high:.0%})", flush=True)


def cost_of_a_bias() -> None:
    shapes = [replace(SHAPES["long-t5"], encoding=name) for name in ("alibi", "none", "t5")]
    replies = bench(shapes * 2 * ROUNDS, steps=1)
    print_ratio("long-alibi over none", replies[0::3], replies[1::3])
    print_ratio("long-t5 over none", replies[2::3], replies[1::3])


def gain_of_a_window() -> None:
    replies = bench([SHAPES["window"], replace(SHAPES["window"], window=0)] * ROUNDS, steps=1)
    print_ratio("window over full attention", replies[0::2], replies[1::2])


def gain_of_a_second_rank() -> None:
    replies = [bench([SHAPES["char"]], 5, threads=1, ranks=ranks)[0] for ranks in [1, 2] * ROUNDS]
    print_ratio("char, 2 ranks over twice 1 rank", replies[1::2], replies[0::2], factor=2)


def memory() -> None:
    for length in (2048, 4096, 8192, 16384):
        shape = replace(SHAPES["long-t5"], layers=1, length=length, batch=1)
        peak = bench([shape], steps=1)[0]["peak_mib"]
        print(f"one layer of long-t5 at length {length}: {peak:.0f} MiB", flush=True)
    for steps in (20, 2000):
        peak = bench([replace(SHAPES["tiny"], batch=4)], steps)[0]["peak_mib"]
        print(f"tiny in batches of 4, after {steps} steps: {peak:.0f} MiB", flush=True)


def sweep_of_tiny_runs(seeds: int) -> None:
    """Timed from the launcher's start to its end, so with the data's preparation and the report."""
    settings = ["sizes=100k", "train.steps=150", "eval.max_tokens=8192", "eval.curve_tokens=1024"]
    settings += ["train.lr=5e-3", f"seeds={list(range(seeds))}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*mpirun(THREADS), str(POSWEEP), "demo", "--out", folder, "--threads", "1"]
        command += [word for setting in settings for word in ("--set", setting)]
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        core_seconds = THREADS * (time.perf_counter() - start)
        if status != 0:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        with (Path(folder) / "results.csv").open(newline="") as file:
            in_steps = [float(row["core_seconds"]) for row in csv.DictReader(file)]
    print(
        f"{len(in_steps)} runs of {statistics.median(in_steps):.1f} s: "
        f"{sum(in_steps) / core_seconds:.0%} of the core time in steps, "
        f"{usage.ru_maxrss / 1024:.0f} MiB in the largest process",
        flush=True,
    )


def main() -> None:
    print(hardware("cpu"))
    cost_of_a_bias()
    gain_of_a_window()
    gain_of_a_second_rank()
    memory()
    for seeds in (THREADS, 10 * THREADS):
        sweep_of_tiny_runs(seeds)


if __name__ == "__main__":
    main()
