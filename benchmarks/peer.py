"""Times training steps of the PyTorch model: python -m benchmarks.peer eager|compiled SETTINGS.

For each number of steps on standard input it prints a JSON line, as `posweep bench --json` does.
It stays alive between rounds, so that the model is compiled only once.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import torch

from tests.reference.model import Transformer
from tests.reference.training import Trainer


def peak_mib(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    mode, settings = sys.argv[1], json.loads(sys.argv[2])
    device, length = torch.device(settings["device"]), settings["seq_len"]
    rows = settings["train"]["batch_tokens"] // length
    torch.set_flush_denormal(True)  # ALiBi's far keys are otherwise slow on some processors
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    torch.manual_seed(1)
    model = Transformer(settings, settings["vocabulary"]).to(device, torch.float32)
    model.encoding.biases(length)  # a fixed bias is built here, outside the compiled graph
    trainer = Trainer(model, settings["train"], steps=10**6)
    if mode == "compiled":
        trainer.loss = torch.compile(model.loss, fullgraph=True, dynamic=False)

    def timed_step() -> float:
        tokens = torch.randint(settings["vocabulary"], (rows, length + 1), device=device)
        inputs, targets = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
        start = time.perf_counter()
        trainer.step(inputs, targets)  # reads the loss last, and so waits for the device
        return time.perf_counter() - start

    for line in sys.stdin:
        timed_step()  # warms the caches after the other contenders' turns
        seconds = [timed_step() for _ in range(int(line))]
        print(json.dumps({"step_seconds": seconds, "peak_mib": peak_mib(device)}), flush=True)


if __name__ == "__main__":
    main()
