"""Turns a model's folder into a run's settings, and weights under our names."""

import json
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from posweep.interchange import EXPORT_FORMAT, InputError, Json
from posweep.interchange.families import NEOX, Family
from posweep.interchange.settings import find_family, read_settings
from posweep.interchange.shards import StoredTensor, list_tensors

# Some files hold the causal mask or RoPE's frequencies, which `transformers` computes anew too.
BUFFERS = (".attn.bias", ".masked_bias", ".attention.bias", ".rotary_emb.inv_freq")
MISFIT = "the weights do not fit config.json:"


def our_shapes(settings: Json, vocabulary_size: int) -> Iterator[tuple[str, list[int]]]:
    """The parameters of our model. The program checks them again when it loads the weights."""
    model, width = settings["model"], settings["model"]["width"]

    def module(name: str, *shape: int) -> Iterator[tuple[str, list[int]]]:
        yield f"{name}.weight", list(shape)
        if model["bias"] and (len(shape) == 2 or model.get("norm") != "rmsnorm"):
            yield f"{name}.bias", [shape[0]]

    yield "embedding.weight", [vocabulary_size, width]
    if not model["tie_embeddings"]:
        yield "head.weight", [vocabulary_size, width]
    if settings["encoding"]["type"] == "learned":
        yield "encoding.table", [settings["seq_len"], width]
    queries, keys = (model[heads] * model["head_width"] for heads in ("heads", "kv_heads"))
    up_width = model["ffn_width"] * (2 if model["activation"].endswith("glu") else 1)
    for layer in range(model["layers"]):
        yield from module(f"blocks.{layer}.attention_norm", width)
        yield from module(f"blocks.{layer}.attention.qkv", queries + 2 * keys, width)
        for norm in ["query_norm", "key_norm"] if model.get("qk_norm") else []:
            yield f"blocks.{layer}.attention.{norm}.weight", [model["head_width"]]
        yield from module(f"blocks.{layer}.attention.out", width, queries)
        yield from module(f"blocks.{layer}.ffn_norm", width)
        yield from module(f"blocks.{layer}.ffn.up", up_width, width)
        yield from module(f"blocks.{layer}.ffn.down", width, model["ffn_width"])
    yield from module("final_norm", width)


def merge_tied_head(family: Family, stored: dict[str, StoredTensor]) -> None:
    """Of a tied pair, a file may hold either name or both."""
    (table,), (head,) = family.their_names("embedding.weight"), family.their_names("head.weight")
    if copy := stored.pop(head, None):
        if stored.setdefault(table, copy) is copy:
            return
        if not np.array_equal(copy.read(), stored[table].read()):
            raise InputError(
                f"{head} differs from {table}, but config.json ties them; set "
                "tie_word_embeddings to false there"
            )


def match(
    family: Family, settings: Json, vocabulary_size: int, stored: dict[str, StoredTensor]
) -> dict[str, list[StoredTensor]]:
    """The stored tensors that make each of our parameters. Each must be used exactly once."""
    unused = {name: tensor for name, tensor in stored.items() if not name.endswith(BUFFERS)}
    sources: dict[str, list[StoredTensor]] = {}
    for name, shape in our_shapes(settings, vocabulary_size):
        # What an export would write tells what to expect. This array takes no memory.
        blank = np.broadcast_to(np.float32(0), shape)
        for theirs, part in family.split(name, blank, settings["model"]).items():
            if theirs not in unused:
                raise InputError(f"{MISFIT} {theirs} is missing")
            if (found := unused[theirs].shape) != list(part.shape):
                raise InputError(f"{MISFIT} {theirs} has the shape {found}, not {list(part.shape)}")
            sources.setdefault(name, []).append(unused.pop(theirs))
    if unused:
        raise InputError(f"{MISFIT} {min(unused)!r} has no place in the model")
    return sources


def import_own_names(folder: Path, scratch: Path, config: Json) -> Json:
    if config["posweep"]["format"] > EXPORT_FORMAT:
        raise InputError("this export has a newer format; upgrade posweep")
    with h5py.File(scratch / "weights.h5", "w", locking=False) as file:
        for name, tensor in list_tensors(folder, "model.").items():
            file[f"weights/{name}"] = tensor.read()
    return {"settings": config["posweep"]["settings"], "vocabulary_size": config["vocab_size"]}


def import_model(folder: Path, scratch: Path) -> Json:
    """Writes weights.h5 in `scratch`, laid out as a checkpoint without a header."""
    config = json.loads((folder / "config.json").read_bytes())
    if not isinstance(config, dict):
        raise InputError("config.json must hold a map of keys")
    if config.get("model_type") == "posweep":
        return import_own_names(folder, scratch, config)
    family = find_family(config)
    settings, vocabulary_size = read_settings(family, config)
    stored = list_tensors(folder, family.body)
    if settings["model"]["tie_embeddings"]:
        merge_tied_head(family, stored)
    sources = match(family, settings, vocabulary_size, stored)
    with h5py.File(scratch / "weights.h5", "w", locking=False) as file:
        for name, parts in sources.items():
            values = family.join(name, [part.read() for part in parts])
            if family is NEOX and ".qkv." in name:  # Its rows are [heads, 3, head width].
                by_head = values.reshape(settings["model"]["heads"], 3, -1)
                values = by_head.swapaxes(0, 1).reshape(values.shape)
            file[f"weights/{name}"] = values
    return {"settings": settings, "vocabulary_size": vocabulary_size}
