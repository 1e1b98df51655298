"""Several encodings at once, each in its own layers."""

from dataclasses import replace

from torch import Tensor, nn

from posweep.reference.encodings.base import (
    AttentionMask,
    Encoding,
    Options,
    Shape,
    build,
    register,
)


@register("hybrid")
class Hybrid(Encoding):
    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.members = [
            build(replace(shape, only_layers=part.get("layers")), part) for part in options["parts"]
        ]
        self.parts = nn.ModuleList(self.members)
        self.windows = {
            layer: part["window"]
            for part in options["parts"]
            if "window" in part
            for layer in part.get("layers", range(shape.layers))
        }

    def window(self, layer: int) -> int | None:
        return self.windows.get(layer)

    def acting_in(self, layer: int) -> list[Encoding]:
        return [part for part in self.members if layer in part.shape.own_layers]

    def embed(self, x: Tensor, sight: AttentionMask) -> Tensor:
        for part in self.members:
            x = part.embed(x, sight)
        return x

    def biases(self, length: int) -> list[Tensor | None]:
        sums: list[Tensor | None] = [None] * self.shape.layers
        for part in self.members:
            for layer, bias in enumerate(part.biases(length)):
                if bias is not None and layer in part.shape.own_layers:
                    before = sums[layer]
                    sums[layer] = bias if before is None else before + bias
        return sums

    def constrain(self) -> None:
        for part in self.members:
            part.constrain()
