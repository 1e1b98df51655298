"""Splits the lines of a CSV file into rows of cells, with Python's csv module.

pyarrow's reader does not serve here: it merges rows at a stray quote without an error, and rejects
rows with spare empty cells, as spreadsheets save them.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

BLANKS = " \t\r\n"
# Lines are decoded as Latin-1, one character a byte, so these two characters occur in no file.
NO_SEPARATOR = "\u0100"
WAS_QUOTED = "\u0101"

# Without a limit, a quote that is never closed would take the rest of the file into memory.
csv.field_size_limit(1 << 28)


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool = False  # Blanks around a cell are no part of it, as in `1, one`.
    quotes: bool = True  # Quotes enclose cells. If false, they are text.


def quoted_cell(dialect: Dialect, strict: bool) -> re.Pattern[str]:
    """Matches a quoted cell with the blanks around it. Group 1 is all after its opening quote.

    Unless `strict`, the match also takes any text between the closing quote and the cell's end.
    """
    in_cell = f"[^{dialect.separator}\r\n]"
    before = " *" if dialect.padded else ""
    after = f"(?:(?:(?={in_cell})[ \t])*(?!{in_cell}))?" if strict else f"{in_cell}*"
    return re.compile(f'(?<!{in_cell}){before}"([^"]*(?:""[^"]*)*"?){after}')


def has_stray_quotes(text: str, dialect: Dialect) -> bool:
    """Whether a quote stands inside an unquoted cell, or text follows a closing quote."""
    rest = quoted_cell(dialect, strict=True).sub(WAS_QUOTED, text)
    return re.search(f'"|{WAS_QUOTED}[^{dialect.separator}\r\n]', rest) is not None


def split_rows(
    lines: Iterable[str], dialect: Dialect, strict: bool
) -> Iterator[tuple[list[str], int]]:
    """Yields each row's cells, and the number of lines up to the row's end."""
    pattern = quoted_cell(dialect, strict)
    lines_before_row = 0

    # The csv module rejects blanks after a closing quote, and does not say which cells were quoted
    # and so must keep their own blanks. Hence ` "a" ` is handed to it as `"<WAS_QUOTED>a"`.
    def mark_quoted_cells(number: int, line: str) -> str:
        if not dialect.quotes or '"' not in line:
            return line
        if number == lines_before_row:
            return pattern.sub(rf'"{WAS_QUOTED}\1', line)
        # A row's later lines start inside a quoted cell, so they borrow an opening quote.
        return pattern.sub(rf'"{WAS_QUOTED}\1', '"' + line)[2:]

    reader = csv.reader(
        (mark_quoted_cells(number, line) for number, line in enumerate(lines)),
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
        strict=strict,
    )
    padding = BLANKS if dialect.padded else ""
    for row in reader:
        lines_before_row = reader.line_num
        cells = [cell[1:] if cell.startswith(WAS_QUOTED) else cell.strip(padding) for cell in row]
        yield cells, lines_before_row
