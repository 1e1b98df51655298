"""Files of rows, which Python reads: their tokens are pinned, and Python starts only once."""

import gzip
import json
import random
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PIECES = [b"tide", b"text", b" ", b" ", b'"', b",", b";", b"\t", b"|", b"\n", b"\r\n", b"\r"]
PIECES += ["é日".encode(), b"\xff", b"\0", b"\xef\xbb\xbf", b"\\", b"#", b"NA"]


def random_table(rng):
    """A well-formed file, with some of the habits of spreadsheets and of people."""
    separator = rng.choice([b",", b";", b"\t", b"|"])
    line_end = rng.choice([b"\n", b"\r\n", b"\r"])
    pad = rng.choice([b"", b"", b" "])
    quotes = separator != b"\t" or rng.random() < 0.5
    names = [rng.choice([b"text", b"Text"]), b"id", b"from"][: rng.randint(1, 3)]
    rng.shuffle(names)

    def cell():
        text = b"word" + b"".join(rng.choices(PIECES, k=rng.randint(0, 6)))
        text = rng.choice([text, text, b" " + text, b""])
        bare = text.translate(None, b"\r\n" + separator)
        if not quotes and len(names) > 1:
            return bare
        if bare == text and b'"' not in text and rng.random() < 0.7:
            return text
        return b'"' + text.replace(b'"', b'""') + b'"' + rng.choice([b"", b"", b" "])

    lines = rng.choice([[], [], [b""], [b"My corpus", b""]]) if len(names) > 1 else []
    lines.append((separator + pad).join(names))
    for _ in range(rng.randint(1, 8)):
        spare = separator * rng.choice([0, 0, 2]) if len(names) > 1 else b""
        row = (separator + pad).join(cell() for _ in names) + spare
        lines.append(rng.choice([row, row, row, b"", (separator + pad).join(names)]))
    return rng.choice([b"", b"\xef\xbb\xbf"]) + line_end.join(lines) + rng.choice([b"", line_end])


def test_csv_files_keep_their_tokens(posweep, posweep_cache, tmp_path):
    rng = random.Random(1)
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        for number in range(200):
            (tmp_path / f"{number}.csv").write_bytes(random_table(rng))
            (tmp_path / f"{number}.tsv.gz").write_bytes(gzip.compress(random_table(rng)))
            archive.writestr(f"{number}.csv", random_table(rng))
    (tmp_path / "long.csv").write_text('id,text\n1,"' + 'a ""long"" cell\n' * 200_000 + '"\n2,b')
    result = posweep(
        "data", "prepare", tmp_path, "--set=valid_tokens=2", "--set=held_out_copies=keep"
    )
    # These are the figures of an independent reader in C++, which stored corpora were made with.
    # The ids of runs hold the fingerprint. A resumed preparation skips by the count of documents.
    assert result.stdout.split()[-5:] == ["bc690fadc74a", "256", "2812794", "2", "0"]
    (manifest,) = posweep_cache.glob("prepared/*/manifest.json")
    notes = json.loads(manifest.read_text())["notes"]
    counts = [notes[key] for key in ("documents", "empty_documents", "replaced_sequences")]
    assert counts == [1292, 246, 196]


@pytest.fixture
def python_starts(tmp_path_factory, monkeypatch):
    """A file with a line for each Python that the program starts."""
    folder = tmp_path_factory.mktemp("python")
    (folder / "starts").touch()
    python = folder / "python"
    python.write_text(f'#!/bin/sh\necho >>"{folder}/starts"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("POSWEEP_PYTHON", str(python))
    return folder / "starts"


def test_one_python_reads_all_files_of_a_corpus(posweep, posweep_cache, tmp_path, python_starts):
    (tmp_path / "a.csv").write_text("text\nfirst\n")
    pq.write_table(pa.table({"text": ["second"]}), tmp_path / "b.parquet")
    (tmp_path / "c.tsv").write_text("n\ttext\n1\tthird\n")
    # The limit stops each of these long before its end, and the next file must start cleanly.
    (tmp_path / "valid.csv").write_text("text\n" + f"{'v' * 99}\n" * 50_000 + '"never closed')
    pq.write_table(pa.table({"text": ["t" * 99] * 50_000}), tmp_path / "test.parquet")
    entry = "{files: ., valid_files: valid.csv, test_files: test.parquet, valid_tokens: 9}"
    env = {"PYTHONPROFILEIMPORTTIME": 1}
    result = posweep("data", "prepare", entry, "--threads", 1, cwd=tmp_path, env=env)
    tokens = {file.stem: file.read_text() for file in posweep_cache.glob("prepared/*/*.tokens")}
    assert tokens == {"train": "first\nsecond\nthird", "valid": "v" * 9, "test": "t" * 9}
    assert python_starts.read_text() == "\n"
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert imported & {"pyarrow", "pandas", "torch"} == {"pyarrow"}


def test_text_and_json_lines_need_no_python(posweep, server, tmp_path, python_starts):
    (tmp_path / "a.txt").write_text('"a,text,b" he said and left.\n')
    server.files["/b.jsonl"] = b'{"text": "a record"}\n'
    entry = json.dumps({"files": ["a.txt", server.url + "/b.jsonl"], "valid_tokens": 8})
    assert posweep("data", "prepare", entry, cwd=tmp_path).stdout.split()[-3:] == ["29", "8", "0"]
    assert python_starts.read_text() == ""


def test_a_python_that_ends_early_gives_no_corpus(posweep, posweep_cache, tmp_path):
    (tmp_path / "a.csv").write_text("text\nenough text for a window\n")
    env = {"POSWEEP_PYTHON": "true"}
    result = posweep("data", "prepare", tmp_path / "a.csv", env=env, check=False)
    assert result.returncode == 1
    assert "Python ended before it had read all of" in result.stderr
    assert not list(posweep_cache.glob("prepared/*/manifest.json"))
