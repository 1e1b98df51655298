"""Streams a file's rows to columnar.cpp: FILE Parquet|Arrow TEXT SUBSET required|optional.

A row is two int64 lengths, then its text and its subset. A null is empty. The text's length is -1
in the last record, whose subset says what is wrong with the file, if anything.
"""

import os
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

BATCH_ROWS = 256
# A file's schema, and a function that gives its batches with at least the named columns.
Opened = tuple[Any, Callable[[list[str]], Iterator[Any]]]


def open_parquet(source: BinaryIO) -> Opened:
    import pyarrow.parquet as pq  # here, so that its absence is reported like any other fault

    # Without a buffer, a whole row group is read at once.
    file = pq.ParquetFile(
        source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )

    def batches(columns: list[str]) -> Iterator[Any]:
        left = file.metadata.num_rows
        for batch in file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
            left -= len(batch)
            yield batch
        if left != 0:
            raise ValueError("a column has fewer values than the file has rows")

    return file.schema_arrow, batches


def open_arrow(source: BinaryIO) -> Opened:
    """Either of Arrow's forms: the file, also called Feather, or the stream of `datasets`."""
    from pyarrow import ipc

    indexed = source.read(6) == b"ARROW1"
    source.seek(0)
    if indexed:
        file = ipc.open_file(source)
        return file.schema, lambda _: map(file.get_batch, range(file.num_record_batches))
    stream = ipc.open_stream(source)
    return stream.schema, lambda _: iter(stream)


def string_columns(fields: Any, prefix: str = "") -> Iterator[str]:
    from pyarrow import types

    for field in fields:
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        if types.is_struct(kind):
            yield from string_columns(kind, f"{prefix}{field.name}.")
        elif str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
            yield prefix + field.name


def rows(path: str, form: str, text: str, subset: str, need: str) -> Iterator[tuple[bytes, bytes]]:
    import pyarrow as pa

    def values(table: pa.Table, name: str) -> Iterator[bytes]:
        if name not in choices:
            yield from [b""] * len(table)
            return
        while name not in table.column_names:
            table = table.flatten()
        for chunk in table[name].chunks:
            if form == "Arrow":
                chunk.validate(full=True)  # its offsets come unchecked from the disk
            for first in range(0, len(chunk), BATCH_ROWS):
                part = chunk.slice(first, BATCH_ROWS).cast(pa.large_binary())
                yield from (value or b"" for value in part.to_pylist())

    with Path(path).open("rb") as source:
        schema, batches = (open_parquet if form == "Parquet" else open_arrow)(source)
        choices = list(string_columns(schema))
        for key, name in [("text_field", text)] + [("subset_field", subset)] * (need == "required"):
            if name not in choices:
                listed = ", ".join(f"'{choice}'" for choice in choices)
                advice = f"set {key} to one of: {listed}" if choices else "it has none at all"
                raise ValueError(f"there is no column of strings named '{name}'; {advice}")
        for batch in batches([name for name in choices if name in (text, subset)]):
            table = pa.Table.from_batches([batch])
            yield from zip(values(table, text), values(table, subset), strict=True)


def main() -> None:
    problem = b""
    with os.fdopen(sys.stdout.fileno(), "wb", buffering=1 << 16) as out:
        try:
            for text, subset in rows(*sys.argv[1:]):
                out.write(struct.pack("=qq", len(text), len(subset)) + text + subset)
        except Exception as error:
            problem = (str(error) or repr(error)).encode(errors="replace")
        out.write(struct.pack("=qq", -1, len(problem)) + problem)


if __name__ == "__main__":
    main()
