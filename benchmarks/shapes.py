"""The shapes on which posweep is compared with PyTorch."""

from dataclasses import dataclass
from typing import Any

# Every option that either side reads is spelt out, so that both get the same text.
ENCODINGS: dict[str, dict[str, Any]] = {
    "none": {},
    "learned": {},
    "rope": {"base": 10000, "layout": "half"},
    "alibi": {},
    "t5": {"buckets": 32, "max_distance": 128, "gain": 1, "shared": True},
    "fox": {},
    "shaw": {"max_distance": 16, "values": True},
}
MODEL = {
    "norm": "layernorm",
    "norm_place": "pre",
    "norm_eps": 1e-5,
    "final_norm": True,
    "activation": "gelu",
    "bias": True,
    "tie_embeddings": True,
    "scale_embeddings": True,
    "scale_scores": True,
    "attention_dropout": 0,
    "activation_dropout": 0,
}
TRAIN = {
    "optimizer": "adamw",
    "lr": 1e-3,
    "decay": "constant",
    "warmup": 0,
    "final_lr_ratio": 1,
    "beta1": 0.9,
    "beta2": 0.95,
    "eps": 1e-8,
    "weight_decay": 0.01,
    "clip": 1,
}


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    length: int
    batch: int
    vocabulary: int
    encoding: str
    steps: int  # timed in one round: a few seconds' worth on two cores
    dropout: float = 0
    window: int = 0

    @property
    def tokens(self) -> int:
        return self.length * self.batch

    def settings(self, device: str, precision: str = "float32") -> dict[str, Any]:
        size = {
            "layers": self.layers,
            "width": self.width,
            "heads": self.heads,
            "window": self.window,
        }
        return {
            "vocabulary": self.vocabulary,
            "seq_len": self.length,
            "device": device,
            "encoding": {"type": self.encoding} | ENCODINGS[self.encoding],
            "model": MODEL | size | {"ffn_width": 4 * self.width, "dropout": self.dropout},
            "train": TRAIN | {"batch_tokens": self.tokens, "precision": precision},
        }


SHAPES = {
    "tiny": Shape(2, 64, 2, 128, 32, 256, "rope", steps=20),
    "char": Shape(3, 192, 4, 128, 32, 65, "rope", steps=5),
    "long-alibi": Shape(4, 128, 4, 2048, 2, 256, "alibi", steps=3),
    "long-t5": Shape(4, 128, 4, 2048, 2, 256, "t5", steps=2),
    "vocab": Shape(4, 128, 4, 256, 16, 50257, "rope", steps=2),
    "odd-head": Shape(3, 100, 4, 256, 16, 256, "rope", steps=8),
    "odd-length": Shape(3, 96, 3, 333, 12, 256, "alibi", steps=8),
    "dropout": Shape(3, 128, 4, 256, 16, 256, "rope", steps=6, dropout=0.1),
    "fox": Shape(2, 128, 4, 512, 8, 256, "fox", steps=4),
    "shaw": Shape(2, 128, 4, 512, 8, 256, "shaw", steps=4),
    "window": Shape(4, 128, 4, 4096, 2, 256, "rope", steps=1, window=256),
    # Those of nanoGPT's examples: Shakespeare on a laptop and on a GPU, and GPT-2.
    "nano-128": Shape(4, 128, 4, 64, 12, 65, "learned", steps=20),
    "nano-384": Shape(6, 384, 6, 256, 8, 65, "learned", steps=2),
    "gpt2": Shape(12, 768, 12, 64, 4, 50257, "learned", steps=2),
}
