"""Event files, as the real TensorBoard serves them."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest

from tests.program import ROOT

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def tensorboard():
    folder = os.environ["POSWEEP_ENV"] + "-tensorboard"
    packages = ROOT / "tests/analysis/tensorboard.yml"
    subprocess.run([ROOT / "scripts/install-environment", packages, folder], check=True)
    return f"{folder}/bin/tensorboard"


def served_scalars(command, tag, last_step):
    """Starts the server, and waits until it has read up to `last_step`."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run=a&tag={tag}"
    points = []
    deadline = time.monotonic() + 60
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            while server.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(OSError), opener.open(address, timeout=5) as reply:
                    points = [(step, value) for _, step, value in json.load(reply)]
                if points and points[-1][0] == last_step:
                    break
                time.sleep(0.5)
        finally:
            server.kill()
    return points


@pytest.mark.parametrize("fast_loader", ["true", "false"])
def test_a_resumed_run_shows_each_step_once(posweep, tensorboard, tmp_path, fast_loader):
    for first, last, value in [(1, 150, 3), (101, 140, 2), (121, 130, 1.5)]:
        posweep(tmp_path / "a", first, last, value, program="write_events")
    command = [tensorboard, "--logdir", tmp_path, "--load_fast", fast_loader]
    expected = [(step, 3 if step <= 100 else 2 if step <= 120 else 1.5) for step in range(1, 131)]
    assert served_scalars(command, "loss/train", 130) == expected
    assert served_scalars(command, "loss/valid", 130) == [(s, -v) for s, v in expected[4::5]]
