"""The whole CUDA build, linked against the real CUDA LibTorch and NCCL, and run without a GPU."""

import subprocess

import pytest

from tests.program import ROOT, environment

pytestmark = pytest.mark.long


def with_cuda(*command, check=True):
    done = subprocess.run(
        [ROOT / ".ci/with-cuda", *command],
        cwd=ROOT,
        env=environment({"CUDA_VISIBLE_DEVICES": ""}),
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_cuda_build_links_and_passes_the_trainers_tests_on_the_cpu():
    with_cuda("scripts/build", "posweep", "trainer_test")
    assert "libnccl" in with_cuda("ldd", "build-cuda/bin/posweep").stdout
    assert "[  PASSED  ]" in with_cuda("build-cuda/bin/trainer_test").stdout
    assert "CPU (cpu)" in with_cuda("build-cuda/bin/posweep", "doctor").stdout
    refused = with_cuda("build-cuda/bin/posweep", "doctor", "--device", "cuda", check=False)
    assert refused.returncode == 1
    assert "CUDA finds no GPU" in refused.stdout
