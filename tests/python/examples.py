"""Entries for the encodings of docs/own-encoding.md, examples/hooks.py and terms.py."""

import re

from tests.program import ROOT

MANUAL = (ROOT / "docs" / "own-encoding.md").read_text()
SOURCES = [
    *re.findall(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL),
    (ROOT / "examples" / "hooks.py").read_text(),
    (ROOT / "tests" / "python" / "terms.py").read_text(),
]
EXAMPLES = {
    name: {"type": "python", "class": name, "source": source}
    for source in SOURCES
    for name in re.findall(r"^class (\w+)", source, re.MULTILINE)
}
