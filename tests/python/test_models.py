"""posweep.load against the program, on trained runs."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tokenizers import ByteLevelBPETokenizer

import posweep
from posweep.reference.encodings import ENCODINGS
from tests import program
from tests.evaluation.conftest import SMALL, Sweep
from tests.python.examples import EXAMPLES

BLOCK = {"kv_heads": 1, "qk_norm": True, "canon": True, "sinks": True, "window": 5}
ENTRIES = {
    **{name: {"type": name} for name in ENCODINGS if name not in ("hybrid", "python", "coupled")},
    "hybrid": {"type": "hybrid", "parts": ["sinusoidal", {"type": "t5", "layers": 1}]},
    "block": {"type": "rope", "scaling": "yarn", "model": BLOCK},
    "randomized": {"type": "rope", "positions": "randomized"},
    "random-start": {"type": "learned", "positions": "random_start"},
    "Plateau": EXAMPLES["Plateau"],
}


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    """Each run is scored on one window, and on one of twice its length."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "valid.txt").write_text(corpus.read_text()[:33])
    data = {"name": "text", "files": str(corpus), "valid_files": "valid.txt", "tokenizer": "byte"}
    return Sweep(
        program.run,
        folder,
        datasets=[data],
        encodings=[{"name": name, **entry} for name, entry in ENTRIES.items()],
        train={"steps": 6, "batch_tokens": 64, "lr": 0.02},
        eval={"length_multiples": [2], "max_tokens": 32, "stride": 0},
    )


def loss_of(model, ids, length):
    inputs, targets = ids[0, :-1].view(-1, length), ids[0, 1:]
    return F.cross_entropy(model(inputs).flatten(0, 1), targets).item()


@pytest.mark.parametrize("name", ENTRIES)
def test_it_has_the_programs_loss_and_attention(trained, corpus, name):
    model = posweep.load(trained.folder(encoding=name), trust_code=True)
    ids = model.encode(corpus.read_text()[:33])
    for row in trained.table("metrics.csv", run_id=trained.run_id(encoding=name), metric="loss"):
        if row["value"] != "nan":
            ours = loss_of(model, ids, int(row["eval_len"]))
            assert ours == pytest.approx(float(row["value"]), abs=1e-5)

    maps = torch.stack(model.attention_maps(ids[0, :32].view(2, 16)))
    assert maps.shape == (2, 2, 2, 16, 16)
    assert not maps.triu(1).any()
    with (trained.folder(encoding=name) / "distances.csv").open() as file:
        rows = {(row["metric"], row["subset"]): float(row["value"]) for row in csv.DictReader(file)}
    assert maps.diagonal(-1, 3, 4).mean().item() == pytest.approx(rows["attention", "1"], abs=1e-5)
    bias = model.distance_bias().mean(0)
    gain = (bias[1, 2] - bias[1, 0]).item()
    if name in ("fox", "dape"):  # the report draws no bias that depends on the text
        assert (gain < 0, ("bias_1", "2") in rows) == (True, False)
    else:
        assert gain == pytest.approx(rows.get(("bias_1", "2"), 0), abs=1e-5)


def test_the_report_draws_biases_and_attention(trained):
    drawn = {path.stem for path in trained.out.glob("figures/*.svg")}
    assert {"attention_by_distance", "bias_by_distance"} <= drawn


def test_stored_code_needs_trust(trained):
    with pytest.raises(PermissionError, match="trust_code=True"):
        posweep.load(trained.folder(encoding="Plateau"))
    with pytest.raises(FileNotFoundError, match="name one run's folder"):
        posweep.load(trained.out)


@pytest.mark.parametrize("name", ["config.json", "source.py"])
def test_trusted_code_must_be_the_copy_that_can_be_read(trained, tmp_path, name):
    run = shutil.copytree(trained.folder(encoding="Plateau"), tmp_path / "run")
    (run / name).write_text((run / name).read_text().replace("class Plateau", "class  Plateau"))
    with pytest.raises(PermissionError, match=f"differs from the copy in {name}"):
        posweep.load(run, trust_code=True)


def test_an_export_of_a_users_encoding_opens_again(trained, tmp_path):
    run, out = trained.folder(encoding="Plateau"), tmp_path / "out"
    program.run("export", run, "--out", out, "--trust-code")
    with pytest.raises(PermissionError, match="trust_code=True"):
        posweep.load(out)
    program.run("import", out, "--out", tmp_path / "back", "--trust-code")
    models = [posweep.load(path, trust_code=True) for path in (run, out, tmp_path / "back")]
    first, *others = [model(model.encode("a text")) for model in models]
    assert all(first.equal(logits) for logits in others)


def test_it_can_be_trained_on(trained):
    model = posweep.load(trained.folder(encoding="t5")).train()
    model(model.encode("a text that is longer than sixteen")).square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_every_tokenizer_cuts_and_generates_as_the_program_does(corpus, tmp_path):
    bpe = ByteLevelBPETokenizer()
    bpe.train([str(corpus)], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    bpe.save(str(tmp_path / "bpe.json"))
    kinds = ["byte", "char", "word", "bpe.json"]
    sweep = Sweep(
        program.run,
        tmp_path,
        datasets=[{"name": kind[:3], "files": str(corpus), "tokenizer": kind} for kind in kinds],
        sizes=[{"name": "small", **SMALL}],
        encodings=["alibi"],
        eval={"max_tokens": 32},
    )
    text = corpus.read_text()[:400]
    (tmp_path / "text.txt").write_text(text)
    for kind in kinds:
        run = shutil.copytree(sweep.folder(dataset=kind[:3]), tmp_path / kind[:3])
        model = posweep.load(run / "final.h5")
        printed = program.run("eval", run, "--text", tmp_path / "text.txt", "--csv").stdout
        loss = float(next(csv.DictReader(io.StringIO(printed)))["value"])
        assert loss_of(model, model.encode(text)[:, :33], 16) == pytest.approx(loss, abs=1e-5)
        prompt = text.partition(".")[0] + "."
        asked = ["--prompt", prompt, "--tokens", 20, "--temperature", 0]
        sample = program.run("sample", run, *asked).stdout
        assert model.generate(prompt, 20, temperature=0) + "\n" == sample


def test_documents_end_where_they_do_for_the_program(corpus, tmp_path):
    bpe = ByteLevelBPETokenizer()
    bpe.train([str(corpus)], 300, special_tokens=["[PAD]", "[EOS]"], show_progress=False)
    (tmp_path / "tokenizer.json").write_text(
        json.dumps(json.loads(bpe.to_str()) | {"decoder": None})
    )
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "[EOS]"}')
    texts = [line[:20] for line in corpus.read_text().splitlines()]
    ids = torch.tensor([[id for text in texts[:9] for id in [*bpe.encode(text).ids, 1]]])
    for name, part in {"a": texts[9:99], "b": texts[:9]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in part))
        np.save(tmp_path / f"{name}.npy", bpe.encode("[EOS]".join(part)).ids)
    text = {"name": "text", "files": "a.jsonl", "valid_files": "b.jsonl", "tokenizer": "./"}
    ready = {"name": "ids", "files": "a.npy", "valid_files": "b.npy", "vocabulary_size": 300}
    sweep = Sweep(
        program.run,
        tmp_path,
        datasets=[text, ready | {"end_of_text": 1}],
        encodings=["learned"],
        model={"document_mask": True},
        eval={"max_tokens": 32},
    )
    for name in ("ids", "text"):
        model = posweep.load(sweep.folder(dataset=name))
        (row,) = sweep.table("results.csv", dataset=name)
        assert model.end_of_text == 1
        assert loss_of(model, ids[:, :33], 16) == pytest.approx(float(row["loss"]), abs=1e-5)
        printed = program.run("eval", sweep.folder(dataset=name), "--csv").stdout
        loss = float(next(csv.DictReader(io.StringIO(printed)))["value"])
        assert loss == pytest.approx(float(row["loss"]))
    assert model.decode(model.encode("a b [EOS]c")) == "a b [EOS]c"
