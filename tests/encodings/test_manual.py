"""docs/encodings.md against the program."""

import csv
import re

import yaml

from tests import program

MANUAL = (program.ROOT / "docs" / "encodings.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


def test_the_table_has_every_type_option_and_default(posweep):
    listed = {
        name: re.findall(r"^    (\w+(?:: \S+)?)", options, re.MULTILINE)
        for name, options in re.findall(r"(\S+): .*\n((?:    .*\n)*)", posweep("encodings").stdout)
    }
    table = MANUAL.split("## The types")[1].split("###")[0]
    rows = re.findall(r"^\| `(\S+)` \|.* \|(.*)\|$", table, re.MULTILINE)
    assert {name: re.findall("`(.*?)`", options) for name, options in rows} == listed


def test_its_entries_train(tmp_path, corpus):
    sweep = {
        "datasets": [{"name": "text", "files": [str(corpus)], "tokenizer": "byte"}],
        "seq_lens": [16],
        "sizes": [{"name": "small", "layers": 4, "width": 16, "heads": 2}],
        "encodings": [*yaml.safe_load(blocks("yaml")[0])["encodings"], "none"],
        "seeds": [1],
        "train": {"steps": 5, "batch_tokens": 64, "lr": 1e-3},
        "eval": {"every": 5, "max_tokens": 256},
    }
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    program.run("run", "sweep.yaml", "--out", "out", cwd=tmp_path)
    rows = list(csv.DictReader((tmp_path / "out" / "results.csv").read_text().splitlines()))
    assert {row["status"] for row in rows} == {"done"}
    assert len({row["loss"] for row in rows}) == len(sweep["encodings"])
