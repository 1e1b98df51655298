"""Reads the safetensors files of a model's folder, one tensor at a time."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from posweep.interchange import Array, InputError


def open_file(file: Path, framework: str = "numpy") -> Any:
    try:
        return safe_open(file, framework)  # type: ignore[no-untyped-call]
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"cannot read {file.name} ({error}); if it is cut short or only a Git LFS pointer, "
            "download it again"
        ) from error


@dataclass(frozen=True)
class StoredTensor:
    file: Path
    name: str
    dtype: str
    shape: list[int]

    def read(self) -> Array:
        if self.dtype not in ("F64", "F32", "F16", "BF16"):
            raise InputError(
                f"{self.name!r} has the type {self.dtype!r}; only F64, F32, F16 and BF16 are read"
            )
        values: Array
        if self.dtype == "BF16":  # NumPy has no such type.
            values = open_file(self.file, "pt").get_tensor(self.name).float().numpy()
        else:
            values = open_file(self.file).get_tensor(self.name).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise InputError(f"{self.name!r} has values that are not finite")
        return values


def weight_files(folder: Path) -> list[Path]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.exists():
        return [whole]
    if not index.exists():
        raise InputError(
            "there is no model.safetensors; weights in another format can be written again with "
            "save_pretrained() of transformers"
        )
    try:
        files = json.loads(index.read_bytes())["weight_map"].values()
        return sorted({folder / Path(file).name for file in files})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{index.name} has no valid weight_map ({error})") from error


def list_tensors(folder: Path, body: str) -> dict[str, StoredTensor]:
    """By their names without `body`, which only some files have."""
    tensors: dict[str, StoredTensor] = {}
    for file in weight_files(folder):
        opened = open_file(file)
        for name in opened.offset_keys():
            header = opened.get_slice(name)
            tensor = StoredTensor(file, name, header.get_dtype(), header.get_shape())
            if tensors.setdefault(name.removeprefix(body), tensor) is not tensor:
                raise InputError(f"{name!r} is stored twice")
    return tensors
