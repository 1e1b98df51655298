"""A decoder-only Transformer in ordinary PyTorch, written apart from posweep's own.

It is built from a run's resolved config, and names its parameters as posweep's checkpoints do.
`posweep.load` gives it to users, the tests take it as the truth in float64, and the benchmark takes
it as the peer.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posweep.reference.encodings import AttentionMask, Encoding, Heads, Options, Shape, build, table
from posweep.reference.random import RandomKey
from posweep.scales import head_width, score_scale, token_scale

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
}
GATED_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"geglu": F.gelu, "swiglu": F.silu}


def norm(model: Options, present: bool) -> nn.Module:
    if not present:
        return nn.Identity()
    if model["norm"] == "rmsnorm":
        return nn.RMSNorm(model["width"], eps=model["norm_eps"])
    return nn.LayerNorm(model["width"], eps=model["norm_eps"], bias=model["bias"])


class Canon(nn.Module):
    """Allen-Zhu (2025). The identity in a model without them."""

    def __init__(self, model: Options, width: int) -> None:
        super().__init__()
        self.taps = table(4, width) if model.get("canon") else None

    def forward(self, x: Tensor, sight: AttentionMask) -> Tensor:
        return x if self.taps is None else x + sight.convolve(x, self.taps)


class Attention(nn.Module):
    def __init__(self, model: Options, layer: int, scale: float) -> None:
        super().__init__()
        width, self.heads, self.layer = model["width"], model["heads"], layer
        self.head_width = head_width(model)
        self.groups = int(model.get("kv_heads") or self.heads)
        self.widths = [self.heads * self.head_width, *[self.groups * self.head_width] * 2]
        self.scale = scale
        self.dropout, self.window = model["attention_dropout"], model.get("window", 0)
        self.qkv = nn.Linear(width, sum(self.widths), bias=model["bias"])
        self.query_norm, self.key_norm = (
            nn.RMSNorm(self.head_width, model["norm_eps"])
            if model.get("qk_norm")
            else nn.Identity()
            for _ in "qk"
        )
        self.canon = Canon(model, sum(self.widths))
        self.sinks = table(self.heads) if model.get("sinks") else None
        self.out = nn.Linear(self.widths[0], width, bias=model["bias"])

    def split(self, x: Tensor) -> list[Tensor]:
        parts = torch.split(x, self.widths, -1)
        return [torch.unflatten(part, -1, (-1, self.head_width)) for part in parts]

    def forward(
        self, x: Tensor, encoding: Encoding, bias: Tensor | None, sight: AttentionMask
    ) -> Tensor:
        q, k, v = self.split(self.qkv(x))
        q, k = self.query_norm(q), self.key_norm(k)
        if self.canon.taps is not None:
            q, k, v = self.split(self.canon(torch.cat([q, k, v], dim=2).flatten(2), sight))
        if self.groups < self.heads:
            k, v = (part.repeat_interleave(self.heads // self.groups, dim=2) for part in (k, v))
        window = encoding.window(self.layer)
        sight = replace(sight, window=self.window if window is None else window)
        heads = Heads(self.layer, x, q.transpose(1, 2), k.transpose(1, 2), self.scale, sight)
        dropout = self.dropout if self.training else 0.0
        mixed = encoding.attend(heads, v.transpose(1, 2), bias, self.sinks, dropout)
        output: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return output


class FeedForward(nn.Module):
    def __init__(self, model: Options) -> None:
        super().__init__()
        width, inner = model["width"], model["ffn_width"]
        self.gated = model["activation"] in GATED_ACTIVATIONS
        self.activation = (ACTIVATIONS | GATED_ACTIVATIONS)[model["activation"]]
        self.up = nn.Linear(width, 2 * inner if self.gated else inner, bias=model["bias"])
        self.canon = Canon(model, self.up.out_features)
        self.dropout = nn.Dropout(model["activation_dropout"])
        self.down = nn.Linear(inner, width, bias=model["bias"])

    def forward(self, x: Tensor, sight: AttentionMask) -> Tensor:
        wide = self.canon(self.up(x), sight)
        if self.gated:
            gate, value = wide.chunk(2, dim=-1)
            hidden = self.activation(gate) * value
        else:
            hidden = self.activation(wide)
        output: Tensor = self.down(self.dropout(hidden))
        return output


class Block(nn.Module):
    def __init__(self, model: Options, layer: int, scale: float) -> None:
        super().__init__()
        before, after = model["norm_place"] != "post", model["norm_place"] != "pre"
        self.attention_norm = norm(model, before)
        self.attention_canon = Canon(model, model["width"])
        self.attention = Attention(model, layer, scale)
        self.attention_post_norm = norm(model, after)
        self.ffn_norm = norm(model, before)
        self.ffn_canon = Canon(model, model["width"])
        self.ffn = FeedForward(model)
        self.ffn_post_norm = norm(model, after)
        self.dropout = nn.Dropout(model["dropout"])
        self.parallel = model.get("parallel_residual", False)

    def forward(
        self, x: Tensor, encoding: Encoding, bias: Tensor | None, sight: AttentionMask
    ) -> Tensor:
        normed = self.attention_canon(self.attention_norm(x), sight)
        attended = self.attention_post_norm(
            x + self.dropout(self.attention(normed, encoding, bias, sight))
        )
        normed = self.ffn_canon(self.ffn_norm(x if self.parallel else attended), sight)
        output: Tensor = self.ffn_post_norm(attended + self.dropout(self.ffn(normed, sight)))
        return output


class TokenTable(nn.Module):
    """A masked model has one more vector, for the input -1."""

    def __init__(self, vocabulary: int, width: int, masked: bool) -> None:
        super().__init__()
        self.weight = table(vocabulary, width)
        self.mask = table(width) if masked else None

    def forward(self, tokens: Tensor) -> Tensor:
        if self.mask is None:
            return F.embedding(tokens, self.weight)
        return torch.cat([self.weight, self.mask[None]])[tokens]


class TiedHead(nn.Module):
    def forward(self, x: Tensor, embedding: TokenTable) -> Tensor:
        return F.linear(x, embedding.weight)


class UntiedHead(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.weight = table(vocabulary, width)

    def forward(self, x: Tensor, embedding: TokenTable) -> Tensor:
        return F.linear(x, self.weight)


class Band(nn.Module):
    """The tokens from `start` up to `stop`."""

    def __init__(self, start: int, stop: int, band_width: int, width: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop
        self.table = table(stop - start, band_width)
        self.projection = table(width, band_width)


class AdaptiveInput(nn.Module):
    """Baevski and Auli (2019): rarer tokens get narrower embeddings."""

    def __init__(self, model: Options, vocabulary: int) -> None:
        super().__init__()
        self.width, factor = model["width"], model["adaptive_factor"]
        edges = itertools.pairwise([0, *model["adaptive_cutoffs"], vocabulary])
        self.parts = [
            Band(start, stop, int(self.width // factor**index), self.width)
            for index, (start, stop) in enumerate(edges)
        ]
        self.bands = nn.ModuleList(self.parts)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.parts[0].table.new_zeros(*tokens.shape, self.width)
        for band in self.parts:
            inside = (band.start <= tokens) & (tokens < band.stop)
            x[inside] = F.linear(band.table[tokens[inside] - band.start], band.projection)
        return x


class AdaptiveHead(nn.Module):
    """Log-probabilities, from the input's tables and from its projections after the first."""

    def __init__(self, model: Options) -> None:
        super().__init__()
        self.clusters = table(len(model["adaptive_cutoffs"]), model["width"])
        self.dropout = nn.Dropout(model["adaptive_dropout"])

    def forward(self, x: Tensor, embedding: AdaptiveInput) -> Tensor:
        first, *tails = embedding.parts
        x = self.dropout(x)
        top = F.linear(x, torch.cat([first.table, self.clusters])).log_softmax(dim=-1)
        parts = [top[..., : first.stop]]
        for index, band in enumerate(tails):
            within = F.linear(self.dropout(x @ band.projection), band.table).log_softmax(dim=-1)
            parts.append(top[..., first.stop + index, None] + within)
        return torch.cat(parts, dim=-1)


class Transformer(nn.Module):
    def __init__(
        self, config: Options, vocabulary: int, window: int | None = None, end_of_text: int = -100
    ) -> None:
        """`window` is the length of its inputs, if not that of training."""
        super().__init__()
        self.end_of_text = end_of_text if config["model"].get("document_mask") else None
        model, width = config["model"], config["model"]["width"]
        causal = config["train"].get("objective") != "masked"
        self.embedding: nn.Module
        self.head: nn.Module
        if model.get("adaptive_cutoffs"):
            self.embedding, self.head = AdaptiveInput(model, vocabulary), AdaptiveHead(model)
        else:
            self.embedding = TokenTable(vocabulary, width, masked=not causal)
            self.head = TiedHead() if model["tie_embeddings"] else UntiedHead(vocabulary, width)
        self.embedding_scale = math.sqrt(width) if model["scale_embeddings"] else 1.0
        shape = Shape(model["layers"], width, model["heads"], config["seq_len"], window, causal)
        random = RandomKey(config.get("seed", 1)).then("evaluation")
        shape = replace(shape, sinks=model.get("sinks", False), random=random)
        shape = replace(shape, kv_heads=model.get("kv_heads"), token_scale=token_scale(config))
        shape = replace(shape, head_width=head_width(model))
        with torch.device("cpu"):  # Its tables need values, even in a model that has none yet.
            self.encoding = build(shape, config["encoding"])
        self.learned = [
            name for name, value in self.encoding.named_parameters() if value.requires_grad
        ]
        self.fitted: dict[tuple[object, ...], Encoding] = {}
        self.settings = config
        self.dropout = nn.Dropout(model["dropout"])
        self.blocks = nn.ModuleList(
            Block(model, layer, score_scale(config)) for layer in range(shape.layers)
        )
        self.final_norm = norm(model, model["final_norm"])

    def forward(self, tokens: Tensor, position_ids: Tensor | None = None) -> Tensor:
        """[batch, T] -> logits [batch, T, vocabulary]."""
        return self.logits(tokens, self.encoding, AttentionMask(ids=position_ids))

    def logits(self, tokens: Tensor, encoding: Encoding, sight: AttentionMask) -> Tensor:
        sight = replace(sight, causal=encoding.shape.causal)
        if self.end_of_text is not None:
            ends = tokens == self.end_of_text
            sight = replace(sight, documents=ends.cumsum(1) - ends.long())
        x = self.embedding(tokens) * self.embedding_scale
        x = self.dropout(encoding.embed(x, sight))
        for block, bias in zip(self.blocks, encoding.biases(tokens.shape[1]), strict=True):
            x = block(x, encoding, bias, sight)
        logits: Tensor = self.head(self.final_norm(x), self.embedding)
        return logits

    def encoding_for(self, length: int) -> Encoding:
        """The encoding with its fixed tables made for this window, and the model's parameters."""
        weight = self._weight()
        key = length, weight.dtype, weight.device
        if key not in self.fitted:
            with torch.random.fork_rng(devices=[]):
                made = build(replace(self.encoding.shape, longer=length), self.settings["encoding"])
            self.fitted = {key: made.to(weight.device, weight.dtype)}
        encoding = self.fitted[key].train(self.training)
        for name in self.learned:
            owner, _, own = name.rpartition(".")
            encoding.get_submodule(owner).register_parameter(own, self.encoding.get_parameter(name))
        return encoding

    def _weight(self) -> Tensor:
        return next(self.blocks.parameters())

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean cross-entropy over the targets that are not -100."""
        return F.cross_entropy(self(inputs).flatten(0, 1), targets.flatten())
