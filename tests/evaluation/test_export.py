"""Each class that `export` writes, loaded by `transformers`."""

import json
import subprocess
import sys

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors
from transformers import AutoModelForCausalLM, AutoTokenizer

import posweep as package
from posweep.interchange.exporter import export_model
from tests.evaluation.conftest import Sweep
from tests.python.examples import EXAMPLES

LLAMA = {"norm": "rmsnorm", "activation": "swiglu", "bias": False, "kv_heads": 2}
QWEN = LLAMA | {"qk_norm": True}
BARE = {"scale_scores": False, "scale_embeddings": False, "tie_embeddings": False}
LOCAL = {"type": "rope", "layers": {"skip_every": 2}, "window": 5}


def rope(model, **options):
    return {"type": "rope", "base": 50, "model": model, **options}


# By the class that holds each, or else by what none can hold.
CASES = {
    "GPT2": [{"type": "none"}, {"type": "sinusoidal", "model": BARE}],
    "GPTNeoX": [
        rope({}),
        rope({"parallel_residual": True}),
        rope(BARE | {"bias": False}, layout="interleaved", fraction=0.7),
        rope({"activation": "gelu_tanh"}, scaling="ntk", factor=2, fraction=0.5),
        rope({"activation": "relu"}, scaling="yarn", factor=2, fraction=0.5),
    ],
    "Mpt": [
        {"type": "alibi", "model": {"bias": False}},
        {"type": "alibi", "model": BARE | {"bias": False, "heads": 3, "width": 24}},
    ],
    "Llama": [
        rope(LLAMA),
        rope(LLAMA | BARE | {"bias": True, "activation": "geglu"}, layout="interleaved"),
        rope(LLAMA, keep=0.5),
        *(rope(LLAMA, scaling=way, factor=4) for way in ["linear", "dynamic", "yarn", "llama3"]),
        *(rope(LLAMA, scaling=way, factor=4, original_length=7) for way in ["yarn", "llama3"]),
        rope(LLAMA, scaling="dynamic", factor=4, original_length=20),
        rope(LLAMA, train={"parametrization": "mup"}),
    ],
    "Qwen3": [
        rope(QWEN),
        rope(QWEN | {"head_width": 12}),
        rope(QWEN | BARE | {"window": 5}, layout="interleaved"),
    ],
    "SmolLM3": [
        {"type": "hybrid", "parts": [LOCAL], "model": LLAMA},
        {"type": "none", "model": LLAMA},
        rope(LLAMA | {"window": 5}),
    ],
    "no such model.sinks": [rope(LLAMA | {"sinks": True})],
    "no such encoding.type": [{"type": name} for name in ["carope", "t5", "fox", "transformer-xl"]],
    "no such model.canon": [rope({"canon": True})],
    "no such encoding.scaling": [rope(LLAMA, scaling="yarn")],
    "no such encoding.original_length": [rope(LLAMA, scaling="dynamic", original_length=8)],
    "no such encoding option for evaluation only": [
        rope(LLAMA, base=60, scaling="linear", factor=2, eval_only=True)
    ],
    "no such encoding.slope": [{"type": "alibi", "slope": 0.3, "model": {"bias": False}}],
}
ENTRIES = {f"{kind} {i}": case for kind, cases in CASES.items() for i, case in enumerate(cases)}


@pytest.fixture(scope="module")
def trained(posweep, corpus, tmp_path_factory):
    return Sweep(
        posweep,
        tmp_path_factory.mktemp("trained"),
        datasets=[{"name": "text", "files": str(corpus), "tokenizer": "byte"}],
        sizes=[{"name": "small", "layers": 2}],
        model={"width": 32, "heads": 4, "init_std": 0.15},
        encodings=[{"name": name, **entry} for name, entry in ENTRIES.items()],
        train={"steps": 4, "batch_tokens": 64, "lr": 0.03},
        eval={"max_tokens": 32},
    )


def export_in_process(run, out):
    """What the command does for a model without windows, but spared two programs' starts."""
    config = json.loads((run / "config.json").read_text())
    described = {"run_id": config["run_id"], "step": 4, "vocabulary_size": 256, "end_of_text": None}
    described |= {"settings": config["settings"], "changed": config["identity"]}
    described |= {"has_evaluation_options": False}
    (out / "run.json").write_text(json.dumps(described | {"windows": [0, 0], "own_names": False}))
    return export_model(run / "final.h5", out)["summary"]


@pytest.fixture(scope="module")
def _own_module_cache(tmp_path_factory):
    """`transformers` copies a model's code there, and remembers the folder."""
    with pytest.MonkeyPatch.context() as patch:
        folder = str(tmp_path_factory.mktemp("modules"))
        patch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", folder)
        yield


@pytest.mark.usefixtures("_own_module_cache")
@pytest.mark.parametrize("name", ENTRIES)
def test_it_has_our_logits(posweep, trained, tmp_path, name):
    run, kind = trained.folder(encoding=name), name.rpartition(" ")[0]
    # The command takes the first case of each class, and those whose windows it must work out.
    if name.endswith(" 0") or "window" in str(ENTRIES[name]):
        assert kind in posweep("export", run, "--out", tmp_path).stdout
    else:
        assert kind in export_in_process(run, tmp_path)
    remote = kind.startswith("no such")
    theirs, report = AutoModelForCausalLM.from_pretrained(
        tmp_path, output_loading_info=True, trust_remote_code=remote
    )
    assert type(theirs).__name__.startswith("Posweep" if remote else kind)
    assert not any(report.values())
    ours = package.load(run)
    for length in [16] if kind == "GPT2" else [16, 40]:
        ids = torch.randint(256, (2, length), generator=torch.Generator().manual_seed(1))
        assert (theirs(ids).logits - ours(ids)).abs().max() < 1e-4


ELSEWHERE = """
import sys, torch
sys.modules["posweep"] = None  # as if it were not installed
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained("model", trust_remote_code=True)
ids = torch.load("ids.pt")
padded = torch.nn.functional.pad(ids, (3, 0))
mask = (torch.arange(padded.shape[1]) >= 3).expand_as(padded).long()
more = model.generate(padded, attention_mask=mask, max_new_tokens=4, do_sample=False)[:, 3:]
torch.save([model(ids).logits, model(ids, labels=ids).loss, more], "results.pt")
"""


def test_a_users_encoding_opens_where_posweep_is_not_installed(
    posweep, corpus, tmp_path, monkeypatch
):
    parts = [EXAMPLES[name] for name in ("Turning", "Rotary")]
    run = Sweep(
        posweep,
        tmp_path,
        datasets=[{"name": "text", "files": str(corpus), "tokenizer": "byte"}],
        encodings=[{"type": "hybrid", "parts": parts}],
        eval={"max_tokens": 32},
    ).folder()
    posweep("export", run, "--out", tmp_path / "model", "--trust-code")
    ids = torch.randint(256, (2, 10))
    torch.save(ids, tmp_path / "ids.pt")
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, check=True)
    logits, loss, more = torch.load(tmp_path / "results.pt")
    ours = package.load(run, trust_code=True)
    assert (logits - ours(ids)).abs().max() < 1e-5
    assert loss.item() == pytest.approx(ours.loss(ids[:, :-1], ids[:, 1:]).item(), abs=1e-5)
    assert more.equal(ours.generate(ids, 4, temperature=0))


def test_the_exported_tokenizer_adds_no_start_token(posweep, corpus, tmp_path):
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(["ba be"], 300, special_tokens=["<s>", "</s>"], show_progress=False)
    bpe.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    bpe.enable_truncation(2)
    (tmp_path / "bpe.json").write_text(json.dumps(json.loads(bpe.to_str()) | {"decoder": None}))
    run = Sweep(
        posweep,
        tmp_path,
        datasets=[{"name": "text", "files": str(corpus), "tokenizer": "bpe.json"}],
        encodings=[rope(LLAMA)],
        eval={"max_tokens": 32},
    ).folder()
    out, text = tmp_path / "model", "ba be bi"
    posweep("export", run, "--out", out)
    ours, theirs = package.load(run).encode(text)[0].tolist(), AutoTokenizer.from_pretrained(out)
    assert theirs(text).input_ids == ours
    assert Tokenizer.from_file(str(out / "tokenizer.json")).encode(text).ids == ours
    assert theirs.decode(ours) == text
    with pytest.raises(ValueError, match="--own-names"):
        package.load(out)
