"""Positional encodings, written from their papers' formulas and not from posweep's code.

To add one, subclass `Encoding`, override the hooks that it needs and decorate it with `register`.
The comparison with posweep then covers its default options. Fixed tables are built in float64.
"""

from posweep.reference.encodings import absolute, biases, hybrid, rotary, scaled, scores, user
from posweep.reference.encodings.base import (
    ENCODINGS,
    AttentionMask,
    Encoding,
    Heads,
    Options,
    Shape,
    build,
    table,
)

__all__ = ["ENCODINGS", "AttentionMask", "Encoding", "Heads", "Options", "Shape", "build", "table"]
__all__ += ["absolute", "biases", "hybrid", "rotary", "scaled", "scores", "user"]
