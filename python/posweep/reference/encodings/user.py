"""Runs a `posweep.Encoding` inside the reference model, and says what each score term means."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from posweep import encoding as api
from posweep.reference.encodings.base import (
    AttentionMask,
    Encoding,
    Heads,
    Options,
    Shape,
    register,
)


def rotated_part(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    cos, sin = (table.to(x.dtype).unsqueeze(-3) for table in (cos, sin))
    pairs, rest = x[..., : 2 * cos.shape[-1]], x[..., 2 * cos.shape[-1] :]
    a, b = (pairs[..., 0::2], pairs[..., 1::2]) if interleaved else pairs.chunk(2, dim=-1)
    both = [a * cos - b * sin, a * sin + b * cos]
    return torch.cat(
        [*([torch.stack(both, dim=-1).flatten(-2)] if interleaved else both), rest], -1
    )


def falling_index(heads: Heads) -> Tensor:
    """[T, T]: each pair's place among Context.falling_distances()."""
    return heads.q.shape[2] - 1 - heads.distance


def rows_of(rows: Tensor | None, heads: Heads) -> Tensor:
    index = falling_index(heads) if rows is None else rows[falling_index(heads)]
    return index.expand(*heads.q.shape[:2], -1, -1)


def network(term: api.DistanceNetwork | api.ScoreNetwork, inputs: Tensor, leak: float) -> Tensor:
    """[B, inputs, T, T] to [B, H, T, T]"""
    hidden = F.linear(
        inputs.movedim(1, -1).to(term.hidden_bias), term.hidden_weight, term.hidden_bias
    )
    return F.linear(F.leaky_relu(hidden, leak), term.output_weight).movedim(-1, 1)


def counted(term: api.CountedKeys, scores: Tensor, heads: Heads) -> Tensor:
    last = len(term.table) - 1
    gates = scores.sigmoid().masked_fill(heads.distance < 0, 0)
    places = gates.flip(3).cumsum(3).flip(3).clamp(max=last)
    below = places.detach().long().clamp(0, last - 1)
    by_row = heads.q @ term.table.T
    return by_row.gather(3, below).lerp(by_row.gather(3, below + 1), places - below)


def reflected(term: api.Reflections, heads: Heads) -> Tensor:
    """Each query is carried back to the keys, a token at a time."""
    rows, columns = heads.q, []
    for t in reversed(range(heads.q.shape[2])):
        columns.append(rows @ heads.k[:, :, t, :, None])
        w = term.vectors[:, :, t, None]
        strength = term.strengths[:, :, t, None, None] * (heads.distance[:, t, None] >= 0)
        rows = rows - strength * (rows @ w.mT) * w
    return torch.cat(columns[::-1], dim=3)


def gain(term: api.ScoreTerm, scores: Tensor, heads: Heads) -> Tensor | float:
    """What a term adds to the scores."""
    q, k = heads.q, heads.k
    match term:
        case api.KeyDecay(sums):
            return sums[..., None] - sums[..., None, :]
        case api.KeyBias(vectors):
            return (k * vectors[:, None]).sum(3)[:, :, None]
        case api.RelativeKeys(vectors, rows, scale, offset):
            shifted = q if offset is None else q + offset[:, None]
            return scale * (shifted @ vectors.to(q).mT).gather(3, rows_of(rows, heads))
        case api.RelativeQueries(vectors, rows):
            return (vectors.to(k) @ k.mT).gather(2, rows_of(rows, heads))
        case api.CountedKeys():
            return counted(term, scores, heads)
        case api.DistanceNetwork():
            inputs = term.by_distance[falling_index(heads)] * term.by_query[..., None]
            return network(term, inputs[:, None], 0)
        case api.ScoreNetwork():
            bias = term.bias[:, falling_index(heads)].expand_as(scores)
            return bias + network(term, torch.cat([scores, bias], dim=1), 0.01)
        case api.Reflections():
            return heads.scale * (reflected(term, heads) - q @ k.mT)
    return 0


@register("python")
class User(Encoding):
    needs_scores = True

    def __init__(self, shape: Shape, options: Options) -> None:
        super().__init__(shape, options)
        kind = api.find_class(options["source"], options["file"], options["class"])
        given = api.Shape(
            shape.layers,
            shape.width,
            shape.heads,
            shape.length,
            shape.causal,
            shape.sinks,
            shape.head_width,
        )
        self.hooks: api.Encoding
        vars(self)["hooks"] = own = api.construct(kind, given, options)
        # Its parameters keep the names that checkpoints give them.
        vars(self).update({key: vars(own)[key] for key in ("_parameters", "_modules", "_buffers")})
        self.score_factor = kind.score_factor(own)

    def context(self, x: Tensor, sight: AttentionMask, layer: int = 0) -> api.Context:
        """Its random numbers are those of the first windows of the run's evaluation."""
        batch, length = x.shape[:2]
        self.hooks.training = self.training
        if length > (self.hooks.longest_input() or length):
            raise ValueError(f"{length} tokens are more than this encoding's longest_input")
        bounds = None
        if (numbers := sight.documents) is not None:
            bounds = api.document_bounds(numbers, self.shape.causal)
        key = self.shape.random.then("python")
        rows = torch.stack([key.then(row).uniforms(length) for row in ["shared", *range(batch)]])
        return api.Context(
            layer,
            length,
            self.shape.length,
            self.shape.causal,
            self.training,
            sight.window if sight.window < length else 0,
            x.device,
            rows[1:].to(x.device),
            rows[0].to(x.device),
            sight.ids,
            bounds,
        )

    def in_layer(self, heads: Heads) -> tuple[api.AttentionBlock, api.Context]:
        block = api.AttentionBlock(heads.x, heads.q, heads.k, 0, heads.distance, heads.scale)
        return block, self.context(heads.x, heads.sight, heads.layer)

    def terms(self, heads: Heads) -> list[api.ScoreTerm]:
        found = self.hooks.score_terms(heads.x, heads.scale, self.in_layer(heads)[1])
        return [found] if isinstance(found, api.ScoreTerm) else list(found)

    def embed(self, x: Tensor, sight: AttentionMask) -> Tensor:
        return self.hooks.embed(x, self.context(x, sight)).to(x.dtype)

    def transform(self, heads: Heads) -> tuple[Tensor, Tensor]:
        _, context = self.in_layer(heads)
        changed = self.hooks.transform(heads.q, heads.k, replace(context, input=heads.x))
        q, k = (x.to(heads.q.dtype) for x in changed)
        if (turn := self.hooks.rotation(context)) is None:
            return q, k
        return (
            rotated_part(q, turn.query_cos, turn.query_sin, turn.interleaved),
            rotated_part(k, turn.key_cos, turn.key_sin, turn.interleaved),
        )

    def own_bias(self, heads: Heads) -> Tensor | float:
        length = heads.q.shape[2]
        first = 0 if self.shape.causal else 1 - length
        distances = torch.arange(first, length, device=heads.q.device)
        bias = self.hooks.distance_bias(distances, self.in_layer(heads)[1])
        return 0 if bias is None else bias.to(heads.q)[:, (heads.distance - first).clamp(min=0)]

    def scores(self, scores: Tensor, heads: Heads) -> Tensor:
        for term in self.terms(heads):
            scores = (scores + gain(term, scores, heads)).to(scores.dtype)
        return self.hooks.adjust_scores(scores, *self.in_layer(heads)).to(scores.dtype)

    def weights(self, scores: Tensor, heads: Heads) -> Tensor | None:
        for term in self.terms(heads):
            if isinstance(term, api.StickBreaking):
                seen = scores.masked_fill(heads.distance < (not term.attend_current), -torch.inf)
                return (seen + F.logsigmoid(-seen).flip(3).cumsum(3).flip(3)).exp()
        return None

    def output(self, output: Tensor, weights: Tensor, heads: Heads) -> Tensor:
        for term in self.terms(heads):
            if isinstance(term, api.RelativeValues):
                by_row = weights.new_zeros(*weights.shape[:3], term.vectors.shape[-2])
                by_row = by_row.scatter_add(3, rows_of(term.rows, heads), weights)
                output = output + by_row @ term.vectors.to(output)
        return self.hooks.adjust_output(output, weights, *self.in_layer(heads)).to(output.dtype)

    def window(self, layer: int) -> int | None:
        return type(self.hooks).window(self.hooks, layer)

    def constrain(self) -> None:
        self.hooks.constrain()
