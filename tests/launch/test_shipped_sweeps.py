"""The sweep files in launch/sweeps/: planned and submitted as they are, and trained in small."""

import re

import pytest
import yaml

from tests import program
from tests.evaluation.models import save_model
from tests.launch.sweeps import Results

FILES = [
    pytest.param(file, id=file.stem)
    for file in sorted((program.ROOT / "launch/sweeps").glob("*.yaml"))
    if file.stem != "demo"  # its corpus is inside the program
]
CLUSTER = program.ROOT / "examples/cluster.yaml"


@pytest.mark.parametrize("file", FILES)
def test_it_plans_and_submits_without_its_data(posweep, posweep_cache, tiny_model, tmp_path, file):
    if file.stem == "extend-pretrained":  # Its plan would download the model.
        text = re.sub(r"from: [^}]*", f"from: {tiny_model}", file.read_text())
        (file := tmp_path / file.name).write_text(text)
    assert " 0 reused, " in posweep("plan", file, cwd=tmp_path).stdout
    sent = posweep("submit", file, "--cluster", CLUSTER, "--dry-run", cwd=tmp_path).stdout
    assert re.search(r"train-\d+\.sbatch", sent)
    assert not list(posweep_cache.glob("prepared/*"))


@pytest.fixture(scope="module")
def tiny_model(corpus, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"), corpus, "llama")


def shrunk(settings, corpus, tiny_model):
    """The same encodings, recipe and analyses, with one small model, corpus and seed."""

    def first(value):
        return value[0] if isinstance(value, list) else value

    size, dataset = first(settings["sizes"]), first(settings["datasets"])
    size = {"name": size} if isinstance(size, str) else size
    small = {"layers": 1, "width": 32, "heads": 2, "ffn_width": 64}
    if size["name"].startswith("baevski"):
        small |= {"preset": size["name"], "adaptive_cutoffs": [50, 150]}
    if isinstance(dataset, dict) and dataset["name"] in ("addition", "flip-flop"):
        length, dataset = settings["seq_lens"], dataset | {"valid_problems": 4}
    else:
        length, dataset = 16, {"name": "text", "files": str(corpus), "tokenizer": "word"}
        dataset |= {"test_files": str(program.ROOT / "LICENSE")}
    changes = {"datasets": [dataset], "seq_lens": length, "sizes": [size | small], "seeds": 1}
    if "from" in size:
        changes |= {"sizes": [size | {"from": str(tiny_model)}], "seq_lens": 64}
        changes |= {"datasets": [{"files": str(corpus)}], "eval": {"needles": 5}}
        length = 64
    counts = {"probe_steps": 2, "shuffle_draws": 4, "problems": 2, "max_tokens": 512}
    used = settings.get("eval", {}).keys() | {"max_tokens"}
    overrides = ["train.steps=3", "train.warmup=1", f"train.batch_tokens={2 * length}"]
    overrides += ["model.document_mask=false"]  # The small corpus is one document.
    overrides += ["train.lr=1e-3"] * (settings["train"].get("lr", "auto") == "auto")
    overrides += [f"eval.{key}={count}" for key, count in counts.items() if key in used]
    if "recipes" in settings:
        changes["recipes"] = first(settings["recipes"])
    kept = {key: value for key, value in settings.items() if key != "tune_at"}
    return kept | changes | {"report": {}, "exclude": []}, overrides


@pytest.mark.parametrize("file", FILES)
def test_it_trains_at_a_reduced_size(posweep, corpus, tiny_model, tmp_path, file):
    settings, overrides = shrunk(yaml.safe_load(file.read_text()), corpus, tiny_model)
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(settings))
    options = [word for override in overrides for word in ("--set", override)]
    # Pages take seconds, but an import needs Python.
    env = {} if "from" in settings["sizes"][0] else {"POSWEEP_PYTHON": "false"}
    posweep("run", "small.yaml", "--out", "out", *options, cwd=tmp_path, env=env)
    assert Results(tmp_path / "out").column("status") == ["done"] * len(settings["encodings"])
