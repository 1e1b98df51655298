"""Encodings that add a term by head and distance to the scores."""

import math
from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.encodings.base import Encoding, Options, Shape, register, table


def spread(by_distance: Tensor, causal: bool = True) -> Tensor:
    """[H, N], for distances from 0 if causal or else 1 - T, up to T - 1, to [1, H, T, T]."""
    if causal:
        by_distance = F.pad(by_distance, (by_distance.shape[1] - 1, 0), value=-math.inf)
    length = (by_distance.shape[1] + 1) // 2
    return by_distance.flip(1).unfold(1, length, 1).flip(1).contiguous()[None]


class Bias(Encoding):
    """Subclasses give `by_distance`: [H, N] for the N distances that are `seen`."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.shared = options.get("shared", True)
        first = 0 if shape.causal else 1 - shape.window
        self.seen = nn.Buffer(torch.arange(first, shape.window).double(), persistent=False)
        self.fixed: Tensor | None = None  # built once, in the model's final dtype

    def by_distance(self, layer: int) -> Tensor:
        raise NotImplementedError

    def biases(self, length: int) -> list[Tensor | None]:
        assert length == self.shape.window
        layers, own = self.shape.layers, self.shape.own_layers
        if self.fixed is not None:
            return [self.fixed] * layers
        if not self.shared:
            bias = {layer: spread(self.by_distance(layer), self.shape.causal) for layer in own}
            return [bias.get(layer) for layer in range(layers)]
        common = spread(self.by_distance(own[0]), self.shape.causal)
        if not self._parameters:
            self.fixed = common
        return [common] * layers


def alibi_slopes(heads: int) -> list[float]:
    if heads.bit_count() == 1:
        return [2 ** (-8 * head / heads) for head in range(1, heads + 1)]
    below = 1 << (heads.bit_length() - 1)
    return (alibi_slopes(below) + alibi_slopes(2 * below)[0::2])[:heads]


def slopes_in_range(heads: int, options: Options) -> list[float]:
    """The geometric middles of equal parts of the range, if the options have one."""
    if not {"min_slope", "max_slope"} & options.keys():
        return []
    high, low = math.log(options.get("max_slope", 2)), math.log(options.get("min_slope", 2**-8))
    return torch.linspace(high, low, 2 * heads + 1, dtype=torch.float64)[1::2].exp().tolist()


@register("alibi")
class Alibi(Bias):
    """Press et al. (2022)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        slopes = [options.get("slope", slope) for slope in alibi_slopes(shape.heads)]
        slopes = slopes_in_range(shape.heads, options) or slopes
        self.slopes = nn.Buffer(torch.tensor(slopes, dtype=torch.float64), persistent=False)
        self.log_slopes = table(shape.heads) if options.get("learned") else None

    def by_distance(self, layer: int) -> Tensor:
        slopes = self.slopes if self.log_slopes is None else self.log_slopes.exp()
        return -slopes[:, None] * self.seen.abs()


def t5_bucket(distance: int, buckets: int, max_distance: int, causal: bool = True) -> int:
    if not causal:
        return t5_bucket(abs(distance), buckets // 2, max_distance) + buckets // 2 * (distance < 0)
    exact = buckets // 2
    if distance < exact:
        return distance
    # floor(n ln(a) / ln(b)) counts the k from 1 on with b^k <= a^n, which needs no rounding.
    reach = Fraction(distance, exact) ** (buckets - exact)
    return exact + sum(
        Fraction(max_distance, exact) ** k <= reach for k in range(1, buckets - exact)
    )


@register("t5")
class T5(Bias):
    """Raffel et al. (2020)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        count, reach, self.gain = options["buckets"], options["max_distance"], options["gain"]
        buckets = [t5_bucket(int(d), count, reach, shape.causal) for d in self.seen]
        self.buckets = nn.Buffer(torch.tensor(buckets), persistent=False)
        self.declare("table", count, shape.heads, shared=self.shared)

    def by_distance(self, layer: int) -> Tensor:
        return self.of(layer, "table")[self.buckets].T.mul(self.gain)


@register("kerple")
class Kerple(Bias):
    """Chi et al. (2022)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.power = {"log": False, "power": True}[options["kernel"]]
        for name in "ap":
            self.declare(name, shape.heads, shared=self.shared)

    def by_distance(self, layer: int) -> Tensor:
        a, p, far = self.of(layer, "a")[:, None], self.of(layer, "p")[:, None], self.seen.abs()
        return -a * far**p if self.power else -p * torch.log(1 + a * far)

    def constrain(self) -> None:
        for name, parameter in self.named_parameters():
            parameter.clamp_(0.01, 2 if self.power and name.endswith("p") else None)


@register("sandwich")
class Sandwich(Bias):
    """Chi et al. (2023): the inner product of the query's and the key's sinusoids."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.pairs, self.base = options["width"] // 2, options["base"]
        heads = shape.heads
        self.slopes = slopes_in_range(heads, options) or [
            heads / (8 * h) for h in range(1, heads + 1)
        ]

    def by_distance(self, layer: int) -> Tensor:
        wavelengths = [self.base ** (k / self.pairs) for k in range(1, self.pairs + 1)]
        product = torch.stack([torch.cos(self.seen / each) for each in wavelengths]).sum(0)
        return torch.stack([(product - self.pairs) * slope for slope in self.slopes])
