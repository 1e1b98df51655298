"""Datasets that are named by hf://, against a local server with the Hub's API."""

import hashlib
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NAME = "hf://datasets/ada/tides"
COMMIT = "c" * 40


def record(text):
    return json.dumps({"text": text}).encode() + b"\n"


def address(path, commit=COMMIT):
    return f"/datasets/ada/tides/resolve/{commit}/{path}"


@pytest.fixture
def publish(server, monkeypatch):
    """publish(files) makes them the newest commit of the dataset."""
    monkeypatch.setenv("HF_ENDPOINT", server.url)

    def publish(files, commit=COMMIT, revision="main", size=None):
        tree = [{"type": "directory", "path": "data", "oid": "0"}]
        for path, content in files.items():
            tree.append({"type": "file", "path": path, "oid": "0", "size": size or len(content)})
            if not path.endswith((".md", ".txt")):
                digest = hashlib.sha256(content).hexdigest()
                tree[-1]["lfs"] = {"oid": digest, "size": len(content), "pointerSize": 130}
            server.files[address(path.replace(" ", "%20"), commit)] = content
        api = "/api/datasets/ada/tides"
        about = {"id": "ada/tides", "sha": commit}
        server.files[f"{api}/revision/{revision}"] = json.dumps(about).encode()
        server.files[f"{api}/tree/{commit}"] = json.dumps(tree).encode()

    return publish


def stored(cache, split):
    (tokens,) = cache.glob(f"prepared/*/{split}.tokens")
    return tokens.read_text()


def test_a_dataset_is_read_as_its_folder_would_be(posweep, posweep_cache, server, publish):
    files = {
        f"data/{name}.jsonl": record(name) for name in ("train 1", "train 0", "test", "validation")
    }
    publish({**files, "README.md": b"a card", ".gitattributes": b"hidden"})
    entry = json.dumps({"files": NAME, "valid_files": NAME + "/**/val*"})
    first = posweep("data", "prepare", entry)
    assert stored(posweep_cache, "train") == "train 0\ntrain 1"
    assert stored(posweep_cache, "valid") == "validation"
    assert "left out of training: 'data/test.jsonl'" in first.stderr
    assert first.stdout.splitlines()[-1].split()[0] == "tides"

    # A later commit must not change a sweep's data, and compute nodes may be offline.
    publish({"data/train.jsonl": record("newer")}, commit="d" * 40)
    server.requests.clear()
    assert posweep("data", "prepare", entry).stdout == first.stdout
    assert server.requests == []


def test_a_revision_of_plain_text_is_read_without_its_card(posweep, posweep_cache, publish):
    publish({"README.md": b"a card", "input.txt": b"the tide comes in twice"}, revision="v1")
    posweep("data", "prepare", NAME + "@v1")
    assert stored(posweep_cache, "train") == "the tide comes in twice"


def test_a_token_limit_stops_the_downloads(posweep, posweep_cache, server, publish):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": ["flood " * 100] * 3000}), parquet)
    files = {f"{number}.parquet": parquet.getvalue() for number in range(2000)}
    # Together they are said to have two terabytes, for which no test machine has room.
    publish({**files, "valid.jsonl": record("ebb " * 100) * 10_000}, size=10**9)
    server.scripts[address("valid.jsonl")] = ["stall"]  # Reading past its half would hang.
    entry = {"files": NAME, "valid_files": NAME + "/valid.jsonl", "max_tokens": 1000}
    result = posweep("data", "prepare", json.dumps(entry), "--threads", 1)
    assert result.stdout.split()[-3:] == ["1000", "1000", "0"]
    fetched = [path for path, _ in server.requests if "/resolve/" in path]
    assert fetched == [address("valid.jsonl"), address("0.parquet")]
    assert not list(posweep_cache.glob("downloads/*/valid.jsonl"))


def test_a_file_must_have_its_listed_hash(posweep, server, publish):
    publish({"a.jsonl": record("as it was published")})
    server.files[address("a.jsonl")] = record("as it was tampered with")
    result = posweep("data", "prepare", NAME, check=False)
    assert result.returncode == 2
    assert "its SHA-256 is" in result.stderr


def test_a_stored_login_opens_a_private_dataset(posweep, server, publish, hub_home):
    publish({"a.jsonl": record("for those who have been let in")})
    server.token = "hf_made_up"
    result = posweep("data", "prepare", NAME, check=False)
    assert result.returncode == 1
    assert "hf auth login" in result.stderr
    assert "Traceback" not in result.stderr
    (hub_home / "token").write_text(server.token)  # `hf auth login` stores it so.
    posweep("data", "prepare", NAME)


def test_a_wrong_name_is_named(posweep, publish):
    publish({"a.jsonl": record("text")})
    for name, message in {"hf://ada/tides": "OWNER/NAME", NAME + "/b*": "has no file at"}.items():
        result = posweep("data", "prepare", name, check=False)
        assert result.returncode == 2
        assert message in result.stderr
