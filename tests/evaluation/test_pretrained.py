"""Sizes that come `from` a pretrained model, against `transformers`."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

import posweep as package
from tests import program
from tests.evaluation.conftest import Sweep
from tests.evaluation.models import FAMILIES, save_model
from tests.evaluation.test_interchange import logits_by, token_losses

# Steps so small that the weights stay those of the pretrained model.
STILL = {"steps": 1, "batch_tokens": 64, "lr": 1e-12}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def models(corpus, tmp_path_factory):
    return {name: save_model(tmp_path_factory.mktemp(name), corpus, name) for name in FAMILIES}


@pytest.fixture(scope="module")
def data(corpus, tmp_path_factory):
    valid = tmp_path_factory.mktemp("text") / "held.txt"
    valid.write_text(corpus.read_text()[:600].title())
    return {"name": "text", "files": str(corpus), "valid_files": str(valid)}


def their_loss(folder, data, length=16):
    text = Path(data["valid_files"]).read_text()
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    model = AutoModelForCausalLM.from_pretrained(folder)
    return token_losses(logits_by(model), ids[:101], length).mean().item()


def start(posweep, folder, data, size, encodings, **more):
    settings = {"datasets": [data], "train": STILL, "eval": {"max_tokens": 100}} | more
    sizes = [{"from": str(size)}] if not isinstance(size, list) else size
    return Sweep(posweep, folder, sizes=sizes, encodings=encodings, **settings)


def loss(sweep, **names):
    return float(sweep.table("results.csv", **names)[0]["loss"])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_starts_with_the_loss_and_logits_of_transformers(
    posweep, models, data, tmp_path, family
):
    own = {"gpt2": "learned", "smollm3": "hybrid"}.get(family, "rope")
    sweep = start(posweep, tmp_path, data, models[family], [own, "carope"], recipes="gpt2")
    assert loss(sweep, encoding=own) == pytest.approx(their_loss(models[family], data), abs=2e-5)
    assert abs(loss(sweep, encoding="carope") - loss(sweep, encoding=own)) > 1e-3
    ids = torch.randint(300, (2, 16))
    theirs = AutoModelForCausalLM.from_pretrained(models[family])(ids).logits
    assert (package.load(sweep.folder(encoding=own))(ids) - theirs).abs().max() < 1e-4
    posweep("export", sweep.folder(encoding=own), "--out", tmp_path / "again")
    again = AutoModelForCausalLM.from_pretrained(tmp_path / "again")
    assert again.config.model_type == family
    assert (again(ids).logits - theirs).abs().max() < 1e-4
    assert "seeds vary only the order of the data" in (sweep.out / "report.html").read_text()


def test_carope_starts_as_rope_and_a_hybrid_keeps_the_models_table(posweep, models, data, tmp_path):
    sweep = start(
        posweep, tmp_path / "a", data, models["qwen3"], ["rope", {"type": "carope", "base": 50}]
    )
    assert loss(sweep, encoding="carope") == pytest.approx(loss(sweep, encoding="rope"), abs=2e-5)
    both = {"type": "hybrid", "parts": ["none", "learned"]}
    sweep = start(posweep, tmp_path / "b", data, models["gpt2"], [both])
    assert loss(sweep) == pytest.approx(their_loss(models["gpt2"], data), abs=2e-5)


def test_a_scaling_starts_from_the_models_own_length(posweep, corpus, data, tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
    scaled = {"rope_parameters": yarn | {"rope_theta": 50.0}, "max_position_embeddings": 128}
    plain = save_model(tmp_path / "plain", corpus, "llama")
    extended = save_model(tmp_path / "extended", corpus, "llama", **scaled)
    sizes = [{"from": "plain"}, {"from": "extended"}]
    encodings = ["rope", {"name": "yarn", "type": "rope", "scaling": "yarn", "factor": 4}]
    encodings += [{"name": "off", "type": "rope", "scaling": "none"}]
    exclude = [{"size": "plain", "encoding": "off"}, {"size": "extended", "encoding": "yarn"}]
    sweep = start(posweep, tmp_path, data, sizes, encodings, seq_lens=64, exclude=exclude)
    for size, encoding, like in [
        ("plain", "rope", plain),
        ("plain", "yarn", extended),
        ("extended", "rope", extended),
        ("extended", "off", plain),
    ]:
        expected = their_loss(like, data, 64)
        assert loss(sweep, size=size, encoding=encoding) == pytest.approx(expected, abs=2e-5)


def test_a_family_is_a_ladder_whose_own_encoding_is_not_tuned(
    posweep, corpus, models, data, tmp_path
):
    larger = save_model(tmp_path / "larger", corpus, "gpt_neox", hidden_size=48, vocab_size=340)
    sizes = [{"name": "s", "from": str(models["gpt_neox"])}, {"name": "l", "from": str(larger)}]
    train = {"steps": 3, "batch_tokens": 64}
    sweep = start(posweep, tmp_path, data, sizes, ["rope", "alibi"], train=train, ranks=2)
    rows = sweep.table("results.csv", tuning="false")
    assert [row["status"] for row in rows] == ["done"] * 4
    assert [row["tuned_options"].partition("=")[0] for row in rows] == ["", "min_slope"] * 2
    assert len(sweep.table("forecast.csv")) == 1
    assert "widens" not in (sweep.out / "report.html").read_text()
    assert "0 to train" in posweep("plan", tmp_path / "sweep.yaml", "--out", sweep.out).stdout


def test_a_checkpoint_keeps_its_parametrization_and_tokenizer(posweep, data, tmp_path):
    train = {"steps": 8, "batch_tokens": 64, "lr": 0.01, "parametrization": "mup"}
    common = {"encodings": [{"type": "t5", "gain": 8}], "eval": {"max_tokens": 100}}
    first = Sweep(
        posweep, tmp_path / "first", datasets=[data | {"tokenizer": "byte"}], train=train, **common
    )
    for name, source in [("run", first.folder()), ("file", first.folder() / "final.h5")]:
        second = start(posweep, tmp_path / name, data, source, ["t5"])
        assert loss(second) == pytest.approx(loss(first), abs=1e-5)


def test_other_weights_in_the_folder_train_anew(posweep, corpus, data, tmp_path):
    save_model(tmp_path / "model", corpus, "llama")
    before = start(posweep, tmp_path, data, "model", ["rope"])
    assert "\nmodel-model-" in posweep("data", "list").stdout
    save_model(tmp_path / "model", corpus, "llama", initializer_range=0.1)
    assert "1 to train" in posweep("plan", tmp_path / "sweep.yaml", "--out", before.out).stdout


def test_what_would_not_be_the_model_is_refused(refused, corpus, models, data, tmp_path):
    other = save_model(tmp_path / "other", corpus, "llama", tokens=280)
    windowed = save_model(tmp_path / "windowed", corpus, "qwen3", use_sliding_window=True)
    qwen = {"from": str(models["qwen3"])}
    for message, changes in [
        ("has another tokenizer", {"datasets": [data | {"tokenizer": "byte"}]}),
        ("has another tokenizer", {"datasets": [data | {"tokenizer": "char"}]}),
        ("has another tokenizer", {"sizes": [qwen, {"from": str(other)}]}),
        (
            "query_norm.weight, which these settings would leave unused",
            {"sizes": [qwen | {"qk_norm": False}]},
        ),
        ("has the shape", {"sizes": [qwen | {"head_width": 8}]}),
        ("another scale", {"train": STILL | {"parametrization": "mup", "mup_encodings": True}}),
        ("use_sliding_window is true", {"sizes": [{"from": str(windowed)}]}),
        ("there is no such folder", {"sizes": [{"from": "./missing"}]}),
        ("cannot be widened", {"sizes": [qwen | {"name": "a"}, {"name": "b", "widens": "a"}]}),
    ]:
        sweep = {"datasets": [data], "sizes": [qwen], "encodings": "rope", "seq_lens": 16}
        (tmp_path / "sweep.yaml").write_text(json.dumps(sweep | {"train": STILL} | changes))
        refused(message, "run", tmp_path / "sweep.yaml", "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("error", "message"),
    [("GatedRepoError", "is gated"), ("RepositoryNotFoundError", "no such model on the Hub")],
)
def test_the_hubs_refusals_are_named(monkeypatch, error, message):
    import httpx
    import huggingface_hub

    from posweep.interchange import InputError
    from posweep.interchange.hub import fetch_model

    def refuse(*arguments, **options):
        reply = httpx.Response(403, request=httpx.Request("GET", "http://localhost"))
        raise getattr(huggingface_hub.errors, error)("no", response=reply)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=message):
        fetch_model("owner/model")


@pytest.mark.long
@pytest.mark.parametrize("name", [SMOLLM2, "distilbert/distilgpt2"])
def test_a_model_on_the_hub_has_the_logits_of_transformers(posweep, measure, tmp_path, name):
    posweep("import", name, "--out", tmp_path / "run")
    text = (program.ROOT / "LICENSE").read_text()[:1200]
    (tmp_path / "text.txt").write_text(text)
    ours = package.load(tmp_path / "run")
    ids = ours.encode(text)[:, :65]
    # In float32, rounding alone moves logits of this size by more than the bound.
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64)
    with torch.no_grad():
        assert (ours.double()(ids) - theirs(ids).logits).abs().max() < 1e-4
    asked = ["--text", tmp_path / "text.txt", "--length", 64, "--max-tokens", 64]
    expected = token_losses(logits_by(theirs), ids[0].tolist(), 64).mean().item()
    assert float(measure("eval", tmp_path / "run", *asked)[0]["value"]) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.long
def test_smollm2_imports_in_little_memory_and_finds_needles(measure, real_data, tmp_path):
    # A child of this process would start with its peak, so a small one stands between.
    peak = (
        "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][2])"
    )
    command = [
        sys.executable,
        "-c",
        peak,
        program.BIN / "posweep",
        "import",
        SMOLLM2,
        "--out",
        tmp_path,
    ]
    kib = int(subprocess.check_output(command, text=True).split()[-1])
    with h5py.File(tmp_path / "final.h5") as file:
        size = sum(values.nbytes for values in file["weights"].values())
    print(f"the import took {1024 * kib / size:.2f} of the weights")
    assert 1024 * kib < 1.5 * size
    asked = ["--text", real_data / "wikitext-103-raw" / "wiki.test.raw", "--max-tokens", 1024]
    rows = measure("eval", tmp_path, *asked, "--length", 1024, "--set", "eval.needles=50")
    found = {(row["metric"], row["subset"]): float(row["value"]) for row in rows}
    print(found)
    assert found["needle_accuracy", ""] >= 0.9
