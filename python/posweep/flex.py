"""The peer's attention with a bias or forget gates, through PyTorch's FlexAttention."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from posweep.reference.encodings import Encoding, Heads
from posweep.reference.encodings.biases import Alibi, Bias
from posweep.reference.encodings.scores import Fox


def score_mod(encoding: Bias | Fox, layer: int, x: Tensor) -> Callable[..., Tensor]:
    if isinstance(encoding, Fox):
        gates = F.linear(x, encoding.of(layer, "weight"), encoding.of(layer, "bias"))
        sums = F.logsigmoid(gates.float()).mT.cumsum(-1)
        of_keys = sums.clone()  # a tensor that needs a gradient may be indexed only once
        return lambda score, b, h, i, j: score + sums[b, h, i] - of_keys[b, h, j]
    if isinstance(encoding, Alibi) and encoding.log_slopes is None:
        slopes = encoding.slopes
        return lambda score, b, h, i, j: score - slopes[h] * (i - j)
    table = encoding.by_distance(layer)
    return lambda score, b, h, i, j: score + table[h, (i - j).abs()]


class Flex(Encoding):
    """Stands in for a causal encoding, in a model without attention dropout."""

    def __init__(self, inner: Bias | Fox, device: torch.device) -> None:
        super().__init__(inner.shape, {})
        self.inner = inner
        length = inner.shape.window
        self.mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, length, length, device)

    def constrain(self) -> None:
        self.inner.constrain()

    def attend(
        self, heads: Heads, v: Tensor, bias: Tensor | None, sinks: Tensor | None, dropout: float
    ) -> Tensor:
        change = score_mod(self.inner, heads.layer, heads.x)
        mixed = flex_attention(heads.q, heads.k, v, change, self.mask, heads.scale)
        assert isinstance(mixed, Tensor)
        return mixed
