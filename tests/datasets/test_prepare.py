"""`posweep data prepare`: downloads, interruptions, full disks and memory."""

import hashlib
import json
import os
import re
import resource
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from tests.datasets.conftest import cached_data
from tests.program import ROOT, command, environment


def counts(result):
    """The last row of the printed table: fingerprint, vocabulary, train, valid, test."""
    fingerprint, *numbers = result.stdout.split()[-5:]
    return [fingerprint, *map(int, numbers)]


def start(*args, **options):
    line = command("data", "prepare", *args)
    pipe = subprocess.PIPE
    return subprocess.Popen(line, env=environment(), stdout=pipe, stderr=pipe, text=True, **options)


def finish(process):
    stdout, stderr = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def pile_records(corpus, subsets=("Github", "ArXiv")):
    lines = corpus.read_text().splitlines()
    return "".join(
        json.dumps({"text": line, "meta": {"pile_set_name": subsets[number % len(subsets)]}}) + "\n"
        for number, line in enumerate(lines)
    ).encode()


def test_a_download_survives_redirects_errors_and_breaks(posweep, server, corpus):
    text = corpus.read_bytes()
    server.redirects["/a.txt"] = {"Location": "/moved"}
    server.files["/moved"] = text
    server.scripts["/moved"] = [503, "break", "break", "no ranges"]
    remote = {"files": {"url": server.url + "/a.txt", "sha256": hashlib.sha256(text).hexdigest()}}
    result = posweep("data", "prepare", corpus, json.dumps(remote))
    local_row, remote_row = result.stdout.splitlines()[-2:]
    assert remote_row.split()[1:] == local_row.split()[1:]
    half = len(text) // 2
    starts = [first for path, first in server.requests if path == "/moved"]
    assert starts == [0, 0, half, (half + len(text)) // 2]


@pytest.mark.parametrize(
    ("dataset", "code", "message"),
    [
        ("tinyshakespeare", 2, "should be 86c4e6aa"),
        ("URL/announced.txt", 2, "should be 0000"),
        ("{files: URL/announced.txt, max_tokens: 1M}", 2, "should be 0000"),
        ("URL/absent.txt", 1, "404"),
    ],
)
def test_a_bad_download_leaves_nothing(posweep, posweep_cache, server, dataset, code, message):
    server.files["/tinyshakespeare/input.txt"] = b"Not by Shakespeare. " * 10
    server.redirects["/announced.txt"] = {
        "Location": "/tinyshakespeare/input.txt",
        "X-Linked-ETag": f'"{"0" * 64}"',
    }
    result = posweep("data", "prepare", dataset.replace("URL", server.url), check=False)
    assert result.returncode == code
    assert message in result.stderr
    assert server.url in result.stderr
    assert all(".partial" in folder.name for folder in cached_data(posweep_cache))


def test_published_files_pass_their_recorded_hashes(posweep, server, real_data):
    for path, source in {
        "/tinyshakespeare/input.txt": "tinyshakespeare/input.txt",
        "/gpt2/tokenizer.json": "tokenizers/gpt2/tokenizer.json",
    }.items():
        server.files[path] = (real_data / source).read_bytes()
    result = posweep("data", "prepare", "tinyshakespeare", "--tokenizer", "gpt2")
    assert counts(result)[1:] == [50_257, 304_222, 33_803, 0]


def test_a_killed_download_continues(posweep, posweep_cache, server, corpus, tmp_path):
    records = pile_records(corpus)
    server.files.update({"/0.jsonl": records, "/1.jsonl": records})
    server.scripts["/1.jsonl"] = ["stall"]
    files = [server.url + path for path in server.files]
    entry = json.dumps({"files": files, "keep_downloads": False, "held_out_copies": "keep"})
    process = start(entry)
    half = len(records) // 2

    def stalled():
        return [f.stat().st_size for f in posweep_cache.glob("downloads/*/1.jsonl")] == [half]

    wait_for(stalled, process)
    process.kill()
    finish(process)
    assert posweep("data", "list").stdout.count("unfinished") == 2

    server.requests.clear()
    resumed = posweep("data", "prepare", entry)
    assert server.requests == [("/1.jsonl", half - 1)]
    assert not list(posweep_cache.glob("downloads/*"))
    unbroken = posweep("data", "prepare", entry, env={"POSWEEP_CACHE": tmp_path})
    assert counts(resumed) == counts(unbroken)
    assert sum(counts(resumed)[2:]) == 2 * corpus.stat().st_size - 1


def test_the_pile_stops_at_its_token_limit(posweep, posweep_cache, server, corpus):
    for name in ("train/00", "train/01", "val", "test"):
        path = f"/pile/{name}.jsonl.zst"
        server.files[path] = pile_records(corpus) * 100
        server.scripts[path] = ["stall"]  # reading past half of a file would hang
    entry = "{name: pile, shards: all, tokenizer: byte, max_tokens: 100k, exclude_subsets: ArXiv}"
    result = posweep("data", "prepare", entry, "--threads", 2)
    assert counts(result)[1:] == [256, 100_000, 100_000, 100_000]
    assert len(server.requests) == 3
    (folder,) = cached_data(posweep_cache)
    assert json.loads((folder / "manifest.json").read_text())["subsets"] == ["Github"]
    kept = "".join(corpus.read_text().splitlines(keepends=True)[::2]) * 2
    assert (folder / "train.tokens").read_text() == kept[:100_000]


def test_jobs_that_start_together_prepare_once(server, corpus, tmp_path):
    server.files["/a.txt"] = corpus.read_bytes()
    server.scripts["/a.txt"] = [503, 503]  # keeps the first job busy for a while
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text(
        f"datasets:\n  - files: {server.url}/a.txt\n    train: {{steps: 1, lr: 1e-3}}\n"
    )
    results = [finish(process) for process in [start(sweep) for _ in range(3)]]
    assert [result.returncode for result in results] == [0, 0, 0]
    assert len({result.stdout for result in results}) == 1
    assert sum("preparing" in result.stderr for result in results) == 1
    assert len(server.requests) == 3


def limit_files_to(size):
    """Options under which a write past `size` fails, as on a full disk. Python ignores SIGXFSZ."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "restore_signals": False,
    }


def test_a_failed_write_is_named_and_continued(posweep, posweep_cache, corpus, tmp_path):
    text = corpus.read_text()
    source = tmp_path / "large.jsonl"
    with source.open("w") as file:
        for number in range(80_000_000 // len(text)):
            # The held-out tail repeats the first documents.
            print(json.dumps({"text": f"{number % 380} {text}", "from": number % 3}), file=file)
    entry = json.dumps({"name": "large", "files": str(source), "subset_field": "from"})
    failed = finish(start(entry, **limit_files_to(75_000_000)))
    assert failed.returncode == 1
    assert "train.tokens: File too large" in failed.stderr
    assert "unfinished" in posweep("data", "list").stdout

    resumed = posweep("data", "prepare", entry)
    assert "continuing after" in resumed.stderr
    assert "as copies of held-out text" in resumed.stderr
    posweep("data", "prepare", entry, env={"POSWEEP_CACHE": tmp_path / "unbroken"})
    manifests = [
        next(cache.glob("prepared/*/manifest.json")).read_text()
        for cache in (posweep_cache, tmp_path / "unbroken")
    ]
    assert manifests[0] == manifests[1]


def test_too_little_space_stops_before_any_reading(posweep, posweep_cache, tmp_path):
    source = tmp_path / "sparse.txt.zst"
    source.touch()
    os.truncate(source, shutil.disk_usage(posweep_cache).free)
    result = posweep("data", "prepare", source, check=False)
    source.unlink()
    assert result.returncode == 1
    assert "set POSWEEP_CACHE to a larger disk" in result.stderr
    assert not cached_data(posweep_cache)


def test_wikitext_is_the_same_from_parquet_and_zip(posweep, server, tmp_path):
    lines = " \n = Tides = \n \n The tide comes in twice a day . \n \n"
    rows = (ROOT / "tests/fixtures/parquet/wikitext.parquet").read_bytes()
    base = "/wikitext/wikitext-103-v1/"
    for name in ("train-00000-of-00002", "train-00001-of-00002"):
        server.files[f"{base}{name}.parquet"] = rows
    for name in ("validation", "test"):
        server.files[f"{base}{name}-00000-of-00001.parquet"] = rows
    with zipfile.ZipFile(tmp_path / "wikitext-103-v1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("wikitext-103/naïve.txt", "not part of it")
        for split, copies in (("test", 1), ("valid", 1), ("train", 2)):
            archive.writestr(f"wikitext-103/wiki.{split}.tokens", lines * copies)
    entry = "{name: wikitext-103-word, tokenizer: byte, verify: false"
    result = posweep("data", "prepare", entry + "}", entry + ", folder: .}", cwd=tmp_path)
    downloaded, unzipped = result.stdout.splitlines()[-2:]
    assert downloaded == unzipped
    assert counts(result)[2:] == [2 * len(lines), len(lines), len(lines)]


def peak_mib(*args):
    """From /proc, since a child's ru_maxrss starts at its parent's."""
    process = start(*args)
    status = Path(f"/proc/{process.pid}/status")
    peak = 0
    while found := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
        peak = int(found[1])
        time.sleep(0.005)
    assert finish(process).returncode == 0
    return peak / 1024


@pytest.mark.long
def test_memory_does_not_grow_with_the_input(real_data, tmp_path):
    sample = (real_data / "pile/pile_test_sample.jsonl.zst").read_bytes()
    peaks = []
    for copies in (1, 10):
        source = tmp_path / f"{copies}.jsonl.zst"
        source.write_bytes(sample * copies)
        # With ten, the held-out tail has nine copies to drop.
        peaks.append(peak_mib(source, "--tokenizer", real_data / "tokenizers/gpt2", "--threads", 2))
    print("peak MiB:", peaks)
    assert peaks[1] < 500
    assert peaks[1] < 1.1 * peaks[0]
