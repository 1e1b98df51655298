"""Corpus files as the libraries that people use write them."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from posweep.corpus import columnar
from posweep.corpus.request import BadFileError, Columns

TEXTS = [
    'She said, "go".\nHe went.',
    "",
    "tab\there; né 日本",
    "=1+1",
    "'=quoted'",
    " padded ",
] * 60
SOURCES = ["a", "b"] * (len(TEXTS) // 2)


def assert_same_corpus(posweep, folder, entries, *options):
    printed = posweep("data", "prepare", *entries, *options, cwd=folder).stdout
    rows = [line.split()[1:] for line in printed.splitlines()[-len(entries) :]]
    assert dict(zip(entries, rows, strict=True)) == dict.fromkeys(entries, rows[0])


def write_stream(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=300)


def test_every_form_of_records_gives_the_same_corpus(posweep, tmp_path):
    records = [{"from": source, "text": text} for source, text in zip(SOURCES, TEXTS, strict=True)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    for name, dialect in {"a.csv": "excel", "a.tsv": "excel-tab", "all.txt": "unix"}.items():
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, ["from", "text"], dialect=dialect)
            writer.writeheader()
            writer.writerows(records)
    texts = pa.array([text or None for text in TEXTS], pa.large_string())
    table = pa.table({"from": pa.array(SOURCES).dictionary_encode(), "text": texts})
    pq.write_table(table, tmp_path / "a.parquet")
    feather.write_feather(table, tmp_path / "a.feather")
    # As DatasetDict.save_to_disk leaves it, after a map().
    for name in ("train/data-00000-of-00001", "train/cache-0f3a", "test/data-00000-of-00001"):
        write_stream(table, tmp_path / "saved" / f"{name}.arrow")
    for name in ("dataset_dict", "train/state", "train/dataset_info", "test/state"):
        (tmp_path / "saved" / f"{name}.json").write_text('{\n  "splits": []\n}')
    entries = ["a.jsonl", "a.csv", "a.tsv", "all.txt", "a.parquet", "a.feather", "saved"]
    settings = [
        "subset_field=from",
        "exclude_subsets=b",
        "records=documents",
        "held_out_copies=keep",
    ]
    assert_same_corpus(posweep, tmp_path, entries, *(f"--set={each}" for each in settings))


def test_an_arrow_stream_is_read_only_if_it_is_whole(tmp_path):
    def read(content):
        (tmp_path / "a.arrow").write_bytes(content)
        return list(columnar.rows(tmp_path / "a.arrow", "Arrow", Columns("text", "", False)))

    table = pa.table({"text": TEXTS[:6]})
    for legacy in (False, True):
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(use_legacy_format=legacy)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=2)
        whole = sink.getvalue().to_pybytes()
        assert [text.decode() for text, _ in read(whole)] == TEXTS[:6]
        damaged = [whole[:size] for size in range(len(whole))] + [whole + whole]
        if not legacy:  # whose end marker is zeros
            damaged += [whole[:size].ljust(len(whole), b"\0") for size in range(len(whole) - 4)]
        for content in damaged:
            with pytest.raises(BadFileError, match="cannot read it as Arrow"):
                read(content)


def test_every_form_of_ids_gives_the_same_corpus(posweep, tmp_path):
    ids = np.random.default_rng(1).integers(120, size=600)
    ids.astype("u2").tofile(tmp_path / "a.bin")
    ids.astype("u2").tofile(tmp_path / "bare.npy")
    ids.tofile(tmp_path / "wide.bin")
    kinds = ["u1", "i1", "u2", ">u2", "i4", ">i8", "u8"]
    for number, kind in enumerate(kinds):
        np.save(tmp_path / f"{number}.npy", ids.astype(kind))
    with (tmp_path / "rows.npy").open("wb") as file:
        np.lib.format.write_array(file, ids.reshape(20, 30), version=(2, 0))
    np.savez_compressed(tmp_path / "one.npz", ids)
    np.savez(tmp_path / "two.npz", mask=np.ones(600, int), ids=ids)
    entries = ["a.bin", "bare.npy", "{files: wide.bin, format: int64}", "rows.npy", "one.npz"]
    entries += ["two.npz/ids.npy", *(f"{number}.npy" for number in range(len(kinds)))]
    assert_same_corpus(posweep, tmp_path, entries, "--set", "vocabulary_size=120")


def test_a_sweeps_datasets_can_be_set(posweep, tmp_path):
    (tmp_path / "a.txt").write_text("0123456789" * 10)
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text("datasets: [{files: absent.txt}]\n")
    chosen = ["--set", "datasets={files: a.txt, max_tokens: 50}", "--set", "train.lr=0.1"]
    assert posweep("data", "prepare", sweep, *chosen).stdout.split()[-3:] == ["45", "5", "0"]
    misspelt = posweep("data", "prepare", sweep, "--set", "dataset=pile", check=False)
    assert "did you mean 'datasets'" in misspelt.stderr
