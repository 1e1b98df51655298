"""Fixtures that all Python tests share."""

import os
import random
from pathlib import Path

import pytest

from tests import program


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests too slow for CI")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="runs only with --long"))


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    """Keeps fixtures that outlive one test out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def posweep_cache(_session_cache, tmp_path_factory, monkeypatch):
    """The test's private POSWEEP_CACHE, empty at first and outside its tmp_path."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("POSWEEP_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def posweep():
    """posweep(*args, ranks=None, cwd=None, env=None, check=True): see program.run."""
    return program.run


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora and results."""
    folder = os.environ.get("POSWEEP_TEST_DATA")
    if not folder:
        pytest.skip("POSWEEP_TEST_DATA is not set")
    assert Path(folder).is_dir(), f"POSWEEP_TEST_DATA names no folder: {folder}"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A file of about 200 KB of made-up sentences, always the same. Tests must not change it."""
    rng = random.Random(1)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(300)]
    # Few words may follow each word, so that a model gains from its context.
    followers = {word: rng.sample(words, 4) for word in words}

    def sentence():
        chosen = [rng.choice(words)]
        for _ in range(rng.randint(3, 11)):
            chosen.append(rng.choice(followers[chosen[-1]]))
        return " ".join(chosen).capitalize() + "."

    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("".join(f"{sentence()} {sentence()}\n" for _ in range(2400)))
    return path
