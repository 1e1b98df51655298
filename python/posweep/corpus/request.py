"""What the program asks of a reader of rows, and how the reader rejects a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """The names of the columns to read."""

    text: str
    subset: str
    subset_required: bool  # If not, a file without that column has no subsets.


class BadFileError(Exception):
    """A fault in the user's file. `line` counts from 1, and is 0 where no line is to blame."""

    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line
