"""Sweeps positional encodings, and says whether their ranking holds at scale.

`run`, `plan`, `open` and `report` drive the program and read its tables. `load` gives a trained
model, and `Encoding` is the base of your own.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posweep.encoding import *  # noqa: F403
    from posweep.model import Model as Model
    from posweep.model import load as load
    from posweep.program import PosweepError as PosweepError
    from posweep.sweeps import Report as Report
    from posweep.sweeps import Sweep as Sweep
    from posweep.sweeps import open as open
    from posweep.sweeps import plan as plan
    from posweep.sweeps import report as report
    from posweep.sweeps import run as run

# Each is imported at its first use: the command starts here too, and torch takes seconds.
_MODULES = {
    name: module
    for module, names in {
        "encoding": "Encoding Shape Context Rotation AttentionBlock ScoreTerm KeyDecay KeyBias "
        "RelativeKeys RelativeQueries RelativeValues CountedKeys DistanceNetwork ScoreNetwork "
        "Reflections StickBreaking",
        "model": "Model load",
        "program": "PosweepError",
        "sweeps": "Report Sweep open plan report run",
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'posweep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"posweep.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
