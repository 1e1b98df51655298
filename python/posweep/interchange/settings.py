"""Reads a config.json. What we would compute otherwise than `transformers` is refused by name."""

import json
from typing import Any

from posweep.interchange import InputError, Json
from posweep.interchange.families import FAMILIES, GPT2, NEOX, SHARED_KEYS, SMOLLM3, Family
from posweep.interchange.rope import import_rope

# Our model has no option for these keys, so they must be absent or have these values.
FIXED_KEYS = {
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "is_causal": True,
    "quantization_config": None,
    "use_sliding_window": False,
}
# `transformers` also takes GPT-2's sizes by the names that its other models use, and prefers those.
ALIASES = {
    "n_positions": "max_position_embeddings",
    "n_layer": "num_hidden_layers",
    "n_embd": "hidden_size",
    "n_head": "num_attention_heads",
}


def find_family(config: Json) -> Family:
    known = {family.model_type: family for family in FAMILIES if family.defaults}
    kind = str(config.get("model_type"))
    if kind not in known:
        raise InputError(f"model_type is {kind!r}; only {', '.join(known)} can be imported")
    return known[kind]


def checked(key: str, value: Any, default: object) -> Any:
    """The default gives the type. Sizes are bounded here, and the program checks the rest."""
    if default is None or type(default) is int:
        if type(value) is not int or not 1 <= value <= 2**30:
            raise InputError(f"{key} must be a whole number from 1 to 2^30, but is {value!r}")
    elif type(value) is not type(default) and (type(value), type(default)) != (int, float):
        raise InputError(f"{key} must be a value such as {json.dumps(default)}, but is {value!r}")
    return value


def read_values(family: Family, config: Json) -> Json:
    """By our names in `Family.keys`."""
    values: Json = {}
    for key, default in family.defaults.items():
        value = config.get(ALIASES.get(key, key), config.get(key, default))
        if value is None:
            continue
        ours, value = (SHARED_KEYS | family.keys)[key], checked(key, value, default)
        if ours == "activation":
            if value not in family.activations:
                raise InputError(f"{key} is {value!r}, which posweep's model does not have")
            value = family.activations[value]
        if values.setdefault(ours, value) != value:
            keys = " and ".join(name for name in family.keys if family.keys[name] == ours)
            raise InputError(f"{keys} differ, but posweep's model has one setting for both")
    return values


def read_settings(family: Family, config: Json) -> tuple[Json, int]:
    """A run's settings, and the size of its vocabulary."""
    # `transformers` leaves out or sets to null what has its default.
    config = {key: value for key, value in config.items() if value is not None}
    fixed = FIXED_KEYS | ({"attention_bias": True} if family is NEOX else {})
    for key, value in fixed.items():
        if config.get(key, value) != value:
            raise InputError(f"{key} is {json.dumps(config[key])}, which posweep's model cannot do")
    if set(config.get("layer_types", [])) - {"full_attention"}:
        raise InputError("layer_types has other layers than full_attention, which are not imported")
    model = read_values(family, config) | {"scale_embeddings": False}
    if model.get("bias") and not family.required.get("bias", True):
        raise InputError(
            "attention_bias is true, but posweep's model has one setting for all biases"
        )
    model = {"bias": True, **model, **family.required}
    vocabulary_size, length = model.pop("vocabulary_size"), model.pop("max_length")
    model.setdefault("ffn_width", 4 * model["width"])
    model.setdefault("kv_heads", model["heads"])
    if "head_width" not in model and model["width"] % model["heads"]:
        raise InputError(f"{model['heads']} heads do not divide a width of {model['width']}")
    model.setdefault("head_width", model["width"] // model["heads"])
    encoding = {"type": "learned"}
    if family is not GPT2:
        encoding, length = import_rope(family, config, length, model["head_width"])
    if family is SMOLLM3:
        encoding = in_rope_layers(encoding, config, model["layers"])
    return {"seq_len": length, "encoding": encoding, "model": model}, vocabulary_size


def in_rope_layers(rope: Json, config: Json, layers: int) -> Json:
    """Despite its name, a 1 in no_rope_layers marks a layer that has RoPE."""
    every = checked("no_rope_layer_interval", config.get("no_rope_layer_interval", 4), 4)
    marks = config.get("no_rope_layers", [(layer + 1) % every for layer in range(layers)])
    if not isinstance(marks, list) or len(marks) < layers:
        raise InputError(f"no_rope_layers must list a 0 or a 1 for each of the {layers} layers")
    chosen = [layer for layer in range(layers) if marks[layer]]
    if len(chosen) in (0, layers):
        return rope if chosen else {"type": "none"}
    return {"type": "hybrid", "parts": [rope | {"layers": chosen}]}
