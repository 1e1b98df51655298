"""Records ATen operations as the graph that encodings/python/graph.h describes."""

import json
import traceback
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

Json = dict[str, Any]

# c10::ScalarType, c10::Layout and c10::MemoryFormat
CODES: dict[object, int] = {
    **{torch.uint8: 0, torch.int8: 1, torch.int16: 2, torch.int32: 3, torch.int64: 4},
    **{torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.bfloat16: 15},
    **{torch.complex64: 9, torch.complex128: 10, torch.bool: 11, torch.strided: 0},
    **{torch.contiguous_format: 0, torch.preserve_format: 1},
}
DTYPES = {code: dtype for dtype, code in CODES.items() if isinstance(dtype, torch.dtype)}
WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
# Strides in the trainer may differ from those here.
REPLAYED_AS = {"aten::view": "aten::reshape", "aten::_unsafe_view": "aten::reshape"}
REPLAYED_AS["aten::lift_fresh"] = "aten::lift_fresh_copy"


class MistakeError(Exception):
    """In an encoding, found by us."""


class Recorder(TorchDispatchMode):
    """Sees each operation below autograd, so the replay gets its gradients anew."""

    def __init__(
        self, inputs: dict[str, Tensor], may_write: bool, in_float64: bool, file: str
    ) -> None:
        """`in_float64` takes all that is float32 in float64, as the checks of gradients need."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.in_float64, self.file = in_float64, file
        self.inputs = {id(tensor): name for name, tensor in inputs.items()}
        self.may_write = may_write
        self.values: list[Tensor] = []  # which keeps their ids apart
        self.numbers: dict[int, int] = {}
        self.nodes: list[Json] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # importing it would take seconds

    def define(self, tensor: Tensor) -> int:
        self.numbers[id(tensor)] = len(self.values)
        self.values.append(tensor)
        return len(self.values) - 1

    def tag(self, value: object) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in self.numbers:
                self.nodes.append(self.source_of(value) | {"out": [self.define(value)]})
            return f"t{self.numbers[id(value)]}"
        if isinstance(value, list | tuple):
            return [self.tag(item) for item in value]
        if isinstance(value, dict):
            return {key: self.tag(item) for key, item in value.items()}
        if isinstance(value, bool | int):
            return f"{'b' if isinstance(value, bool) else 'i'}{int(value)}"
        if isinstance(value, float | str):
            return f"{'f' if isinstance(value, float) else 's'}{value}"
        if isinstance(value, complex):
            return f"c{value.real} {value.imag}"
        return "n" if value is None else f"i{CODES[value]}"

    def source_of(self, tensor: Tensor) -> Json:
        if id(tensor) in self.inputs:
            return {"input": self.inputs[id(tensor)]}
        if isinstance(tensor, fake_tensor.FakeTensor):
            raise MistakeError("it uses a tensor that an earlier call kept; hooks keep no state")
        if tensor.requires_grad:
            raise MistakeError(
                "it uses a tensor that needs a gradient but is no parameter of the module, so "
                "it would never learn; use nn.Parameter or nn.ParameterList, and derive other "
                "tensors from them inside the hook"
            )
        return {"constant": tensor}

    def widened(self, value: object) -> object:
        if isinstance(value, Tensor) and value.dtype in WIDER:
            return self.record(
                torch.ops.aten._to_copy.default, (value,), {"dtype": WIDER[value.dtype]}
            )
        return WIDER.get(value, value) if isinstance(value, torch.dtype) else value

    def line(self) -> int:
        frames = traceback.walk_stack(None) if self.file else []
        return next((line for frame, line in frames if frame.f_code.co_filename == self.file), 0)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Json | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim":
            return func(*args, **kwargs)
        if not self.in_float64:
            return self.record(func, args, kwargs)
        result = self.record(func, *tree_map(self.widened, (args, kwargs)))
        return tree_map(self.widened, result)

    def record(self, func: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        schema = func._schema
        if func.namespace != "aten":
            raise MistakeError(f"it calls {func}, which the trainer does not have")
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise MistakeError(
                f"it calls {func}, whose draws would not survive a resume; use context.random"
            )
        given = dict(zip((argument.name for argument in schema.arguments), args, strict=False))
        tags = []
        for argument in schema.arguments:
            value = (given | kwargs).get(argument.name, argument.default_value)
            tags.append("d" if "Device" in str(argument.type) else self.tag(value))
            written = argument.alias_info is not None and argument.alias_info.is_write
            if written and isinstance(value, Tensor):
                self.check_writable(value)
        result = func(*args, **kwargs)
        outputs = result if isinstance(result, list | tuple) else [result]
        self.nodes.append(
            {
                "op": REPLAYED_AS.get(schema.name, schema.name)
                if not schema.overload_name
                else schema.name,
                "overload": schema.overload_name,
                "args": tags,
                "grad": int(torch.is_grad_enabled()),
                "writes": int(schema.is_mutable),
                "line": self.line(),
                "out": [self.define(out) for out in outputs if isinstance(out, Tensor)],
            }
        )
        return result

    def check_writable(self, tensor: Tensor) -> None:
        base = tensor if tensor._base is None else tensor._base
        given = id(base) in self.inputs and not self.may_write
        if given or not isinstance(base, fake_tensor.FakeTensor):
            raise MistakeError("it changes an argument, parameter or buffer in place")

    def graph(self, result: object) -> Json:
        """Without the operations that the result does not need."""
        tagged = self.tag(result)
        needed, kept = set(leaves(tagged)), []
        for node in reversed(self.nodes):
            if node.get("writes") or needed & {f"t{number}" for number in node["out"]}:
                needed.update(leaves(node.get("args", [])))
                kept.append(node)
        return {"values": len(self.values), "nodes": kept[::-1], "result": tagged}


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def encode(reply: Json) -> bytes:
    """A line with two byte counts, then the fields as JSON, then the bytes of their tensors."""
    blobs: list[bytes] = []

    def describe(tensor: Tensor) -> list[int]:
        flat = tensor.detach().resolve_conj().flatten().contiguous()
        blobs.append(flat.view(torch.uint8).numpy().tobytes())
        return [sum(map(len, blobs[:-1])), CODES[tensor.dtype], *tensor.shape]

    line = json.dumps(reply, default=describe, ensure_ascii=False).encode(errors="replace")
    return b"%d %d\n" % (len(line), sum(map(len, blobs))) + line + b"".join(blobs)
