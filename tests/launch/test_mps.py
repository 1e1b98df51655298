"""The job script's start of NVIDIA's Multi-Process Service, with a stand-in for its control."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.program import ROOT

JOB = 'source "$1"; start_mps; supervise printenv CUDA_MPS_PIPE_DIRECTORY; exit 75'


def run_job(folder, control, **variables):
    tool = folder / "nvidia-cuda-mps-control"
    tool.write_text(f'#!/bin/sh\necho "${{1:-$(cat)}} $CUDA_MPS_PIPE_DIRECTORY" >>calls\n{control}')
    tool.chmod(0o755)
    (folder / "calls").touch()
    done = subprocess.run(
        ["bash", "-c", JOB, "job", ROOT / "launch/slurm/supervise.sh"],
        cwd=folder,
        env={"PATH": f"{folder}:{os.defpath}", **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 75
    return done.stdout.strip(), done.stderr, (folder / "calls").read_text().splitlines()


def test_it_lasts_as_long_as_the_job(tmp_path):
    pipes, said, calls = run_job(tmp_path, "true", CUDA_VISIBLE_DEVICES="0")
    assert calls == [f"-d {pipes}", f"quit {pipes}"]
    assert not Path(pipes).exists()
    assert not said


def test_the_sites_own_is_left_alone(tmp_path):
    assert run_job(tmp_path, "true", CUDA_MPS_PIPE_DIRECTORY="/site") == ("/site", "", [])


@pytest.mark.parametrize(("control", "card"), [("false", "0"), ("true", "2")])
def test_the_job_goes_on_without_it(tmp_path, control, card):
    pipes, said, calls = run_job(tmp_path, control, CUDA_VISIBLE_DEVICES=card)
    assert not pipes
    assert "take turns" in said
    assert len(calls) == (card == "0")
