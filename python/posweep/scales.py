"""Factors that follow from a run's settings as a whole. This module needs no torch."""

import math
from typing import Any

Settings = dict[str, Any]

MUP_HEAD_WIDTH = 16


def uses_mup(settings: Settings) -> bool:
    return bool(settings.get("train", {}).get("parametrization") == "mup")


def head_width(model: Settings) -> int:
    return int(model.get("head_width", model["width"] // model["heads"]))


def score_scale(settings: Settings) -> float:
    """What multiplies the product of a query and a key."""
    model = settings["model"]
    if not model["scale_scores"]:
        return 1.0
    if uses_mup(settings) and settings["train"].get("mup_encodings"):
        return math.sqrt(MUP_HEAD_WIDTH) / head_width(model)
    return math.pow(head_width(model), -0.5)


def token_scale(settings: Settings) -> float:
    """The standard deviation of a token's embedding at the start, as the first block gets it."""
    model = settings["model"]
    root = math.sqrt(settings["train"]["base_width"] if uses_mup(settings) else model["width"])
    scaled, init = model["scale_embeddings"], model.get("init", "gpt2")
    if init == "gpt2":
        return float(model.get("init_std", 0.02)) * (root if scaled else 1)
    return 1 / root if init == "fairseq" and not scaled else 1


def position_factor(encoding: Settings, of_tokens: float) -> float:
    """What multiplies an absolute encoding's vectors."""
    usual = math.sqrt(0.5) if encoding.get("type") == "sinusoidal" else 0.02
    return float(encoding["scale"]) * of_tokens / usual if "scale" in encoding else 1
