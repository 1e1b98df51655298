"""Runs clang-tidy, from the root of a checkout, on the files whose result is not yet known.

A pass is remembered under a hash of all that could change it: the file, the project's headers that
it includes, its flags, the checks and the installed packages. No path of the checkout enters the
hash, so checkouts share one cache.
"""

import argparse
import functools
import hashlib
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / os.environ.get("POSWEEP_BUILD", "build")
ENVIRONMENT = Path(os.environ["POSWEEP_ENV"])
TARGET = f"{platform.machine()}-conda-linux-gnu"
# Clang reads the build's own standard library. Warnings are left to the compiler.
CLANG_FLAGS = [
    f"--target={TARGET}",
    f"--gcc-toolchain={ENVIRONMENT}",
    f"--sysroot={ENVIRONMENT / TARGET / 'sysroot'}",
    "--no-default-config",
    "-w",
]


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def inputs(self) -> set[Path]:
        """The file and every header of the project that it may include, under any #if."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        found, pending = {self.path}, [self.path]
        while pending:
            file = pending.pop()
            for name in included_names(file):
                headers = {(folder / name).resolve() for folder in [file.parent, *folders]}
                new = {header for header in headers - found if header.is_file()}
                found |= new
                pending += new
        return found

    def key(self, setup: str) -> str:
        contents = sorted(f"{file}\n{read(file)}" for file in self.inputs)
        text = "\0".join([setup, str(self.path), *self.flags, *contents])
        return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


@functools.cache
def read(file: Path) -> str:
    return file.read_text(errors="replace")


def included_names(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)', read(file), re.MULTILINE)


def parsing_flags(command: str) -> tuple[str, ...]:
    """The flags that change what a file means. That leaves out the precompiled header."""
    flags = []
    words = iter(shlex.split(command))
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-D", "-U", "-I", "-std=", "-march=", "-fopenmp", "-pthread")):
            flags.append(word)
    return tuple(flags)


def built_sources() -> list[Source]:
    entries = json.loads(read(BUILD / "compile_commands.json"))
    sources = []
    for entry in entries:
        unit, flags = Path(entry["file"]), parsing_flags(entry["command"])
        # Each file of a unity build is checked alone, so it must include all that it uses.
        parts = map(Path, included_names(unit)) if unit.parent.name == "Unity" else [unit]
        sources += [Source(part, flags) for part in parts if not part.is_relative_to(BUILD)]
    return sources


def choose(files: list[Path], sources: list[Source]) -> list[Source]:
    """The named sources, and for each named header one source that includes it."""
    chosen = [source for source in sources if source.path in files]
    for file in files:
        if any(file in source.inputs for source in chosen):
            continue
        if users := [source for source in sources if file in source.inputs]:
            chosen.append(min(users, key=lambda source: source.path.stem != file.stem))
        else:
            print(f"clang-tidy: {file.relative_to(ROOT)} is no part of this build; not checked")
    return chosen


def describe_setup(clang_tidy: Path) -> str:
    records = [*ENVIRONMENT.glob("conda-meta/*.json")]
    records += clang_tidy.parents[1].glob("conda-meta/clang*.json")
    configs = [*ROOT.glob(".clang-tidy"), *ROOT.glob("[!.]*/**/.clang-tidy")]
    parts = [record.name for record in records] + [f"{file}\n{read(file)}" for file in configs]
    return "\0".join(sorted(parts) + CLANG_FLAGS)


def check(clang_tidy: Path, source: Source, receipt: Path) -> bool:
    start = time.time()
    result = subprocess.run(
        [clang_tidy, "--quiet", source.path, "--", *CLANG_FLAGS, *source.flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    passed = result.returncode == 0
    outcome = "ok" if passed else f"failed\n{result.stdout}"
    name = source.path.relative_to(ROOT)
    print(f"clang-tidy: {name} ({time.time() - start:.0f} s) {outcome}", flush=True)
    # A file that was edited in the meantime is not the one that the receipt stands for.
    if passed and all(read(file) == file.read_text(errors="replace") for file in source.inputs):
        receipt.touch()
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    setup = describe_setup(args.clang_tidy)
    sources = choose([file.resolve() for file in args.files], built_sources())
    receipts = {source: args.cache / source.key(setup) for source in sources}
    unknown = [source for source, receipt in receipts.items() if not receipt.exists()]
    with ThreadPoolExecutor(args.jobs) as pool:
        passes = list(pool.map(lambda s: check(args.clang_tidy, s, receipts[s]), unknown))
    print(f"clang-tidy: checked {len(unknown)} files; {len(receipts) - len(unknown)} passed before")
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
