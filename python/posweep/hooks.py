"""Calls an encoding's hooks as the trainer would, and checks the shapes that they give."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from posweep import encoding as api
from posweep.recorder import DTYPES, Json, MistakeError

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


class Call:
    """Calls one hook, and checks what it returns: a kernel would not."""

    def __init__(self, module: api.Encoding, shape: api.Shape, request: Json) -> None:
        self.module, self.shape, self.request = module, shape, request
        self.given = {
            name: torch.empty(sizes, dtype=DTYPES[code])
            for name, (code, *sizes) in request["tensors"].items()
        }
        batch, length = self.given["random"].shape
        self.context = api.Context(
            **request["context"],
            length=length,
            train_length=shape.train_length,
            causal=shape.causal,
            device=torch.device("cpu"),
            **{
                name: self.given.get(name)  # type: ignore[arg-type]
                for name in ("random", "shared_random", "position_ids", "documents")
            },
        )
        self.sizes = {"1": 1, "B": batch, "T": length, "2T": 2 * length, "W": shape.width}
        self.sizes |= {"H": shape.heads, "2H": 2 * shape.heads, "D": shape.head_width}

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
        terms = self.module.score_terms(self.given["input"], self.request["scale"], self.context)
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
            own = self.given["input"].dtype
            dtype = {"rows": torch.int64, "sums": torch.float64}.get(name, own)
            fields[name] = tensor.to(torch.float32 if dtype.itemsize < 4 else dtype)
        if kind is api.CountedKeys and sizes["R"] < 2:
            raise MistakeError("CountedKeys.table needs two rows or more")
        return fields | {"kind": kind.__name__}

    def block(self) -> api.AttentionBlock:
        tensors = {name: self.given[name] for name in ("input", "queries", "keys", "distances")}
        self.sizes["Q"], self.sizes["K"] = tensors["distances"].shape
        return api.AttentionBlock(
            **tensors, first_query=self.request["first_query"], scale=self.request["scale"]
        )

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
