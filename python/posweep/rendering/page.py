"""Fills in templates/report.html, a page that needs no other file and runs no script."""

import re
from pathlib import Path
from typing import Any

import jinja2


def inline_svg(name: str, svg: str) -> str:
    """Prefixes the drawing's ids with its name, since all drawings share the page's ids."""

    def prefixed(tag: re.Match[str]) -> str:
        return re.sub(r' id="|href="#|url\(#', rf"\g<0>{name}-", tag[0])

    # Only tags are changed. A user's text lies between them, and may look like an attribute.
    return re.sub(r"<[^>]*>", prefixed, svg[svg.index("<svg") :])


def filled_columns(grid: list[list[str]]) -> list[int]:
    """The first column, and the others that have a value below the header."""
    return [
        column
        for column in range(len(grid[0]))
        if column == 0 or any(row[column] not in ("", "-") for row in grid[1:])
    ]


def render(findings: dict[str, Any], drawings: dict[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    inlined = {name: inline_svg(name, svg) for name, svg in drawings.items()}
    template = environment.get_template("report.html")
    return template.render(findings, drawings=inlined, filled_columns=filled_columns)
