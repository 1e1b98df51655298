"""posweep's model and training step against the PyTorch reference, from the same weights.

posweep computes in float32 and the reference in float64, so they may differ by posweep's rounding.
"""

import json
import re
from dataclasses import dataclass

import h5py
import pytest
import torch

from posweep.reference.encodings import ENCODINGS
from posweep.reference.encodings.absolute import Coupled
from posweep.reference.model import Transformer
from posweep.reference.training import Trainer
from tests import program
from tests.python.examples import EXAMPLES

VOCABULARY = 53
END_OF_TEXT = 5
STEPS = 50

# The largest error, as a share of a tensor's largest value. One float32 operation errs by 6e-8;
# a logit has passed through some tens of sums, and a gradient through twice as many. In a loss the
# errors of many tokens average out.
LOGITS_TOLERANCE = 5e-6
GRADIENT_TOLERANCE = 1e-5
LOSS_TOLERANCE = 1e-6


def case(encoding="rope", seq_len=40, train=None, **model):
    """A length past one tile of 32, and weights so large that attention is far from uniform."""
    base_model = {"layers": 2, "width": 24, "heads": 3, "ffn_width": 40, "init_std": 0.15}
    base_train = {"steps": STEPS, "batch_tokens": 3 * seq_len, "lr": 3e-3, "weight_decay": 0.1}
    return {
        "seq_len": seq_len,
        "device": "cpu",
        "encoding": encoding,
        "model": base_model | model,
        "train": base_train | (train or {}),
    }


def rope(**options):
    """With a base at which YaRN and Llama 3 slow some pairs wholly, some partly and some not."""
    return case({"type": "rope", "base": 30} | options, heads=1, layers=1)


def hybrid(*parts, **model):
    return case({"type": "hybrid", "parts": parts}, **model)


SIMPLE = [name for name in ENCODINGS if name not in ("hybrid", "python")]
FUSED = [name for name in SIMPLE if not ENCODINGS[name].needs_scores]
ODD = [
    "none",
    "learned",
    "sinusoidal",
    "rope",
    "carope",
    "xpos",
    "alibi",
    "t5",
    "shaw",
    "transformer-xl",
]
SCALINGS = ["linear", "ntk", "dynamic", "yarn", "llama3"]
CAUSAL = ["xpos", "cope", "fox", "path", "stick-breaking", "temperature"]
BIDIRECTIONAL = [name for name in SIMPLE if name not in [*CAUSAL, "coupled"]]
LOCAL = {"window": 9, "document_mask": True}
BLOCK = {"heads": 4, "kv_heads": 2, "qk_norm": True, "canon": True}
MASKED = {"objective": "masked", "mask_rate": 0.5}
PLAIN = {"kernels": "plain"}
NESTEROV = {"optimizer": "nesterov", "lr": 0.05, "momentum": 0.9, "clip": 0.5}
ADAPTIVE = {"adaptive_cutoffs": [10, 30], "adaptive_factor": 2}
CASES = {
    **{name: case(name) for name in SIMPLE},
    **{f"{name}-plain": case(name, train=PLAIN) for name in FUSED},
    **{f"{name}-odd-head": case(name, width=21) for name in ODD},
    **{f"{name}-masked": case(name, train=MASKED) for name in BIDIRECTIONAL},
    **{
        f"{name}-block": case(name, sinks=name != "stick-breaking", **BLOCK, **LOCAL)
        for name in SIMPLE
    },
    **{
        f"{name}-local-masked": case(name, train=MASKED, **LOCAL)
        for name in ["learned", "fire", "scalable-softmax"]
    },
    **{name: case(**{name: True}) for name in ["qk_norm", "sinks", "canon", "document_mask"]},
    "parallel-residual": case(parallel_residual=True),
    "parallel-residual-block": case(parallel_residual=True, **BLOCK),
    **{
        f"{name}-wide-heads": case(name, head_width=12, **BLOCK)
        for name in ["rope", "carope", "transformer-xl", "deberta", "shaw", "path"]
    },
    "one-kv-head": case(kv_heads=1),
    "block-plain": case(activation="swiglu", train=PLAIN, sinks=True, **BLOCK, **LOCAL),
    "block-gated": case(activation="swiglu", norm="rmsnorm", bias=False, **BLOCK),
    "muon": case(train={"optimizer": "muon"}, activation="swiglu", kv_heads=1),
    "path-and-fox": hybrid("path", "fox", seq_len=70, layers=1),
    "path-plain": case("path", seq_len=70, layers=1, train=PLAIN),
    "stick-breaking-current": case({"type": "stick-breaking", "attend_current": True}, train=PLAIN),
    "stick-breaking-whole": case({"type": "stick-breaking", "remainder": True, "head_norm": True}),
    "stick-breaking-remainder": hybrid(
        {"type": "stick-breaking", "remainder": True}, "shaw", **BLOCK
    ),
    "path-by-key-head": case({"type": "path", "by_key_head": True}, **BLOCK),
    "dape-by-layer": case({"type": "dape", "bias": {"type": "kerple", "shared": False}}),
    "long-window-scale": case({"type": "none", "long_window_scale": 0.4}),
    "pope-options": case({"type": "pope", "phases": "uniform", "shared": False, "base": 100}),
    "windows-by-layer": hybrid(
        {"type": "rope", "layers": {"skip_every": 2}},
        {"type": "temperature", "layers": {"every": 2}, "window": 0, "period": 7},
        window=5,
    ),
    "deberta-buckets-masked": case(
        {"type": "deberta", "max_distance": 20, "buckets": 8}, train=MASKED
    ),
    "fire-threshold-masked": case({"type": "fire", "threshold": 30}, train=MASKED),
    "sinusoidal-base": case({"type": "sinusoidal", "base": 50}),
    "rope-base": case({"type": "rope", "base": 50, "layout": "half"}),
    "rope-interleaved": case({"type": "rope", "layout": "interleaved"}),
    "rope-interleaved-odd-head": case({"type": "rope", "layout": "interleaved"}, width=21),
    "alibi-4-heads": case("alibi", heads=4),
    "t5-options": case({"type": "t5", "buckets": 8, "max_distance": 32, "gain": 3, "shared": True}),
    "t5-unshared": case({"type": "t5", "shared": False}),
    "t5-many-tiles": case("t5", seq_len=131, layers=1),
    "shaw-keys-only": case({"type": "shaw", "max_distance": 3, "values": False}),
    "shaw-unclipped": case({"type": "shaw", "max_distance": 64, "values": True}),
    "learned-concat": case({"type": "learned", "combine": "concat", "interpolate": True}),
    "sinusoidal-concat": case({"type": "sinusoidal", "combine": "concat", "concat_width": 9}),
    "sinusoidal-fairseq": case({"type": "sinusoidal", "convention": "fairseq"}, width=21),
    "coupled-two-tables": case({"type": "coupled", "tables": 2, "max_position": 22}),
    "rope-partial": rope(fraction=0.4),
    "rope-partial-interleaved": rope(fraction=0.5, layout="interleaved", scaling="ntk"),
    "p-rope": rope(keep=0.75),
    **{f"rope-{name}": rope(scaling=name, factor=4) for name in SCALINGS},
    **{f"rope-{name}-by-window": rope(scaling=name) for name in SCALINGS},
    "rope-eval-only": rope(scaling="yarn", factor=2, eval_only=True),
    "xpos-options": case({"type": "xpos", "base": 100, "scale_base": 8}),
    "alibi-one-slope": case({"type": "alibi", "slope": 0.1}),
    "alibi-learned": case({"type": "alibi", "learned": True}),
    "kerple-power": case({"type": "kerple", "kernel": "power", "shared": False}),
    "sandwich-options": case({"type": "sandwich", "width": 16, "base": 100}),
    "fire-options": case({"type": "fire", "threshold": 9, "shared": True, "hidden": 5}),
    "transformer-xl-options": case({"type": "transformer-xl", "shared": False, "base": 100}),
    "deberta-clipped": case({"type": "deberta", "max_distance": 7}),
    "deberta-buckets": case({"type": "deberta", "max_distance": 33, "buckets": 8}),
    "cope-options": case({"type": "cope", "max_position": 5, "shared": True}),
    "dape-alibi": case({"type": "dape", "bias": "alibi", "hidden": 5}),
    "dape-fire": case({"type": "dape", "bias": {"type": "fire", "hidden": 5}, "hidden": 5}),
    "learned-and-alibi": hybrid("learned", "alibi"),
    "nope-in-every-fourth": hybrid({"type": "rope", "layers": {"skip_every": 4}}, layers=5),
    "many-parts": hybrid(
        "rope",
        {"type": "xpos", "layers": 0},
        {"type": "kerple", "shared": False, "layers": -1},
        "t5",
        {"type": "deberta", "max_distance": 7, "layers": [1]},
        "fox",
    ),
    "shaw-unscaled": case("shaw", scale_scores=False),
    **{name: case(activation=name) for name in ["gelu_tanh", "silu", "geglu", "swiglu"]},
    # Few units, since one that rounding puts on the other side of the kink changes a gradient.
    "relu": case(activation="relu", seq_len=12, layers=1, ffn_width=19),
    "swiglu-plain": case(activation="swiglu", norm="rmsnorm", bias=False, train=PLAIN),
    "rmsnorm": case(norm="rmsnorm", norm_eps=0.1),
    "norm-eps": case(norm_eps=0.1),
    "post-norm": case(norm_place="post", final_norm=False),
    "both-norms": case(norm_place="both"),
    "both-rmsnorms": case(norm="rmsnorm", norm_place="both"),
    "no-bias": case(bias=False),
    "untied": case(tie_embeddings=False),
    "unscaled": case("t5", scale_embeddings=False, scale_scores=False),
    "adaptive": case(**ADAPTIVE),
    "adaptive-nesterov": case("sinusoidal", train=NESTEROV, final_norm=False, **ADAPTIVE),
    "adaptive-plain": case(train=PLAIN, **ADAPTIVE),
    "nesterov": case("learned", train=NESTEROV),
    "linear-decay": case(train={"decay": "linear", "warmup": 10, "final_lr_ratio": 0}),
    "wsd": case(train={"decay": "wsd", "warmup": 5, "decay_share": 0.3}),
    "constant-rate": case(train={"decay": "constant", "warmup": 0}),
    "cosine-decay": case(train={"decay": "cosine", "warmup": 0.3, "final_lr_ratio": 0.5}),
    "adamw-options": case("learned", train={"beta1": 0.5, "beta2": 0.999, "eps": 1e-3}),
    "no-clipping": case(train={"clip": 0, "weight_decay": 0}),
    "tight-clipping": case(train={"clip": 0.05, "eps": 1e-3}),
    "micro-batches": case("t5", train={"micro_batch": 2}),
    "recompute": case("t5", train={"recompute": True}),
    # The trainer replays what it recorded of these, and the reference calls them.
    **{name: case(entry) for name, entry in EXAMPLES.items() if name != "Jittered"},
    **{
        f"{name}-block": case(EXAMPLES[name], sinks=True, **BLOCK, **LOCAL)
        for name in ["Table", "Rotary", "Sharpened", "Forgetting", "Blurred", "Relative"]
    },
    **{f"{name}-masked": case(EXAMPLES[name], train=MASKED) for name in ["Plateau", "Relative"]},
    "Networks-of-scores": case(EXAMPLES["Networks"] | {"of_scores": True}),
    "Plateau-in-a-hybrid": hybrid("rope", EXAMPLES["Plateau"] | {"layers": 1, "reach": 5}),
}


def number_tokens(model, arguments):
    """The two streams of position ids that the tests' dataset supplies."""
    tokens = arguments[0]
    return tokens, (torch.stack([tokens, 2 * tokens]) + torch.arange(tokens.shape[1])) % 23


@dataclass
class Dump:
    """What posweep computed for one case."""

    config: dict
    tensors: dict

    def section(self, name):
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def reference(self, window=None):
        model = Transformer(self.config, VOCABULARY, window, END_OF_TEXT).double()
        if (
            isinstance(model.encoding, Coupled)
            or self.config["encoding"].get("class") == "Numbered"
        ):
            model.register_forward_pre_hook(number_tokens)
        fixed = {key: value for key, value in model.named_buffers() if key in model.state_dict()}
        model.load_state_dict(fixed | self.section("weights"))  # strict: the same names and shapes
        return model

    def batches(self):
        return list(zip(self.tensors["inputs"].long(), self.tensors["targets"].long(), strict=True))

    def reference_losses(self):
        trainer = Trainer(self.reference(), self.config["train"], STEPS)
        return torch.tensor([trainer.step(*batch) for batch in self.batches()], dtype=torch.float64)


def read_dump(group):
    names = []
    group.visit(names.append)
    datasets = [name for name in names if isinstance(group[name], h5py.Dataset)]
    tensors = {name: torch.from_numpy(group[name][...]) for name in datasets}
    return Dump(json.loads(group.attrs["config"]), tensors)


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """Every case from one start of the program."""
    path = tmp_path_factory.mktemp("reference") / "dump.h5"
    program.run(path, VOCABULARY, *map(json.dumps, CASES.values()), program="model_dump")
    with h5py.File(path) as file:
        return {name: read_dump(file[str(index)]) for index, name in enumerate(CASES)}


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """On tensors this small, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def error(ours, expected):
    assert ours.shape == expected.shape
    return ((ours - expected).abs().max() / expected.abs().max()).item()


def test_every_encoding_has_a_reference(posweep):
    listed = re.findall(r"^([\w-]+):", posweep("encodings").stdout, re.MULTILINE)
    assert sorted([*listed, "python"]) == sorted(ENCODINGS)


@pytest.mark.parametrize("name", CASES)
def test_logits(dumps, name):
    dump = dumps[name]
    inputs, _ = dump.batches()[0]
    assert error(dump.tensors["logits"], dump.reference()(inputs)) < LOGITS_TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_logits_of_a_longer_window(dumps, name):
    dump = dumps[name]
    encoding = dump.config["encoding"]
    if any(
        (part["type"] == "learned" and not part["interpolate"]) or part.get("class") == "Table"
        for part in encoding.get("parts", [encoding])
    ):
        assert "longer_logits" not in dump.tensors
        return
    inputs = dump.tensors["longer_inputs"].long()
    expected = dump.reference(window=inputs.shape[1])(inputs)
    assert error(dump.tensors["longer_logits"], expected) < LOGITS_TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_every_gradient(dumps, name):
    dump = dumps[name]
    model, ours = dump.reference(), dump.section("gradients")
    model.loss(*dump.batches()[0]).backward()
    theirs = {key: weight.grad for key, weight in model.named_parameters()}
    assert ours.keys() == theirs.keys()
    if "fire" in name:
        # The softmax cancels a constant, so where no ReLU bends between the distances seen, the
        # true gradient of FIRE's hidden bias is 0 and gives no scale. Its parameters count as one.
        own = [key for key in theirs if key.startswith("encoding.")]
        for gradients in (ours, theirs):
            gradients["encoding"] = torch.cat([gradients.pop(key).flatten() for key in own])
    errors = {key: error(ours[key], theirs[key]) for key in theirs}
    assert {key: value for key, value in errors.items() if not value < GRADIENT_TOLERANCE} == {}


@pytest.mark.parametrize("name", CASES)
def test_losses_of_50_steps(dumps, name):
    dump = dumps[name]
    assert len(dump.tensors["losses"]) == STEPS
    assert error(dump.tensors["losses"], dump.reference_losses()) < LOSS_TOLERANCE


@pytest.mark.parametrize(
    ("name", "section", "change"),
    [
        ("rope", "encoding", {"base": 9000}),
        ("t5", "encoding", {"max_distance": 100}),
        ("rope", "model", {"activation": "gelu_tanh"}),
        ("rope", "train", {"warmup": 3}),
        ("rope", "train", {"beta2": 0.9}),
        ("rope", "train", {"weight_decay": 0.05}),
        ("nesterov", "train", {"clip": 0.49}),
    ],
)
def test_a_small_mistake_would_be_noticed(dumps, name, section, change):
    dump = dumps[name]
    mistaken = Dump(dump.config | {section: dump.config[section] | change}, dump.tensors)
    assert error(dump.tensors["losses"], mistaken.reference_losses()) > LOSS_TOLERANCE
