"""Adds to a folder that holds findings.json and figures/NAME.csv. usage: rendering FOLDER

The program gives a temporary folder, and moves the files from there once all are whole.
"""

import json
import shutil
import sys
from pathlib import Path

from posweep.rendering import draw, latex, page


def main(folder: Path) -> None:
    findings = json.loads((folder / "findings.json").read_bytes())
    figures = folder / "figures"
    # Each figure is drawn from the files that stay beside it, just as a user would draw it again.
    shutil.copyfile(draw.__file__, figures / "draw.py")
    drawings = {}
    for name, figure in findings["figures"].items():
        path = figures / f"{name}.json"
        path.write_text(json.dumps(figure, indent=2, ensure_ascii=False) + "\n", "utf-8")
        draw.draw_files(path)
        drawings[name] = path.with_suffix(".svg").read_text("utf-8")
    for name, text in latex.tables(findings).items():
        (figures / f"{name}.tex").write_text(text, "utf-8")
    (folder / "report.html").write_text(page.render(findings, drawings), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
