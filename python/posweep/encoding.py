"""To write a positional encoding, subclass `Encoding` and override the hooks that it needs.

Below, B is the batch, T the length, W the width, H the heads and D the width of a head.
"""

import builtins
import functools
import inspect
import linecache
import math
import random
import re
import sys
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Shape:
    """The model that an encoding is to serve."""

    layers: int
    width: int
    heads: int
    train_length: int
    causal: bool = True
    sinks: bool = False
    #: By default, width // heads.
    head_width: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "head_width", self.head_width or self.width // self.heads)


@dataclass(frozen=True)
class Context:
    """What every hook is told."""

    layer: int
    length: int
    train_length: int
    causal: bool
    training: bool
    #: This layer sees only shorter distances; 0 for all.
    window: int
    device: torch.device
    #: Uniform in [0, 1), as float64 [B, T], and as [T] for all rows. In training they follow from
    #: the seed, the step and the sample, so they survive a resume and any number of ranks.
    random: Tensor
    shared_random: Tensor
    #: The dataset's own, int64 [streams, B, T], for an encoding with `position_id_limits`.
    position_ids: Tensor | None = None
    #: int64 [2, B, T]: where each token's document starts and ends, under `document_mask`. A causal
    #: model must not know what comes, so there a document ends just after the token that asks.
    documents: Tensor | None = None
    #: [B, T, W], from which the layer made its queries and keys. Only `transform` gets it.
    input: Tensor | None = None

    def positions(self) -> Tensor:
        """0 to T - 1 in float64, so that angles stay exact. They run on through documents."""
        return torch.arange(self.length, dtype=torch.float64, device=self.device)

    def places(self) -> Tensor:
        """int64 [1 or B, T]: positions that restart at each document."""
        every = torch.arange(self.length, device=self.device)[None]
        return every if self.documents is None else every - self.documents[0]

    def spans(self) -> Tensor:
        """int64 [2, 1 or B, T]: the first key that window and documents leave, and the end."""
        every = torch.arange(self.length, device=self.device)[None]
        reach = self.window or self.length
        near = torch.stack([every - (reach - 1), every + reach]).clamp(0, self.length)
        return near if self.documents is None else near.clamp(*self.documents)

    def falling_distances(self) -> Tensor:
        """int64 [2T]: T - 1 down to -T. Under the causal mask, the negative ones are 0."""
        distances = torch.arange(self.length - 1, -self.length - 1, -1, device=self.device)
        return distances.clamp(min=0) if self.causal else distances


@dataclass(frozen=True)
class Rotation:
    """Turns each pair (x, y) to (x cos - y sin, x sin + y cos). It gets no gradient.

    Tables are [T, pairs] or [1 or B, T, pairs], and features beyond the pairs pass through.
    """

    query_cos: Tensor
    query_sin: Tensor
    key_cos: Tensor
    key_sin: Tensor
    #: Pair k is (2k, 2k + 1), else (k, k + pairs).
    interleaved: bool = False

    @classmethod
    def by(cls, angles: Tensor, interleaved: bool = False) -> "Rotation":
        """Queries and keys alike."""
        cos, sin = angles.cos(), angles.sin()
        return cls(cos, sin, cos, sin, interleaved)


@dataclass(frozen=True)
class AttentionBlock:
    """Q consecutive queries, and the K keys from position 0 on that any of them may see."""

    input: Tensor  # [B, T, W], from which the layer made its queries and keys
    queries: Tensor  # [B, H, Q, D]
    keys: Tensor  # [B, H, K, D]
    first_query: int
    distances: Tensor  # int64 [Q, K]: the query's position minus the key's
    scale: float


class ScoreTerm:
    """Something that an encoding adds to attention, in a form that a fused kernel can take.

    In each, i is a query's position and j a key's. `rows` is int64 [2T]: the row of `vectors` for
    each of `Context.falling_distances()`. `vectors` is [R, D], or by head [H, R, D].
    """


@dataclass(frozen=True)
class KeyDecay(ScoreTerm):
    """The score gains sums[i] - sums[j]. Sum in float64, since these grow with the length."""

    sums: Tensor  # [B, H, T]


@dataclass(frozen=True)
class KeyBias(ScoreTerm):
    """The score gains vectors . k[j]."""

    vectors: Tensor  # [H, D]


@dataclass(frozen=True)
class RelativeKeys(ScoreTerm):
    """The score gains scale x (q[i] + offset) . r(i - j). Without `rows`, R is 2T."""

    vectors: Tensor
    rows: Tensor | None = None
    scale: float = 1
    offset: Tensor | None = None  # [H, D]


@dataclass(frozen=True)
class RelativeQueries(ScoreTerm):
    """The score gains k[j] . r(i - j)."""

    vectors: Tensor
    rows: Tensor


@dataclass(frozen=True)
class RelativeValues(ScoreTerm):
    """The output gains the sum over j of probability[i, j] r(i - j)."""

    vectors: Tensor
    rows: Tensor


@dataclass(frozen=True)
class CountedKeys(ScoreTerm):
    """The score gains q[i] . table[p], where p sums sigmoid(score[i, t]) for t = j to i."""

    table: Tensor  # [R, D], interpolated between rows


@dataclass(frozen=True)
class DistanceNetwork(ScoreTerm):
    """The score gains a ReLU network of by_distance[i - j] x by_query[i]."""

    hidden_weight: Tensor  # [hidden, 1]
    hidden_bias: Tensor  # [hidden]
    output_weight: Tensor  # [H, hidden]
    by_distance: Tensor  # [2T], for the falling distances
    by_query: Tensor  # [1 or B, T]


@dataclass(frozen=True)
class ScoreNetwork(ScoreTerm):
    """The score gains bias, and a leaky ReLU network of all heads' scores and biases."""

    hidden_weight: Tensor  # [hidden, 2H]
    hidden_bias: Tensor  # [hidden]
    output_weight: Tensor  # [H, hidden]
    bias: Tensor  # [H, 2T], for the falling distances


@dataclass(frozen=True)
class Reflections(ScoreTerm):
    """q[i] . k[j] becomes k[j]' H[j + 1] ... H[i] q[i], with H[t] = I - strength[t] w[t] w[t]'."""

    vectors: Tensor  # w, [B, H, T, D]
    strengths: Tensor  # [B, H, T]


@dataclass(frozen=True)
class StickBreaking(ScoreTerm):
    """In place of the softmax, key j gets sigmoid(score) of the weight that later keys left."""

    attend_current: bool = False


class Encoding(nn.Module):
    """A positional encoding. One object serves every layer.

    The constructor takes a `Shape`, and its other arguments are the options in a sweep file. Hooks
    are recorded once for each shape and then replayed without Python. So they keep no state, never
    look at a tensor's values, and draw only from `Context.random`.
    """

    #: Options that act only on windows longer than those of training, and so leave ids alone.
    evaluation_options: ClassVar[Sequence[str]] = ()
    #: The option that matters most. It is tuned whenever the learning rate is, from its default.
    main_setting: ClassVar[str] = ""
    #: The parameters that sum over the model's width, whose rate muP must lower as that grows. By
    #: default, those that `parameters_reading_width` finds.
    reads_width: ClassVar[Sequence[str] | None] = None

    def __init__(self, shape: Shape | None = None) -> None:
        super().__init__()

    def embed(self, tokens: Tensor, context: Context) -> Tensor:
        """New token embeddings, [B, T, W]."""
        return tokens

    def rotation(self, context: Context) -> Rotation | None:
        """A rotation of queries and keys, which runs inside the fused kernel."""
        return None

    def transform(self, queries: Tensor, keys: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Any other change to them, [B, H, T, D], before the rotation.

        It may read `context.input`, gets gradients, and may widen both alike.
        """
        return queries, keys

    def distance_bias(self, distances: Tensor, context: Context) -> Tensor | None:
        """What to add to a scaled score, [H, N], for int64 `distances` [N] of query minus key."""
        return None

    def score_terms(self, input: Tensor, scale: float, context: Context) -> Sequence[ScoreTerm]:
        """Terms that apply in order, from the layer's `input` [B, T, W] and the scores' `scale`."""
        return []

    def adjust_scores(self, scores: Tensor, block: AttentionBlock, context: Context) -> Tensor:
        """Anything else, more slowly. `scores` [B, H, Q, K] are scaled, biased and unmasked."""
        return scores

    def adjust_output(
        self, output: Tensor, probabilities: Tensor, block: AttentionBlock, context: Context
    ) -> Tensor:
        """`output` [B, H, Q, D] is `probabilities` [B, H, Q, K] times the values."""
        return output

    def constrain(self) -> None:
        """Puts parameters back in their range after a step, in place and without gradients."""

    def score_factor(self) -> float:
        """Multiplies the model's own scale of the scores."""
        return 1

    def longest_input(self) -> int | None:
        """Longer windows are never evaluated."""
        return None

    def position_id_limits(self) -> tuple[int, int] | None:
        """To get `Context.position_ids`: the largest id, and the streams or 0 for any number."""
        return None

    def window(self, layer: int) -> int | None:
        """In place of the model's window, in this layer."""
        return None


def document_bounds(numbers: Tensor, causal: bool) -> Tensor:
    """`Context.documents`, from the rising number [B, T] of each token's document."""
    starts, ends = (torch.searchsorted(numbers, numbers, right=right) for right in (False, True))
    so_far = torch.arange(1, numbers.shape[1] + 1, device=numbers.device).expand_as(ends)
    return torch.stack([starts, so_far if causal else ends])


def overrides(encoding: Encoding, hook: str) -> bool:
    return getattr(type(encoding), hook) is not getattr(Encoding, hook)


def import_this_as_posweep(name: str, *more: Any, **named: Any) -> types.ModuleType:
    if name.partition(".")[0] != "posweep":
        return __import__(name, *more, **named)
    this = sys.modules[__name__]
    vars(this)["encoding"] = this
    return this


@functools.cache
def find_class(source: str, file: str, name: str = "") -> type[Encoding]:
    """Runs `source`. Without a `name`, it must define one encoding."""
    module = types.ModuleType(f"posweep_encoding_{len(sys.modules)}")
    sys.modules[module.__name__] = module  # dataclasses look there
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    if __package__ != "posweep":  # This is an export's copy, which stands in for the package.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_this_as_posweep}
    with seeded(0):
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Encoding) and value is not Encoding
    }
    if name in found or (not name and len(found) == 1):
        return found[name or next(iter(found))]
    raise LookupError(
        f"{file} has no subclass of posweep.Encoding called {name!r}; it has: "
        + (", ".join(found) or "none")
        if name or not found
        else f"{file} has several encodings; name one as its class: {', '.join(found)}"
    )


def options_of(kind: type[Encoding]) -> list[dict[str, Any]]:
    """Its constructor's arguments after the shape. A "number" may or may not be whole."""
    options = []
    for parameter in list(inspect.signature(kind).parameters.values())[1:]:
        default, hint = parameter.default, parameter.annotation
        if hint is parameter.empty:
            hint = "" if type(default) is int else type(default)
        words = re.findall(r"\w+", str(hint).lower())
        kinds = {"list": "list", "tuple": "list", "sequence": "list", "literal": "str"}
        kinds |= {word: word for word in ("bool", "float", "int", "str")}
        found = next((kinds[word] for word in kinds if word in words), "number")
        plain = isinstance(default, bool | int | float | str) and found != "list"
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            options.append(
                {
                    "name": parameter.name,
                    "kind": found,
                    "required": default is parameter.empty,
                    "default": default if plain and default not in (math.inf, -math.inf) else None,
                }
            )
    return options


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Afterwards, the caller's generators go on as they were."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def construct(
    kind: type[Encoding], shape: Shape, options: dict[str, Any], seed: int = 0
) -> Encoding:
    """Parameters start as under the run's seed; all else is that of seed 0."""
    arguments = {
        name: float(options[name]) if option["kind"] == "float" else options[name]
        for option in options_of(kind)
        if (name := option["name"]) in options
    }
    with seeded(seed):
        return kind(shape, **arguments)


def parameters_reading_width(module: Encoding, shape: Shape, options: dict[str, Any]) -> list[str]:
    """The weights of layers whose inputs are as many as the width, and bare matrices that wide."""

    def find(encoding: Encoding, width: int) -> set[str]:
        found = set()
        for name, value in encoding.named_parameters():
            owner = encoding.get_submodule(name.rpartition(".")[0])
            inputs = value.shape[1:2] if isinstance(owner, nn.Linear | nn.Conv1d) else value.shape
            if value.dim() > 1 and width in inputs and not isinstance(owner, nn.Embedding):
                found.add(name)
        return found

    if module.reads_width is not None:
        if unknown := set(module.reads_width) - dict(module.named_parameters()).keys():
            raise LookupError(f"reads_width has {unknown.pop()!r}, which is none of its parameters")
        return list(module.reads_width)
    names = find(module, shape.width)
    # A size may equal the width by chance, which a wider model shows, if the class allows one.
    if names:
        wider = replace(shape, width=2 * shape.width, head_width=2 * shape.head_width)
        with suppress(Exception):
            names &= find(construct(type(module), wider, options), wider.width)
    return sorted(names)
