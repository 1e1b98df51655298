"""Reads CSV, Parquet and Arrow files for datasets/formats/row_reader.cpp, one after another.

The program sends frames: an int64 size, then that many bytes. A file starts with the frame
"FORMAT, PATH, TEXT COLUMN, SUBSET COLUMN, required|optional", with zero bytes between the fields.

The answer is a series of messages: three int64 (a kind and two sizes), then two strings of those
sizes. The program answers MORE with a frame that holds the next bytes of a CSV file, or with the
size -1 if it has enough rows. It writes only when asked, so the two sides never block each other.
"""

import contextlib
import enum
import io
import os
import signal
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from posweep.corpus import columnar, csv_rows
from posweep.corpus.request import BadFileError, Columns

ROWS_BETWEEN_QUESTIONS = 1024


class Kind(enum.IntEnum):
    ROW = 0  # The strings are the text and the subset.
    MORE = 1
    END = 2
    REJECTED = 3  # The strings are the line's number and the problem.


class Stop(BaseException):
    """The program wants no more. As with GeneratorExit, a reader must not take it for a fault."""


class Pipe(io.RawIOBase):
    """The connection to the program. As a file, it holds the bytes of the current CSV file."""

    def __init__(self) -> None:
        self.output = os.fdopen(sys.stdout.fileno(), "wb", buffering=1 << 16, closefd=False)
        self.unread = io.BytesIO()

    def send(self, kind: Kind, first: bytes = b"", second: bytes = b"") -> None:
        self.output.write(struct.pack("=qqq", kind, len(first), len(second)) + first + second)

    def receive(self) -> bytes:
        self.output.flush()
        head = sys.stdin.buffer.read(8)
        size = int.from_bytes(head, sys.byteorder, signed=True)
        if not head or size < 0:
            raise Stop
        return sys.stdin.buffer.read(size)

    def ask_for_more(self) -> bytes:
        self.send(Kind.MORE)
        return self.receive()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self.unread.readinto(buffer):
            return count
        self.unread = io.BytesIO(self.ask_for_more())
        return self.unread.readinto(buffer)


def rows_of(request: bytes, pipe: Pipe) -> Iterator[tuple[bytes, bytes]]:
    form, path, text, subset, need = request.split(b"\0")
    columns = Columns(text.decode(), subset.decode(), subset_required=need == b"required")
    if form == b"CSV":
        yield from csv_rows.rows(io.BufferedReader(pipe), columns)
        return
    for number, row in enumerate(columnar.rows(Path(os.fsdecode(path)), form.decode(), columns), 1):
        yield row
        # Python reads these files itself, and asks only so that a token limit can stop it.
        if number % ROWS_BETWEEN_QUESTIONS == 0:
            pipe.ask_for_more()


def answer(request: bytes, pipe: Pipe) -> None:
    try:
        with contextlib.suppress(Stop):
            for text, subset in rows_of(request, pipe):
                pipe.send(Kind.ROW, text, subset)
        pipe.send(Kind.END)
    except BadFileError as error:
        pipe.send(Kind.REJECTED, b"%d" % error.line, str(error).encode(errors="replace"))


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # If the program is killed, end in silence.
    with contextlib.suppress(Stop, ConnectionResetError):
        while True:
            pipe = Pipe()  # Each file has its own, so that no unread bytes carry over.
            answer(pipe.receive(), pipe)
            pipe.output.flush()


if __name__ == "__main__":
    main()
