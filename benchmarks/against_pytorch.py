#!/usr/bin/env python
"""Compares posweep's training steps with PyTorch's, eager and compiled, in a Markdown table.

All train the same model on the same batch size and cores, in float32 and in bf16. Each has its own
process, and they take turns, so that a change in the machine's speed meets them all. PyTorch's bf16
is left out on a processor without instructions for it, where it is far slower than its float32.
Build posweep and `source scripts/activate` first.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shapes import SHAPES, Shape

ROOT = Path(__file__).resolve().parents[1]
POSWEEP = ROOT / "build" / "bin" / "posweep"
THREADS = len(os.sched_getaffinity(0))

Reply = dict[str, Any]
Contender = Callable[[int], Reply]  # times so many steps


@dataclass
class Result:
    tokens: int
    replies: list[Reply] = field(default_factory=list)

    def speeds(self) -> list[float]:
        return [self.tokens / step for reply in self.replies for step in reply["step_seconds"]]

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds())

    @property
    def peak_mib(self) -> float:
        return max(float(reply["peak_mib"]) for reply in self.replies)

    def __str__(self) -> str:
        low, _, high = statistics.quantiles(self.speeds(), method="inclusive")
        return f"{self.speed:,.0f} ± {(high - low) / 2 / self.speed:.0%}"


def environment() -> dict[str, str]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "posweep"
    defaults = {"TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"), "OMPI_MCA_btl": "self,sm"}
    compiler = Path(sys.prefix) / "bin" / f"{platform.machine()}-conda-linux-gnu-g++"
    if compiler.exists():
        defaults["CXX"] = str(compiler)
    return defaults | dict(os.environ) | {"OMP_NUM_THREADS": str(THREADS)}


def ours(settings: str) -> Contender:
    def time_steps(steps: int) -> Reply:
        command = [str(POSWEEP), "bench", "--shape", settings, "--steps", str(steps), "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, env=environment())
        if done.returncode != 0:
            sys.exit(f"posweep bench failed with exit code {done.returncode}")
        return dict(json.loads(done.stdout))

    return time_steps


@contextmanager
def peer(mode: str, settings: str) -> Iterator[Contender]:
    with subprocess.Popen(
        [sys.executable, "-m", "posweep.peer", mode, settings],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT / "python",
        env=environment(),
    ) as process:

        def time_steps(steps: int) -> Reply:
            assert process.stdin is not None
            assert process.stdout is not None
            print(steps, file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                sys.exit(f"the {mode} PyTorch model failed with exit code {process.wait()}")
            return dict(json.loads(line))

        time_steps(1)  # compiles, while no other contender runs
        yield time_steps


def measure(shape: Shape, device: str, rounds: int, autocast: bool) -> dict[str, Result]:
    steps = shape.steps * (20 if device == "cuda" else 1)
    with ExitStack() as processes:
        turns = []
        for precision, suffix in [("float32", ""), ("bf16", ", bf16")]:
            settings = shape.settings(device, precision)
            turns.append(("posweep" + suffix, ours(json.dumps(settings))))
            for mode in ["eager", "compiled"] if autocast or precision == "float32" else []:
                theirs = peer(mode, json.dumps(settings | {"threads": THREADS}))
                turns.append((mode.capitalize() + suffix, processes.enter_context(theirs)))
        results = {name: Result(shape.tokens) for name, _ in turns}
        for _ in range(rounds):
            for name, contender in turns:
                results[name].replies.append(contender(steps))
            turns.append(turns.pop(0))
    return results


def row(name: str, results: dict[str, Result]) -> dict[str, str]:
    mine = results["posweep"]
    our_best = max(mine.speed, results["posweep, bf16"].speed)
    their_best = max(result.speed for who, result in results.items() if "posweep" not in who)
    matrix_rate = max(reply["matrix_gflops"] for reply in mine.replies)
    share = mine.speed * mine.replies[0]["flops_per_token"] / (matrix_rate * 1e9)
    return {
        "Shape": name,
        **{who: str(result) for who, result in results.items()},
        "Fastest over fastest": f"{our_best / their_best:.2f}",
        "Share of the matrix rate": f"{share:.0%} of {matrix_rate:,.0f}",
        "Peak MiB: posweep / eager / compiled": " / ".join(
            f"{results[who].peak_mib:,.0f}" for who in ("posweep", "Eager", "Compiled")
        ),
    }


def print_cells(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def hardware(device: str) -> str:
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).splitlines()[0]
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{THREADS} threads of {names[0] if names else platform.machine()}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes",
        nargs="+",
        default=list(SHAPES),
        metavar="NAME",
        help=f"some of {', '.join(SHAPES)}; by default all",
    )
    parser.add_argument("--rounds", type=int, default=6, help="turns of each contender (6)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--autocast", action="store_true", help="time PyTorch's bf16 in any case")
    args = parser.parse_args()
    has_bf16 = re.search(r"\b(avx512_|amx_)?bf16\b", Path("/proc/cpuinfo").read_text())
    args.autocast |= args.device == "cuda" or has_bf16 is not None
    args.shapes = [name for names in args.shapes for name in names.split(",")]
    if unknown := [name for name in args.shapes if name not in SHAPES]:
        parser.error(f"there is no shape '{unknown[0]}'; choose from {', '.join(SHAPES)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not POSWEEP.exists():
        parser.error(f"{POSWEEP} is missing; run scripts/build posweep")
    return args


def main() -> None:
    args = parse_arguments()
    for index, name in enumerate(args.shapes):
        cells = row(name, measure(SHAPES[name], args.device, args.rounds, args.autocast))
        if index == 0:
            print_cells(list(cells))
            print_cells(["---"] + ["---:"] * (len(cells) - 1))
        print_cells(list(cells.values()))
    print(
        f"\nTokens a second: median step ± half the interquartile range. Rounds: {args.rounds}. "
        f"{hardware(args.device)}, PyTorch {importlib.metadata.version('torch')}."
    )


if __name__ == "__main__":
    main()
