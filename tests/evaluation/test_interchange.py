"""`import` and `export` against Hugging Face `transformers` and the PyTorch reference."""

import copy
import json
import os
import re
import shutil
from pathlib import Path

import h5py
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file, save_model
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from posweep.interchange import InputError
from posweep.interchange.importer import import_model
from posweep.interchange.settings import find_family, read_settings
from posweep.reference.model import Transformer
from tests.evaluation.conftest import SMALL, Sweep

LENGTH = 16
# Both sides compute in float32, and a wrong detail such as the other GELU shows at 1e-4 and above.
TOLERANCE = 5e-6


@torch.no_grad()
def token_losses(logits_of, ids, length, stride=None):
    """Windows of `length` inputs, `stride` apart, each scoring the targets that are new."""
    ids, losses, scored = torch.tensor(ids), [], 0
    for start in range(0, len(ids) - 1, stride or length):
        window = ids[start : start + length + 1]
        logits = logits_of(window[None, :-1])[0]
        losses.append(F.cross_entropy(logits, window[1:], reduction="none")[scored - start :])
        scored = start + len(window) - 1
        if scored == len(ids) - 1:
            break
    return torch.cat(losses).double()


def logits_by(model):
    return lambda ids: model(ids).logits


@pytest.fixture(scope="module")
def text(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(corpus.read_text()[:300] + " né 日本")
    return path


@pytest.fixture(scope="module")
def tokenizer(corpus):
    trained = ByteLevelBPETokenizer()
    trained.train([str(corpus)], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    return trained


def random_gpt2(**options):
    torch.manual_seed(1)
    shape = {"n_layer": 2, "n_embd": 24, "n_head": 3, "n_positions": LENGTH, "vocab_size": 300}
    model = GPT2LMHeadModel(GPT2Config(**(shape | options), bos_token_id=0, eos_token_id=0))
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return model.eval()


def random_llama(**options):
    torch.manual_seed(1)
    shape = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 4}
    shape |= {"intermediate_size": 40, "max_position_embeddings": LENGTH, "vocab_size": 300}
    model = LlamaForCausalLM(LlamaConfig(**(shape | options)))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


@pytest.fixture(scope="module")
def saved_gpt2(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    random_gpt2().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def assert_same_token_losses(measure, checkpoint, text, ids, logits_of):
    """In a single window, the loss by position is that of each token."""
    asked = ["--text", text, "--max-tokens", LENGTH, "--set", f"eval.position_segments={LENGTH}"]
    rows = measure("eval", checkpoint, *asked)
    ours = [float(row["value"]) for row in rows if row["metric"] == "position_loss"]
    theirs = token_losses(logits_of, ids[: LENGTH + 1], LENGTH)
    assert ours == pytest.approx(theirs.tolist(), rel=TOLERANCE, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("options", "dtype", "shard_size"),
    [
        ({}, torch.float32, "1GB"),
        ({"activation_function": "gelu", "tie_word_embeddings": False}, torch.float16, "20KB"),
        (
            {"activation_function": "relu", "n_inner": 31, "scale_attn_weights": False}
            | {"layer_norm_epsilon": 0.1, "vocab_size": 320},
            torch.bfloat16,
            "1GB",
        ),
    ],
)
def test_an_import_computes_what_transformers_does_and_exports_again(
    posweep, measure, tokenizer, text, tmp_path, options, dtype, shard_size
):
    model = random_gpt2(**options).to(dtype)
    model.save_pretrained(tmp_path / "theirs", max_shard_size=shard_size)
    tokenizer.save_model(str(tmp_path / "theirs"))
    model = model.float()
    ids = tokenizer.encode(text.read_text()).ids
    posweep("import", tmp_path / "theirs", "--out", tmp_path / "ours")
    assert_same_token_losses(measure, tmp_path / "ours", text, ids, logits_by(model))

    posweep("export", tmp_path / "ours", "--out", tmp_path / "again")
    again = GPT2LMHeadModel.from_pretrained(tmp_path / "again")
    inputs = torch.tensor([ids[:LENGTH]])
    assert torch.equal(again(inputs).logits, model(inputs).logits)
    assert AutoTokenizer.from_pretrained(tmp_path / "again")(text.read_text()).input_ids == ids


def test_an_imported_llama_computes_what_transformers_does_and_exports_again(
    posweep, measure, tokenizer, text, tmp_path
):
    scaling = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": LENGTH}
    model = random_llama(
        num_key_value_heads=2, max_position_embeddings=2 * LENGTH, rope_parameters=scaling
    )
    model.save_pretrained(tmp_path / "theirs")
    tokenizer.save(str(tmp_path / "theirs" / "tokenizer.json"))
    ids = tokenizer.encode(text.read_text()).ids
    posweep("import", tmp_path / "theirs", "--out", tmp_path / "ours")
    assert_same_token_losses(measure, tmp_path / "ours", text, ids, logits_by(model))

    posweep("export", tmp_path / "ours", "--out", tmp_path / "again")
    again = LlamaForCausalLM.from_pretrained(tmp_path / "again")
    inputs = torch.tensor([ids[:40]])
    assert torch.equal(again(inputs).logits, model(inputs).logits)


LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.5}
LLAMA_CONFIGS = [
    {"tie_word_embeddings": True, "rms_norm_eps": 0.1, "rope_theta": 50.0},
    {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu", "num_key_value_heads": 1},
    {"rope_scaling": {"type": "linear", "factor": 2.0}, "rope_theta": 50.0},
    {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}},
    {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 8}},
    {"rope_parameters": PROPORTIONAL | {"rope_theta": 50.0}},
    # Each of these gives a parameter twice.
    {"rope_parameters": PROPORTIONAL | {"rope_theta": 50.0}, "rope_theta": 9.0},
    {"rope_parameters": PROPORTIONAL, "partial_rotary_factor": 0.25},
]


@pytest.mark.parametrize("options", LLAMA_CONFIGS)
def test_each_option_of_llama_means_what_it_does_in_transformers(tmp_path, options):
    random_llama(**copy.deepcopy(options)).save_pretrained(tmp_path)
    # The file gets the keys as they are spelt above, which is how older releases saved them.
    edit_config(**{"rope_parameters": None} | options)(tmp_path)
    reply = import_model(tmp_path, tmp_path)
    defaults = {"norm_place": "pre", "final_norm": True, "scale_scores": True}
    defaults |= dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], 0)
    settings = reply["settings"] | {"train": {}}
    settings["model"] |= defaults
    settings["encoding"] |= {"layout": "half", "eval_only": False}
    ours = Transformer(settings, reply["vocabulary_size"], window=40).float()
    with h5py.File(tmp_path / "weights.h5") as file:
        ours.load_state_dict({name: torch.tensor(v[...]) for name, v in file["weights"].items()})
    ids = torch.randint(300, (2, 40))
    assert (ours(ids) - LlamaForCausalLM.from_pretrained(tmp_path)(ids).logits).abs().max() < 1e-4


def test_an_import_keeps_the_id_that_it_has_always_had(posweep, tmp_path):
    model = random_gpt2()
    for parameter in model.parameters():
        parameter.data = (torch.arange(parameter.numel()) % 17 / 16).view_as(parameter)
    model.save_pretrained(tmp_path / "theirs")
    posweep("import", tmp_path / "theirs", "--out", tmp_path / "ours")
    with h5py.File(tmp_path / "ours" / "final.h5") as file:
        assert file.attrs["run_id"] == b"b85448d4bc3b"
    assert [path.name for path in (tmp_path / "ours").iterdir()] == ["final.h5"]


def test_strides_and_greedy_text_are_those_of_transformers(
    posweep, measure, saved_gpt2, tokenizer, text, tmp_path
):
    posweep("import", saved_gpt2, "--out", tmp_path)
    model, ids = random_gpt2(), tokenizer.encode(text.read_text()).ids
    loss = measure("eval", tmp_path, "--text", text, "--stride", 5)[0]["value"]
    expected = token_losses(logits_by(model), ids, LENGTH, 5).mean().item()
    assert float(loss) == pytest.approx(expected, abs=TOLERANCE)

    ids = tokenizer.encode("Bade ki").ids
    for _ in range(8):
        ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
    printed = posweep("sample", tmp_path, "--prompt=Bade ki", "--tokens=8", "--temperature=0")
    assert printed.stdout == tokenizer.decode(ids, skip_special_tokens=False) + "\n"


def test_trained_models_of_gpt2s_shape_load_in_transformers(
    posweep, measure, corpus, text, tmp_path
):
    sizes = {"usual": {}, "bare": {"bias": False, "tie_embeddings": False, "activation": "silu"}}
    sweep = Sweep(
        posweep,
        tmp_path,
        datasets=[{"name": "text", "files": str(corpus), "tokenizer": "byte"}],
        sizes=[{"name": name, "model": SMALL | model} for name, model in sizes.items()],
        encodings=["learned"],
        train={"steps": 10, "batch_tokens": 128, "lr": 0.03},
        eval={"max_tokens": 100},
    )
    ids = list(text.read_bytes())
    for size in sizes:
        posweep("export", sweep.folder(size=size), "--out", tmp_path / size)
        model, report = GPT2LMHeadModel.from_pretrained(tmp_path / size, output_loading_info=True)
        assert not any(report.values())
        assert_same_token_losses(measure, sweep.folder(size=size), text, ids, logits_by(model))
    posweep("import", tmp_path / "bare", "--out", tmp_path / "back")
    assert_same_token_losses(measure, tmp_path / "back", text, ids, logits_by(model))


@pytest.mark.parametrize(("encoding", "layout"), [("rope", "half"), ("paired", "interleaved")])
def test_an_independent_model_loads_either_rope_layout(
    posweep, measure, sweep, text, tmp_path, encoding, layout
):
    run = sweep.folder(encoding=encoding)
    posweep("export", run, "--out", tmp_path, "--own-names")
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["posweep"]["settings"]["encoding"]["layout"] == layout
    model = Transformer(config["posweep"]["settings"], config["vocab_size"]).double().eval()
    model.load_state_dict(load_file(tmp_path / "model.safetensors"))
    assert_same_token_losses(measure, run, text, list(text.read_bytes()), model)


def edit_config(**changes):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


def edit_bytes(change):
    def edit(folder):
        path = folder / "model.safetensors"
        path.write_bytes(change(path.read_bytes()))

    return edit


def set_tensor(name, value):
    def edit(folder):
        path = folder / "model.safetensors"
        tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
        save_file(tensors | {name: value}, path)

    return edit


def test_a_folder_as_fine_tuning_leaves_it_is_read(posweep, measure, saved_gpt2, text, tmp_path):
    folder, model = shutil.copytree(saved_gpt2, tmp_path / "theirs"), random_gpt2()
    save_model(model, folder / "model.safetensors")
    assert "transformer.wte.weight" not in load_file(folder / "model.safetensors")
    used = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = used.encode(text.read_text()).ids
    used.enable_truncation(4)
    used.enable_padding(length=4)
    used.save(str(folder / "tokenizer.json"))
    posweep("import", folder, "--out", tmp_path / "ours")
    assert_same_token_losses(measure, tmp_path / "ours", text, ids, logits_by(model))


def test_large_json_as_python_writes_it_is_read(posweep, saved_gpt2, tmp_path):
    folder = shutil.copytree(saved_gpt2, tmp_path / "theirs")
    notes = "\N{GRINNING FACE}" * 300_000
    edit_config(notes=notes, limits=[0, float("inf"), 10**30])(folder)
    weights = load_file(folder / "model.safetensors")
    save_file(weights, folder / "part.safetensors", {"notes": notes})
    (folder / "model.safetensors").unlink()
    index = {"metadata": {"notes": notes}, "weight_map": dict.fromkeys(weights, "part.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "2 layers of width 24" in posweep("import", folder, "--out", tmp_path / "ours").stdout


BAD_FOLDERS = {
    "only gpt2, gpt_neox, llama, qwen3, smollm3 can be imported": edit_config(model_type="mamba"),
    "n_layer must be a whole number": edit_config(n_layer="two"),
    "scale_attn_weights must be a value such as true": edit_config(scale_attn_weights="no"),
    "scale_attn_by_inverse_layer_idx is true": edit_config(scale_attn_by_inverse_layer_idx=True),
    "activation_function is 'mish'": edit_config(activation_function="mish"),
    "h.2.ln_1.weight is missing": edit_config(n_layer=3),
    "has no place in the model": edit_config(n_layer=1),
    "wte.weight has the shape [300, 24], not [1000000000, 24]": edit_config(vocab_size=10**9),
    "no model.safetensors": lambda folder: (folder / "model.safetensors").unlink(),
    "cut short": edit_bytes(lambda data: data[:-1]),
    "Git LFS pointer": edit_bytes(lambda _: b"version 1\noid sha256:00\nsize 5\n"),
    "invalid shape, data type": edit_bytes(lambda data: data.replace(b'"F32"', b'"F16"', 1)),
    "has the type 'I8'": set_tensor("transformer.ln_f.bias", torch.ones(24, dtype=torch.int8)),
    "not finite": set_tensor("transformer.ln_f.bias", torch.full([24], torch.nan)),
    "stored twice": set_tensor("ln_f.bias", torch.ones(24)),
    "lm_head.weight differs": set_tensor("lm_head.weight", torch.ones(0, 24)),
    "config.json ties them": set_tensor("lm_head.weight", torch.ones(300, 24)),
}


@pytest.mark.parametrize("message", BAD_FOLDERS)
def test_a_bad_folder_is_refused_with_its_cause(saved_gpt2, tmp_path, message):
    folder = shutil.copytree(saved_gpt2, tmp_path / "theirs")
    BAD_FOLDERS[message](folder)
    with pytest.raises(InputError, match=re.escape(message)):
        import_model(folder, tmp_path)


BAD_LLAMAS = {
    "hidden_act is 'relu'": {"hidden_act": "relu"},
    "head_dim of 63": {"head_dim": 63},
    "attention_bias and mlp_bias differ": {"attention_bias": True},
    "is_causal is false": {"is_causal": False},
    "quantization_config is": {"quantization_config": {"bits": 4}},
    "rope_type is 'longrope'": {"rope_scaling": {"rope_type": "longrope"}},
    "needs a factor": {"rope_scaling": {"rope_type": "yarn"}},
    "beta_fast is 16": {"rope_scaling": {"rope_type": "yarn", "factor": 2, "beta_fast": 16}},
    "mscale is 2": {"rope_scaling": {"rope_type": "yarn", "factor": 2, "mscale": 2}},
    "high_freq_factor is 8": {"rope_scaling": LLAMA3 | {"high_freq_factor": 8}},
    "factor is 2": {"rope_parameters": PROPORTIONAL | {"factor": 2}},
    "partial_rotary_factor is 0.5": {"partial_rotary_factor": 0.5},
}


@pytest.mark.parametrize("message", BAD_LLAMAS)
def test_a_llama_that_we_would_compute_differently_is_refused(message):
    config = {"model_type": "llama", **BAD_LLAMAS[message]}
    with pytest.raises(InputError, match=re.escape(message)):
        read_settings(find_family(config), config)


# Python refuses the first while it writes the weights, and the program the second after that.
@pytest.mark.parametrize(
    ("message", "edit"),
    [("not finite", BAD_FOLDERS["not finite"]), ("5 heads do not divide", edit_config(n_head=5))],
)
def test_a_refused_import_leaves_nothing(refused, saved_gpt2, tmp_path, message, edit):
    folder = shutil.copytree(saved_gpt2, tmp_path / "theirs")
    edit(folder)
    refused(message, "import", folder, "--out", tmp_path / "ours")
    assert not (tmp_path / "ours").exists()


def test_an_export_that_fails_in_python_leaves_nothing(posweep, sweep, tmp_path):
    arguments = "export", sweep.folder(encoding="rope"), "--out", tmp_path / "model"
    done = posweep(*arguments, env={"POSWEEP_PYTHON": "false"}, check=False)
    assert (done.returncode, "failed in Python" in done.stderr) == (1, True)
    assert not (tmp_path / "model").exists()


def test_nothing_is_overwritten(refused, sweep, saved_gpt2):
    run = sweep.folder(encoding="learned")
    refused("nothing is overwritten", "import", saved_gpt2, "--out", run)
    refused("nothing is overwritten", "export", run, "--out", saved_gpt2)
    assert (run / "final.h5").exists()
    assert (saved_gpt2 / "config.json").exists()


@pytest.mark.long
def test_real_gpt2_has_the_wikitext_loss_of_transformers(posweep, measure, real_data, tmp_path):
    if not os.environ.get("POSWEEP_TEST_GPT2"):
        pytest.skip("POSWEEP_TEST_GPT2 names no folder with openai-community/gpt2")
    folder = Path(os.environ["POSWEEP_TEST_GPT2"])
    wikitext = real_data / "wikitext-103-raw" / "wiki.test.raw"
    posweep("import", folder, "--out", tmp_path)
    ours = float(measure("eval", tmp_path, "--text", wikitext)[0]["value"])

    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(wikitext.read_text()).ids
    model = GPT2LMHeadModel.from_pretrained(folder)
    theirs = token_losses(logits_by(model), ids, 1024).mean().item()
    print(f"posweep {ours:.7f}, transformers {theirs:.7f}")
    assert ours == pytest.approx(theirs, abs=1e-3)
