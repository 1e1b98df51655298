"""Answers the trainer's questions about an encoding: its options, parameters and hooks' graphs.

The trainer runs this module, and sends a line of JSON per request. A reply is a line of
JSON and then the bytes of its tensors.
"""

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

from posweep import encoding as api
from posweep.hooks import Call
from posweep.recorder import CODES, DTYPES, Json, MistakeError, Recorder

RESERVED = {"type", "file", "class", "source", "name", "continues", "seeds", "layers", "window"}
RESERVED |= {"model", "train", "eval", "checkpoint", "parallel"}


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
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the GPU is the trainer's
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


if __name__ == "__main__":
    serve()
