"""Encodings that scale a query by how much it sees."""

import torch
from torch import Tensor

from posweep.reference.encodings.base import Encoding, Heads, Options, Shape, register


@register("scalable-softmax")
class ScalableSoftmax(Encoding):
    """Nakanishi (2025)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.declare("s", shape.heads)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        keys = (~heads.hidden).sum(-1, keepdim=True).to(heads.q.dtype)
        return heads.q * self.of(heads.layer, "s")[:, None, None] * keys.log(), heads.k


@register("temperature")
class Temperature(Encoding):
    """As in Llama 4."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.gain, self.period = options["gain"], options.get("period", shape.length)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        rises = ((heads.places + 1) // self.period).to(heads.q.dtype)
        return heads.q * (1 + self.gain * torch.log(1 + rises))[..., None], heads.k
