"""What the reference's encodings have in common."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.random import RandomKey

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
    sinks: bool = False
    kv_heads: int | None = None  # if fewer than the heads
    random: RandomKey = RandomKey(0)  # of the run's evaluation
    token_scale: float = 1
    head_width: int = 0  # by default, width // heads

    def __post_init__(self) -> None:
        object.__setattr__(self, "head_width", self.head_width or self.width // self.heads)

    @property
    def window(self) -> int:
        return self.longer or self.length

    @property
    def own_layers(self) -> Sequence[int]:
        return range(self.layers) if self.only_layers is None else self.only_layers


@dataclass(frozen=True)
class AttentionMask:
    """What the queries of one layer see."""

    causal: bool = True
    window: int = 0
    documents: Tensor | None = None  # [batch, T], a number for each token's
    ids: Tensor | None = None  # the dataset's position ids, [streams, batch, T]
    maps: list[Tensor] | None = None  # which gets each layer's weights

    def hidden(self, distance: Tensor) -> Tensor:
        """[1 or batch, 1, T, T]"""
        hidden = (distance < 0) & self.causal
        if self.window:
            hidden = hidden | (distance.abs() >= self.window)
        if self.documents is None:
            return hidden[None, None]
        return hidden | (self.documents[:, None, :, None] != self.documents[:, None, None])

    def places(self, x: Tensor) -> Tensor:
        """[1 or batch, T] for x [batch, T, ...]: positions that restart at each document."""
        positions = torch.arange(x.shape[1], device=x.device)[None]
        if self.documents is None:
            return positions
        return positions - torch.searchsorted(self.documents, self.documents)

    def convolve(self, x: Tensor, taps: Tensor) -> Tensor:
        """x [batch, T, C] by feature, where taps[m] weighs the token m places back."""
        places = self.places(x)[..., None]
        return torch.stack([tap * x.roll(m, 1) * (places >= m) for m, tap in enumerate(taps)]).sum(
            0
        )


@dataclass(frozen=True)
class Heads:
    """One layer's attention: its input x is [batch, T, W], and q and k are [batch, H, T, D]."""

    layer: int
    x: Tensor
    q: Tensor
    k: Tensor
    scale: float
    sight: AttentionMask = AttentionMask()

    @property
    def hidden(self) -> Tensor:
        return self.sight.hidden(self.distance)

    @property
    def places(self) -> Tensor:
        """[1 or batch, 1, T]"""
        return self.sight.places(self.x)[:, None]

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
        stretch = max(1, shape.window / shape.length)
        self.window_factor = 1 + options.get("long_window_scale", 0) * math.log(stretch)

    def embed(self, x: Tensor, sight: AttentionMask) -> Tensor:
        """Maps the token embeddings, [batch, T, W]."""
        return x

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        """New queries and keys."""
        return heads.q, heads.k

    def window(self, layer: int) -> int | None:
        """In place of the model's."""
        return None

    def biases(self, length: int) -> list[Tensor | None]:
        """For each layer, what is added to its scaled scores: [1, H, T, T], -inf where hidden."""
        return [None] * self.shape.layers

    def own_bias(self, heads: Heads) -> Tensor | float:
        """A bias that `biases` cannot make beforehand, if `needs_scores`."""
        return 0

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        """Maps the scaled and biased scores, which are finite, if `needs_scores`."""
        return scores

    def output(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        return output

    def finish(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        """After the `output` of every part of a hybrid."""
        return output

    def constrain(self) -> None:
        """Called without gradients after each step."""

    def acting_in(self, layer: int) -> list["Encoding"]:
        return [self]

    def weights(self, scores: Tensor, heads: Heads) -> Tensor | None:
        """In place of the softmax."""
        return None

    def attend(
        self, heads: Heads, v: Tensor, bias: Tensor | None, sinks: Tensor | None, dropout: float
    ) -> Tensor:
        parts, sight = self.acting_in(heads.layer), heads.sight
        heads = replace(heads, scale=heads.scale * self.window_factor)
        for part in parts:
            q, k = part.transform(heads)
            heads = replace(heads, q=q, k=k, scale=heads.scale * part.score_factor)
        if sinks is None and sight.maps is None and not any(part.needs_scores for part in parts):
            if sight.window or sight.documents is not None:
                bias = ~heads.hidden if bias is None else bias.masked_fill(heads.hidden, -math.inf)
            causal = sight.causal and bias is None
            return F.scaled_dot_product_attention(
                heads.q, heads.k, v, bias, dropout, is_causal=causal, scale=heads.scale
            )
        scores = heads.scale * heads.q @ heads.k.mT
        if bias is not None:
            scores = scores + bias.masked_fill(bias.isinf(), 0)
        for part in parts:
            if isinstance(more := part.own_bias(heads), Tensor):
                scores = scores + more
        for part in parts:
            scores = part.scores(scores, heads)
        scores = scores.masked_fill(heads.hidden, -math.inf)
        own = [found for part in parts if (found := part.weights(scores, heads)) is not None]
        weights = own[0] if own else scores.softmax(dim=-1)
        if sinks is not None:
            weights = (
                weights * (scores.logsumexp(-1, keepdim=True) - sinks[:, None, None]).sigmoid()
            )
        if sight.maps is not None:
            sight.maps.append(weights)
        weights = F.dropout(weights, dropout)
        output = weights @ v
        for part in parts:
            output = part.output(output, weights, heads)
        for part in parts:
            output = part.finish(output, weights, heads)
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
    if options["type"] not in ENCODINGS:
        raise ValueError(
            f"the encoding {options['type']} exists only in the program that trained it"
        )
    return ENCODINGS[options["type"]](shape, options)


def position_count(shape: Shape, options: Options) -> int:
    """Training saw the positions below this."""
    if options.get("positions", "consecutive") == "consecutive":
        return shape.length
    return int(options.get("max_position", 4 * shape.length - 1)) + 1


def numbers(shape: Shape, options: Options) -> Tensor:
    """[window]: each place's position in evaluation. Training's random draws are not repeated."""
    if options.get("positions") != "randomized":
        return torch.arange(shape.window)
    wanted, count = max(shape.window, shape.length), position_count(shape, options)
    if wanted > count:
        raise ValueError(f"a window of {wanted} tokens needs more than {count} positions")
    key = shape.random.then("positions")
    chosen: list[int] = []
    for number in range(count):  # selection sampling
        if key.bits(number) % (count - number) < wanted - len(chosen):
            chosen.append(number)
    return torch.tensor(chosen[: shape.window])


def distances(length: int, device: torch.device | None = None) -> Tensor:
    """[T, T]: the query's position minus the key's."""
    positions = torch.arange(length, device=device)
    return positions[:, None] - positions


def frequencies(width: int, base: float) -> Tensor:
    """[ceil(width / 2)]: base^(-2k / width)."""
    return torch.pow(base, -torch.arange(0, width, 2, dtype=torch.float64) / width)


def table(*size: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(size))
