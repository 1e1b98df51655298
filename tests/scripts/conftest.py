"""A sandbox for the set-up scripts: its own home, PATH, package channel and web server."""

import functools
import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.program import ROOT

INSTALLERS = ["micromamba", "mamba", "conda"]
SYSTEM_TOOLS = """awk basename bash cat chmod curl cut dirname env find flock grep ls mkdir mv nproc
    realpath rm sed sha256sum sleep tail touch uname wget""".split()  # noqa: SIM905


@dataclass
class Sandbox:
    folder: Path
    variables: dict

    def tool(self, path, script):
        """Writes a stand-in for a program."""
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)
        return path

    def start(self, *command, **variables):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env={name: str(value) for name, value in (self.variables | variables).items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,  # so that a test can signal all of it, as a terminal does
        )

    def run(self, *command, code=0, **variables):
        with self.start(*command, **variables) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(command, code, stdout, stderr)


@pytest.fixture
def server(tmp_path):
    """The address at which tmp_path/www is served."""
    (tmp_path / "www").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.fixture
def sandbox(tmp_path, server):
    """No installer is on its PATH, and the only place to fetch one from is the local server."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "home").mkdir()
    for name in SYSTEM_TOOLS:
        if path := shutil.which(name, path=os.defpath) or shutil.which(name):
            (tmp_path / "bin" / name).symlink_to(path)
    variables = {
        "PATH": tmp_path / "bin",
        "HOME": tmp_path / "home",
        "POSWEEP_ENV": tmp_path / "env",
        "POSWEEP_MICROMAMBA_URL": f"{server}/micromamba",
    }
    return Sandbox(tmp_path, variables)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the scripts, at a path with spaces."""
    folder = tmp_path / "my checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ["run.sh", "test.sh"]:
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def channel(tmp_path):
    """A conda channel whose packages `one` and `two` each hold the file share/NAME."""
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    records = {}
    for name in ["one", "two"]:
        record = {"name": name, "version": "1", "build": "0", "build_number": 0, "depends": []}
        record |= {"noarch": "generic", "subdir": "noarch"}
        listing = {"_path": f"share/{name}", "path_type": "hardlink", "size_in_bytes": len(name)}
        listing["sha256"] = hashlib.sha256(name.encode()).hexdigest()
        files = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps({"paths": [listing], "paths_version": 1}),
            f"share/{name}": name,
        }
        archive = folder / f"{name}-1-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text)
                tar.addfile(entry, io.BytesIO(text.encode()))
        data = archive.read_bytes()
        record |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        records[archive.name] = record
    index = {"info": {"subdir": "noarch"}, "packages": records}
    (folder / "repodata.json").write_text(json.dumps(index))
    return folder.parent.as_uri()


@pytest.fixture(params=INSTALLERS)
def real_installer(request, sandbox):
    """Puts each installer that this machine has on the sandbox's PATH."""
    path = shutil.which(request.param)
    if path is None:
        pytest.skip(f"{request.param} is not installed")
    (sandbox.folder / "bin" / request.param).symlink_to(path)
