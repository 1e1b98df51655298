"""The wheel, in a bare virtual environment outside the checkout, with nothing else on PATH.

POSWEEP_TEST_WHEEL may name one that is built already.
"""

import contextlib
import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest
import yaml
from tokenizers import ByteLevelBPETokenizer

from tests import program
from tests.launch.slurm import running_slurm, why_not
from tests.launch.sweeps import Results, Sweep

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if given := os.environ.get("POSWEEP_TEST_WHEEL"):
        return Path(given).resolve()
    out = tmp_path_factory.mktemp("wheel")
    subprocess.run([program.ROOT / "scripts" / "build-wheel", out], check=True)
    (built,) = out.iterdir()
    return built


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = ["-m", "pip", "install", "--quiet", "--no-compile", f"{wheel}[mpi,lm-eval,wandb]"]
    install += ["nbclient", "ipykernel", "transformers", "accelerate"]
    subprocess.run([folder / "bin" / "python", *install], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def call(venv, tmp_path):
    def run(*words, code=0, **variables):
        bare = {"PATH": venv / "bin", "HOME": tmp_path, **program.MPI_SETTINGS, **variables}
        done = subprocess.run(
            list(map(str, words)),
            cwd=tmp_path,
            env={name: str(value) for name, value in bare.items()},
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


def test_it_is_small_and_carries_its_licences(wheel):
    assert wheel.stat().st_size <= 40 << 20
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if "libtorch" in name or "libmpi" in name]
    for carried in "hdf5", "libcurl", "libarchive", "yaml-cpp", "libstdcxx":
        assert [name for name in names if "/licenses/" in name and carried in name], carried


def test_a_sweep_on_the_pile_runs_to_its_report_alone_and_under_mpirun(call, real_data, tmp_path):
    sweep = Sweep(tmp_path, real_data / "pile" / "pile_test_sample.jsonl.zst")
    sweep.settings["datasets"][0] |= {"tokenizer": "byte", "max_tokens": "2M"}
    sweep.edit(encodings=["t5", "rope"], seeds=[1, 2], parallel={"ranks_per_run": 2})
    sweep.run()
    for name, launcher in {"alone": [], "together": program.mpirun(2)}.items():
        call(*launcher, "posweep", "run", sweep.file, "--out", name)
        results = Results(tmp_path / name)
        assert list(map(float, results.column("loss"))) == pytest.approx(
            list(map(float, sweep.column("loss"))), rel=1e-5
        )
        assert results.logs().count("attention: tiled") == 4
        assert results.logs().count(f'"ranks":{2 if launcher else 1}') == 4
        assert "<svg" in (results.path / "report.html").read_text()
        assert list(results.path.glob("figures/*.pdf"))


def test_the_example_notebook_runs(call, tmp_path):
    notebook = Path(shutil.copy(program.ROOT / "examples" / "new_encoding.ipynb", tmp_path))
    call("jupyter", "execute", "--inplace", notebook)
    cells = json.loads(notebook.read_text())["cells"]
    shown = [out["data"] for cell in cells for out in cell.get("outputs", []) if "data" in out]
    report, loss, longer, plots = shown
    assert "<iframe" in report["text/html"][0]
    assert "holds" in "".join(loss["text/plain"])
    assert "holds" in "".join(longer["text/plain"])
    assert "image/png" in plots
    assert Results(tmp_path / "results" / "plateau").column("status") == ["done"] * 18


@pytest.fixture
def exportable(call, corpus, tmp_path):
    """A finished sweep of models that `transformers` can hold."""
    bpe = ByteLevelBPETokenizer()
    bpe.train([str(corpus)], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    bpe.save(str(tmp_path / "bpe.json"))
    sweep = Sweep(tmp_path, corpus)
    sweep.settings["datasets"][0]["tokenizer"] = "bpe.json"
    sweep.edit(encodings=["rope", "learned"], seeds=[1, 2], train={"lr": 0.02})
    call("posweep", "run", sweep.file, "--out", sweep.path)
    return sweep


def test_lm_eval_scores_as_on_an_export_and_its_scores_get_verdicts(call, exportable, corpus):
    script = Path(__file__).with_name("against_lm_eval.py")
    call("python", script, exportable.path, corpus, HF_HUB_OFFLINE=1)


def test_wandb_gets_curves_and_settings(call, exportable):
    assert not list(exportable.path.glob("wandb"))
    call("posweep", "wandb", exportable.path, "--offline", WANDB_ERROR_REPORTING="false")
    first = exportable.table()[0]
    (file,) = exportable.path.glob(f"wandb/offline-*/run-{first['run_id']}.wandb")

    def sent(*words):
        return json.loads(call("wandb", "leet", *words, file, WANDB_ERROR_REPORTING="false").stdout)

    config = sent("summary")["config"]
    assert config["encoding"]["type"] == "rope"
    assert config["train"]["lr"] == 0.02
    expected = [point for point in exportable.curve() if point[0] == first["run_id"]]
    assert {
        (row["_step"], key.removeprefix("loss/"), value)
        for row in sent("history", "--keys", "loss/*")["rows"]
        for key, value in row.items()
        if key.startswith("loss/")
    } == {(int(step), split, float(loss)) for _, step, split, loss in expected}


def test_wandb_writes_a_run_once_and_goes_on_after_a_failure(call, exportable):
    options = json.loads((exportable.path / "report.json").read_text())
    (exportable.path / "report.json").write_text(json.dumps(options | {"name": "lm: rope/alibi"}))
    first = exportable.table()[0]
    shutil.rmtree(exportable.path / first["folder"])
    for _ in range(2):
        words = "posweep", "wandb", exportable.path, "--offline"
        assert (
            f"run {first['run_id']}: " in call(*words, code=1, WANDB_ERROR_REPORTING="false").stderr
        )
        assert len(list(exportable.path.glob("wandb/offline-*"))) == 3


def test_it_downloads_and_reads_parquet(call, posweep):
    fixtures = program.ROOT / "tests" / "fixtures" / "parquet"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=fixtures)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/documents.parquet"
        entry = json.dumps({"files": address, "text_field": "body", "valid_tokens": 8})
        arguments = ["data", "prepare", entry, "--tokenizer", "byte"]
        found = call("posweep", *arguments).stdout
        expected = posweep(*arguments, env={"no_proxy": "127.0.0.1"}).stdout
        server.shutdown()
    assert [line for line in found.splitlines() if "/" not in line] == [
        line for line in expected.splitlines() if "/" not in line
    ]
    assert "train" in found


def test_it_submits_to_slurm(call, venv, corpus, tmp_path):
    if reason := why_not():
        pytest.skip(reason)
    sweep = Sweep(tmp_path, corpus)
    sweep.edit(parallel={"ranks_per_run": 2})
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump({"time": 10, "cpus_per_rank": 1}))
    with running_slurm() as slurm, contextlib.ExitStack() as stack:
        stack.callback(slurm.cancel_all)
        variables = slurm.env | {"PATH": f"{venv}/bin:{os.defpath}"}
        arguments = ["submit", sweep.file, "--cluster", "cluster.yaml", "--out", sweep.path]
        call("posweep", *arguments, **variables)
        slurm.drain()
    assert sweep.column("status") == ["done"]
    assert '"ranks":2' in sweep.logs()
    assert "<svg" in (sweep.path / "report.html").read_text()


def test_it_passes_the_acceptance_run(call):
    stages = list(
        map(json.loads, call("posweep", "doctor", "--full", "--json").stdout.splitlines())
    )
    checks = {check["check"]: check for stage in stages for check in stage["checks"]}
    assert all(stage["ok"] for stage in stages)
    assert not checks["one run"]["skipped"]
    assert checks["figures"]["ok"]


def test_a_first_visit_to_a_gpu_leaves_its_figures_when_it_is_cut_off(wheel, venv, tmp_path):
    script = [
        venv / "bin" / "python",
        program.ROOT / "scripts" / "gpu-acceptance",
        tmp_path / "out",
    ]
    script += ["--wheels", wheel.parent, "--seconds", "100000"]
    command = [program.ROOT / "scripts" / "null-card", "90", "--", *script]
    with subprocess.Popen(command, env=program.environment({"PYTHONPATH": None})) as visit:
        while visit.poll() is None and not (tmp_path / "out" / "doctor.log").exists():
            time.sleep(0.1)
        visit.terminate()
    summary = (tmp_path / "out" / "summary.txt").read_text()
    for shape in "125m-rope", "125m-t5", "1m-rope":
        assert summary.index(f"{shape} passed") < summary.index(f"{shape}-profile passed")
        assert json.loads((tmp_path / "out" / f"{shape}.out").read_text())["tokens_per_second"] > 0
        assert "kernels in two steps" in (tmp_path / "out" / f"{shape}-profile.txt").read_text()


@pytest.mark.parametrize(
    ("version", "cuda", "words"),
    [("2.12.1+cu130", "13.0", "2.12.1+cu130 (CUDA 13.0)"), ("2.16.0+cpu", None, "2.16.0+cpu;")],
)
def test_another_torch_is_named(call, tmp_path, version, cuda, words):
    torch = tmp_path / "other" / "torch"
    torch.mkdir(parents=True)
    (torch / "__init__.py").touch()
    (torch / "version.py").write_text(f"__version__, cuda = {version!r}, {cuda!r}")
    said = call("posweep", "--version", code=2, PYTHONPATH=torch.parent).stderr
    assert "built for torch 2.16.0" in said
    assert f"has torch {words}" in said


def test_an_old_driver_is_never_a_silent_cpu_run(call, corpus, tmp_path):
    (tmp_path / "driver.c").write_text(
        "int cuInit(unsigned flags) { return 0; }\n"
        "int cuDriverGetVersion(int* version) { *version = 12020; return 0; }\n"
    )
    compiler = ["x86_64-conda-linux-gnu-gcc", "-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    sweep = Sweep(tmp_path, corpus)
    run = ["posweep", "run", sweep.file, "--out", sweep.path]
    said = call(*run, code=2, LD_LIBRARY_PATH=tmp_path).stderr
    assert "its driver supports CUDA 12.2, and this posweep is built for CUDA 13.2" in said
    assert not sweep.path.exists()
    call(*run, "--set", "device=cpu", LD_LIBRARY_PATH=tmp_path)
