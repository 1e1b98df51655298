"""Entries for the encodings of docs/encodings.md and terms.py."""

import re

from tests.program import ROOT

MANUAL = (ROOT / "docs" / "encodings.md").read_text()
SOURCES = [
    *re.findall(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL),
    (ROOT / "tests" / "python" / "terms.py").read_text(),
]
EXAMPLES = {
    name: {"type": "python", "class": name, "source": source}
    for source in SOURCES
    for name in re.findall(r"^class (\w+)", source, re.MULTILINE)
}
