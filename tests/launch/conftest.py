import os
from pathlib import Path

import pytest

from tests.launch.sweeps import Sweep


@pytest.fixture
def page():
    """Asks for reports with their page and figures, which take seconds to draw."""


@pytest.fixture
def sweep(tmp_path, corpus, monkeypatch, request):
    """A Sweep on one thread per process. Whatever the test leaves running is killed."""
    if "page" not in request.fixturenames:
        monkeypatch.setenv("POSWEEP_PYTHON", str(Path(__file__).with_name("python-without-pages")))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # Without a configuration, Slurm's programs would look for a cluster on the network.
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    made = Sweep(tmp_path, corpus)
    yield made
    for started in made.started:
        started.kill()
