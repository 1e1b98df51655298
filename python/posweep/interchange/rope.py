"""RoPE's settings to and from those of `transformers`."""

from posweep.interchange import InputError, Json
from posweep.interchange.families import NEOX, SMOLLM3, Family
from posweep.interchange.run import Run

# Their parameters for which our formulas have a constant. Any that is not listed must be absent.
LLAMA3_CONSTANTS = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
CONSTANTS = {"beta_fast": 32, "beta_slow": 1, "truncate": True, **LLAMA3_CONSTANTS}
CONSTANTS |= {"factor": 1, "partial_rotary_factor": 1}
ORIGINAL_LENGTH = "original_max_position_embeddings"


def export_rope(run: Run) -> Json:
    """The derived values that `Family.keys` names. They refuse an integer in place of a float."""
    rope, length = run.rope, run.settings["seq_len"]
    base, factor = float(rope.get("base", 10000)), float(rope.get("factor", 1))
    kind, scaling = rope.get("scaling"), None
    if kind == "ntk":  # They lack it, but it only changes the base.
        base *= factor ** (run.rotated / (run.rotated - 2))
    elif kind in ("linear", "dynamic"):
        scaling = {"rope_type": kind, "factor": factor}
        length = run.original_length if kind == "dynamic" else length
    elif kind in ("yarn", "llama3"):
        scaling = {"rope_type": kind, "factor": factor, ORIGINAL_LENGTH: run.original_length}
        scaling |= LLAMA3_CONSTANTS if kind == "llama3" else {}
        length = int(factor * run.original_length + 0.5)
    elif rope.get("keep", 1) < 1:
        scaling = {"rope_type": "proportional", "partial_rotary_factor": rope["keep"]}
    # They round fraction x head width down, so aim a little above the whole number.
    fraction = min(1.0, (run.rotated + 0.25) / run.head_width)
    return {
        "rope_base": base,
        "rope_fraction": fraction,
        "rope_scaling": scaling,
        "max_length": length,
    }


def import_rope(family: Family, config: Json, max_length: int, head_width: int) -> tuple[Json, int]:
    """Our encoding and its seq_len. Of a parameter given twice, it takes the one that they take."""
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(given, dict):
        raise InputError("rope_scaling or rope_parameters in config.json must be a map")
    base = config.get("rotary_emb_base" if family is NEOX else "rope_theta")
    unread = {"rope_theta": base or (2e6 if family is SMOLLM3 else 10000), **given}
    fraction = 1
    if family is NEOX:
        fraction = unread.pop("partial_rotary_factor", config.get("rotary_pct", 0.25))
    elif "partial_rotary_factor" in config:
        unread["partial_rotary_factor"] = config["partial_rotary_factor"]
    if not isinstance(fraction, int | float) or int(fraction * head_width) % 2:
        raise InputError(
            f"a share of {fraction!r} of a head_dim of {head_width} is rotated, but posweep's "
            "model needs an even number of features"
        )
    kind = unread.pop("rope_type", unread.pop("type", "default"))
    rope = {"type": "rope", "base": unread.pop("rope_theta"), "fraction": fraction}
    original_length = config.get(ORIGINAL_LENGTH, unread.pop(ORIGINAL_LENGTH, max_length))
    if kind == "proportional" and family is not NEOX:
        rope["keep"] = unread.pop("partial_rotary_factor", 1)
    elif kind in ("linear", "dynamic", "yarn", "llama3"):
        if unread.get("factor") is None:
            raise InputError(f"the rope_type {kind!r} in config.json needs a factor")
        rope |= {"scaling": kind, "factor": unread.pop("factor")}
    elif kind != "default":
        raise InputError(f"rope_type is {kind!r}, which posweep's model does not have")
    for key, value in unread.items():
        if value != CONSTANTS.get(key):
            raise InputError(f"RoPE's {key} is {value!r}, which posweep's model cannot do")
    # These two scalings start from the length of training, which is our seq_len.
    return rope, original_length if kind in ("yarn", "llama3") else max_length
