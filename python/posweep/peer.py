"""Times training steps of the PyTorch model, as the peer of posweep's own.

usage: python -m posweep.peer eager|compiled|graphs SETTINGS [STEPS]

`graphs` is compiled, with CUDA graphs. On a GPU, both take FlexAttention for a bias or gates.
It prints a JSON line, as `posweep bench --json` does. Without STEPS it does so for each number of
steps on standard input, so that the model is compiled only once for many rounds.
"""

import json
import re
import sys
import time
from pathlib import Path

import torch

from posweep.flex import Flex
from posweep.reference.encodings.biases import Bias
from posweep.reference.encodings.scores import Fox
from posweep.reference.model import Transformer
from posweep.reference.training import Trainer


def peak_mib(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    mode, settings = sys.argv[1], json.loads(sys.argv[2])
    device, length = torch.device(settings["device"]), settings["seq_len"]
    rows = settings["train"]["batch_tokens"] // length
    torch.set_flush_denormal(True)  # ALiBi's far keys are otherwise slow on some processors
    torch.set_num_threads(settings["threads"])
    torch.manual_seed(1)
    model = Transformer(settings, settings["vocabulary"]).to(device, torch.float32)
    if device.type == "cuda" and mode != "eager" and isinstance(model.encoding, Bias | Fox):
        model.encoding = Flex(model.encoding, device)
    model.encoding.biases(length)  # a fixed bias is built here, outside the compiled graph
    trainer = Trainer(model, settings["train"], steps=10**6)
    bf16 = settings["train"].get("precision") == "bf16"

    def loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            return model.loss(inputs, targets)

    trainer.loss = loss
    if mode != "eager":
        style = "reduce-overhead" if mode == "graphs" else "default"
        trainer.loss = torch.compile(loss, fullgraph=True, dynamic=False, mode=style)

    def timed_step() -> float:
        tokens = torch.randint(settings["vocabulary"], (rows, length + 1), device=device)
        inputs, targets = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
        start = time.perf_counter()
        trainer.step(inputs, targets)  # reads the loss last, and so waits for the device
        return time.perf_counter() - start

    for line in sys.argv[3:] or sys.stdin:
        timed_step()  # warms the caches after the other contenders' turns
        seconds = [timed_step() for _ in range(int(line))]
        print(json.dumps({"step_seconds": seconds, "peak_mib": peak_mib(device)}), flush=True)


if __name__ == "__main__":
    main()
