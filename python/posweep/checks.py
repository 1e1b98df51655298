"""Checks a user's encoding before it is trained, at the model's own shape and mask.

The hooks run alone, without the model around them, so that a large shape takes seconds on a CPU.
"""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posweep import encoding as api
from posweep.hooks import HOOKS, Call, Site, learned, with_parameters
from posweep.recorder import Json, MistakeError, encode
from posweep.scales import head_width

#: Two machines or versions of torch give fingerprints that differ by far less than this.
FINGERPRINT_TOLERANCE = 2e-4
SEEDED_DRAWS = "draw from torch's or NumPy's global generator, or give your own a fixed seed"
SURPLUS = 16  # tokens beyond the training length, in the shortest window that counts as longer
BLOCK = 128  # queries, as in the trainer
END_OF_TEXT = 0.8  # A token whose first feature exceeds this ends its document.


@functools.cache
def _draws(period: int) -> Tensor:
    return torch.from_numpy(np.random.RandomState(period).standard_normal(period)).float()


def noise(*sizes: int, period: int = 65521) -> Tensor:
    """Standard normal values that are the same everywhere: NumPy never changes RandomState."""
    count = math.prod(sizes)
    return _draws(period).repeat(count // period + 1)[:count].view(sizes)


def sketch(values: Tensor) -> Tensor:
    """Four random projections, each of which moves by about the RMS of any change to `values`."""
    step = 1 if values.numel() < 2**18 else 13  # A sample of a large tensor still has every token.
    flat = values.detach().flatten()[::step].float().nan_to_num(0, 1e4, -1e4).asinh()
    weighted = F.pad(flat * noise(len(flat), period=65519), (0, -len(flat) % 4))
    return weighted.view(-1, 4).sum(0, dtype=torch.float64) / math.sqrt(1 + len(flat) / 4)


@dataclass
class Checks:
    """`build` makes the encoding anew from its source. `announce` hears which hook runs next."""

    build: Callable[[], api.Encoding]
    shape: api.Shape
    document_mask: bool
    window: int
    announce: Callable[[str], None] = lambda hook: None

    def __post_init__(self) -> None:
        self.module = self.build()
        self.blanks: dict[str, Call] = {}
        #: The graph of each hook in each layer and mode, at the training length.
        self.graphs = {site: self.record(self.module, site) for site in self.sites()}
        # Calls that differ only in which parameters they read are checked once. Evaluation comes
        # first, so that each of its graphs has a site in that mode.
        firsts: dict[tuple[str, bytes], Site] = {}
        self.stand_ins = {}
        for site, graph in sorted(self.graphs.items(), key=lambda item: item[0].training):
            form = re.sub(rb'"parameter [^"]*"', b"", encode(graph))
            self.stand_ins[site] = firsts.setdefault((site.hook, form), site)
        self.distinct = [site for site in firsts.values() if site.hook != "constrain"]
        # The parameters leave their first values, since zeros hide faults.
        self.moved = {
            name: value.detach().float() + 0.1 * noise(*value.shape, period=65497)
            for name, value in learned(self.module).items()
        }
        with torch.no_grad(), with_parameters(self.module, self.moved):
            self.module.constrain()

    def sites(self) -> Iterator[Site]:
        length = self.shape.train_length
        for hook in (hook for hook in HOOKS if api.overrides(self.module, hook)):
            for layer in range(1 if hook in ("embed", "constrain") else self.shape.layers):
                window = type(self.module).window(self.module, layer)
                window = self.window if window is None else window
                for training in True, False:
                    yield Site(hook, layer, training, length, 0 if hook == "embed" else window)

    def call(self, module: api.Encoding, site: Site, stream: Tensor, position: int) -> Call:
        """All arguments come from `stream` [2, T, W], and those of a token from that token alone.

        A hook that works on blocks gets the block with the query at `position`.
        """
        length, causal, first = site.length, self.shape.causal, position // BLOCK * BLOCK
        features = self.shape.heads * self.shape.head_width
        wide = (
            stream
            if features <= self.shape.width
            else stream.tile(features // self.shape.width + 1)
        )
        heads = wide[..., :features].reshape(2, length, self.shape.heads, -1).transpose(1, 2)
        uniform = torch.special.ndtr(noise(3, length, period=65479).double())
        given = {"random": uniform[:2], "shared_random": uniform[2]}
        given |= {"tokens": stream, "input": stream, "queries": heads}
        given["distances"] = torch.arange(0 if causal else 1 - length, length)
        if site.hook in ("transform", "adjust_scores", "adjust_output"):
            given["keys"] = heads.flip(3)
        if self.document_mask:
            ends = stream[..., 0] > END_OF_TEXT
            ends[1] = False  # so that the second row reaches every position
            given["documents"] = api.document_bounds(ends.cumsum(1) - ends.long(), causal)
        if limits := module.position_id_limits():
            ids = stream.movedim(2, 0)[: max(1, limits[1])].abs().mul(1e4).long()
            given["position_ids"] = ids % (limits[0] + 1)
        scale = self.shape.head_width**-0.5
        if site.hook.startswith("adjust"):
            end = min(first + BLOCK, length)
            keys = given["keys"][:, :, : end if causal else length]
            distances = torch.arange(first, end)[:, None] - torch.arange(keys.shape[2])
            scores = scale * heads[:, :, first:end] @ keys.mT
            weights = scores.masked_fill((distances < 0) & causal, -math.inf).softmax(3)
            given |= {"queries": heads[:, :, first:end], "keys": keys, "distances": distances}
            given |= {"scores": scores, "probabilities": weights, "output": weights @ keys}
        return Call(module, self.shape, site, given, scale, first)

    def stream(self, site: Site) -> Tensor:
        return noise(2, site.length, self.shape.width)

    def record(self, module: api.Encoding, site: Site) -> Json:
        self.announce(site.hook)
        if site.hook not in self.blanks:  # Recording needs only the arguments' shapes.
            call = self.call(module, site, self.stream(site), site.length - 1)
            shapes = {name: tensor.to("meta") for name, tensor in call.given.items()}
            self.blanks[site.hook] = replace(call, given=shapes)
        return replace(self.blanks[site.hook], module=module, site=site).record(torch.float32)

    def run(self, call: Call) -> list[Tensor]:
        self.announce(call.site.hook)
        with torch.no_grad(), with_parameters(self.module, self.moved):
            return call.effects()

    def repeatability(self) -> None:
        twin = self.build()
        if encode(learned(twin)) != encode(learned(self.module)):
            raise MistakeError(f"one seed gives different first values; {SEEDED_DRAWS}")
        for site in self.distinct:
            first, again = (encode(self.record(twin, site)) for _ in range(2))
            if first != again:
                raise MistakeError("two calls did different things; hooks keep no state")
            if first != encode(self.graphs[site]):
                raise MistakeError(f"two copies of it compute different things; {SEEDED_DRAWS}")

    def causality(self, length: int) -> None:
        """Changing later tokens and the other row must not move what earlier tokens get."""
        sites = [
            replace(site, length=length)
            for site in self.distinct
            if length == site.length or not site.training
        ]
        # Neighbouring cuts find a leak that only some positions have, as under pooling.
        middle = length // 2 + 1
        cuts = [middle, 1, length - 1, *range(middle + 1, middle + 8)]
        affordable = max(3, 2**23 // (length * self.shape.width * max(1, len(sites))))
        cuts = [cut for cut in cuts if 0 < cut < length and self.shape.causal][:affordable]
        stream = noise(2, length, self.shape.width)
        other = END_OF_TEXT - 1.5 * (stream - END_OF_TEXT)  # Its documents end elsewhere.
        changed = other.clone()
        for site in sites:
            before: dict[int, list[Tensor]] = {}
            for row, cut in [*((0, cut) for cut in cuts or [length]), (1, length)]:
                changed.copy_(other)
                changed[row, :cut] = stream[row, :cut]
                call = self.call(self.module, site, changed, cut - 1)
                block = call.first_query if site.hook.startswith("adjust") else 0
                if block not in before:
                    before[block] = self.run(self.call(self.module, site, stream, cut - 1))
                for old, new in zip(before[block], self.run(call), strict=True):
                    compare(old, new, row, cut - block, site)

    def fingerprint(self) -> list[float]:
        """Numbers that move with whatever the encoding computes, also in the modules it imports."""
        module = self.module
        facts = [type(module).score_factor(module), module.longest_input() or 0]
        facts += [type(module).window(module, layer) or 0 for layer in range(self.shape.layers)]
        total = sum(map(sketch, learned(module).values()), sketch(torch.tensor(facts)))
        sketches = {site: self.sketch_of(site) for site in self.distinct}
        for index, stand_in in enumerate(self.stand_ins.values()):
            total += (1.5 + math.sin(index)) * sketches.get(stand_in, 0)
        total += sum(map(sketch, self.moved.values()))
        # Evaluation options may change longer windows freely, and some encodings cannot take any.
        longer = self.shape.train_length + SURPLUS
        if not module.evaluation_options and longer <= (module.longest_input() or longer):
            with contextlib.suppress(Exception):
                sites = [replace(site, length=longer) for site in sketches if not site.training]
                total += sum(map(self.sketch_of, sites))
        return [round(number, 6) for number in total.tolist()]

    def sketch_of(self, site: Site, ends: int | None = None) -> Tensor:
        call = self.call(self.module, site, self.stream(site), site.length - 1)
        if ends is not None:
            call.given["documents"][1] = ends
        return sum(map(sketch, self.run(call)), torch.zeros(4, dtype=torch.float64))

    def reads_document_ends(self) -> bool:
        """Under the causal mask, where they are hidden."""
        return (self.document_mask and self.shape.causal) and any(
            not self.sketch_of(site).equal(self.sketch_of(site, ends=site.length))
            for site in self.distinct
            if "documents" in inputs_of(self.graphs[site])
        )


def reject_changed_code(part: Json, settings: Json) -> None:
    """Compares a Python encoding with the fingerprint in its run's `settings`."""
    model, stored = settings["model"], part.get("code_fingerprint")
    causal = settings["train"].get("objective") != "masked"
    sizes = model["layers"], model["width"], model["heads"], settings["seq_len"]
    shape = api.Shape(*sizes, causal, model.get("sinks", False), head_width(model))
    kind = api.find_class(part["source"], part["file"], part["class"])
    mask = model.get("document_mask", False), model.get("window", 0)
    checks = Checks(lambda: api.construct(kind, shape, part), shape, *mask)
    if checks.reads_document_ends() and "document_ends" not in part:
        raise ValueError(f"{part['file']} was trained while it saw where documents would end")
    if stored and not np.allclose(checks.fingerprint(), stored, rtol=0, atol=FINGERPRINT_TOLERANCE):
        raise ValueError(
            f"{part['file']} no longer computes what it was trained with: a module that it imports "
            "or a file that it reads has changed"
        )


def inputs_of(graph: Json) -> set[str]:
    return {node["input"] for node in graph["nodes"] if "input" in node}


def compare(old: Tensor, new: Tensor, row: int, count: int, site: Site) -> None:
    """Both are as `Call.effects` gives them, and the first `count` tokens of `row` must agree."""
    before, after = (both[min(row, len(both) - 1), :count] for both in (old, new))
    if before.equal(after):
        return
    # A huge value stands for a mask, and must not hide changes among the others.
    rounding = 1e-5 * float(old.abs().where(old.abs() < 1e3, 0).max())
    if not torch.allclose(before, after, rtol=1e-5, atol=rounding, equal_nan=True):
        raise MistakeError(
            f"it sees later tokens or another row, so its loss would mean nothing: in layer "
            f"{site.layer}, on a window of {site.length}, such tokens change what earlier ones "
            "get. Look for a convolution that pads both sides, a shift the wrong way, or a mean "
            "over positions or over the batch"
        )
