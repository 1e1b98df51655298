"""Positional encodings, written from their papers' formulas and not from posweep's code.

To add one, subclass `Encoding`, override the hooks that it needs and decorate it with `register`.
The comparison with posweep then covers its default options. Fixed tables are built in float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

type Options = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    length: int

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class Encoding(nn.Module):
    """Gives no position. One instance serves all layers; q, k and v are [batch, H, T, D]."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__()
        self.shape = shape

    def embed(self, x: Tensor) -> Tensor:
        """Maps the token embeddings, [batch, T, W]."""
        return x

    def biases(self, length: int) -> list[Tensor | None]:
        """For each layer, what is added to its scaled scores: [1, H, T, T], -inf for the future."""
        return [None] * self.shape.layers

    def attend(
        self,
        layer: int,
        qkv: tuple[Tensor, Tensor, Tensor],
        bias: Tensor | None,
        scale: float,
        dropout: float,
    ) -> Tensor:
        """Causal attention."""
        return F.scaled_dot_product_attention(
            *qkv, attn_mask=bias, is_causal=bias is None, scale=scale, dropout_p=dropout
        )

    def transform(self, x: Tensor) -> Tensor:
        """Maps the queries, and the keys."""
        return x


ENCODINGS: dict[str, type[Encoding]] = {"none": Encoding}


def register[E: type[Encoding]](name: str) -> Callable[[E], E]:
    def enter(encoding: E) -> E:
        ENCODINGS[name] = encoding
        return encoding

    return enter


def distances(length: int, device: torch.device | None = None) -> Tensor:
    """[T, T]: the query's position minus the key's."""
    positions = torch.arange(length, device=device)
    return positions[:, None] - positions


def angles(length: int, width: int, base: float) -> Tensor:
    """[T, ceil(width / 2)]: position times base^(-2k / width)."""
    exponents = torch.arange(0, width, 2, dtype=torch.float64) / width
    return torch.outer(torch.arange(length, dtype=torch.float64), base**-exponents)


def causal_bias(by_distance: Tensor) -> Tensor:
    """Spreads [H, T], for distances 0 to T - 1, over the [1, H, T, T] pairs of query and key."""
    length = by_distance.shape[1]
    padded = F.pad(by_distance, (length - 1, 0), value=-math.inf)
    return padded.flip(1).unfold(1, length, 1).flip(1).contiguous()[None]


def table(*size: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(size))


@register("learned")
class Learned(Encoding):
    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.table = table(shape.length, shape.width)

    def embed(self, x: Tensor) -> Tensor:
        return x + self.table[: x.shape[1]]


@register("sinusoidal")
class Sinusoidal(Encoding):
    """Vaswani et al. (2017)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        angle = angles(shape.length, shape.width, options["base"])
        waves = torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)
        self.waves = nn.Buffer(waves[:, : shape.width], persistent=False)

    def embed(self, x: Tensor) -> Tensor:
        return x + self.waves[: x.shape[1]]


@register("rope")
class Rope(Encoding):
    """Su et al. (2021). An odd head's last feature is not rotated."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.rotated = shape.head_width // 2 * 2
        self.interleaved = {"half": False, "interleaved": True}[options["layout"]]
        angle = angles(shape.length, self.rotated, options["base"])
        self.cos = nn.Buffer(angle.cos(), persistent=False)
        self.sin = nn.Buffer(angle.sin(), persistent=False)

    def transform(self, x: Tensor) -> Tensor:
        if self.rotated == x.shape[-1]:
            return self.rotate(x)
        return torch.cat([self.rotate(x[..., :-1]), x[..., -1:]], dim=-1)

    def rotate(self, x: Tensor) -> Tensor:
        cos, sin = self.cos[: x.shape[2]], self.sin[: x.shape[2]]
        a, b = (x[..., 0::2], x[..., 1::2]) if self.interleaved else x.chunk(2, dim=-1)
        pair = [a * cos - b * sin, a * sin + b * cos]
        return torch.stack(pair, dim=-1).flatten(-2) if self.interleaved else torch.cat(pair, -1)


def alibi_slopes(heads: int) -> list[float]:
    if heads.bit_count() == 1:
        return [2 ** (-8 * head / heads) for head in range(1, heads + 1)]
    below = 1 << (heads.bit_length() - 1)
    return (alibi_slopes(below) + alibi_slopes(2 * below)[0::2])[:heads]


@register("alibi")
class Alibi(Encoding):
    """Press et al. (2022)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        slopes = torch.tensor(alibi_slopes(shape.heads), dtype=torch.float64)
        self.penalty = nn.Buffer(-slopes[:, None] * torch.arange(shape.length), persistent=False)
        self.bias: Tensor | None = None  # built once, in the model's final dtype

    def biases(self, length: int) -> list[Tensor | None]:
        if self.bias is None or self.bias.shape[-1] != length:
            self.bias = causal_bias(self.penalty[:, :length])
        return [self.bias] * self.shape.layers


def t5_bucket(distance: int, buckets: int, max_distance: int) -> int:
    exact = buckets // 2
    if distance < exact:
        return distance
    # floor(n ln(a) / ln(b)) counts the k from 1 on with b^k <= a^n, which needs no rounding.
    reach = Fraction(distance, exact) ** (buckets - exact)
    return exact + sum(
        Fraction(max_distance, exact) ** k <= reach for k in range(1, buckets - exact)
    )


@register("t5")
class T5(Encoding):
    """Raffel et al. (2020)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        count, self.gain, self.shared = options["buckets"], options["gain"], options["shared"]
        buckets = [t5_bucket(d, count, options["max_distance"]) for d in range(shape.length)]
        self.buckets = nn.Buffer(torch.tensor(buckets), persistent=False)
        if self.shared:
            self.table = table(count, shape.heads)
        else:
            self.layers = nn.ModuleList(
                nn.ParameterDict({"table": table(count, shape.heads)}) for _ in range(shape.layers)
            )

    def biases(self, length: int) -> list[Tensor | None]:
        def bias(name: str) -> Tensor:
            return causal_bias(self.gain * self.get_parameter(name)[self.buckets[:length]].T)

        if self.shared:
            return [bias("table")] * self.shape.layers
        return [bias(f"layers.{layer}.table") for layer in range(self.shape.layers)]


@register("shaw")
class Shaw(Encoding):
    """Shaw et al. (2018)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.reach, self.with_values = options["max_distance"], options["values"]
        # Not a ParameterDict, whose own methods have these names.
        self.layers = nn.ModuleList(nn.Module() for _ in range(shape.layers))
        for layer in self.layers:
            for name in ["keys", "values"] if self.with_values else ["keys"]:
                layer.register_parameter(name, table(2 * self.reach + 1, shape.head_width))

    def attend(
        self,
        layer: int,
        qkv: tuple[Tensor, Tensor, Tensor],
        bias: Tensor | None,
        scale: float,
        dropout: float,
    ) -> Tensor:
        q, k, v = qkv
        distance = distances(q.shape[2], q.device)
        rows = (-distance).clamp(-self.reach, self.reach) + self.reach
        tables = self.layers[layer]
        scores = q @ k.mT + torch.einsum("bhid,ijd->bhij", q, tables.get_parameter("keys")[rows])
        weights = (scale * scores).masked_fill(distance < 0, -math.inf).softmax(dim=-1)
        weights = F.dropout(weights, dropout)
        output = weights @ v
        if self.with_values:
            values = tables.get_parameter("values")[rows]
            output = output + torch.einsum("bhij,ijd->bhid", weights, values)
        return output
