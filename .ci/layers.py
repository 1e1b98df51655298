"""Checks that includes point one way. usage: layers.py FILE..., from the root of a checkout."""

import re
import sys
from pathlib import Path

TRAINER = [
    "kernels",
    "device",
    "model",
    "optim",
    "step",
    "checkpoint",
    "evaluation",
    "run",
    "tools",
]
BELOW_TRAINER = ["support/", "dist/", "encodings/", "datasets/"]
# What each folder may include beside itself. The longest name that fits a file counts.
ALLOWED = {
    "support/": [],
    "datasets/": ["support/"],
    "analysis/": ["support/"],
    "dist/": ["support/"],
    "encodings/": ["support/"],
    "trainer/": [],
    **{
        f"trainer/{name}/": BELOW_TRAINER + [f"trainer/{before}/" for before in TRAINER[:place]]
        for place, name in enumerate(TRAINER)
    },
    "launch/": [*BELOW_TRAINER, "trainer/", "analysis/"],
}
WITH_LIBTORCH = ("dist/tensors/", "encodings/", "trainer/")


def faults(path: str) -> list[str]:
    folder = max((name for name in ALLOWED if path.startswith(name)), key=len, default=None)
    if folder is None:
        return []
    text = Path(path).read_text()
    wrong = [
        name
        for name in re.findall(r'^#include "(.*/.*)"', text, re.MULTILINE)
        if folder == "trainer/" or not name.startswith((folder, "hwy/", *ALLOWED[folder]))
    ]
    if not path.startswith(WITH_LIBTORCH):
        wrong += re.findall(r"^#include <((?:torch|ATen|c10)/.*)>", text, re.MULTILINE)
    return [f"{path} may not include {name}; see docs/architecture.md" for name in wrong]


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in sys.argv[1:] for fault in faults(path)) or None)
