"""The keyed randomness of support/random.h, which evaluation needs for random positions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

GAMMA, MASK = 0x9E3779B97F4A7C15, 2**64 - 1


def mix(x: Any) -> Any:
    """SplitMix64, of an int or an array of uint64."""
    x = (x + GAMMA) & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


@dataclass(frozen=True)
class RandomKey:
    seed: int

    def bits(self, index: int) -> int:
        return int(mix(mix(self.seed) + index * GAMMA))

    def uniforms(self, count: int) -> Tensor:
        """float64 [count], in [0, 1)."""
        indices = np.arange(count, dtype=np.uint64)
        bits = mix(np.uint64(mix(self.seed)) + indices * np.uint64(GAMMA))
        return torch.from_numpy((bits >> 11) / 2**53)

    def then(self, *parts: int | str) -> "RandomKey":
        key = self
        for part in parts:
            for number in [part] if isinstance(part, int) else [-1 - len(part), *part.encode()]:
                key = RandomKey(key.bits(number))
        return key
