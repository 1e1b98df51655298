"""Which kernels exist, and their compilation, which needs no GPU.

usage: python catalogue.py OUT

OUT gets one line of JSON that describes the kernels, and then their code for each architecture.
"""

import hashlib
import inspect
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import arguments
import attention
import rows
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import get_cache_manager

if not triton.__version__.startswith("3.6."):
    sys.exit(
        f"posweep's GPU kernels need Triton 3.6, not {triton.__version__}: run `pip install "
        "--no-deps --target FOLDER triton==3.6.0`, and give CMake -DPOSWEEP_TRITON=FOLDER"
    )

# Compute capabilities, and the shared memory that a program may take. The code for 8.0 also runs
# on 8.6 and 8.9, which have the least.
SHARED_BYTES = {80: 99 * 1024, 90: 227 * 1024}
# These take the PTX of 8.0. Triton's own code for 10.0 would keep its sums in tensor memory, which
# the tiles were not chosen for.
ASSEMBLED = (100, 120)

# Triton's name for each type, and what a value or an address of it is a multiple of.
TYPES = {
    id(arguments.Bf16s): ("*bf16", 16),
    id(arguments.Floats): ("*fp32", 16),
    id(arguments.Doubles): ("*fp64", 16),
    id(arguments.Longs): ("*i64", 16),
    id(arguments.SomeFloats): ("*fp32", 1),
    id(arguments.SomeLongs): ("*i64", 1),
    id(arguments.Int): ("i32", 1),
    id(arguments.Width): ("i32", 16),
    id(arguments.Long): ("i64", 1),
    id(arguments.Float): ("fp32", 1),
}


@dataclass
class Kernel:
    function: Any
    constants: dict[str, int]
    warps: int = 4
    stages: int = 1  # of the pipeline that loads tiles ahead, where shared memory allows so many
    values: dict[str, Any] = field(default_factory=dict)  # the types of its `Values`

    def annotations(self) -> dict[str, Any]:
        parameters = inspect.signature(self.function.fn).parameters.items()
        return {name: given.annotation for name, given in parameters if name not in self.constants}

    def parameters(self) -> list[dict[str, Any]]:
        """In the order of the launch, where a Problem stands for its fields."""
        flat: dict[str, Any] = {}
        for name, kind in self.annotations().items():
            flat |= kind.__annotations__ if kind is attention.Problem else {name: kind}
        types = {name: TYPES[id(kind)] for name, kind in (flat | self.values).items()}
        return [{"name": name, "type": t, "multiple": m} for name, (t, m) in types.items()]

    def nested(self, flat: list[Any]) -> list[Any]:
        """From one item for each of parameters() to one for each of the function's arguments."""
        if attention.Problem not in self.annotations().values():
            return flat
        count = len(attention.Problem._fields)
        return [attention.Problem(*flat[:count]), *flat[count:]]

    def compile(self, capability: int) -> Any:
        parameters = self.parameters()
        types = self.nested([parameter["type"] for parameter in parameters])
        signature = dict(zip(self.annotations(), types, strict=True))
        signature |= dict.fromkeys(self.function.arg_names[len(types) :], "constexpr")
        hints = {}
        for index, item in enumerate(self.nested([p["multiple"] for p in parameters])):
            paths = enumerate(item) if isinstance(item, tuple) else [(None, item)]
            for inner, multiple in paths:
                if multiple > 1:
                    path = (index,) if inner is None else (index, inner)
                    hints[path] = [["tt.divisibility", multiple]]
        for stages in range(self.stages, 0, -1):
            compiled = triton.compile(
                ASTSource(self.function, signature, self.constants, hints),
                target=GPUTarget("cuda", capability, 32),
                options={"num_warps": self.warps, "num_stages": stages},
            )
            if compiled.metadata.shared <= SHARED_BYTES[capability]:
                return compiled
        raise ValueError(f"{self} needs more shared memory than sm_{capability} has")


def attention_kernels() -> dict[str, Kernel]:
    kernels = {}
    for width in 32, 64, 128:
        for name, terms in {"plain": 0, "table": 1, "gates": 2, "all": 7}.items():
            for function, (m, n, warps, stages) in tiles(name, width).items():
                constants = {"TERMS": terms, "D": width, "M": m} | ({"N": n} if n else {})
                kernels[f"{function.__name__} {name} {width}"] = Kernel(
                    function, constants, warps, stages
                )
    return kernels


def tiles(terms: str, width: int) -> dict[Any, tuple[int, int, int, int]]:
    """M, N, warps and stages: the largest that spill no registers on sm_90."""
    chosen = {
        attention.attend: (128, 64, 8, 3),
        attention.query_gradient: (128, 64, 8, 3),
        attention.key_gradient: (64, 64, 4, 2) if width < 64 else (128, 32, 8, 3),
    }
    if terms in ("table", "all"):
        chosen[attention.table_gradient] = (64, 0, 8 if terms == "all" and width > 32 else 4, 2)
    return chosen


def row_kernels() -> dict[str, Kernel]:
    kernels = {
        "cross_entropy narrow": Kernel(rows.cross_entropy, {"N": 512}, warps=2),
        "cross_entropy wide": Kernel(rows.cross_entropy, {"N": 16384}, warps=32),
    }
    for width in 128, 256, 512, 1024, 2048, 4096:
        for function in rows.normalise, rows.normalise_backward:
            constants = {"R": max(2048 // width, 1), "W": width}
            kernels[f"{function.__name__} {width}"] = Kernel(
                function, constants, max(width // 512, 4)
            )
    for width in 32, 64, 128:
        for name, interleaved in {"halves": 0, "neighbours": 1}.items():
            constants = {"INTERLEAVED": interleaved, "H": 1024 // width, "P": width // 2}
            kernels[f"rotate {name} {width}"] = Kernel(rows.rotate, constants, warps=2)
    for gated, backward in itertools.product((0, 1), (0, 1)):
        constants = {"GATED": gated, "BACKWARD": backward, "R": 16, "W": 128}
        name = "activate" + "_backward" * backward + " gated" * gated
        kernels[name] = Kernel(rows.activate, constants)
    types = {"bf16": arguments.Bf16s, "fp32": arguments.Floats}
    for x, y in itertools.product(types, types):
        constants = {"ADD": int((x, y) == ("bf16", "fp32")), "N": 1024}
        kernels[f"drop {x} {y}"] = Kernel(
            rows.drop, constants, values={"x": types[x], "y": types[y]}
        )
    return kernels


KERNELS = attention_kernels() | row_kernels()


def index() -> dict[str, dict[str, Any]]:
    return {
        name: {"parameters": kernel.parameters(), "constants": kernel.constants}
        for name, kernel in KERNELS.items()
    }


def spilled_bytes(cubin: bytes) -> int:
    """Per thread: registers that did not fit, and go to the stack in main memory."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return int(re.findall(r"STACK:(\d+)", subprocess.check_output(command, text=True))[0])


def assemble(ptx: bytes, capability: int) -> bytes:
    cache = get_cache_manager(hashlib.sha256(ptx).hexdigest())
    name = f"sm_{capability}.cubin"
    if not cache.has_file(name):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.ptx").write_bytes(ptx)
            ptxas = triton.knobs.nvidia.ptxas_blackwell.path
            command = [ptxas, f"-arch=sm_{capability}", "kernel.ptx", "-o", name]
            subprocess.run(command, cwd=folder, check=True)
            cache.put(Path(folder, name).read_bytes(), name)
    return Path(cache.get_file(name)).read_bytes()


def build(name: str, capability: int) -> tuple[dict[str, Any], dict[str, bytes]]:
    """How to launch it, and its code by architecture.

    Also refuses code that would be slow, which no test of its results could show.
    """
    kernel = KERNELS[name]
    compiled = kernel.compile(capability)
    needs, cubin, ptx = compiled.metadata, compiled.asm["cubin"], compiled.asm["ptx"].encode()
    assert needs.global_scratch_size == needs.profile_scratch_size == 0, "C++ passes no scratch"
    if "D" in kernel.constants:
        tensor_cores = b"wgmma.mma_async" if capability == 90 else b"mma.sync"
        assert tensor_cores in ptx, f"{name} uses no tensor cores"
    if capability == 90 and kernel.constants.get("D", 0) <= 64:
        assert spilled_bytes(cubin) == 0, f"{name} spills registers"
    code = {f"sm_{capability}": cubin}
    if capability == 80:
        code |= {"ptx": ptx} | {f"sm_{later}": assemble(ptx, later) for later in ASSEMBLED}
    return {"symbol": needs.name, "warps": needs.num_warps, "shared": needs.shared}, code


def main(out: Path) -> None:
    entries, everything = index(), bytearray()
    with ProcessPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        builds = {job: pool.submit(build, *job) for job in itertools.product(KERNELS, SHARED_BYTES)}
    for (name, _), built in builds.items():
        launch, by_architecture = built.result()
        for architecture, code in by_architecture.items():
            entries[name][architecture] = launch | {"offset": len(everything), "size": len(code)}
            everything += code
    out.write_bytes(json.dumps(entries).encode() + b"\n" + everything)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
