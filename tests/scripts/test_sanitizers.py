"""The C++ tests and a small sweep under the compiler's sanitizers, and the parsers under fuzzing.

LibTorch, its OpenMP and MPI are not instrumented. So ThreadSanitizer, which would take their
synchronisation for races, gets only our own threads: tokenizing, progress, and leases.
"""

import os
import subprocess

import pytest

from tests import program
from tests.launch.sweeps import Sweep

pytestmark = pytest.mark.long

# LibTorch never frees its registries. A test asks for more memory than there is, on purpose.
OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=64"}


def call(*command, **env):
    done = subprocess.run(
        [str(word) for word in command],
        cwd=program.ROOT,
        env=program.environment(OPTIONS | env),
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-20_000:]


def build(sanitizers, *targets):
    folder = f"build-{sanitizers.partition(',')[0]}"
    call("scripts/build", *targets, POSWEEP_BUILD=folder, POSWEEP_SANITIZE=sanitizers)
    return program.ROOT / folder


def test_no_fault_of_memory_and_no_undefined_behaviour(tmp_path, corpus):
    folder = build("address,undefined")
    # Those left out spend their time in Triton's interpreter or in LibTorch.
    slow = "OwnKernels|/own_|EveryEncoding.*/cuda"
    call("ctest", "--test-dir", folder, "-j", os.cpu_count(), "--output-on-failure", "-E", slow)
    sweep = Sweep(tmp_path, corpus)
    sweep.edit(encodings=["rope", "path"], seeds=[1, 2], parallel={"ranks_per_run": 2})
    call(*program.mpirun(2), folder / "bin/posweep", "run", sweep.file, "--out", sweep.path)
    assert sweep.column("status") == ["done"] * 4


def test_no_data_race_in_our_threads():
    programs = ["support_test", "datasets_test", "lease_test"]
    folder = build("thread", *programs)
    for name in programs:
        call("setarch", "-R", folder / "bin" / name)  # it needs fixed addresses on newer kernels


def test_a_minute_of_fuzzing_finds_nothing():
    call(program.BIN / "fuzz", 10)
