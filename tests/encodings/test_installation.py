"""A fresh clone is built, installed and packed, and then deleted."""

import shutil
import subprocess

import pytest

from tests import program

pytestmark = pytest.mark.long

SHORT_DEMO = ["--set", "train.steps=2", "--set", "train.lr=5e-3", "--set", "eval.max_tokens=512"]


def call(*words, cwd=None):
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=program.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, f"{words}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    clone = folder / "clone"
    call("git", "clone", program.ROOT.as_uri(), clone)
    call(clone / "scripts" / "build", "posweep")
    call("cmake", "--install", "build", "--prefix", folder / "first-place", cwd=clone)
    call("cpack", "--config", "build/CPackConfig.cmake", "-B", "build", cwd=clone)
    (archive,) = (clone / "build").glob("posweep-*.tar.gz")
    call("tar", "xf", archive, "--one-top-level=unpacked", "--strip-components=1", cwd=folder)
    (folder / "first-place").rename(folder / "installed")
    shutil.rmtree(clone)
    return folder


@pytest.mark.parametrize("prefix", ["installed", "unpacked"])
def test_the_demo_runs_from_any_folder(folder, prefix, tmp_path):
    call(folder / prefix / "bin" / "posweep", "demo", "--out", "out", *SHORT_DEMO, cwd=tmp_path)
    assert ",done," in (tmp_path / "out" / "results.csv").read_text()
    assert (tmp_path / "out" / "report.html").exists()
