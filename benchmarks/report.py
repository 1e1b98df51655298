"""Times `posweep report` on made-up sweeps of 10,000 runs, each with a curve of 200 steps."""

import os
import random
import subprocess
import tempfile
from itertools import product
from pathlib import Path

STEPS = 200
SHAPES = [  # encodings, sizes, lengths, datasets, seeds
    (20, 5, 5, 4, 5),
    (100, 10, 1, 1, 10),
    (20, 5, 10, 10, 1),
]


def write_sweep(folder: Path, shape: tuple[int, ...]) -> None:
    rng = random.Random(1)
    with (folder / "results.csv").open("w") as results, (folder / "curves.csv").open("w") as curves:
        results.write("run_id,encoding,size,seq_len,dataset,seed,tokens,flops,loss\n")
        curves.write("run_id,encoding,size,seq_len,dataset,seed,tokens,split,loss\n")
        for run, (encoding, size, length, dataset, seed) in enumerate(product(*map(range, shape))):
            cell = f"{run:012x},e{encoding},{2**size}M,{64 << length},d{dataset},{seed}"
            loss = 2 + 1.5 * 2 ** (-0.3 * size) + 0.005 * encoding + rng.gauss(0, 0.01)
            results.write(f"{cell},{4096 * STEPS},{5e12 * 2**size},{loss}\n")
            for step in range(1, STEPS + 1):
                for split in ["train"] if step % 20 else ["train", "valid"]:
                    curves.write(f"{cell},{4096 * step},{split},{loss + 3 / step}\n")


def main() -> None:
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write_sweep(Path(folder), shape)
            start = os.times()
            subprocess.run(["posweep", "report", folder], check=True, capture_output=True)
            end = os.times()
        busy = end.children_user + end.children_system - start.children_user - start.children_system
        print("{} encodings, {} sizes, {} lengths, {} datasets, {} seeds:".format(*shape), end=" ")
        print(f"{end.elapsed - start.elapsed:.1f} s, of which {busy:.1f} s on the processor")


if __name__ == "__main__":
    main()
