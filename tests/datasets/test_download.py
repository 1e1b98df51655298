"""Downloads, against a server that behaves as the Hugging Face Hub and proxies do."""

import hashlib
import json

import pytest

from tests.datasets.conftest import cached_data, serving

OLD, NEW = b"the old text. " * 100, b"the NEW text. " * 100


def stored_text(cache):
    (tokens,) = cache.glob("prepared/*/train.tokens")
    return tokens.read_bytes()


def test_a_web_page_is_no_corpus_unless_it_is_asked_for(posweep, posweep_cache, server):
    page = b"<!DOCTYPE html><p>Please log in to the proxy.</p>"
    server.files["/a.txt"] = page
    server.headers["/a.txt"] = {"Content-Type": "Text/HTML; charset=utf-8"}
    url = server.url + "/a.txt"
    for limit in ([], ["--set", "max_tokens=1M"]):
        result = posweep("data", "prepare", url, *limit, check=False)
        assert result.returncode == 2
        assert "a web page" in result.stderr
        assert not cached_data(posweep_cache)
    hashed = {"files": {"url": url, "sha256": hashlib.sha256(page).hexdigest()}}
    posweep("data", "prepare", json.dumps(hashed), json.dumps({"files": url, "format": "text"}))


def test_a_rate_limit_is_waited_out(posweep, server):
    server.files["/a.txt"] = OLD
    limit = {"RateLimit": '"resolvers";r=0;t=2'}
    server.scripts["/a.txt"] = [(429, limit), (503, {"Retry-After": 1})]
    posweep("data", "prepare", server.url + "/a.txt")
    first, second, third = server.times
    assert second - first >= 2
    assert third - second >= 1

    server.scripts["/b.txt"] = [(429, {"Retry-After": 7200})]
    result = posweep("data", "prepare", server.url + "/b.txt", check=False)
    assert result.returncode == 1
    assert "again in 2h" in result.stderr

    server.scripts["/b.txt"] = [(503, {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"})]
    assert (
        "Run this again in" in posweep("data", "prepare", server.url + "/b.txt", check=False).stderr
    )


@pytest.mark.long
def test_an_outage_is_waited_out(posweep, server):
    server.files["/a.txt"] = OLD
    server.scripts["/a.txt"] = [503] * 7
    posweep("data", "prepare", server.url + "/a.txt")


def test_the_token_goes_to_the_hub_alone(posweep, server):
    path = "/datasets/a/b/resolve/main/a.txt"
    server.token = "hf_made_up"
    with serving() as storage:
        storage.files = {"/blob": OLD, "/other.txt": NEW}
        storage.scripts["/blob"] = ["break"]
        server.redirects[path] = {"Location": storage.url + "/blob"}
        entry = json.dumps({"files": ["https://huggingface.co" + path, storage.url + "/other.txt"]})

        def prepare(token):
            hub = {"HF_ENDPOINT": server.url + "/", "HF_TOKEN": token}
            return posweep("data", "prepare", entry, env=hub, check=False)

        assert "set HF_TOKEN" in prepare(None).stderr
        wrong, right = prepare("hf_wrong"), prepare("hf_made_up\n")
        assert "granted access" in wrong.stderr
        assert right.returncode == 0
        assert "hf_" not in wrong.stderr + right.stderr + right.stdout
        assert storage.authorizations == [None] * 3


def test_the_hub_is_resumed_waited_for_and_checked_like_any_host(posweep, posweep_cache, server):
    path = "/datasets/a/b/resolve/main/a.txt"
    server.tagged = True
    server.files["/blob"] = OLD
    server.scripts["/blob"] = [(429, {"RateLimit": '"resolvers";r=0;t=1'}), "break", "no ranges"]

    def prepare(announced):
        digest = hashlib.sha256(announced).hexdigest()
        server.redirects[path] = {"Location": "/blob", "X-Linked-ETag": f'"{digest}"'}
        hub = {"HF_ENDPOINT": server.url}
        return posweep("data", "prepare", "https://huggingface.co" + path, env=hub, check=False)

    damaged = prepare(NEW)
    assert f"its SHA-256 is {hashlib.sha256(OLD).hexdigest()}" in damaged.stderr
    assert "trying again from byte 0 in 1s" in damaged.stderr
    assert [start for asked, start in server.requests if asked == "/blob"] == [0, 0, len(OLD) // 2]
    assert prepare(OLD).returncode == 0
    assert stored_text(posweep_cache) == OLD


@pytest.mark.parametrize(
    ("tagged", "new"),
    [(True, NEW), (True, NEW[:100]), (False, NEW * 2)],
    ids=["tag", "416", "size"],
)
def test_two_versions_of_a_file_are_never_joined(posweep, posweep_cache, server, tagged, new):
    server.tagged = tagged
    server.files["/a.txt"] = OLD
    server.scripts["/a.txt"] = ["break", new]
    posweep("data", "prepare", server.url + "/a.txt")
    assert stored_text(posweep_cache) == new


def test_nor_are_they_by_a_later_command_or_as_they_arrive(posweep, posweep_cache, server):
    server.tagged = True
    server.files = {"/a.txt": OLD, "/b.txt": OLD}
    server.scripts = {"/a.txt": ["break", 404, NEW], "/b.txt": ["break", NEW]}
    assert posweep("data", "prepare", server.url + "/a.txt", check=False).returncode == 1
    posweep("data", "prepare", server.url + "/a.txt")
    result = posweep("data", "prepare", server.url + "/b.txt", "--set=max_tokens=1M", check=False)
    assert "changed on the server" in result.stderr
    assert stored_text(posweep_cache) == NEW
