"""What a user's encoding must pass before it is trained."""

import json
import textwrap
from pathlib import Path

import pytest

import posweep
from posweep import encoding as api
from posweep.checks import FINGERPRINT_TOLERANCE, Checks
from posweep.recorder import MistakeError
from tests import program
from tests.launch.sweeps import is_alive, wait_until
from tests.python.examples import EXAMPLES

HEAD = """
import os, random, time
import numpy as np, posweep, torch, torch.nn.functional as F
class Mine(posweep.Encoding):
"""
EMBED = "def embed(self, x, context):\n    return "
TRANSFORM = "def transform(self, q, k, context):\n    return "
TERMS = "def score_terms(self, x, scale, context):\n    return "
SCORES = "def adjust_scores(self, scores, block, context):\n    return "
OUTPUT = "def adjust_output(self, output, weights, block, context):\n    return "
START = "def __init__(self, shape):\n    super().__init__()\n    "


def source_of(body):
    return HEAD + textwrap.indent(body, "    ") + "\n"


def checked(source, name="", length=160, causal=True):
    shape = api.Shape(layers=3, width=16, heads=2, train_length=length, causal=causal)

    def build():
        api.find_class.cache_clear()
        return api.construct(api.find_class(source, "mine.py", name), shape, {})

    checks = Checks(build, shape, document_mask=True, window=0)
    checks.repeatability()
    checks.causality(length)
    return checks


LEAKS = {
    "convolution that starts at zero": START
    + "self.conv = torch.nn.Conv1d(16, 16, 3, padding=1)\n    self.conv.weight.data.zero_()\n"
    + EMBED
    + "x + self.conv(x.mT).mT",
    "only in evaluation": EMBED + "x if context.training else x + x.roll(-1, 1)",
    "only in the last layer": TRANSFORM + "q, k.roll(-1, 2) if context.layer == 2 else k",
    "only far into the window": EMBED + "x + x.roll(-1, 1) * (context.positions() > 150)[:, None]",
    "only at every eighth token": EMBED
    + "x + x.roll(-1, 1) * (context.positions() % 8 == 5)[:, None]",
    "only under the mask": EMBED + "x if context.documents is None else x + x.roll(-1, 1)",
    "faintly": EMBED + "x + 1e-3 * x.roll(-1, 1)",
    "another row": EMBED + "x + x.mean(0)",
    "the first row": EMBED + "x + context.places()[0, :, None]",
    "beside a finite mask": SCORES
    + "(scores / scores.std(3, keepdim=True)).masked_fill(block.distances > 8, -1e9)",
    "later documents": EMBED + "x + context.places().amax(1)[:, None, None]",
    "a shared term": TERMS + "[posweep.KeyBias(x.mean((0, 1)).view(2, 8))]",
    "a gate": TERMS + "[posweep.KeyDecay(x[..., :2].roll(-1, 1).cumsum(1).mT)]",
    "hidden scores": SCORES + "scores / scores.std(3, keepdim=True)",
    "the input of a block": OUTPUT + "output + block.input[:, -1, None, None, :8]",
}
CAUSAL = {
    "padding on the left": START
    + "self.conv = torch.nn.Conv1d(16, 16, 3)\n"
    + EMBED
    + "x + self.conv(F.pad(x.mT, (2, 0))).mT",
    "a convolution by FFT": EMBED
    + "torch.fft.irfft(torch.fft.rfft(x, 320, 1) * torch.fft.rfft(torch.ones(160, 1), 320, 0), "
    "320, 1)[:, :160]",
    "a shift of each row of scores": SCORES + "scores - scores.amax(3, keepdim=True)",
    "sums from the end": TERMS + "[posweep.KeyDecay(x[..., :2].flip(1).cumsum(1).flip(1).mT)]",
    "the ends of documents": EMBED + "x + (context.documents[1] + context.spans()[1])[..., None]",
    "a generator with a seed": EMBED + "x * np.random.default_rng(1).random()",
}
DRAWS = {
    "a buffer": START
    + "self.table = torch.tensor(np.random.default_rng().normal(size=16))\n"
    + EMBED
    + "x + self.table",
    "the file": "gain = np.random.default_rng().random()\n" + EMBED + "x * self.gain",
    "a rare coin": EMBED + "2 * x if context.training and random.random() < 1e-9 else x",
    "NumPy's coin": EMBED + "2 * x if np.random.rand() < 1e-9 else x",
    "a new generator": EMBED + "2 * x if np.random.default_rng().random() < 1e-9 else x",
    "its own generator": START
    + "self.coin = np.random.default_rng(1)\n"
    + EMBED
    + "2 * x if self.coin.random() < 1e-9 else x",
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_refused(name):
    with pytest.raises(MistakeError, match="sees later tokens"):
        checked(source_of(LEAKS[name]))


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_encoding_passes(name):
    assert checked(source_of(CAUSAL[name])).reads_document_ends() == ("ends" in name)


def test_a_masked_model_may_look_ahead_but_not_at_another_row():
    assert checked(source_of(LEAKS["faintly"]), causal=False).distinct
    with pytest.raises(MistakeError, match="another row"):
        checked(source_of(LEAKS["another row"]), causal=False)


@pytest.mark.parametrize("name", DRAWS)
def test_draws_that_no_seed_fixes_are_refused(name):
    with pytest.raises(MistakeError, match=r"fixed seed|context\.random"):
        checked(source_of(DRAWS[name]))


def test_the_manuals_examples_pass_and_differ():
    prints = [checked(example["source"], name).fingerprint() for name, example in EXAMPLES.items()]
    assert len({*map(tuple, prints)}) == len(EXAMPLES) > 5


@pytest.mark.parametrize(
    "body",
    [
        EMBED + "x * (1 + {} / 100)",
        EMBED + "x + {} * (context.positions() == 150)[:, None]",
        EMBED + "x + {} * (context.length > context.train_length)",
        TRANSFORM + "q * (2 if context.layer == 1 + {} else 1), k",
        START
        + "self.gain = torch.nn.Parameter(torch.full([1], 1. + {}))\n"
        + EMBED
        + "x * self.gain",
    ],
)
def test_the_fingerprint_follows_the_results_and_not_their_rounding(body):
    def distance(value):
        first, second = (checked(source_of(body.format(v))).fingerprint() for v in (0, value))
        return max(abs(a - b) for a, b in zip(first, second, strict=True))

    assert distance(1) > 5 * FINGERPRINT_TOLERANCE
    assert distance(0 if "layer" in body else 1e-7) < FINGERPRINT_TOLERANCE / 20


def use(sweep, body, **changes):
    (sweep.file.parent / "mine.py").write_text(source_of(body))
    sweep.edit(encodings=[{"name": "mine", "type": "python", "file": "mine.py"}], **changes)


def refusal(*args, **options):
    done = program.run(*args, check=False, **options)
    assert done.returncode == 2, done.stderr
    return done.stderr


def test_longer_windows_are_checked_before_training(sweep):
    use(sweep, EMBED + "x + torch.ones(16, 16)[context.places()]", eval={"lengths": [32]})
    said = refusal("run", sweep.file, "--out", sweep.path)
    assert "mine.py, Mine, embed" in said
    assert "longest_input" in said
    use(sweep, EMBED + "x + x.roll(-1, 1) * (context.length > 16)")
    assert "sees later tokens" in refusal("submit", sweep.file, "--out", sweep.path, "--dry-run")
    assert not sweep.path.exists()


def test_a_hook_is_not_told_where_a_document_will_end(sweep, tmp_path):
    texts = [json.dumps({"text": "a" * (1 + i * i % 7) + str(i)}) for i in range(500)]
    (tmp_path / "short.jsonl").write_text("\n".join(texts))
    left = "x + (context.documents[1] - context.positions() - 1)[..., None] * torch.arange(16)"
    data = [{"name": "short", "files": "short.jsonl", "tokenizer": "byte-eot"}]
    use(sweep, EMBED + left, datasets=data, model={"document_mask": True})
    sweep.edit(encodings=[*sweep.settings["encodings"], "none"])
    sweep.run()
    mine, none = sweep.column("loss")
    assert mine == none


def test_an_edited_import_is_refused_wherever_the_run_is_used(sweep, tmp_path):
    library = tmp_path / "lab.py"
    library.write_text("GAIN = 1.0")
    body = f"gain = __import__('runpy').run_path({str(library)!r})['GAIN']\n"
    use(sweep, body + EMBED + "x * self.gain", train={"steps": 2})
    sweep.run()
    library.write_text("GAIN = 1.5")
    sweep.edit(seeds=[1, 2])
    (checkpoint,) = sweep.files("final.h5")
    assert "no longer computes" in refusal("run", sweep.file, "--out", sweep.path)
    assert "no longer computes" in refusal("eval", checkpoint, "--trust-code")
    with pytest.raises(ValueError, match="no longer computes"):
        posweep.load(checkpoint, trust_code=True)
    assert len(sweep.column("loss")) == 1


def test_a_trunk_of_other_code_is_not_continued(sweep, tmp_path):
    (tmp_path / "gain").write_text("1")
    body = f"gain = int(open({str(tmp_path / 'gain')!r}).read())\n" + EMBED + "x * self.gain"
    use(sweep, body, train={"steps": 10, "decay": "wsd", "warmup": 2})
    sweep.run()
    (tmp_path / "gain").write_text("3")
    assert "no longer computes" in sweep.run("--set", "train.steps=20", check=False).stderr


def test_a_hook_that_hangs_is_named_and_ended(sweep, tmp_path):
    body = f"def embed(self, x, context):\n    open({str(tmp_path / 'pid')!r}, 'w')"
    use(sweep, body + ".write(str(os.getpid()))\n    time.sleep(1e4)")
    started = sweep.start()
    pid = int(started.wait_until(lambda: "".join(map(Path.read_text, tmp_path.glob("pid"))), "it"))
    started.process.kill()
    wait_until(lambda: not is_alive(pid), "its Python to end")
    said = refusal("plan", sweep.file, "--set", "parallel.timeout=2")
    assert "mine.py, " in said
    assert "does not return" in said


def test_a_hook_that_kills_python_is_named(sweep):
    use(sweep, EMBED + "os._exit(3)")
    assert "mine.py, Mine, embed: Python died in this code" in refusal("plan", sweep.file)


def test_a_loss_that_is_not_finite_from_the_start_is_not_tuned(sweep):
    use(sweep, EMBED + "x / 0", train={"lr": "auto"})
    done = sweep.run(check=False)
    assert (done.returncode, "before any update" in done.stderr) == (1, True)
    assert len(sweep.states()) == 3
