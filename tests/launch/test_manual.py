"""The tutorial and the reference of commands, against the program."""

import os
import re
import shutil
import subprocess

import pytest

from tests import program
from tests.launch.sweeps import Results

DOCS = program.ROOT / "docs"


@pytest.mark.parametrize("steps", [3, pytest.param(600, marks=pytest.mark.long)])
def test_the_tutorials_commands_run(corpus, tmp_path, steps):
    page = (DOCS / "tutorial.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (sweep,) = [text for language, text in blocks if language == "yaml"]
    (tmp_path / "first.yaml").write_text(sweep.replace("steps: 600", f"steps: {steps}"))
    shutil.copy(corpus, tmp_path / "mine.txt")
    script = "".join(text for language, text in blocks if language == "sh")
    variables = {
        "PATH": f"{program.BIN}:{os.environ['PATH']}",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=program.environment(variables),
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    assert Results(tmp_path / "results/first").column("status") == ["done"] * 24
    assert re.search("^The winner .* size small.* larger", done.stdout, re.MULTILINE)


def test_every_command_has_a_row_with_its_options(posweep):
    page = (DOCS / "commands.md").read_text()

    def check(*words):
        text = posweep(*words, "--help").stdout
        if "Commands:" in text:
            for name in re.findall(r"^  (\w+)", text, re.MULTILINE):
                check(*words, name)
            return
        row = re.search(rf"^\| `{' '.join(words)}\b.*", page, re.MULTILINE)[0]
        if "Those of `eval`" in row:
            row += re.search(r"^\| `eval .*", page, re.MULTILINE)[0].replace("`--stride`", "")
        if "--only" in text and "--set" in text:
            row += " `--out` `--set` `--only` `--retune`"
        options = re.findall(r"^ +(--[\w-]+)", text, re.MULTILINE)
        assert set(re.findall("`(--[\\w-]+)`", row)) == set(options), words

    check()


def test_the_page_of_keys_is_what_the_program_prints(posweep):
    assert (DOCS / "keys.md").read_text() == posweep("keys").stdout


def test_the_page_on_your_own_encoding_runs(corpus, tmp_path):
    page = (DOCS / "own-encoding.md").read_text()
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    (tmp_path / "mine.py").write_text(blocks["python"])
    (tmp_path / "mine.yaml").write_text(blocks["yaml"])
    smaller = [f"datasets=[{{files: {corpus}}}]", "train.steps=2", "train.batch_tokens=128"]
    smaller += ["sizes=[{layers: 1, width: 16}]", "seeds=1", "eval.max_tokens=1024"]
    program.run("run", "mine.yaml", *[f"--set={one}" for one in smaller], cwd=tmp_path)
    tuned = Results(tmp_path / "results/mine").column("tuned_options")
    assert {"reach=8", "reach=32", "reach=128"} <= set(tuned)


def test_every_link_leads_somewhere():
    for page in [*program.ROOT.glob("*.md"), *program.ROOT.glob("*/README.md"), *DOCS.glob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, path, anchor)
