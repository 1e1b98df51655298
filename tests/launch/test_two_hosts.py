"""One run across two hosts: network namespaces of the test's own, joined only to each other."""

import contextlib
import shutil
import subprocess

import pytest

from tests import program
from tests.launch.sweeps import PATIENCE

ADDRESSES = {"left": "10.0.0.1", "right": "10.0.0.2"}


def inside(holder):
    return ["nsenter", f"--target={holder.pid}", "--net", "--uts", "--mount"]


@pytest.fixture
def hosts(tmp_path):
    """By name, a process that holds each host's namespaces open."""
    unshare = ["unshare", "--net", "--uts", "--mount"]
    if not shutil.which("ip") or subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("namespaces take root and iproute2")
    names = tmp_path / "hosts"
    lines = [f"{address} {name}\n" for name, address in ADDRESSES.items()]
    names.write_text("".join(["127.0.0.1 localhost\n", *lines]))
    set_up = 'hostname "$0" && mount --bind "$1" /etc/hosts && ip link set lo up && echo && cat'
    with contextlib.ExitStack() as stack:
        holders = {}
        for name in ADDRESSES:
            command = [*unshare, "sh", "-c", set_up, name, names]
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            holders[name] = stack.enter_context(holder)
            assert holder.stdout.readline() == b"\n"

        def ip(name, words):
            subprocess.run([*inside(holders[name]), "ip", *words.split()], check=True)

        ip("left", f"link add name wire type veth peer name wire netns {holders['right'].pid}")
        for name, address in ADDRESSES.items():
            ip(name, f"address add {address}/24 dev wire")
            ip(name, "link set wire up")
        yield holders


@pytest.mark.long
def test_a_run_trains_across_two_hosts(sweep, hosts):
    sweep.edit(parallel={"ranks_per_run": 2})
    one_host = sweep.run_elsewhere("one-host", ranks=2)
    # mpirun calls this as it would ssh: with a host's name, then a command for its shell.
    agent = sweep.file.with_name("enter-right")
    agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(inside(hosts["right"]))} sh -c "$*"\n')
    agent.chmod(0o755)
    launcher = [*program.mpirun(2), "--host", "left,right", "--prtemca", "plm_ssh_agent", agent]
    command = program.command("run", sweep.file, "--out", sweep.path)
    result = subprocess.run(
        [*inside(hosts["left"]), *launcher, "sh", "-c", 'hostname && exec "$@"', "sh", *command],
        env=program.environment({"OMPI_MCA_btl": "self,tcp"}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert {"left", "right"} <= set(result.stdout.splitlines())
    assert '"ranks":2' in sweep.logs()
    assert sweep.curve() == one_host.curve()
