"""Checks that no two files of a folder define a private function of the same name.

A folder is compiled as one unit. Two such functions would overload each other, and a call in one
file could then silently reach the other file's.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

# clang-format starts a function at the margin, and indents all that is inside a function or class.
FUNCTION = re.compile(r"^(?!using |static_assert)\w[^=;(){}\n]*?(?<![:\w])(\w+)\(", re.MULTILINE)
PRIVATE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)


def main() -> int:
    sources = [Path(name) for name in sys.argv[1:] if not name.startswith("tests/")]
    owners: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for folder in {source.parent for source in sources if source.parent.name != "simd"}:
        for file in folder.glob("*.cpp"):
            for name in FUNCTION.findall("\n".join(PRIVATE.findall(file.read_text()))):
                owners[folder, name].add(file.name)
    shared = {key: files for key, files in owners.items() if len(files) > 1}
    for (folder, name), files in sorted(shared.items()):
        print(f"{folder}: {' and '.join(sorted(files))} each define {name}; rename or share it")
    return 1 if shared else 0


if __name__ == "__main__":
    sys.exit(main())
