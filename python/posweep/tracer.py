"""Answers the trainer's questions about an encoding: its options, parameters and hooks' graphs.

The trainer runs this module, and sends a line of JSON per request. Before the user's code runs, a
reply says what is `running`, so that the trainer can name it if it hangs or dies.
"""

import ctypes
import inspect
import json
import logging
import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable

import torch
from torch._subclasses import fake_tensor

from posweep import encoding as api
from posweep.checks import FINGERPRINT_TOLERANCE, SURPLUS, Checks, inputs_of
from posweep.hooks import HOOKS, Call, Site, learned
from posweep.recorder import DTYPES, Json, MistakeError, encode

RESERVED = {"type", "file", "class", "source", "name", "continues", "seeds", "layers", "window"}
RESERVED |= {"model", "train", "eval", "checkpoint", "parallel"}
RESERVED |= {"code_fingerprint", "document_ends", "long_window_scale"}
FACTS = ["score_factor", "longest_input", "position_id_limits", "window"]
IMPORT_SECONDS = 600  # Imports can be slow on a cluster's file system.
HOOK_SECONDS = 60
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
MAX_CHECKED_VALUES = 2**21  # in one row of the longest window, to bound the checks' time


def refuse_own_backward(*arguments: object) -> None:
    raise MistakeError("the backward pass of a torch.autograd.Function cannot be recorded")


class Server:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self.send = send
        self.request: Json = {}
        self.running = ""
        self.known: dict[str, Checks] = {}

    def announce(self, hook: str, seconds: int = HOOK_SECONDS) -> None:
        names = [self.request["file"], self.request["class"] or "its encoding", hook]
        self.running = ", ".join(filter(None, names))
        self.send({"running": self.running, "seconds": seconds})

    def kind(self, request: Json) -> type[api.Encoding]:
        return api.find_class(request["source"], request["file"], request["class"])

    def checks(self, request: Json) -> Checks:
        def build() -> api.Encoding:
            self.announce("", IMPORT_SECONDS)
            api.find_class.cache_clear()  # The file itself may draw at random.
            return api.construct(self.kind(request), shape, request["options"])

        shape = api.Shape(**request["shape"])
        key = repr([request[name] for name in ("source", "class", "shape", "mask", "options")])
        if key not in self.known:
            self.known[key] = Checks(build, shape, **request["mask"], announce=self.announce)
        return self.known[key]

    def signature(self, request: Json) -> Json:
        kind = self.kind(request)
        if not inspect.signature(kind).parameters:
            raise MistakeError("its constructor's first argument must be the model's shape")
        options = api.options_of(kind)
        if taken := RESERVED.intersection(option["name"] for option in options):
            raise MistakeError(f"{taken.pop()} has a meaning in a sweep file; rename the argument")
        numbers = [one["name"] for one in options if one["kind"] in ("float", "int", "number")]
        if kind.main_setting and kind.main_setting not in numbers:
            raise MistakeError(
                f"main_setting is {kind.main_setting!r}, which is no option that is a number"
            )
        return {
            "main_setting": kind.main_setting,
            "class": kind.__name__,
            "options": options,
            "evaluation_options": list(kind.evaluation_options),
        }

    def describe(self, request: Json) -> Json:
        checks = self.checks(request)
        module = checks.module
        own = [name for name in HOOKS + FACTS if api.overrides(module, name)]
        if not own:
            raise MistakeError(f"it overrides no hook; they are {', '.join(HOOKS + FACTS)}")
        checks.repeatability()
        checks.causality(checks.shape.train_length)
        reads: dict[str, set[str]] = {hook: set() for hook in HOOKS}
        for site, graph in checks.graphs.items():
            reads[site.hook] |= inputs_of(graph)
        in_layers = set().union(*(reads[hook] for hook in HOOKS[1:-1]))
        only_embed = reads["embed"] - in_layers
        return {
            "hooks": own,
            "reads_width": [
                name
                for name in api.parameters_reading_width(module, checks.shape, request["options"])
                if module.reads_width or f"parameter {name}" not in only_embed
            ],
            "draws": bool((reads["embed"] | in_layers) & {"random", "shared_random"}),
            "only_embed": sorted(only_embed),
            "fingerprint": checks.fingerprint(),
            "tolerance": FINGERPRINT_TOLERANCE,
            "reads_document_ends": checks.reads_document_ends(),
            "parameters": [[name, *value.shape] for name, value in learned(module).items()],
            "score_factor": float(type(module).score_factor(module)),
            "longest_input": module.longest_input(),
            "position_id_limits": module.position_id_limits(),
            "windows": [
                type(module).window(module, layer) for layer in range(request["shape"]["layers"])
            ],
        }

    def check_length(self, request: Json) -> Json:
        """For a window of evaluation that is longer than those of training."""
        checks = self.checks(request)
        shape = checks.shape
        affordable = max(shape.train_length + SURPLUS, MAX_CHECKED_VALUES // shape.width)
        checks.causality(min(request["length"], affordable))
        return {}

    def first_values(self, request: Json) -> Json:
        shape = api.Shape(**request["shape"])
        module = api.construct(self.kind(request), shape, request["options"], request["seed"])
        return {"values": [value.detach().float() for value in learned(module).values()]}

    def trace(self, request: Json) -> Json:
        checks = self.checks(request)
        self.announce(request["site"]["hook"])
        given = {
            name: torch.empty(sizes, dtype=DTYPES[code], device="meta")
            for name, (code, *sizes) in request["tensors"].items()
        }
        site, numbers = Site(**request["site"]), (request["scale"], request["first_query"])
        call = Call(checks.module, checks.shape, site, given, *numbers)
        return call.record(DTYPES[request["parameter_type"]], request["file"])

    def answer(self, request: Json) -> None:
        self.request = request
        self.announce("", IMPORT_SECONDS)
        try:
            self.send(getattr(self, request["ask"])(request))
        except (Exception, SystemExit) as error:
            self.send({"error": f"{self.running}: {explain(error, request)}"})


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
    elif request["ask"] == "check_length":
        text += "Evaluation has longer windows than training. If it cannot take them, define "
        text += "longest_input.\n"
    lines = "\nTraceback (most recent call last):\n" + "".join(traceback.format_list(own))
    if not own:
        lines = "\n" if isinstance(error, SyntaxError) else ""
    return (lines + text).rstrip()


def exit_with_the_trainer(requests: int) -> None:
    """Even while a hook hangs."""
    poll = select.poll()
    poll.register(requests, select.POLLRDHUP)
    poll.poll()
    os._exit(0)


def serve() -> None:
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1:  # the trainer decides when we end
        signal.signal(stop, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # for the user's print
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the GPU is the trainer's
    torch.set_num_threads(1)
    for parameter in (
        M_TRIM_THRESHOLD,
        M_MMAP_THRESHOLD,
    ):  # Fresh pages would triple the checks' time.
        ctypes.CDLL(None).mallopt(parameter, 2**28)
    logging.getLogger(fake_tensor.__name__).disabled = True
    torch.autograd.Function.apply = refuse_own_backward
    threading.Thread(target=exit_with_the_trainer, args=[requests.fileno()], daemon=True).start()

    def send(reply: Json) -> None:
        sys.stdout.flush()
        replies.write(encode(reply))
        replies.flush()

    server = Server(send)
    for line in requests:
        server.answer(json.loads(line))


if __name__ == "__main__":
    serve()
