"""Says which setting keeps a family from holding a run's model."""

from collections.abc import Iterator

from posweep.interchange.families import GPT2, MPT, QWEN3, Family
from posweep.interchange.run import Run, parts_of

# Every family has these, or they are folded into the weights, or they matter only in training.
ALWAYS_FREE = {"layers", "width", "heads", "ffn_width", "norm_eps", "tie_embeddings"}
ALWAYS_FREE |= {"scale_embeddings", "scale_scores", "init", "init_std"}
ALWAYS_FREE |= {"dropout", "attention_dropout", "activation_dropout"}


def encoding_obstacles(family: Family, run: Run) -> Iterator[str]:
    parts = parts_of(run.changed["encoding"])
    for part in parts:
        options = family.encodings.get(part["type"])
        if options is None:
            yield "encoding.type"
        else:
            yield from (f"encoding.{key}" for key in part if key not in ["type", *options])
    is_hybrid = "parts" in run.changed["encoding"]
    if sum(part["type"] != "none" for part in parts) > 1 or (is_hybrid and family is GPT2):
        yield "encoding.type"
    # Such options act only past the training length, where GPT-2 takes no input.
    if run.has_evaluation_options and family is not GPT2:
        yield "encoding option for evaluation only"
    if rope := run.rope:
        # Without a factor, a scaling follows the window's length. Only their `dynamic` does so.
        follows_window = rope["scaling"] not in ("none", "dynamic") and "factor" not in rope
        if follows_window or (rope["scaling"] != "none" and rope["keep"] < 1):
            yield "encoding.scaling"
        # Ours scales a short input as a whole training window, and theirs by its own length.
        if rope["scaling"] == "dynamic" and run.original_length < run.settings["seq_len"]:
            yield "encoding.original_length"
        if run.head_width % 2:
            yield "odd width of a head"


def model_obstacles(family: Family, run: Run) -> Iterator[str]:
    for key, value in run.model.items():
        if key == "activation":
            fits = value in family.activations.values()
        elif key in family.required:
            fits = value == family.required[key]
        else:
            # A key that no list has must be at its default, so that a new option is never exported
            # as if it were not set.
            fits = key in {*ALWAYS_FREE, *family.free} or key not in run.changed.get("model", {})
        if not fits:
            yield f"model.{key}"
    if run.model["width"] % run.model["heads"] and family is not QWEN3:
        yield "model.heads"
    if family is MPT and run.model["ffn_width"] != 4 * run.model["width"]:
        yield "model.ffn_width"
    if len(set(run.windows) - {0}) > 1:
        yield "mix of windows"
    if run.settings["train"]["objective"] != "causal":
        yield "train.objective"


def obstacle(family: Family, run: Run) -> str | None:
    """The first, as in "model.sinks". None means that the family holds the model exactly."""
    return next(encoding_obstacles(family, run), None) or next(model_obstacles(family, run), None)
