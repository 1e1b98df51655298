"""The documents of a Parquet or Arrow file, read by pyarrow. A null is an empty string."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from posweep.corpus.request import BadFileError, Columns

BATCH_ROWS = 256
CONTINUATION = b"\xff" * 4  # It starts each message of an Arrow stream, since Arrow 0.15.
# A file's schema, and a function that gives its batches with at least the named columns.
Opened = tuple[Any, Callable[[list[str]], Iterator[Any]]]


def open_parquet(source: BinaryIO) -> Opened:
    # pyarrow is imported only where it is used, since that is slow and CSV files do without it.
    import pyarrow.parquet as pq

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

    head = source.read(6)
    source.seek(0)
    if head == b"ARROW1":
        file = ipc.open_file(source)
        return file.schema, lambda _: map(file.get_batch, range(file.num_record_batches))
    stream = ipc.open_stream(source)
    end_marker = (CONTINUATION if head.startswith(CONTINUATION) else b"") + bytes(4)

    def batches(_: list[str]) -> Iterator[Any]:
        end = source.tell()
        for batch in stream:
            end = source.tell()
            yield batch
        # pyarrow takes the end of the file, or a run of zeros, for the end of the stream.
        source.seek(end)
        if source.read(len(end_marker) + 1) != end_marker:
            raise ValueError(
                f"its rows stop at byte {end}, where it should have its end marker and nothing "
                "else; the file is cut short, damaged or joined from several, so copy it again"
            )

    return stream.schema, batches


def string_columns(fields: Any, prefix: str = "") -> Iterator[str]:
    from pyarrow import types

    for field in fields:
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        if types.is_struct(kind):
            yield from string_columns(kind, f"{prefix}{field.name}.")
        elif str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
            yield prefix + field.name


def read(path: Path, form: str, columns: Columns) -> Iterator[tuple[bytes, bytes]]:
    import pyarrow as pa

    text, subset = columns.text, columns.subset

    def values(table: pa.Table, name: str) -> Iterator[bytes]:
        if name not in choices:
            yield from [b""] * len(table)
            return
        while name not in table.column_names:
            table = table.flatten()
        for chunk in table[name].chunks:
            if form == "Arrow":
                chunk.validate(full=True)  # Its offsets come unchecked from the disk.
            for first in range(0, len(chunk), BATCH_ROWS):
                part = chunk.slice(first, BATCH_ROWS).cast(pa.large_binary())
                yield from (value or b"" for value in part.to_pylist())

    with path.open("rb") as source:
        schema, batches = (open_parquet if form == "Parquet" else open_arrow)(source)
        choices = list(string_columns(schema))
        for key, name in [("text_field", text)] + [
            ("subset_field", subset)
        ] * columns.subset_required:
            if name not in choices:
                listed = ", ".join(f"'{choice}'" for choice in choices)
                advice = f"set {key} to one of: {listed}" if choices else "it has none at all"
                raise ValueError(f"there is no column of strings named '{name}'; {advice}")
        for batch in batches([name for name in choices if name in (text, subset)]):
            table = pa.Table.from_batches([batch])
            yield from zip(values(table, text), values(table, subset), strict=True)


def rows(path: Path, form: str, columns: Columns) -> Iterator[tuple[bytes, bytes]]:
    """Yields each row's text and subset. `form` is "Parquet" or "Arrow"."""
    try:
        yield from read(path, form, columns)
    except Exception as error:  # A damaged file makes pyarrow raise errors of many types.
        raise BadFileError(f"cannot read it as {form}: {str(error) or repr(error)}") from error
