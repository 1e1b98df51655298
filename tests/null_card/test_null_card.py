"""The CUDA build on the null card: all of a GPU's host code, and none of its arithmetic.

POSWEEP_TEST_PROGRAM may name another posweep, such as an installed wheel's.
"""

import collections
import json
import os
import re
import subprocess

import pytest
import yaml

from posweep.reference.encodings import ENCODINGS
from tests import program
from tests.launch.sweeps import Results
from tests.python.examples import EXAMPLES

CARD = program.BIN / "libnull_card.so"
POSWEEP = os.environ.get("POSWEEP_TEST_PROGRAM", program.BIN / "posweep")

pytestmark = pytest.mark.skipif(not CARD.exists(), reason="needs .ci/with-cuda")

EVERY_ENCODING = [
    {"type": "hybrid", "parts": ["rope", "t5", "fox"]},
    *(name for name in ENCODINGS if name not in ("hybrid", "python", "coupled")),
]
BIASED = {"alibi", "kerple", "Plateau", "sandwich", "t5"}
GATED = {"fox", "hybrid"}
ON_SCORES = {"cope", "dape", "deberta", "path", "shaw", "stick-breaking", "transformer-xl"}


class Visit(Results):
    """One call of `posweep run` on the card."""

    def __init__(self, path, done, log):
        super().__init__(path)
        self.code, self.said = done.returncode, done.stderr
        by_process = collections.defaultdict(list)
        for line in log.read_text().splitlines() if log.exists() else []:
            process, _, event = line.partition(" ")
            by_process[process].append(event)
        self.events, *self.trials = by_process.values() or [[]]
        self.all_events = [event for events in by_process.values() for event in events]

    def by_encoding(self, pattern):
        """What each run's log says."""
        return {
            row["encoding"]: re.search(pattern, log.read_text())
            for row in self.table()
            for log in self.path.glob(f"runs/**/*{row['run_id']}*/log.txt")
        }

    def attention(self):
        return {name: found[1] for name, found in self.by_encoding("attention: (.*)").items()}

    def count(self, *kinds):
        return sum(event.startswith(kinds) for event in self.events)

    def replayed_steps(self):
        """The events from each replay to the next of the same graph."""
        steps = []
        for graph in "\n".join(self.events).split("\ncaptured\n")[1:]:
            # The first replay is the graph's check, and the run's evaluation follows the last.
            steps += [step.splitlines() for step in graph.split("\nreplay\n")[2:-1]]
        return steps


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """So that a card's trials are made once."""
    return tmp_path_factory.mktemp("trials")


@pytest.fixture
def on_card(tmp_path, shared_cache):
    def call(capability, *arguments, **variables):
        card = {"NULL_CARD": capability, "LD_PRELOAD": CARD, "POSWEEP_CACHE": shared_cache}
        return subprocess.run(
            [POSWEEP, *map(str, arguments)],
            env=program.environment(card | variables),
            capture_output=True,
            text=True,
        )

    return call


@pytest.fixture
def visit(tmp_path, on_card):
    """Trains on a page of the manual. Keys in capitals are variables."""

    def run(capability, code=0, **changes):
        variables = {key: changes.pop(key) for key in list(changes) if key.isupper()}
        train = {"steps": 4, "lr": 1e-3, "precision": "bf16" if capability >= 80 else "float32"}
        pages = [str(program.ROOT / "docs" / page) for page in ("install.md", "encodings.md")]
        text = {"name": "manual", "files": pages}
        settings = {
            "datasets": [text | {"tokenizer": "byte-eot"}],
            "seq_lens": 256,
            "sizes": [{"name": "small", "layers": 2, "width": 128, "heads": 4}],
            "encodings": "rope",
            "seeds": [1],
            "eval": {"every": 100, "max_tokens": 512},
            "checkpoint": {"keep": "none"},
        }
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        sweep, log = folder / "sweep.yaml", folder / "card.log"
        changes["train"] = train | changes.get("train", {})
        sweep.write_text(yaml.safe_dump(settings | changes))
        variables["NULL_CARD_LOG"] = log
        if "type: python" not in sweep.read_text():
            variables["POSWEEP_PYTHON"] = "false"  # no figures
        done = on_card(capability, "run", sweep, "--out", folder / "out", **variables)
        assert done.returncode == code, done.stderr
        made = Visit(folder / "out", done, log)
        assert not {e for e in made.all_events if e.startswith(("FAULT", "misaligned"))}
        return made

    return run


def expected_attention(encoding, recipe, capability):
    if encoding in ON_SCORES:
        return "blocks"
    documents = recipe == "modern"
    if encoding == "fire":
        return "blocks" if documents else "efficient"
    if capability < 80:
        return "blocks" if documents or encoding in GATED else "efficient"
    if documents or encoding in BIASED | GATED:
        return "own"
    return "cudnn" if capability in (90, 100) else "flash"


def assert_within_the_plan(done):
    for name, found in done.by_encoding(r"peak memory: (\d+) MiB of (\d+) planned").items():
        assert 0 < int(found[1]) <= int(found[2]), name


@pytest.mark.parametrize("capability", [75, 80, 89, 90, 100, 120])
def test_every_encoding_trains_in_every_recipe(visit, capability):
    for recipe in "gpt2", "llama", "modern":
        encodings = EVERY_ENCODING + [EXAMPLES["Plateau"]] * (recipe == "gpt2")
        done = visit(capability, encodings=encodings, recipes=recipe)
        names = done.column("encoding")
        assert done.column("status") == ["done"] * len(encodings)
        assert "slower kernel" not in done.said
        assert done.attention() == {n: expected_attention(n, recipe, capability) for n in names}
        assert (done.count("launch normalise") > 0) == (capability >= 80)
        assert "load ptx" not in done.events
        assert_within_the_plan(done)

        assert all(done.by_encoding("replays a CUDA graph").values())
        steps = done.replayed_steps()
        assert len(steps) == 3 * len(names)
        assert {step.count("wait") for step in steps} == {1}
        assert max(map(len, steps)) <= (200 if recipe == "modern" else 30)


@pytest.mark.parametrize("capability", [75, 80, 89, 90, 100, 120])
def test_a_lack_of_memory_halves_the_micro_batch(visit, capability):
    done = visit(capability, train={"batch_tokens": 262144}, NULL_CARD_FREE_MIB=1500)
    assert "step 1: out of memory; going on with micro_batch" in done.logs()
    assert done.column("status") == ["done"]


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_the_peak_is_within_the_plan_where_activations_fill_the_card(visit, precision):
    done = visit(
        90,
        encodings=EVERY_ENCODING,
        seq_lens=1024,
        train={"steps": 1, "batch_tokens": 1 << 17, "precision": precision},
    )
    assert_within_the_plan(done)


def test_without_a_graph_the_host_waits_once_a_step(visit):
    def waits(steps, **changes):
        train = {"steps": steps, "micro_batch": 8} | changes.pop("train", {})
        done = visit(90, sizes="100k", train=train, **changes)
        assert done.count("capture") == 0
        return done.count("wait") / len(done.table())

    for changes in [
        {"encodings": EVERY_ENCODING},
        {"model": {"adaptive_cutoffs": [10, 30], "adaptive_factor": 2}},
        {"model": {"dropout": 0.1, "attention_dropout": 0.1}},
        {"train": {"objective": "masked", "optimizer": "nesterov", "recompute": True}},
    ]:
        assert waits(3, **changes) - waits(2, **changes) == pytest.approx(1), changes


def test_muon_takes_at_most_200_launches_at_1m(visit):
    for train in {}, {"parametrization": "mup"}:
        steps = visit(90, sizes="1m", recipes="modern", train=train).replayed_steps()
        assert 100 < max(map(len, steps)) <= 200


def test_a_task_with_its_own_positions_is_a_graph(visit):
    task = {"name": "addition", "max_size": 2, "max_position": 12}
    done = visit(90, datasets=[task], encodings="coupled", seq_lens=16, eval={"problems": 4})
    assert "replays a CUDA graph" in done.logs()


def test_the_large_shapes_are_aligned_and_within_the_plan(on_card, tmp_path):
    log = tmp_path / "card.log"
    done = on_card(90, "bench", "--shape", "125m", "--steps", 1, "--json", NULL_CARD_LOG=log)
    speed = json.loads(done.stdout)
    assert speed["peak_mib"] <= speed["estimated_mib"]
    assert speed["execution"]["attention"] == "cudnn"
    assert not re.findall(" (?:misaligned|FAULT).*", log.read_text())


def test_a_benchmark_can_be_profiled(on_card, tmp_path):
    trace = tmp_path / "trace.json"
    done = on_card(90, "bench", "--shape", "tiny", "--steps", 1, "--profile", trace)
    assert done.returncode == 0, done.stderr
    assert "aten::copy_" in [e["name"] for e in json.loads(trace.read_text())["traceEvents"]]


def test_the_doctors_small_shapes_are_within_the_plan(on_card):
    done = on_card(90, "doctor", "--stage", "speed", "--small")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count('"ok":true') == 9


@pytest.mark.parametrize(
    ("train", "kernels"),
    [
        ({"deterministic": True}, {"rope": "flash", "t5": "own", "fox": "own"}),
        ({"kernels": "library"}, {"rope": "cudnn", "t5": "efficient", "fox": "blocks"}),
        ({"kernels": "plain"}, {"rope": "blocks", "t5": "blocks", "fox": "blocks"}),
    ],
)
def test_settings_choose_the_kernels(visit, train, kernels):
    done = visit(90, encodings=list(kernels), train=train)
    assert done.attention() == kernels
    assert (done.count("load") > 0) == ("kernels" not in train)
    assert (done.count("launch cudnn") > 0) == ("cudnn" in kernels.values())


@pytest.mark.parametrize(("capability", "code"), [(86, "cubin"), (103, "cubin"), (110, "ptx")])
def test_other_cards_get_our_kernels_too(visit, capability, code):
    done = visit(capability, encodings="t5")
    assert done.attention() == {"t5": "own"}
    assert {event for event in done.events if event.startswith("load")} == {f"load {code}"}


def test_a_card_that_is_too_old_is_refused_with_advice(visit):
    done = visit(70, code=2)
    assert "has compute capability 7.0" in done.said
    assert "scripts/build-wheel wheels --torch 2.10.0" in done.said
    assert not done.path.exists()
    assert visit(70, device="cpu", sizes="100k").column("status") == ["done"]
    said = visit(75, code=2, train={"precision": "bf16"}).said
    assert "needs compute capability 8.0, but the null card 75 has 7.5; set it to float32" in said


def test_float32_is_never_tf32(visit):
    float32 = {"precision": "float32"}
    assert visit(90, train=float32, TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1).count("launch product") > 0
    assert "unset it" in visit(90, code=2, train=float32, NVIDIA_TF32_OVERRIDE=1).said


def test_a_card_that_gives_wrong_answers_trains_nothing(visit):
    done = visit(90, code=1, NULL_CARD_ANSWER="no")
    assert "a sum came out wrong" in done.said
    assert done.column("status") == ["pending"]


def test_trials_are_made_once_for_a_card(visit, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    first = visit(90, encodings=["rope", "t5"], POSWEEP_CACHE=cache)
    verdicts = [file.read_text().splitlines() for file in cache.glob("kernel-trials/*")]
    assert {lines[1] for lines in verdicts} == {
        "activation, width 512, kind 0",
        "cross-entropy, vocabulary 256",
        "cudnn attention, width 32, length 256",
        "dropout",
        "flash attention, width 32, length 1100",
        "norm, width 128",
        "own attention, width 32, length 1100, bias",
        "rotation, width 32, pairs 16, heads 4",
    }
    assert len(first.trials) == len(verdicts)

    def kernels(events):
        return {event for event in events if re.fullmatch("launch [a-z_]+", event)}

    assert kernels(first.events) == kernels(event for trial in first.trials for event in trial)
    assert not visit(90, encodings=["rope", "t5"], POSWEEP_CACHE=cache).trials
    next(cache.glob("kernel-trials/*")).write_text("pass")
    assert len(visit(90, encodings=["rope", "t5"], POSWEEP_CACHE=cache).trials) == 1
    assert visit(100, POSWEEP_CACHE=cache).trials


@pytest.mark.parametrize(
    ("fault", "kernel", "cause", "attention"),
    [
        ("NULL_CARD_ILLEGAL", "key_gradient", "illegal memory access", ["cudnn", "efficient"]),
        ("NULL_CARD_SEGFAULT", "cudnn", "Segmentation fault", ["flash", "own"]),
    ],
)
def test_a_kernel_that_crashes_gives_way_to_the_next_best(
    visit, tmp_path_factory, fault, kernel, cause, attention
):
    cache = tmp_path_factory.mktemp("cache")
    for faults in {fault: kernel}, {}:  # the second job knows without trying
        done = visit(90, encodings=["rope", "t5"], POSWEEP_CACHE=cache, **faults)
        assert done.column("status") == ["done"] * 2
        assert list(done.attention().values()) == attention
        assert done.count(f"launch {kernel}") == 0
        assert done.count("launch normalise") > 0
        assert done.said.count("takes a slower kernel") == 1
        assert len(re.findall(f"a slower kernel takes the place of .*{cause}", done.logs())) == 1
    assert not done.trials


def test_a_card_for_one_process_is_tried_by_the_run_itself(visit, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    done = visit(90, POSWEEP_CACHE=cache, NULL_CARD_EXCLUSIVE=cache / "lock")
    assert done.attention() == {"rope": "cudnn"}
    assert not any(event.startswith("launch") for trial in done.trials for event in trial)
    assert {file.read_text().split()[0] for file in cache.glob("kernel-trials/*")} == {"passed"}


WAITS = """
import posweep, torch

class Waits(posweep.Encoding):
    def __init__(self, shape):
        super().__init__()
        self.ceiling = torch.nn.Parameter(torch.ones(1))

    def embed(self, tokens, context):
        return tokens.masked_fill(tokens > 1, self.ceiling[0])  # which reads it on the host
"""


def test_a_pass_that_waits_breaks_no_capture(visit):
    """After a broken one, torch's allocator would never free memory again."""
    waits = {"type": "python", "class": "Waits", "source": WAITS}
    done = visit(90, encodings=[waits, "none"])
    assert done.said.count("a step fails as a CUDA graph (called a synchronizing") == 1
    assert done.column("status") == ["done"] * 2
    assert done.logs().count("replays a CUDA graph") == 1
