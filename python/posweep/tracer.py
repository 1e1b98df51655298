"""Records an encoding's hooks as lists of ATen operations, for the trainer to replay.

The trainer carries this file, runs it, and sends a line of JSON per request. A reply is a line of
JSON and then the bytes of its tensors. encodings/python/graph.h describes a graph.
"""

import dataclasses
import inspect
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode

from posweep import encoding as api

Json = dict[str, Any]

# c10::ScalarType, c10::Layout and c10::MemoryFormat
CODES: dict[object, int] = {
    **{torch.uint8: 0, torch.int8: 1, torch.int16: 2, torch.int32: 3, torch.int64: 4},
    **{torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.bfloat16: 15},
    **{torch.complex64: 9, torch.complex128: 10, torch.bool: 11, torch.strided: 0},
    **{torch.contiguous_format: 0, torch.preserve_format: 1},
}
DTYPES = {code: dtype for dtype, code in CODES.items() if isinstance(dtype, torch.dtype)}
# Strides in the trainer may differ from those here.
REPLAYED_AS = {"aten::view": "aten::reshape", "aten::_unsafe_view": "aten::reshape"}
REPLAYED_AS["aten::lift_fresh"] = "aten::lift_fresh_copy"
RESERVED = {"type", "file", "class", "source", "name", "continues", "seeds", "layers", "window"}
RESERVED |= {"model", "train", "eval", "checkpoint", "parallel"}
CAUSAL_TERMS = (api.KeyDecay, api.CountedKeys, api.Reflections, api.StickBreaking)
BY_ROW = "R D, H R D"
NETWORK = {"hidden_bias": "N", "output_weight": "H N"}
TERM_SHAPES: dict[type, dict[str, str]] = {
    api.KeyDecay: {"sums": "B H T"},
    api.KeyBias: {"vectors": "H D"},
    api.RelativeKeys: {"vectors": BY_ROW, "rows": "2T", "offset": "H D"},
    api.RelativeQueries: {"vectors": BY_ROW, "rows": "2T"},
    api.RelativeValues: {"vectors": BY_ROW, "rows": "2T"},
    api.CountedKeys: {"table": "R D"},
    api.DistanceNetwork: {"hidden_weight": "N 1", **NETWORK}
    | {"by_distance": "2T", "by_query": "1 T, B T"},
    api.ScoreNetwork: {"hidden_weight": "N 2H", **NETWORK, "bias": "H 2T"},
    api.Reflections: {"vectors": "B H T D", "strengths": "B H T"},
    api.StickBreaking: {},
}


class MistakeError(Exception):
    """In an encoding, found by us."""


class Recorder(TorchDispatchMode):
    """Sees each operation below autograd, so the replay gets its gradients anew."""

    def __init__(self, inputs: dict[str, Tensor], may_write: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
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

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Json | None = None
    ) -> Any:
        kwargs, schema = kwargs or {}, func._schema
        if func.namespace == "prim":
            return func(*args, **kwargs)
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


def expect(what: str, value: object, shapes: str, sizes: dict[str, int]) -> Tensor:
    """`shapes` lists those allowed, as "T P, B T P". A name that `sizes` lacks is added to it."""
    allowed = [shape.split() for shape in shapes.split(",")]
    for names in allowed if isinstance(value, Tensor) else []:
        assert isinstance(value, Tensor)
        found = dict(zip(names, value.shape, strict=False)) | sizes
        if [found.get(name) for name in names] == list(value.shape) and value.numel() > 0:
            sizes.update(found)
            return value
    wanted = " or ".join(
        f"[{', '.join(names)}] = [{', '.join(str(sizes.get(name, name)) for name in names)}]"
        for names in allowed
    )
    given = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
    raise MistakeError(f"expected {what} of shape {wanted}, but it gave {given}")


def real(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        raise MistakeError("it gave complex numbers")
    return tensor if tensor.dtype == torch.float64 else tensor.float()


class Call:
    """Calls one hook, and checks what it returns: a kernel would not."""

    def __init__(self, module: api.Encoding, shape: api.Shape, request: Json) -> None:
        self.module, self.shape, self.request = module, shape, request
        self.given = {
            name: torch.empty(sizes, dtype=DTYPES[code])
            for name, (code, *sizes) in request["tensors"].items()
        }
        batch, length = self.given["random"].shape
        self.context = api.Context(
            **request["context"],
            length=length,
            train_length=shape.train_length,
            causal=shape.causal,
            device=torch.device("cpu"),
            **{
                name: self.given.get(name)  # type: ignore[arg-type]
                for name in ("random", "shared_random", "position_ids", "documents")
            },
        )
        self.sizes = {"1": 1, "B": batch, "T": length, "2T": 2 * length, "W": shape.width}
        self.sizes |= {"H": shape.heads, "2H": 2 * shape.heads, "D": shape.head_width}

    def embed(self) -> Tensor:
        tokens = self.given["tokens"]
        result = self.module.embed(tokens, self.context)
        return expect("embeddings", result, "B T W", self.sizes).to(tokens.dtype)

    def rotation(self) -> Json | None:
        turn = self.module.rotation(self.context)
        if turn is None:
            return None
        if not isinstance(turn, api.Rotation):
            raise MistakeError(f"expected a posweep.Rotation, but it gave {type(turn).__name__}")
        result: Json = {"interleaved": bool(turn.interleaved)}
        names = ["query_cos", "query_sin", "key_cos", "key_sin"]
        tables = [
            expect(name, getattr(turn, name), "T pairs, 1 T pairs, B T pairs", self.sizes)
            for name in names
        ]
        if 2 * self.sizes["pairs"] > self.sizes["D"]:
            raise MistakeError(
                f"expected at most D / 2 = {self.sizes['D'] // 2} pairs, but it gave tables of "
                f"shape {list(tables[0].shape)}"
            )
        if any(table.requires_grad for table in tables):
            raise MistakeError("a rotation gets no gradient; turn by learned angles in transform")
        rows = max(len(table) if table.dim() == 3 else 1 for table in tables)
        for name, table in zip(names, tables, strict=True):
            result[name] = real(table).expand(rows, -1, -1)
        return result

    def transform(self) -> list[Tensor]:
        queries = self.given["queries"]
        result = self.module.transform(queries, self.given["keys"], self.context)
        if not isinstance(result, list | tuple) or len(result) != 2:
            raise MistakeError(f"expected queries and keys, but it gave {type(result).__name__}")
        first = result[0]
        if not isinstance(first, Tensor) or first.dim() < 4 or first.shape[3] <= queries.shape[3]:
            self.sizes["D"] = queries.shape[3]
        else:
            del self.sizes["D"]
        names = "queries", "keys"
        return [
            real(expect(n, x, "B H T D", self.sizes)) for n, x in zip(names, result, strict=True)
        ]

    def distance_bias(self) -> Tensor | None:
        distances = self.given["distances"]
        bias = self.module.distance_bias(distances, self.context)
        sizes = self.sizes | {"N": len(distances)}
        return None if bias is None else real(expect("a bias", bias, "H N", sizes))

    def score_terms(self) -> list[Json]:
        terms = self.module.score_terms(self.given["input"], self.request["scale"], self.context)
        return [self.term(term) for term in (terms if isinstance(terms, list | tuple) else [terms])]

    def term(self, term: Any) -> Json:
        kind = type(term)
        if kind not in TERM_SHAPES:
            raise MistakeError(f"expected a list of posweep's terms, but it gave {kind.__name__}")
        if (kind in CAUSAL_TERMS and not self.shape.causal) or (
            kind is api.StickBreaking and self.shape.sinks
        ):
            raise MistakeError(f"{kind.__name__} has no meaning in this model's attention")
        fields = {field.name: getattr(term, field.name) for field in dataclasses.fields(term)}
        sizes = dict(self.sizes)
        if kind is api.RelativeKeys and term.rows is None:
            sizes["R"] = sizes["2T"]
        for name, shapes in TERM_SHAPES[kind].items():
            if fields[name] is None and kind is api.RelativeKeys and name != "vectors":
                continue
            tensor = expect(f"{kind.__name__}.{name}", fields[name], shapes, sizes)
            own = self.given["input"].dtype
            dtype = {"rows": torch.int64, "sums": torch.float64}.get(name, own)
            fields[name] = tensor.to(torch.float32 if dtype.itemsize < 4 else dtype)
        if kind is api.CountedKeys and sizes["R"] < 2:
            raise MistakeError("CountedKeys.table needs two rows or more")
        return fields | {"kind": kind.__name__}

    def block(self) -> api.AttentionBlock:
        tensors = {name: self.given[name] for name in ("input", "queries", "keys", "distances")}
        self.sizes["Q"], self.sizes["K"] = tensors["distances"].shape
        return api.AttentionBlock(
            **tensors, first_query=self.request["first_query"], scale=self.request["scale"]
        )

    def adjust_scores(self) -> Tensor:
        scores = self.given["scores"]
        result = self.module.adjust_scores(scores, self.block(), self.context)
        return expect("scores", result, "B H Q K", self.sizes).to(scores.dtype)

    def adjust_output(self) -> Tensor:
        output, weights = self.given["output"], self.given["probabilities"]
        result = self.module.adjust_output(output, weights, self.block(), self.context)
        return expect("an output", result, "B H Q D", self.sizes | {"D": output.shape[3]}).to(
            output.dtype
        )

    def constrain(self) -> None:
        with torch.no_grad():
            self.module.constrain()


def learned(module: api.Encoding) -> dict[str, Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


@contextmanager
def with_fake_parameters(module: api.Encoding, code: int) -> Iterator[dict[str, Tensor]]:
    """No hook can then read their first values by mistake."""
    own = learned(module)
    fakes = {
        name: torch.empty(value.shape, dtype=DTYPES[code], requires_grad=True)
        for name, value in own.items()
    }
    by_id = {id(value): fakes[name] for name, value in own.items()}
    saved: list[tuple[Any, Any]] = [
        (part._parameters, dict(part._parameters)) for part in module.modules()
    ]
    for slots, values in saved:
        slots.update({key: by_id.get(id(value), value) for key, value in values.items()})
    try:
        yield {f"parameter {name}": fake for name, fake in fakes.items()}
    finally:
        for slots, values in saved:
            slots.update(values)


def record(module: api.Encoding, shape: api.Shape, request: Json) -> Json:
    module.train(request["context"]["training"])
    with (
        fake_tensor.FakeTensorMode(allow_non_fake_inputs=True),
        with_fake_parameters(module, request["parameter_type"]) as parameters,
    ):
        call = Call(module, shape, request)
        with Recorder(call.given | parameters, request["hook"] == "constrain") as recorder:
            result = getattr(call, request["hook"])()
    graph: Json = recorder.graph(result)
    return graph


def refuse_own_backward(*arguments: object) -> None:
    raise MistakeError("the backward pass of a torch.autograd.Function cannot be recorded")


class Server:
    def __init__(self) -> None:
        self.modules: dict[str, api.Encoding] = {}

    def kind(self, request: Json) -> type[api.Encoding]:
        return api.find_class(request["source"], request["file"], request["class"])

    def build(self, request: Json, seed: int = 0) -> api.Encoding:
        kind, shape = self.kind(request), api.Shape(**request["shape"])
        return api.construct(kind, shape, request["options"], seed)

    def module(self, request: Json) -> api.Encoding:
        key = repr([request[name] for name in ("source", "class", "shape", "options")])
        if key not in self.modules:
            self.modules[key] = self.build(request)
        return self.modules[key]

    def signature(self, request: Json) -> Json:
        kind = self.kind(request)
        if not inspect.signature(kind).parameters:
            raise MistakeError("its constructor's first argument must be the model's shape")
        options = api.options_of(kind)
        if taken := RESERVED.intersection(option["name"] for option in options):
            raise MistakeError(f"{taken.pop()} has a meaning in a sweep file; rename the argument")
        return {
            "class": kind.__name__,
            "options": options,
            "evaluation_options": list(kind.evaluation_options),
        }

    def describe(self, request: Json) -> Json:
        module = self.module(request)
        hooks = [
            name for name in vars(api.Encoding) if inspect.isfunction(vars(api.Encoding)[name])
        ]
        own = [name for name in hooks if name != "__init__" and api.overrides(module, name)]
        if not own:
            raise MistakeError(f"it overrides no hook; they are {', '.join(hooks[1:])}")
        return {
            "hooks": own,
            "parameters": [[name, *value.shape] for name, value in learned(module).items()],
            "score_factor": float(type(module).score_factor(module)),
            "longest_input": module.longest_input(),
            "position_id_limits": module.position_id_limits(),
            "windows": [
                type(module).window(module, layer) for layer in range(request["shape"]["layers"])
            ],
        }

    def first_values(self, request: Json) -> Json:
        values = learned(self.build(request, request["seed"])).values()
        return {"values": [value.detach().float() for value in values]}

    def trace(self, request: Json) -> Json:
        module, shape = self.module(request), api.Shape(**request["shape"])
        graph = record(module, shape, request)
        if request["twice"] and encode(graph) != encode(record(module, shape, request)):
            raise MistakeError("two calls did different things; hooks keep no state")
        return graph


def encode(reply: Json) -> bytes:
    blobs: list[bytes] = []

    def describe(tensor: Tensor) -> list[int]:
        flat = tensor.detach().resolve_conj().flatten().contiguous()
        blobs.append(flat.view(torch.uint8).numpy().tobytes())
        return [sum(map(len, blobs[:-1])), CODES[tensor.dtype], *tensor.shape]

    line = json.dumps(reply, default=describe, ensure_ascii=False).encode(errors="replace")
    return b"%d %d\n" % (len(line), sum(map(len, blobs))) + line + b"".join(blobs)


def explain(error: BaseException, request: Json) -> str:
    """With the frames of the user's file alone."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == request["file"]]
    text = "".join(traceback.format_exception_only(error))
    if isinstance(error, MistakeError) or (not own and type(error) is LookupError):
        text = f"{error}\n"
    elif isinstance(
        error, fake_tensor.DataDependentOutputException | fake_tensor.DynamicOutputShapeException
    ):
        text = f"it looks at a tensor's values ({error.func}); use torch.where or clamp instead\n"
    elif isinstance(error, ModuleNotFoundError):
        text += "An encoding is one file: it can import installed packages, but no neighbours.\n"
    hook = f", {request['hook']}" if "hook" in request else ""
    head = f"{request['file']}, {request['class'] or 'its encoding'}{hook}: "
    lines = "\nTraceback (most recent call last):\n" + "".join(traceback.format_list(own))
    if not own:
        lines = "\n" if isinstance(error, SyntaxError) else ""
    return (head + lines + text).rstrip()


def serve() -> None:
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1:  # the trainer decides when we end
        signal.signal(stop, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # for the user's print
    torch.set_num_threads(1)
    logging.getLogger(fake_tensor.__name__).disabled = True
    torch.autograd.Function.apply = refuse_own_backward
    server = Server()
    for line in requests:
        request = json.loads(line)
        answer: Callable[[Json], Json] = getattr(server, request["ask"])
        try:
            reply = encode(answer(request))
        except (Exception, SystemExit) as error:
            reply = encode({"error": explain(error, request)})
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()
