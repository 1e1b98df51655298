"""Encodings that need the whole matrix of scores."""

import math
from collections.abc import Callable
from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.encodings.base import (
    Encoding,
    Heads,
    Options,
    Shape,
    build,
    distances,
    frequencies,
    register,
    table,
)


class Scored(Encoding):
    needs_scores = True

    def by_head(self, vectors: Tensor) -> Tensor:
        return torch.unflatten(vectors, -1, (self.shape.heads, -1))


@register("shaw")
class Shaw(Scored):
    """Shaw et al. (2018)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.reach, self.with_values = options["max_distance"], options["values"]
        for name in ["keys", "values"] if self.with_values else ["keys"]:
            self.declare(name, 2 * self.reach + 1, shape.head_width)

    def pairs(self, name: str, heads: Heads) -> Tensor:
        rows = (-heads.distance).clamp(-self.reach, self.reach) + self.reach
        return self.of(heads.layer, name)[rows]

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        keys = self.pairs("keys", heads)
        return scores + heads.scale * torch.einsum("bhid,ijd->bhij", heads.q, keys)

    def output(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        if not self.with_values:
            return output
        return output + torch.einsum("bhij,ijd->bhid", weights, self.pairs("values", heads))


@register("transformer-xl")
class TransformerXl(Scored):
    """Dai et al. (2019)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        angle = distances(shape.window)[..., None] * frequencies(shape.width, options["base"])
        waves = torch.cat([angle.sin(), angle.cos()], dim=-1)[..., : shape.width]
        self.waves = nn.Buffer(waves, persistent=False)
        self.declare("projection", shape.heads * shape.head_width, shape.width)
        for name in "uv":
            self.declare(name, shape.heads, shape.head_width, shared=options["shared"])

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        u, v, projection = (self.of(heads.layer, name) for name in ("u", "v", "projection"))
        r = self.by_head(F.linear(self.waves, projection))
        content = torch.einsum("hd,bhjd->bhj", u, heads.k)[:, :, None]
        position = torch.einsum("bhid,ijhd->bhij", heads.q + v[:, None], r)
        return scores + heads.scale * (content + position)


def deberta_bucket(distance: int, buckets: int, max_distance: int) -> int:
    middle = buckets // 2
    if not buckets or abs(distance) <= middle:
        return distance
    # ceil(n ln(a) / ln(b)) counts the k from 0 on with b^k < a^n, which needs no rounding.
    reach = Fraction(abs(distance), middle) ** (middle - 1)
    wide = sum(Fraction(max_distance - 1, middle) ** k < reach for k in range(buckets))
    return int(math.copysign(middle + wide, distance))


@register("deberta")
class Deberta(Scored):
    """He et al. (2021)."""

    score_factor = 3**-0.5

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        buckets, reach, window = options["buckets"], options["max_distance"], shape.window
        span = buckets or reach
        rows = torch.tensor([deberta_bucket(d, buckets, reach) for d in range(-window, window)])
        rows = rows[distances(window) + window] + span
        self.rows = nn.Buffer(rows.clamp(0, 2 * span - 1), persistent=False)
        self.table = table(2 * span, shape.width)
        for name in ("key_projection", "query_projection"):
            self.declare(name, shape.heads * shape.head_width, shape.width)

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        keys, queries = (
            self.by_head(F.linear(self.table, self.of(heads.layer, name)))[self.rows]
            for name in ("key_projection", "query_projection")
        )
        to_position = torch.einsum("bhid,ijhd->bhij", heads.q, keys)
        to_content = torch.einsum("bhjd,ijhd->bhij", heads.k, queries)
        return scores + heads.scale * (to_position + to_content)


@register("cope")
class Cope(Scored):
    """Golovneva et al. (2024)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.largest = options["max_position"]
        self.declare("table", self.largest + 1, shape.head_width, shared=options["shared"])

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        not_before = (heads.distance >= 0).to(scores.dtype)
        position = ((scores.sigmoid() * not_before) @ not_before).clamp(max=self.largest)
        z = F.linear(heads.q, self.of(heads.layer, "table"))
        below, above = (z.gather(-1, row.long()) for row in (position.floor(), position.ceil()))
        return scores + torch.lerp(below, above, position - position.floor())


@register("fox")
class Fox(Scored):
    """Lin et al. (2025)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.declare("weight", shape.heads, shape.width)
        self.declare("bias", shape.heads)

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        weight, bias = self.of(heads.layer, "weight"), self.of(heads.layer, "bias")
        log_gates = F.linear(heads.x, weight, bias).sigmoid().log().mT
        # Entry (t, j) holds gate t if it comes after key j; the sum runs down to query i.
        return scores + (log_gates[..., None] * (heads.distance > 0)).cumsum(dim=-2)


@register("path")
class Path(Scored):
    """Yang et al. (2025), a token at a time."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.declare("down", options["rank"], shape.width)
        groups = (options.get("by_key_head") and shape.kv_heads) or shape.heads
        self.declare("up", groups * shape.head_width, options["rank"])
        self.declare("taps", options["taps"], groups * shape.head_width)
        self.declare("weight", groups, shape.width)
        self.declare("bias", groups)

    def reflections(self, heads: Heads) -> tuple[Tensor, Tensor]:
        """Unit vectors [batch, H, T, D] and their strengths [batch, H, T]."""
        down, up, taps, weight, bias = (
            self.of(heads.layer, name) for name in ("down", "up", "taps", "weight", "bias")
        )
        mixed = heads.sight.convolve(heads.x @ down.T @ up.T, taps)
        vectors = F.normalize(torch.unflatten(F.silu(mixed), 2, (len(bias), -1)), dim=-1)
        strengths = 2 * F.linear(heads.x, weight, bias).sigmoid()
        group = torch.arange(self.shape.heads) * len(bias) // self.shape.heads
        return vectors.transpose(1, 2)[:, group], strengths.mT[:, group]

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        vectors, strengths = self.reflections(heads)
        q, columns = heads.q, []
        for j in reversed(range(q.shape[2])):
            columns.append((q - heads.q) @ heads.k[:, :, j, :, None])
            w, passes = vectors[:, :, j, None], heads.distance[:, j, None] >= 0
            q = q - passes * strengths[:, :, j, None, None] * (q @ w.mT) * w
        return scores + heads.scale * torch.cat(columns[::-1], dim=-1)


@register("stick-breaking")
class StickBreaking(Scored):
    """Tan et al. (2024)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.nearest = 0 if options["attend_current"] else 1
        self.with_remainder, self.with_norm = options.get("remainder"), options.get("head_norm")
        for name in ["remainder"] if self.with_remainder else []:
            self.declare(name, shape.heads, shape.head_width)
        for name in ["gain", "bias"] if self.with_norm else []:
            self.declare(name, shape.heads, shape.head_width)

    def weights(self, scores: Tensor, heads: Heads) -> Tensor:
        shares = scores.sigmoid() * (heads.distance >= self.nearest)
        rests = F.pad(1 - shares[..., 1:], (0, 1), value=1)
        return shares * rests.flip(-1).cumprod(-1).flip(-1)

    def finish(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        if self.with_remainder:
            left = 1 - weights.sum(-1, keepdim=True)
            output = output + left * self.of(heads.layer, "remainder")[:, None]
        if not self.with_norm:
            return output
        gain, bias = (self.of(heads.layer, name).flatten() for name in ("gain", "bias"))
        tokens = output.transpose(1, 2)
        normed = F.group_norm(tokens.reshape(-1, gain.numel()), self.shape.heads, gain, bias)
        return normed.view(tokens.shape).transpose(1, 2)


class WithNetwork(Scored):
    def declare_network(self, inputs: int, hidden: int, shared: bool = False) -> None:
        self.declare("hidden_weight", hidden, inputs, shared=shared)
        self.declare("hidden_bias", hidden, shared=shared)
        self.declare("output_weight", self.shape.heads, hidden, shared=shared)

    def network(self, layer: int, x: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        """[..., inputs, T, T] to [..., H, T, T]"""
        weight, bias = self.of(layer, "hidden_weight"), self.of(layer, "hidden_bias")
        hidden = activation(F.linear(x.movedim(-3, -1), weight, bias))
        return F.linear(hidden, self.of(layer, "output_weight")).movedim(-1, -3)


@register("fire")
class Fire(WithNetwork):
    """Li et al. (2024)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.threshold = options["threshold"]
        self.declare_network(1, options["hidden"], options["shared"])
        for name in ("c", "multiplier"):
            self.declare(name, 1, shared=options["shared"])

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        def psi(x: Tensor) -> Tensor:
            return torch.log(1 + torch.abs(self.of(heads.layer, "c") * x))

        context = heads.distance.abs().masked_fill(heads.hidden, 0).amax(-1, keepdim=True)
        threshold = torch.abs(self.of(heads.layer, "multiplier") * self.threshold)
        share = psi(heads.distance) / (psi(torch.maximum(context, threshold)) + 1e-6)
        return scores + self.network(heads.layer, share, F.relu)


@register("dape")
class Dape(WithNetwork):
    """Zheng et al. (2024)."""

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        self.bias = build(shape, options["bias"])
        self.declare_network(2 * shape.heads, options["hidden"])

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        bias = self.bias.scores(torch.zeros_like(scores), heads)
        if (by_distance := self.bias.biases(scores.shape[-1])[heads.layer]) is not None:
            bias = bias + by_distance.masked_fill(by_distance.isinf(), 0)
        both = torch.cat([scores, bias], dim=1)
        return scores + bias + self.network(heads.layer, both, F.leaky_relu)

    def constrain(self) -> None:
        self.bias.constrain()
