"""Streams a Parquet file's rows to parquet.cpp: FILE TEXT_COLUMN SUBSET_COLUMN required|optional.

A row is two int64 lengths, then its text and its subset. A null is empty. The text's length is -1
in the last record, whose subset says what is wrong with the file, if anything.
"""

import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path


def rows(path: str, text: str, subset: str, need: str) -> Iterator[tuple[bytes, bytes]]:
    import pyarrow as pa  # here, so that its absence is reported like any other fault
    import pyarrow.parquet as pq

    def values(table: pa.Table, name: str) -> list[bytes]:
        if name not in choices:
            return [b""] * len(table)
        while name not in table.column_names:
            table = table.flatten()
        return [value or b"" for value in table[name].cast(pa.large_binary()).to_pylist()]

    # Without a buffer, a whole row group is read at once.
    file = pq.ParquetFile(
        Path(path).open("rb"),  # noqa: SIM115
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    choices = [
        column.path
        for column in file.schema
        if column.physical_type == "BYTE_ARRAY" and column.max_repetition_level == 0
    ]
    for key, name in [("text_field", text)] + [("subset_field", subset)] * (need == "required"):
        if name not in choices:
            listed = ", ".join(f"'{choice}'" for choice in choices)
            raise ValueError(
                f"there is no column of strings named '{name}'; set {key} to one of: {listed}"
            )
    columns = [name for name in choices if name in (text, subset)]
    left = file.metadata.num_rows
    for batch in file.iter_batches(256, columns=columns, use_threads=False):
        table = pa.Table.from_batches([batch])
        left -= len(table)
        yield from zip(values(table, text), values(table, subset), strict=True)
    if left != 0:
        raise ValueError("a column has fewer values than the file has rows")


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
