"""Memory must grow with the length, and not with its square."""

import json

import pytest

from posweep.reference.encodings import ENCODINGS
from tests.python.examples import EXAMPLES

SHORT, LONG, HEADS = 2048, 8192, 4
ONE_MATRIX_MIB = 4 * LONG**2 / 2**20  # the scores of a single head
ENTRIES = {
    "hybrid": {"type": "hybrid", "parts": ["rope", "t5", "shaw"]},
    "python": EXAMPLES["Blurred"],  # its hooks get explicit scores
}


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in ENCODINGS if name != "coupled"])  # no ids here
def test_memory_is_linear_in_length(posweep, name):
    def peak_mib(length):
        shape = {
            "seq_len": length,
            "device": "cpu",
            "encoding": ENTRIES.get(name, name),
            "model": {"layers": 1, "width": 32, "heads": HEADS},
            "train": {"batch_tokens": length},
        }
        arguments = ["--shape", json.dumps(shape), "--steps", 1, "--threads", 1, "--json"]
        return json.loads(posweep("bench", *arguments).stdout)["peak_mib"]

    short, long = peak_mib(SHORT), peak_mib(LONG)
    print(f"{name}: {short:.0f} MiB at {SHORT}, {long:.0f} MiB at {LONG}")
    assert long - short < ONE_MATRIX_MIB / 2
