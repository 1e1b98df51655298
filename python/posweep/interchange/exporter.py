"""Turns a checkpoint into model.safetensors and config.json."""

import json
from pathlib import Path

import h5py
import numpy as np
from safetensors.numpy import save_file

from posweep.interchange import EXPORT_FORMAT, Array, Json
from posweep.interchange.families import FAMILIES, SHARED_KEYS, Family
from posweep.interchange.folding import fold
from posweep.interchange.obstacles import obstacle
from posweep.interchange.remote_code import remote_config, write_remote_code
from posweep.interchange.rope import export_rope
from posweep.interchange.run import Run


def their_config(family: Family, run: Run) -> Json:
    model, layers = run.model, range(run.model["layers"])
    rope_layers = run.rope.get("layers", layers) if run.rope else []
    activations = [name for name, ours in family.activations.items() if ours == model["activation"]]
    values = {
        **model,
        **export_rope(run),
        "vocabulary_size": run.vocabulary_size,
        "activation": activations[0],
        "norm_eps": float(model["norm_eps"]),
        "head_width": run.head_width,
        # This only sizes MPT's table of distances, so leave room for longer windows.
        "alibi_length": 16 * run.settings["seq_len"],
        "rope_layers": [int(layer in rope_layers) for layer in layers],
        "has_window": any(run.windows),
        "widest_window": max(run.windows) or None,
        "layer_types": ["sliding_attention" if size else "full_attention" for size in run.windows],
    }
    return {
        "model_type": family.model_type,
        "architectures": [family.architecture],
        **{key: values[ours] for key, ours in (SHARED_KEYS | family.keys).items()},
        "bos_token_id": run.end_of_text,
        "eos_token_id": run.end_of_text,
        "pad_token_id": None,
    }


def their_tensors(family: Family, run: Run, weights: dict[str, Array]) -> dict[str, Array]:
    fold(family, run, weights)
    return {
        ("" if name == "head.weight" else family.body) + theirs: np.ascontiguousarray(part)
        for name, tensor in weights.items()
        for theirs, part in family.split(name, tensor, run.model).items()
    }


def tokenize_as_in_training(file: Path) -> None:
    """Training adds no start token, and neither pads nor cuts a text, whatever this file says."""
    tokenizer = json.loads(file.read_bytes())
    tokenizer |= dict.fromkeys(["post_processor", "padding", "truncation"])
    # Without a decoder, text would come back in the byte-level alphabet.
    flags = dict.fromkeys(["add_prefix_space", "trim_offsets"], False)
    tokenizer["decoder"] = tokenizer.get("decoder") or {"type": "ByteLevel", **flags}
    file.write_text(json.dumps(tokenizer))


def export_model(checkpoint: Path, scratch: Path) -> Json:
    """Reads run.json in `scratch`, edits any tokenizer.json, and lists the files to keep."""
    run = Run(**json.loads((scratch / "run.json").read_bytes()))
    with h5py.File(checkpoint, locking=False) as file:
        tensors = {name: values[...] for name, values in file["weights"].items()}

    config: Json = {"model_type": "posweep", "vocab_size": run.vocabulary_size}
    holders = [family for family in FAMILIES if obstacle(family, run) is None]
    if run.own_names:
        summary = "with posweep's own names"
    elif holders:
        config, tensors = their_config(holders[0], run), their_tensors(holders[0], run, tensors)
        summary = f"which transformers loads as {holders[0].architecture}"
    else:
        reasons = [f"{family.name} has no such {obstacle(family, run)}" for family in FAMILIES]
        summary = f"with posweep's own names, since {'; '.join(reasons)}"

    files = ["model.safetensors"]
    if config["model_type"] == "posweep":
        config |= remote_config(run)
        files += write_remote_code(scratch)
        summary = f"which transformers loads with trust_remote_code=True, {summary}"
    origin = {"run_id": run.run_id, "step": run.step, "settings": run.settings}
    config["posweep"] = {"format": EXPORT_FORMAT, **origin}
    save_file(tensors, scratch / "model.safetensors", metadata={"format": "pt"})
    (scratch / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    if (scratch / "tokenizer.json").exists():
        tokenize_as_in_training(scratch / "tokenizer.json")
        files += ["tokenizer.json", "tokenizer_config.json"]
    return {"summary": summary, "files": [*files, "config.json"]}
