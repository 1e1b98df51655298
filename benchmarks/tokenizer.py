#!/usr/bin/env python
"""Compares posweep's tokenization with that of Hugging Face tokenizers, on the same cores.

posweep is timed as a whole command: starting, unpacking, parsing, tokenizing, hashing and writing.
Hugging Face is timed only in its fastest batch call, on documents that are already in memory.
They take turns. Build posweep and `source scripts/activate` first.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import tokenizers

POSWEEP = Path(__file__).resolve().parents[1] / "build" / "bin" / "posweep"
THREADS = len(os.sched_getaffinity(0))
BATCH = 1000  # documents


def read_documents(path: Path) -> list[str]:
    lines = subprocess.check_output(["zstd", "--decompress", "--stdout", "--force", path])
    texts = (json.loads(line)["text"] for line in lines.splitlines() if line.strip())
    return [text for text in texts if text]


def time_ours(corpus: Path, tokenizer: Path) -> tuple[float, int]:
    """Seconds, and tokens with the separators between documents."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        table = subprocess.check_output(
            [POSWEEP, "data", "prepare", corpus, "--tokenizer", tokenizer, f"--threads={THREADS}"],
            env={**os.environ, "POSWEEP_CACHE": cache},
            stderr=subprocess.DEVNULL,
        )
        return time.perf_counter() - start, sum(map(int, table.split()[-3:]))


def time_theirs(documents: list[str], path: Path) -> tuple[float, int]:
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokens = len(documents) - 1
    start = time.perf_counter()
    for first in range(0, len(documents), BATCH):
        batch = documents[first : first + BATCH]
        tokens += sum(map(len, tokenizer.encode_batch_fast(batch, add_special_tokens=False)))
    return time.perf_counter() - start, tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSON Lines with a text field, maybe in zstd")
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ.update(RAYON_NUM_THREADS=str(THREADS), TOKENIZERS_PARALLELISM="true")

    documents = read_documents(args.corpus)
    megabytes = sum(len(text.encode()) for text in documents) / 1e6
    rounds = [
        (time_ours(args.corpus.resolve(), args.tokenizer), time_theirs(documents, args.tokenizer))
        for _ in range(args.rounds)
    ]
    counts = {tokens for pair in rounds for _, tokens in pair}
    if len(counts) != 1:
        raise SystemExit(f"the token counts differ: {sorted(counts)}")
    ours, theirs = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))

    print(
        f"{megabytes:.1f} MB, {counts.pop():,} tokens, {THREADS} threads, median of {args.rounds}"
    )
    for name, seconds in (("posweep", ours), (f"tokenizers {tokenizers.__version__}", theirs)):
        print(f"{name:<20}{seconds:6.2f} s {megabytes / seconds:6.1f} MB/s")
    print(f"posweep is {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
