"""Serves interpreter.cpp: prints the kernels' index, and then runs those that it asks for."""

import dataclasses
import itertools
import json
import os
import sys
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"
sys.path.append(str(Path(__file__).parents[2] / "trainer" / "kernels" / "gpu"))
sys.path.insert(0, f"{sys.prefix}/opt/triton")  # where the CUDA environment has the right one

import attention
import catalogue
import numpy as np
import torch
from triton.runtime import interpreter

TYPES = {
    "*fp32": torch.float32,
    "*fp64": torch.float64,
    "*i64": torch.long,
}
MARGIN = 4096  # values at both ends of a tensor, which no kernel may read or write

# A test may plant one of run()'s faults, as "KERNEL: FAULT".
FAULTY_KERNEL, _, FAULT = os.environ.get("POSWEEP_TEST_WRONG_KERNEL", "").partition(": ")
SKIP_WHOLE = attention.skip_whole
CALLS = itertools.count()


def stale_tile(step, starts, ends, masked):
    """Round 9 of the loop without a mask gets the tile before it, as from a broken pipeline."""
    late = not masked and step - starts[0].handle.data.item() == 8 * 64
    return step - 64 if late else SKIP_WHOLE(step, starts, ends, masked)


def patch_tensor(tensor, scope, original=interpreter._patch_lang_tensor):
    """Triton 3.6 takes int() of an array of one value, which NumPy no longer allows."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))


def patch_language(function, original=interpreter._patch_lang, patched=set()):  # noqa: B006
    """Once and for good: Triton does it on every call, which takes most of its time."""
    if function.__module__ not in patched:
        patched.add(function.__module__)
        original(function)
    return interpreter._LangPatchScope()


def run(folder, name, narrow_type, programs, *arguments):
    types = TYPES | {"*bf16": getattr(torch, narrow_type.lower())}
    kernel, arguments, tensors = catalogue.KERNELS[name], list(arguments), {}
    for index, parameter in enumerate(kernel.parameters()):
        if kind := types.get(parameter["type"]):
            data = bytearray((folder / str(index)).read_bytes())
            given = torch.frombuffer(data, dtype=kind) if data else torch.empty(0, dtype=kind)
            # The interpreter gets bf16 products wrong, so those tensors are float32 meanwhile.
            wide = given.float() if kind == torch.bfloat16 else given
            margin = wide.new_full([MARGIN], torch.nan if wide.is_floating_point() else -1)
            whole = torch.cat([margin, wide, margin])
            tensors[index] = whole, margin, kind
            arguments[index] = whole[MARGIN:]
    fault = FAULT if name == FAULTY_KERNEL else None
    programs -= fault == "last program"
    attention.skip_whole = stale_tile if fault == "late round" else SKIP_WHOLE
    kernel.function[(programs,)](*kernel.nested(arguments), **kernel.constants)
    for index, (whole, margin, kind) in tensors.items():
        for end in whole[:MARGIN], whole[-MARGIN:]:
            assert end.view(torch.uint8).equal(margin.view(torch.uint8)), (
                f"argument {index} overrun"
            )
        result = whole[MARGIN:-MARGIN].to(kind).view(torch.uint8)
        if fault == "last bit" and kernel.parameters()[index]["name"] == "y":
            result[0] ^= next(CALLS) % 2
        (folder / str(index)).write_bytes(result.numpy().tobytes())


def main(folder):
    interpreter._patch_lang_tensor = patch_tensor
    interpreter._patch_lang = patch_language
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    np.seterr(all="ignore")
    torch.set_num_threads(1)
    print(json.dumps(catalogue.index()), flush=True)
    while True:
        request = json.loads((folder / "requests").read_text())
        try:
            run(folder, *request)
            print("done", flush=True)
        except Exception as error:
            print(repr(error), flush=True)


main(Path(sys.argv[1]))
