"""An example for each hook of posweep.Encoding. `posweep doctor hooks.py:Rotary` checks one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import posweep
from posweep import AttentionBlock, Context, Shape


class Table(posweep.Encoding):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(shape.train_length, shape.width))

    def embed(self, tokens: Tensor, context: Context) -> Tensor:
        # The tokens are [B, T, W].
        return tokens + self.table[context.places()]

    def longest_input(self) -> int:
        return len(self.table)


class Numbered(posweep.Encoding):
    """For a generated task that numbers its own tokens."""

    def __init__(self, shape: Shape, largest: int = 255) -> None:
        super().__init__()
        self.table = nn.Embedding(largest + 1, shape.width)

    def position_id_limits(self) -> tuple[int, int]:
        # These are the largest id, and 0 for any number of streams.
        return self.table.num_embeddings - 1, 0

    def embed(self, tokens: Tensor, context: Context) -> Tensor:
        vectors: Tensor = self.table(context.position_ids)
        return tokens + vectors.sum(0)


class Rotary(posweep.Encoding):
    speeds: Tensor

    def __init__(self, shape: Shape, base: float = 10000) -> None:
        super().__init__()
        pairs = shape.head_width // 2
        self.register_buffer("speeds", base ** (-torch.arange(pairs).double() / pairs))

    def rotation(self, context: Context) -> posweep.Rotation:
        # The angles are [T, pairs].
        return posweep.Rotation.by(context.positions()[:, None] * self.speeds)


class Sharpened(posweep.Encoding):
    """Later queries grow by a learned power, which stays between 0 and 1."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.power = nn.Parameter(torch.full([shape.heads, 1, 1], 0.01))

    def transform(self, queries: Tensor, keys: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        # Queries and keys are [B, H, T, D].
        return queries * (context.places() + 1)[:, None, :, None] ** self.power, keys

    def constrain(self) -> None:
        self.power.clamp_(0, 1)

    def score_factor(self) -> float:
        return 0.5

    def window(self, layer: int) -> int | None:
        return 8 if layer % 2 == 0 else None


class Turning(posweep.Encoding):
    """Each token says how far each pair of features turns, as in Selective RoPE."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        pairs = shape.head_width // 2
        self.steps = nn.ModuleList(nn.Linear(shape.width, pairs) for _ in range(shape.layers))

    def transform(self, queries: Tensor, keys: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        # context.input is [B, T, W].
        angles = self.steps[context.layer](context.input).double().cumsum(1)[:, None]
        cos, sin = angles.cos().float(), angles.sin().float()
        halves = queries.chunk(2, 3), keys.chunk(2, 3)
        queries, keys = (torch.cat([a * cos - b * sin, a * sin + b * cos], 3) for a, b in halves)
        return queries, keys


class Forgetting(posweep.Encoding):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(shape.width, shape.heads) for _ in range(shape.layers))

    def score_terms(self, input: Tensor, scale: float, context: Context) -> list[posweep.ScoreTerm]:
        # The input is [B, T, W].
        kept = F.logsigmoid(self.gates[context.layer](input))
        return [posweep.KeyDecay(kept.double().cumsum(1).mT)]


class Blurred(posweep.Encoding):
    """Far scores shrink, and the output is told how far back it looked."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.direction = nn.Parameter(0.1 * torch.randn(shape.head_width))

    def adjust_scores(self, scores: Tensor, block: AttentionBlock, context: Context) -> Tensor:
        # The scores are [B, H, Q, K].
        return scores / (1 + block.distances.abs() / 16)

    def adjust_output(
        self, output: Tensor, probabilities: Tensor, block: AttentionBlock, context: Context
    ) -> Tensor:
        # The output is [B, H, Q, D].
        reach = (probabilities * block.distances.abs()).sum(3, keepdim=True)
        return output + reach.log1p() * self.direction
