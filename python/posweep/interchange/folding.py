"""Rewrites our weights in place, so that a family without our options computes the same logits."""

import math

import numpy as np

from posweep.interchange import Array
from posweep.interchange.families import GPT2, NEOX, Family
from posweep.interchange.run import Run
from posweep.scales import position_factor, score_scale, token_scale


def select(weights: dict[str, Array], module: str) -> list[Array]:
    """The module's weight and any bias, in all layers."""
    return [tensor for name, tensor in weights.items() if f"{module}." in name]


def fold_embedding_scale(run: Run, weights: dict[str, Array]) -> None:
    scale = math.sqrt(run.model["width"]) if run.model["scale_embeddings"] else 1
    weights["embedding.weight"] *= scale
    if run.model["tie_embeddings"]:  # The head takes the factor too, so the final norm undoes it.
        for tensor in select(weights, "final_norm"):
            tensor /= scale


def fold_into_queries_and_keys(run: Run, weights: dict[str, Array]) -> None:
    """They pair feature k with k + rotated / 2."""
    model, order = run.model, np.arange(run.head_width)
    if run.rope.get("layout") == "interleaved":
        order[: run.rotated] = np.r_[0 : run.rotated : 2, 1 : run.rotated : 2]
    for rows in select(weights, "qkv"):
        # This view is [heads + 2 kv_heads, head width, inputs], and the values come last.
        by_head = rows.reshape(len(rows) // run.head_width, run.head_width, -1)
        by_head[: -model["kv_heads"]] = by_head[: -model["kv_heads"], order]
    for gains in select(weights, "query_norm") + select(weights, "key_norm"):
        gains[:] = gains[order]


def fold_score_scale(run: Run, weights: dict[str, Array], theirs: float) -> None:
    # A norm on the queries would undo a factor that came before it.
    for tensor in select(weights, "query_norm" if run.model["qk_norm"] else "qkv"):
        tensor[: run.model["heads"] * run.head_width] *= score_scale(run.settings) / theirs


def fixed_positions(run: Run) -> Array:
    """[seq_len, width]: what an encoding without parameters adds to the embeddings."""
    model, length = run.model, run.settings["seq_len"]
    if run.settings["encoding"]["type"] == "none":
        return np.zeros((length, model["width"]), np.float32)
    from posweep.reference.encodings import AttentionMask, Shape, absolute  # This loads torch.

    shape = Shape(model["layers"], model["width"], model["heads"], length)
    waves = absolute.Sinusoidal(shape, run.settings["encoding"]).vectors(length, AttentionMask())
    return waves.float().numpy()


def fold(family: Family, run: Run, weights: dict[str, Array]) -> None:
    fold_embedding_scale(run, weights)
    # Only GPT-2 can leave scores unscaled.
    unscaled = family is GPT2 and not run.model["scale_scores"]
    fold_score_scale(run, weights, 1 if unscaled else run.head_width**-0.5)
    if family is not GPT2:
        fold_into_queries_and_keys(run, weights)
    else:
        table = weights["encoding.table"] if "encoding.table" in weights else fixed_positions(run)
        factor = position_factor(run.settings["encoding"], token_scale(run.settings))
        weights["encoding.table"] = table * np.float32(factor)
    if family in (GPT2, NEOX):  # These two always have biases.
        for name in [name for name in weights if name.startswith(("blocks.", "final_norm."))]:
            zeros = np.zeros(len(weights[name]), np.float32)
            weights.setdefault(name.replace(".weight", ".bias"), zeros)
    if (
        family is NEOX
    ):  # Its rows are [heads, 3, head width], where ours are [3, heads, head width].
        for rows in select(weights, "qkv"):
            rows[:] = rows.reshape(3, run.model["heads"], -1).swapaxes(0, 1).reshape(rows.shape)
