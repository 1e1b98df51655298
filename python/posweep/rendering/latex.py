"""Fills in templates/table.tex with the headline's tables."""

from pathlib import Path
from typing import Any

import jinja2

OMITTED = ("caveats", "remarks", "change")
ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # At the start of a row, these would be read as options of the \\ before them.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "\n": " ",
        "\t": " ",
    }
)


def short_pair_table(table: dict[str, Any], caveats: list[str]) -> dict[str, Any]:
    """A printed page has no room for three of the columns, so the caption names the caveats."""
    grid = [
        [cell for name, cell in zip(table["grid"][0], row, strict=True) if name not in OMITTED]
        for row in table["grid"]
    ]
    caption = table["caption"] + (f". Caveats: {', '.join(caveats)}" if caveats else "")
    return table | {"grid": grid, "caption": caption, "text_columns": 3}


def tables(findings: dict[str, Any]) -> dict[str, str]:
    """The LaTeX of each table that has rows, by the name of its file."""
    template = jinja2.Template(
        (Path(__file__).with_name("templates") / "table.tex").read_text("utf-8"),
        variable_start_string="<<",  # Jinja's own braces would run into those of LaTeX.
        variable_end_string=">>",
        finalize=lambda value: str(value).translate(ESCAPES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    found = findings["tables"]
    chosen = {
        "perplexity": found["perplexity"][0],
        "gaps": found["gaps"],
        "verdicts": short_pair_table(found["pairs"], findings["answer"]["caveat_names"].split()),
        "extrapolation": found["extrapolation"],
    }
    return {
        name: template.render(table, name=name)
        for name, table in chosen.items()
        if len(table["grid"]) > 1
    }
