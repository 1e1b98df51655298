"""What the reference's encodings have in common."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Options = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    length: int  # in training
    longer: int | None = None  # the window to build fixed tables for, if it is another
    causal: bool = True
    only_layers: Sequence[int] | None = None  # for a part of a hybrid

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def window(self) -> int:
        return self.longer or self.length

    @property
    def own_layers(self) -> Sequence[int]:
        return range(self.layers) if self.only_layers is None else self.only_layers


@dataclass(frozen=True)
class Heads:
    """One layer's attention: its input x is [batch, T, W], and q and k are [batch, H, T, D]."""

    layer: int
    x: Tensor
    q: Tensor
    k: Tensor
    scale: float

    @property
    def distance(self) -> Tensor:
        return distances(self.q.shape[2], self.q.device)


class Encoding(nn.Module):
    """Gives no position. One instance serves all layers."""

    needs_scores = False  # so that PyTorch's fused attention cannot serve
    score_factor = 1.0

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__()
        self.shape = shape

    def embed(self, x: Tensor) -> Tensor:
        """Maps the token embeddings, [batch, T, W]."""
        return x

    def transform(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q, k

    def biases(self, length: int) -> list[Tensor | None]:
        """For each layer, what is added to its scaled scores: [1, H, T, T], -inf where hidden."""
        return [None] * self.shape.layers

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        """Maps the scaled and biased scores, which are finite, if `needs_scores`."""
        return scores

    def output(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        return output

    def constrain(self) -> None:
        """Called without gradients after each step."""

    def acting_in(self, layer: int) -> list["Encoding"]:
        return [self]

    def attend(
        self,
        layer: int,
        x: Tensor,
        qkv: tuple[Tensor, Tensor, Tensor],
        bias: Tensor | None,
        scale: float,
        dropout: float,
    ) -> Tensor:
        q, k, v = qkv
        parts, causal = self.acting_in(layer), self.shape.causal
        for part in parts:
            q, k = part.transform(q, k)
            scale *= part.score_factor
        if not any(part.needs_scores for part in parts):
            return F.scaled_dot_product_attention(
                q, k, v, bias, dropout, is_causal=causal and bias is None, scale=scale
            )
        heads = Heads(layer, x, q, k, scale)
        hidden = (heads.distance < 0) & causal
        scores = scale * q @ k.mT + (0 if bias is None else bias.masked_fill(hidden, 0))
        for part in parts:
            scores = part.scores(scores, heads)
        weights = F.dropout(scores.masked_fill(hidden, -math.inf).softmax(dim=-1), dropout)
        output = weights @ v
        for part in parts:
            output = part.output(output, weights, heads)
        return output

    def declare(self, name: str, *size: int, shared: bool = False) -> None:
        """A parameter for each layer, or one for all, named as posweep's checkpoints name it."""
        if shared:
            self.register_parameter(name, table(*size))
            return
        if not hasattr(self, "layers"):
            self.layers = nn.ModuleDict({str(i): nn.Module() for i in self.shape.own_layers})
        for layer in self.layers.values():
            layer.register_parameter(name, table(*size))

    def of(self, layer: int, name: str) -> Tensor:
        found: Tensor = getattr(self if hasattr(self, name) else self.layers[str(layer)], name)
        return found


ENCODINGS: dict[str, type[Encoding]] = {"none": Encoding}
E = TypeVar("E", bound=type[Encoding])


def register(name: str) -> Callable[[E], E]:
    def enter(encoding: E) -> E:
        ENCODINGS[name] = encoding
        return encoding

    return enter


def build(shape: Shape, options: Options) -> Encoding:
    assert options.get("positions", "consecutive") == "consecutive", "the draws are posweep's own"
    return ENCODINGS[options["type"]](shape, options)


def distances(length: int, device: torch.device | None = None) -> Tensor:
    """[T, T]: the query's position minus the key's."""
    positions = torch.arange(length, device=device)
    return positions[:, None] - positions


def frequencies(width: int, base: float) -> Tensor:
    """[ceil(width / 2)]: base^(-2k / width)."""
    return torch.pow(base, -torch.arange(0, width, 2, dtype=torch.float64) / width)


def table(*size: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(size))
