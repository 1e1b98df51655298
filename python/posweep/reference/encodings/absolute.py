"""Encodings that give each token a vector."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.encodings.base import (
    AttentionMask,
    Encoding,
    Options,
    Shape,
    frequencies,
    numbers,
    position_count,
    register,
    table,
)
from posweep.scales import position_factor


class Absolute(Encoding):
    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.concat = options.get("combine") == "concat"
        self.width = options.get("concat_width", shape.width // 4) if self.concat else shape.width
        self.factor = position_factor(options, shape.token_scale)

    def vectors(self, length: int, sight: AttentionMask) -> Tensor:
        raise NotImplementedError

    def embed(self, x: Tensor, sight: AttentionMask) -> Tensor:
        vectors = self.vectors(x.shape[1], sight) * self.factor
        if vectors.dim() == 2:  # by position, and not by token
            vectors = vectors[sight.places(x)]
        if self.concat:
            return torch.cat([x[..., : -self.width], vectors.expand(len(x), -1, -1)], dim=-1)
        return x + vectors


@register("learned")
class Learned(Absolute):
    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.interpolate = options.get("interpolate", False)
        self.table = table(position_count(shape, options), self.width)
        self.numbers = nn.Buffer(numbers(shape, options), persistent=False)

    def vectors(self, length: int, sight: AttentionMask) -> Tensor:
        if self.interpolate and length > len(self.table):
            return F.interpolate(self.table.T[None], length, mode="linear", align_corners=True)[0].T
        if length > len(self.table):
            raise ValueError(
                f"{length} tokens are more than the {len(self.table)} learned positions"
            )
        return self.table[self.numbers[:length]]


@register("sinusoidal")
class Sinusoidal(Absolute):
    """Vaswani et al. (2017), or fairseq's table."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        positions = numbers(shape, options).double()
        if options.get("convention") == "fairseq":
            exponents = torch.linspace(0, 1, self.width // 2, dtype=torch.float64)
            angle = torch.outer(positions + 2, torch.exp(-math.log(options["base"]) * exponents))
            waves = torch.cat([angle.sin(), angle.cos(), torch.zeros(shape.window, 1)], dim=1)
        else:
            angle = torch.outer(positions, frequencies(self.width, options["base"]))
            waves = torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)
        self.waves = nn.Buffer(waves[:, : self.width], persistent=False)

    def vectors(self, length: int, sight: AttentionMask) -> Tensor:
        return self.waves[:length]


@register("coupled")
class Coupled(Absolute):
    """Cho et al. (2024)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.table = table(options["tables"], options["max_position"] + 1, self.width)

    def vectors(self, length: int, sight: AttentionMask) -> Tensor:
        if sight.ids is None:
            raise ValueError("coupled needs position_ids, [streams, B, T]")
        tables = self.table.expand(len(sight.ids), -1, -1)
        return torch.stack([rows[ids] for rows, ids in zip(tables, sight.ids, strict=True)]).sum(0)
