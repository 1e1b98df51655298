"""An encoding for each score term, and for whatever else the manual's examples leave out."""

import torch
import torch.nn.functional as F
from torch import nn

import posweep


def drawn(*shape):
    return nn.Parameter(0.3 * torch.randn(shape))


class Alibi(posweep.Encoding):
    def __init__(self, shape):
        super().__init__()
        self.slopes = 2 ** (-8 * torch.arange(1, shape.heads + 1).double() / shape.heads)

    def distance_bias(self, distances, context):
        return -self.slopes[:, None] * distances.abs()


class Relative(posweep.Encoding):
    def __init__(self, shape, reach: int = 3):
        super().__init__()
        self.reach = reach
        self.keys = drawn(2 * reach + 1, shape.head_width)
        self.queries = drawn(shape.heads, 2 * reach + 1, shape.head_width)
        self.values = drawn(2 * reach + 1, shape.head_width)
        self.offsets = drawn(2, shape.heads, shape.head_width)

    def score_terms(self, input, scale, context):
        rows = context.falling_distances().clamp(-self.reach, self.reach) + self.reach
        return [
            posweep.KeyBias(self.offsets[0]),
            posweep.RelativeKeys(self.keys, rows, scale, self.offsets[1]),
            posweep.RelativeQueries(self.queries, rows),
            posweep.RelativeValues(self.values, rows),
        ]


class Counting(posweep.Encoding):
    def __init__(self, shape):
        super().__init__()
        self.table = drawn(6, shape.head_width)

    def score_terms(self, input, scale, context):
        return posweep.CountedKeys(self.table)


class Networks(posweep.Encoding):
    def __init__(self, shape, of_scores=False):
        super().__init__()
        self.of_scores = of_scores
        self.hidden = drawn(4, 2 * shape.heads if of_scores else 1)
        self.bias, self.out = drawn(4), drawn(shape.heads, 4)

    def score_terms(self, input, scale, context):
        far = context.falling_distances().abs().double().log1p() - 2  # so that the ReLUs bend
        network = self.hidden, self.bias, self.out
        if self.of_scores:
            return [posweep.ScoreNetwork(*network, -far.expand(len(self.out), -1))]
        return [posweep.DistanceNetwork(*network, far, 4 / (4 + context.places().double()))]


class Reflecting(posweep.Encoding):
    def __init__(self, shape):
        super().__init__()
        self.heads, self.map = shape.heads, nn.Linear(shape.width, shape.width)

    def score_terms(self, input, scale, context):
        vectors = self.map(input).unflatten(2, (self.heads, -1)).transpose(1, 2)
        return [posweep.Reflections(F.normalize(vectors, dim=3), 2 * vectors[..., 0].sigmoid())]


class Sticks(posweep.Encoding):
    def score_terms(self, input, scale, context):
        return [posweep.StickBreaking(attend_current=True)]


class Complex(posweep.Encoding):
    def __init__(self, shape, speeds: list[float] = (1, 0.1)):
        super().__init__()
        self.speeds = nn.Parameter(torch.tensor(speeds).float().repeat(shape.head_width // 4))

    def transform(self, queries, keys, context):
        turn = torch.exp(1j * context.positions()[:, None] * self.speeds)
        pairs = (x.double().unflatten(3, (-1, 2)).contiguous() for x in (queries, keys))
        return [torch.view_as_real(torch.view_as_complex(x) * turn).flatten(3) for x in pairs]


class Jittered(posweep.Encoding):
    def __init__(self, shape):
        super().__init__()
        self.speeds = drawn(shape.width)

    def embed(self, tokens, context):
        places = context.positions() + context.training * context.random
        return tokens + (places[..., None] * self.speeds).sin()
