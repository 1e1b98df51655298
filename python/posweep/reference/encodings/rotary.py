"""Encodings that rotate queries and keys."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.encodings.base import (
    Encoding,
    Heads,
    Options,
    Shape,
    frequencies,
    numbers,
    register,
)


def scaled_frequencies(rotated: int, shape: Shape, options: Options) -> tuple[Tensor, float]:
    """The frequencies for the shape's window, and the factor of the sines and cosines."""
    base, scaling = options["base"], options.get("scaling", "none")
    trained = options.get("original_length", shape.length)
    plain = frequencies(rotated, base)
    stretch = max(shape.window, shape.length, trained) / trained
    factor = options.get("factor", 1 if scaling == "dynamic" else stretch)
    if scaling == "none" or (options["eval_only"] and stretch == 1):
        return plain, 1
    if scaling == "linear":
        return plain / factor, 1
    if scaling in ("ntk", "dynamic"):
        growth = factor if scaling == "ntk" else factor * stretch - (factor - 1)
        return frequencies(rotated, base * growth ** (rotated / (rotated - 2))), 1
    if scaling == "llama3":
        wavelength = 2 * math.pi / plain
        smooth = (trained / wavelength - 1) / 3
        between = (1 - smooth) * plain / factor + smooth * plain
        slow = torch.where(wavelength > trained, plain / factor, between)
        return torch.where(wavelength < trained / 4, plain, slow), 1
    assert scaling == "yarn"
    fast, slowest = (rotated * math.log(trained / (2 * math.pi * x), base) / 2 for x in (32, 1))
    low, high = max(math.floor(fast), 0), min(math.ceil(slowest), rotated - 1)
    ramp = ((torch.arange(rotated // 2).double() - low) / (high - low or 0.001)).clamp(0, 1)
    return plain * (1 - ramp + ramp / factor), 1 + 0.1 * math.log(factor)


@register("rope")
class Rope(Encoding):
    """Su et al. (2021). An odd head's last feature is not rotated."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.rotated = int(shape.head_width * options.get("fraction", 1)) // 2 * 2
        self.interleaved = {"half": False, "interleaved": True}[options["layout"]]
        speeds, magnitude = scaled_frequencies(self.rotated, shape, options)
        speeds[int(options.get("keep", 1) * len(speeds)) :] = 0
        angle = torch.outer(numbers(shape, options).double(), speeds)
        self.cos = nn.Buffer(magnitude * angle.cos(), persistent=False)
        self.sin = nn.Buffer(magnitude * angle.sin(), persistent=False)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        return self.rotate(heads.q, heads.places), self.rotate(heads.k, heads.places)

    def rotate(self, x: Tensor, places: Tensor) -> Tensor:
        if self.rotated < x.shape[-1]:
            rotated_part = self.rotate(x[..., : self.rotated], places)
            return torch.cat([rotated_part, x[..., self.rotated :]], dim=-1)
        cos, sin = self.cos[places], self.sin[places]
        a, b = (x[..., 0::2], x[..., 1::2]) if self.interleaved else x.chunk(2, dim=-1)
        pair = [a * cos - b * sin, a * sin + b * cos]
        return torch.stack(pair, dim=-1).flatten(-2) if self.interleaved else torch.cat(pair, -1)


@register("xpos")
class Xpos(Rope):
    """Sun et al. (2023). In float64 the positions need no centring."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options | {"layout": "interleaved"})
        rotated = self.rotated
        zeta = [(i // 2 * 2 + 0.4 * rotated) / (1.4 * rotated) for i in range(rotated)]
        by_feature = torch.tensor(zeta + [1] * (shape.head_width % 2), dtype=torch.float64)
        powers = torch.arange(shape.window, dtype=torch.float64)[:, None] / options["scale_base"]
        self.decay = nn.Buffer(by_feature**powers, persistent=False)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        q, k = super().transform(heads)
        return q * self.decay[heads.places], k / self.decay[heads.places]


@register("carope")
class Carope(Encoding):
    """Veisi et al. (2025): pair k turns by the running sum of f^k, for a ratio f of each token."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.declare("weight", shape.heads, shape.width)
        self.declare("bias", shape.heads)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        gates = F.linear(heads.x, self.of(heads.layer, "weight"), self.of(heads.layer, "bias"))
        ratios = 1 / (1 + F.softplus(gates.double().mT))
        pairs = self.shape.head_width // 2
        angles = (ratios[..., None] ** torch.arange(pairs, device=gates.device)).cumsum(2)

        def turned(x: Tensor) -> Tensor:
            z = torch.complex(x[..., :pairs].double(), x[..., pairs : 2 * pairs].double())
            z = z * (1j * angles).exp()
            return torch.cat([z.real.to(x), z.imag.to(x), x[..., 2 * pairs :]], dim=-1)

        return turned(heads.q), turned(heads.k)


@register("pope")
class Pope(Encoding):
    """Gopalakrishnan et al. (2025): each feature is the magnitude of a complex number."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        speeds = frequencies(2 * shape.head_width, options["base"])
        self.angles = nn.Buffer(torch.arange(shape.window)[:, None] * speeds, persistent=False)
        self.declare("phases", shape.heads, shape.head_width, shared=options["shared"])

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        def polar(x: Tensor, angles: Tensor) -> Tensor:
            return torch.cat([F.softplus(x) * angles.cos(), F.softplus(x) * angles.sin()], dim=-1)

        angles = self.angles[heads.places]
        phases = self.of(heads.layer, "phases")[:, None]
        return polar(heads.q, angles), polar(heads.k, angles + phases)

    def constrain(self) -> None:
        for phases in self.parameters():
            phases.clamp_(-2 * math.pi, 0)
