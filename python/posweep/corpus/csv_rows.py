"""The documents of a CSV file. Its header, which may follow a title, tells how it is written."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

from posweep.corpus.csv_dialect import BLANKS, NO_SEPARATOR, Dialect, has_stray_quotes, split_rows
from posweep.corpus.request import BadFileError, Columns

# Tokens, and so the ids of runs, depend on these three. They never change.
HEAD_BYTES = 1 << 18
MAX_TITLE_ROWS = 20
SEPARATORS = NO_SEPARATOR + ",\t;|"  # Of two that give as many cells, the earlier wins.

# The csv module's errors, by a part of their text, in words that name the likely cause.
PROBLEMS = {
    "end of data": "a quoted cell of this row is never closed; is the file truncated?",
    "expected after": "a quoted cell goes on after its closing quote; a quote within one is "
    'written ""',
    "field limit": "a cell is longer than 256 MiB; is a quote never closed?",
}


@dataclass(frozen=True)
class Header:
    cells: list[str]
    dialect: Dialect
    last_line: int


def width(cells: list[str]) -> int:
    """The number of cells, less the empty ones that spreadsheets add at the end."""
    count = len(cells)
    while count > 0 and not cells[count - 1].strip(BLANKS):
        count -= 1
    return count


def names_in(cells: list[str]) -> list[bytes]:
    return [cell.strip(BLANKS).encode("latin-1") for cell in cells[: width(cells)]]


def matching_columns(cells: list[str], name: str) -> list[int]:
    """The columns of exactly this name, or else those that differ from it only in case."""
    names = list(enumerate(names_in(cells)))
    exact = [index for index, found in names if found == name.encode()]
    return exact or [index for index, found in names if found.lower() == name.encode().lower()]


def required_column(cells: list[str], name: str, key: str) -> int:
    found = matching_columns(cells, name)
    if len(found) > 1:
        raise BadFileError(f"two columns are named {name!r}; rename one")
    if not found:
        names = (repr(each.decode(errors="replace")[:200]) for each in names_in(cells)[:20])
        raise BadFileError(
            f"the header has no column {name!r}; set {key} to one of: {', '.join(names)}; "
            "or set format: text to take the file whole"
        )
    return found[0]


def first_row(lines: list[str], dialect: Dialect) -> tuple[list[str], int]:
    return next(split_rows(lines, dialect, strict=False))


def find_header(head: str, text_column: str) -> Header:
    """The first row that names the text's column and is wider than any title above it.

    If there is none, it is the widest row, whose names the user is then offered.
    """
    lines = io.StringIO(head, newline="").readlines()
    widest: list[str] = []
    start = 0
    for _ in range(MAX_TITLE_ROWS + 1):
        rest = lines[start:]
        if not rest:
            break
        splits = {each: first_row(rest, Dialect(each, padded=True)) for each in SEPARATORS}
        separator, (cells, line_count) = max(splits.items(), key=lambda item: len(item[1][0]))
        start += line_count
        if width(cells) <= width(widest):
            continue
        widest = cells
        if matching_columns(cells, text_column):
            padded = first_row(rest, Dialect(separator))[0] != cells
            # Many programs write tabs between cells and quote nothing, so that a quote is text.
            plain = separator == "\t" and has_stray_quotes("".join(rest), Dialect("\t", padded))
            return Header(cells, Dialect(separator, padded, quotes=not plain), start)
    return Header(widest, Dialect(NO_SEPARATOR), start)


def data_rows(lines: Iterator[str], header: Header) -> Iterator[list[str]]:
    """The rows below the header that are not empty. One that does not fit it is an error."""
    columns = width(header.cells)
    body = islice(lines, header.last_line, None)
    line = header.last_line + 1
    try:
        for cells, lines_read in split_rows(body, header.dialect, strict=True):
            filled = width(cells)
            # Where files were joined, the header comes again.
            if filled > 0 and (columns == 1 or cells != header.cells):
                if not filled <= columns <= len(cells):
                    raise BadFileError(
                        f"the row has {len(cells)} cells, but the header has {columns}; a cell "
                        "that holds the separator or a line end must stand in double quotes",
                        line,
                    )
                yield cells
            line = header.last_line + lines_read + 1
    except csv.Error as error:
        known = (problem for part, problem in PROBLEMS.items() if part in str(error))
        raise BadFileError(next(known, str(error)), line) from error


def rows(source: BinaryIO, columns: Columns) -> Iterator[tuple[bytes, bytes]]:
    """Yields each row's text and subset."""
    # Latin-1 passes every byte through, so the program can count and replace invalid UTF-8.
    file = io.TextIOWrapper(source, encoding="latin-1", newline="")
    head = file.read(HEAD_BYTES)
    header = find_header(head, columns.text)
    if not header.cells:
        raise BadFileError("the file is empty: it has no header and no rows")
    text = required_column(header.cells, columns.text, "text_field")
    if columns.subset_required:
        subset: int | None = required_column(header.cells, columns.subset, "subset_field")
    else:
        subset = next(iter(matching_columns(header.cells, columns.subset)), None)
    # The head may end within a line, so it gets the rest of that line.
    lines = chain(io.StringIO(head + file.readline(), newline=""), file)
    for cells in data_rows(lines, header):
        group = "" if subset is None else cells[subset].strip(BLANKS)
        yield cells[text].replace("\r\n", "\n").encode("latin-1"), group.encode("latin-1")
