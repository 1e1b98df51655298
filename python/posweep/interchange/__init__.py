"""Converts between checkpoints and the model folders of Hugging Face `transformers`.

The commands `import` and `export` start it. It computes in NumPy, as torch takes seconds to load.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

EXPORT_FORMAT = 1

Json = dict[str, Any]
Array = NDArray[np.float32]


class InputError(Exception):
    """A fault in the user's files. The program prints the message and exits with 2."""
