"""Calls an encoding's hooks as the trainer would, and checks the shapes that they give."""

import dataclasses
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import fake_tensor

from posweep import encoding as api
from posweep.recorder import Json, MistakeError, Recorder

HOOKS = ["embed", "rotation", "transform", "distance_bias", "score_terms"]
HOOKS += ["adjust_scores", "adjust_output", "constrain"]
SAME_TYPE_AS = {"embed": "tokens", "adjust_scores": "scores", "adjust_output": "output"}
CAUSAL_TERMS = (api.KeyDecay, api.CountedKeys, api.Reflections, api.StickBreaking)
BY_ROW = "R D, H R D"
NETWORK = {"hidden_bias": "N", "output_weight": "H N"}
TERM_SHAPES: dict[type, dict[str, str]] = {
    api.KeyDecay: {"sums": "B H T"},
    api.KeyBias: {"vectors": "H D"},
    api.RelativeKeys: {"vectors": BY_ROW, "rows": "2T", "offset": "H D"},
    api.RelativeQueries: {"vectors": BY_ROW, "rows": "2T"},
    api.RelativeValues: {"vectors": BY_ROW, "rows": "2T"},
    api.CountedKeys: {"table": "R D"},
    api.DistanceNetwork: {"hidden_weight": "N 1", **NETWORK}
    | {"by_distance": "2T", "by_query": "1 T, B T"},
    api.ScoreNetwork: {"hidden_weight": "N 2H", **NETWORK, "bias": "H 2T"},
    api.Reflections: {"vectors": "B H T D", "strengths": "B H T"},
    api.StickBreaking: {},
}


def expect(what: str, value: object, shapes: str, sizes: dict[str, int]) -> Tensor:
    """`shapes` lists those allowed, as "T P, B T P". A name that `sizes` lacks is added to it."""
    allowed = [shape.split() for shape in shapes.split(",")]
    for names in allowed if isinstance(value, Tensor) else []:
        assert isinstance(value, Tensor)
        found = dict(zip(names, value.shape, strict=False)) | sizes
        if [found.get(name) for name in names] == list(value.shape) and value.numel() > 0:
            sizes.update(found)
            return value
    wanted = " or ".join(
        f"[{', '.join(names)}] = [{', '.join(str(sizes.get(name, name)) for name in names)}]"
        for names in allowed
    )
    given = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
    raise MistakeError(f"expected {what} of shape {wanted}, but it gave {given}")


def real(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        raise MistakeError("it gave complex numbers")
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def effects_of(term: Json) -> Iterator[Tensor]:
    """As `Call.effects`, for one score term."""
    for name, value in term.items():
        if name == "sums":  # Only their differences count.
            yield (value - value[..., :1]).mT
        elif term["kind"] == "Reflections" and name != "kind":
            yield value.transpose(1, 2)
        elif name == "by_query":
            yield value
        elif isinstance(value, Tensor | float):
            yield torch.as_tensor(value)[None, None].double()


def learned(module: api.Encoding) -> dict[str, Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


@contextmanager
def with_parameters(module: api.Encoding, values: dict[str, Tensor]) -> Iterator[None]:
    by_id = {id(value): values[name] for name, value in learned(module).items()}
    saved: list[tuple[Any, Any]] = [
        (part._parameters, dict(part._parameters)) for part in module.modules()
    ]
    for slots, old in saved:
        slots.update({key: by_id.get(id(value), value) for key, value in old.items()})
    try:
        yield
    finally:
        for slots, old in saved:
            slots.update(old)


@contextmanager
def without_draws(module: api.Encoding) -> Iterator[None]:
    """A number that a hook drew while it was recorded would stay the same in every step."""

    def reject(*arguments: object) -> NoReturn:
        raise MistakeError(
            "it draws a random number, which would be drawn once and not in each step; "
            "use context.random"
        )

    owners = [*module.modules(), type(module), sys.modules[type(module).__module__]]
    kinds = random.Random, np.random.Generator, np.random.RandomState
    own = [value for owner in owners for value in vars(owner).values() if isinstance(value, kinds)]

    def states() -> bytes:
        return pickle.dumps([random.getstate(), np.random.get_state(), own])

    before = states()
    with mock.patch("random._urandom", reject):  # which seeds NumPy's default_rng()
        yield
    if states() != before:
        reject()


@dataclasses.dataclass(frozen=True)
class Site:
    """Where in a model a hook is called."""

    hook: str
    layer: int
    training: bool
    length: int
    window: int


@dataclasses.dataclass
class Call:
    """Calls one hook with the tensors `given`, and checks what it returns: a kernel would not."""

    module: api.Encoding
    shape: api.Shape
    site: Site
    given: dict[str, Tensor]
    scale: float
    first_query: int

    def __post_init__(self) -> None:
        shape, site = self.shape, self.site
        batch, length = self.given["random"].shape
        self.module.train(site.training)
        self.context = api.Context(
            layer=site.layer,
            length=length,
            train_length=shape.train_length,
            causal=shape.causal,
            training=site.training,
            window=site.window if site.window < length else 0,
            device=torch.device("cpu"),
            input=self.given["input"] if site.hook == "transform" else None,
            **{
                name: self.given.get(name)  # type: ignore[arg-type]
                for name in ("random", "shared_random", "position_ids", "documents")
            },
        )
        self.sizes = {"1": 1, "B": batch, "T": length, "2T": 2 * length, "W": shape.width}
        self.sizes |= {"H": shape.heads, "2H": 2 * shape.heads, "D": shape.head_width}

    def record(self, parameter_type: torch.dtype, file: str = "") -> Json:
        """The hook's graph. Its arguments and parameters are fakes, whose values it cannot read.

        Each operation notes its line in `file`.
        """
        hook = self.site.hook
        with fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
            given = {name: torch.empty(x.shape, dtype=x.dtype) for name, x in self.given.items()}
            fakes = {
                name: torch.empty(value.shape, dtype=parameter_type, requires_grad=True)
                for name, value in learned(self.module).items()
            }
            inputs = given | {f"parameter {name}": fake for name, fake in fakes.items()}
            in_float64 = parameter_type == torch.float64
            with (
                without_draws(self.module),
                with_parameters(self.module, fakes),
                Recorder(inputs, hook == "constrain", in_float64, file) as recorder,
            ):
                # A hook sees float32 whatever the model multiplies in.
                given = {
                    name: x.float() if x.dtype == torch.bfloat16 else x for name, x in given.items()
                }
                result = getattr(dataclasses.replace(self, given=given), hook)()
                if hook in SAME_TYPE_AS:
                    result = result.to(self.given[SAME_TYPE_AS[hook]].dtype)
        graph: Json = recorder.graph(result)
        return graph

    def effects(self) -> list[Tensor]:
        """What the model takes from the hook, [B, T, ...], or [1, 1, ...] if tokens share it."""
        hook = self.site.hook
        self.module.train(self.site.training)
        result = getattr(self, hook)()
        if hook == "adjust_scores":  # Hidden keys do not count, nor does a shift of a whole row.
            hidden = (self.given["distances"] < 0) & self.shape.causal
            scores = F.pad(result.masked_fill(hidden, -torch.inf), (0, self.shape.sinks))
            result = scores.log_softmax(3)
        if hook == "score_terms":
            return [effect for term in result for effect in effects_of(term)]
        if result is None or hook == "distance_bias":
            return [] if result is None else [result[None, None]]
        if hook in ("embed", "rotation"):
            tables = result.values() if hook == "rotation" else [result]
            return [table for table in tables if isinstance(table, Tensor)]
        return [heads.transpose(1, 2) for heads in (result if hook == "transform" else [result])]

    def embed(self) -> Tensor:
        tokens = self.given["tokens"]
        result = self.module.embed(tokens, self.context)
        return expect("embeddings", result, "B T W", self.sizes).to(tokens.dtype)

    def rotation(self) -> Json | None:
        turn = self.module.rotation(self.context)
        if turn is None:
            return None
        if not isinstance(turn, api.Rotation):
            raise MistakeError(f"expected a posweep.Rotation, but it gave {type(turn).__name__}")
        result: Json = {"interleaved": bool(turn.interleaved)}
        names = ["query_cos", "query_sin", "key_cos", "key_sin"]
        tables = [
            expect(name, getattr(turn, name), "T pairs, 1 T pairs, B T pairs", self.sizes)
            for name in names
        ]
        if 2 * self.sizes["pairs"] > self.sizes["D"]:
            raise MistakeError(
                f"expected at most D / 2 = {self.sizes['D'] // 2} pairs, but it gave tables of "
                f"shape {list(tables[0].shape)}"
            )
        if any(table.requires_grad for table in tables):
            raise MistakeError("a rotation gets no gradient; turn by learned angles in transform")
        rows = max(len(table) if table.dim() == 3 else 1 for table in tables)
        for name, table in zip(names, tables, strict=True):
            result[name] = real(table).expand(rows, -1, -1)
        return result

    def transform(self) -> list[Tensor]:
        queries = self.given["queries"]
        result = self.module.transform(queries, self.given["keys"], self.context)
        if not isinstance(result, list | tuple) or len(result) != 2:
            raise MistakeError(f"expected queries and keys, but it gave {type(result).__name__}")
        first = result[0]
        if not isinstance(first, Tensor) or first.dim() < 4 or first.shape[3] <= queries.shape[3]:
            self.sizes["D"] = queries.shape[3]
        else:
            del self.sizes["D"]
        names = "queries", "keys"
        return [
            real(expect(n, x, "B H T D", self.sizes)) for n, x in zip(names, result, strict=True)
        ]

    def distance_bias(self) -> Tensor | None:
        distances = self.given["distances"]
        bias = self.module.distance_bias(distances, self.context)
        sizes = self.sizes | {"N": len(distances)}
        return None if bias is None else real(expect("a bias", bias, "H N", sizes))

    def score_terms(self) -> list[Json]:
        terms = self.module.score_terms(self.given["input"], self.scale, self.context)
        return [self.term(term) for term in (terms if isinstance(terms, list | tuple) else [terms])]

    def term(self, term: Any) -> Json:
        kind = type(term)
        if kind not in TERM_SHAPES:
            raise MistakeError(f"expected a list of posweep's terms, but it gave {kind.__name__}")
        if (kind in CAUSAL_TERMS and not self.shape.causal) or (
            kind is api.StickBreaking and self.shape.sinks
        ):
            raise MistakeError(f"{kind.__name__} has no meaning in this model's attention")
        fields = {field.name: getattr(term, field.name) for field in dataclasses.fields(term)}
        sizes = dict(self.sizes)
        if kind is api.RelativeKeys and term.rows is None:
            sizes["R"] = sizes["2T"]
        for name, shapes in TERM_SHAPES[kind].items():
            if fields[name] is None and kind is api.RelativeKeys and name != "vectors":
                continue
            tensor = expect(f"{kind.__name__}.{name}", fields[name], shapes, sizes)
            dtypes = {"rows": torch.int64, "sums": torch.float64}
            fields[name] = tensor.to(dtypes.get(name, self.given["input"].dtype))
        if kind is api.CountedKeys and sizes["R"] < 2:
            raise MistakeError("CountedKeys.table needs two rows or more")
        return fields | {"kind": kind.__name__}

    def block(self) -> api.AttentionBlock:
        tensors = {name: self.given[name] for name in ("input", "queries", "keys", "distances")}
        self.sizes["Q"], self.sizes["K"] = tensors["distances"].shape
        return api.AttentionBlock(**tensors, first_query=self.first_query, scale=self.scale)

    def adjust_scores(self) -> Tensor:
        scores = self.given["scores"]
        result = self.module.adjust_scores(scores, self.block(), self.context)
        return expect("scores", result, "B H Q K", self.sizes).to(scores.dtype)

    def adjust_output(self) -> Tensor:
        output, weights = self.given["output"], self.given["probabilities"]
        result = self.module.adjust_output(output, weights, self.block(), self.context)
        return expect("an output", result, "B H Q D", self.sizes | {"D": output.shape[3]}).to(
            output.dtype
        )

    def constrain(self) -> None:
        with torch.no_grad():
            self.module.constrain()
