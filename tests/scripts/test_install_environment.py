"""scripts/install-environment, with real installers on a local channel and with stand-ins."""

import hashlib
import shutil
import subprocess

import pytest

from tests.program import ROOT, environment

INSTALL = [ROOT / "scripts" / "install-environment", "environment.yml", "env"]
# A stand-in for micromamba that counts its installations.
COUNTING = '[[ $1 == --version ]] && exit; echo >>"$HOME/calls"; sleep 0.2'


@pytest.fixture(autouse=True)
def require(sandbox, channel):
    """Writes environment.yml."""

    def write(packages):
        text = f"name: test\nchannels: [{channel}, nodefaults]\ndependencies: [{packages}]\n"
        (sandbox.folder / "environment.yml").write_text(text)

    write("one")
    return write


def installations(sandbox):
    calls = sandbox.folder / "home" / "calls"
    return calls.read_text().count("\n") if calls.exists() else 0


@pytest.mark.usefixtures("real_installer")
def test_installs_follows_the_file_and_mends_an_interruption(sandbox, require):
    env = sandbox.folder / "env"
    sandbox.run(*INSTALL)
    assert (env / "share" / "one").read_text() == "one"
    assert sandbox.run(*INSTALL).stderr == ""

    require("one, two")
    sandbox.run(*INSTALL)
    assert (env / "share" / "two").read_text() == "two"

    (env / ".posweep-environment" / "installed").unlink()
    (env / "share" / "one").unlink()
    (env / "share" / "two").unlink()
    (env / "share" / "two").write_text("t")
    (env / "notes.txt").write_text("mine")
    sandbox.run(*INSTALL)
    assert [(env / "share" / name).read_text() for name in ["one", "two"]] == ["one", "two"]
    assert (env / "notes.txt").read_text() == "mine"


@pytest.mark.usefixtures("real_installer")
def test_a_failed_update_leaves_the_environment_usable(sandbox, require):
    sandbox.run(*INSTALL)
    require("one, missing")
    assert "the installation failed" in sandbox.run(*INSTALL, code=1).stderr
    require("one")
    assert sandbox.run(*INSTALL).stderr == ""
    assert (sandbox.folder / "env" / "share" / "one").exists()


def test_a_killed_installation_is_done_again(sandbox):
    sandbox.tool("bin/micromamba", "[[ $1 == --version ]] || kill -9 0")
    sandbox.run(*INSTALL, code=-9)
    sandbox.tool("bin/micromamba", COUNTING)
    sandbox.run(*INSTALL)
    assert installations(sandbox) == 1


def test_of_several_at_once_one_installs(sandbox):
    sandbox.tool("bin/micromamba", COUNTING)
    for process in [sandbox.start(*INSTALL) for _ in range(3)]:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    assert installations(sandbox) == 1


def test_a_new_comment_installs_nothing(sandbox):
    sandbox.tool("bin/micromamba", COUNTING)
    sandbox.run(*INSTALL)
    with (sandbox.folder / "environment.yml").open("a") as file:
        file.write("\n  # A remark\n")
    sandbox.run(*INSTALL)
    assert installations(sandbox) == 1


@pytest.mark.parametrize("file", ["thesis.tex", ".hidden", "conda-meta/history"])
def test_leaves_anyone_elses_folder_alone(sandbox, file):
    sandbox.tool("bin/micromamba", COUNTING)
    sandbox.tool(f"env/{file}", "mine")
    before = sorted((sandbox.folder / "env").rglob("*"))
    assert "was not made by posweep" in sandbox.run(*INSTALL, code=2).stderr
    assert sorted((sandbox.folder / "env").rglob("*")) == before


@pytest.mark.parametrize(("client", "other"), [("curl", "wget"), ("wget", "curl")])
def test_fetches_micromamba_once(sandbox, require, client, other):
    if not (sandbox.folder / "bin" / client).exists():
        pytest.skip(f"{client} is not installed")
    (sandbox.folder / "bin" / other).unlink(missing_ok=True)
    served = sandbox.tool("www/micromamba", COUNTING)
    sandbox.run(*INSTALL, POSWEEP_MICROMAMBA_SHA256=hashlib.sha256(served.read_bytes()).hexdigest())
    served.unlink()
    require("two")
    sandbox.run(*INSTALL)
    assert installations(sandbox) == 2


def test_a_sites_conda_comes_after_a_fetched_micromamba(sandbox, require):
    sandbox.tool("bin/conda", 'echo "conda 4.10.3"; touch "$HOME/conda ran"')
    served = sandbox.tool("www/micromamba", COUNTING)
    sandbox.run(*INSTALL, POSWEEP_MICROMAMBA_SHA256=hashlib.sha256(served.read_bytes()).hexdigest())
    assert installations(sandbox) == 1
    assert not (sandbox.folder / "home" / "conda ran").exists()

    served.unlink()
    sandbox.run(*INSTALL[:2], "other")
    assert (sandbox.folder / "home" / "conda ran").exists()


@pytest.mark.usefixtures("real_installer")
def test_leaves_no_downloads_and_says_little(sandbox):
    (sandbox.folder / "home" / ".condarc").write_text("pinned_packages: [one=2]\n")
    done = sandbox.run(*INSTALL)
    assert len((done.stdout + done.stderr).splitlines()) < 5
    assert not list(sandbox.folder.glob("[eh]*/**/one-1-0.tar.bz2"))
    assert (sandbox.folder / "env/.posweep-environment/install.log").stat().st_size > 0


@pytest.mark.long
def test_the_environment_of_run_sh_has_under_60_000_files(tmp_path):
    changes = {"POSWEEP_ENV": tmp_path / "env", "POSWEEP_TESTS": 0, "POSWEEP_CUDA": 0}
    subprocess.run(INSTALL[0], env=environment(changes), check=True)
    assert len({path.lstat().st_ino for path in (tmp_path / "env").rglob("*")}) < 60_000
    assert not (tmp_path / "env" / "bin" / "pytest").exists()
    shutil.rmtree(tmp_path / "env")


def test_never_runs_a_download_with_the_wrong_hash(sandbox):
    sandbox.tool("www/micromamba", COUNTING)
    for _ in range(2):
        assert "expected SHA-256" in sandbox.run(*INSTALL, code=1).stderr
    assert installations(sandbox) == 0


def test_a_failed_download_names_the_way_out(sandbox):
    assert "put micromamba, mamba or conda on PATH" in sandbox.run(*INSTALL, code=1).stderr
