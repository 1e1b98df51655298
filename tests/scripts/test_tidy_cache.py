"""What .ci/tidy.py checks again, with a stand-in for clang-tidy that fails on the word `bad`."""

import json
import re
import shlex
import sys

from tests.program import ROOT

FILES = {
    ".clang-tidy": "Checks: '*'",
    "support/config.h": "",
    "support/middle.h": '#include "support/config.h"',
    "a.cpp": '#include "support/middle.h"',
    "b.cpp": "",
}


def tidy(sandbox, folder, changes=None, flags="", code=0):
    """Writes a checkout, lints it, and returns the files that clang-tidy was run on."""
    root = sandbox.folder / folder
    commands = [
        {"file": str(root / name), "command": f"c++ -I{shlex.quote(str(root))} {flags}"}
        for name in ["a.cpp", "b.cpp"]
    ]
    files = FILES | {"build/compile_commands.json": json.dumps(commands)} | (changes or {})
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    stand_in = sandbox.tool(
        "linters/bin/tidy", 'until [[ $1 == *.cpp ]]; do shift; done; [[ $(<"$1") != bad ]]'
    )
    options = ["--clang-tidy", stand_in, "--cache", sandbox.folder / "cache", "a.cpp", "b.cpp"]
    script = [sys.executable, ROOT / ".ci" / "tidy.py"]
    done = sandbox.run("env", "--chdir", root, *script, *options, code=code)
    return re.findall(r"clang-tidy: (\S+) \(", done.stdout)


def test_a_pass_holds_in_any_checkout_until_an_input_changes(sandbox):
    assert tidy(sandbox, "first") == ["a.cpp", "b.cpp"]
    assert tidy(sandbox, "the second") == []
    assert tidy(sandbox, "first", {"support/config.h": "int x;"}) == ["a.cpp"]
    assert tidy(sandbox, "first", {".clang-tidy": ""}) == ["a.cpp", "b.cpp"]
    assert tidy(sandbox, "first", flags="-DX") == ["a.cpp", "b.cpp"]


def test_a_failure_is_not_remembered(sandbox):
    assert tidy(sandbox, "first", {"b.cpp": "bad"}, code=1) == ["a.cpp", "b.cpp"]
    assert tidy(sandbox, "first", {"b.cpp": "bad"}, code=1) == ["b.cpp"]
