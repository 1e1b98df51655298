"""Draws NAME.svg and NAME.pdf from NAME.json and NAME.csv: python draw.py NAME.json...

The JSON file has the axes and series of each panel, and the CSV file their points, in that order.
posweep writes this script anew with every report, so change a copy.
"""

import csv
import itertools
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

Json = dict[str, Any]
Row = list[float]  # x, y, low, high

# Okabe and Ito's colours, without the yellow that is faint on white. Seven colours and five dashes
# repeat together only after 35 series.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = [(), (6, 3), (1.2, 2.4), (7, 2.4, 1.2, 2.4), (12, 3.5)]
SYMBOLS = "os^Dv<>PX*"

# Lengths are in pixels. Margins follow from the labels' lengths, since measuring text is slow.
PER_INCH, WIDTH, CHARACTER, LINE, LEGEND_SAMPLE = 96, 760, 7.5, 19, 60
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # a name with dollar signs is no formula
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "posweep",  # the same file from the same data
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def set_axis(axis: Axis, given: Json) -> None:
    axis.set_ticks([at for at, _ in given["ticks"]], [label for _, label in given["ticks"]])
    axis.set_ticks([], minor=True)


def draw_series(axes: Axes, series: Json, rows: list[Row]) -> Artist:
    x, y, low, high = zip(*rows, strict=True)
    style = series["style"] or 0
    colour = "#888888" if series["style"] is None else COLOURS[style % len(COLOURS)]
    curve = series["mark"] == "curve"
    if low != high and curve:
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    elif low != high:
        axes.vlines(x, low, high, color=colour, linewidth=0.9)
    return axes.plot(
        x,
        y,
        color=colour,
        linestyle="none" if series["mark"] == "points" else (0, DASHES[style % len(DASHES)]),
        marker="" if curve else SYMBOLS[style % len(SYMBOLS)],
    )[0]


def draw_panel(axes: Axes, panel: Json, layout: Json, rows: Iterator[Row]) -> dict[str, Artist]:
    """Returns a sample for the legend, by name."""
    samples: dict[str, Artist] = {}
    axes.set_xscale("log" if panel["x"]["logarithmic"] else "linear")
    axes.set_yscale("log" if panel["y"]["logarithmic"] else "linear")
    set_axis(axes.xaxis, panel["x"])
    set_axis(axes.yaxis, panel["y"])
    axes.set(xlim=panel["x"]["range"], ylim=panel["y"]["range"], xlabel=panel["x"]["label"])
    axes.set_title(panel["title"], y=1)
    if panel["tiles"]:
        axes.set_frame_on(False)
        axes.tick_params(length=0)
    else:
        axes.grid(axis="y", color="#e4e4e4", linewidth=0.5)
    if layout["margin"] > 0:
        axes.axhspan(-layout["margin"], layout["margin"], color="#ececec", linewidth=0, zorder=0)
    for tile in panel["tiles"]:
        x, y, *_ = next(rows)
        square = Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=tile["colour"], edgecolor="white")
        samples[tile["name"]] = axes.add_artist(square)
        axes.text(x, y, tile["text"], ha="center", va="center")
    for x, y, text in panel.get("labels", []):
        axes.annotate(text, (x, y), (0, 5), textcoords="offset points", ha="center")
    for series in panel["series"]:
        points = list(itertools.islice(rows, series["rows"]))
        line = draw_series(axes, series, points)
        x, y, *_ = points[-1]
        if not layout["names_at_ends"]:
            samples[series["name"]] = line
        elif x == panel["x"]["ticks"][-1][0]:
            axes.annotate(series["name"], (x, y), (8, 0), textcoords="offset points", va="center")
    return samples


def widest(labels: list[str]) -> float:
    return CHARACTER * max(map(len, labels), default=0)


def draw_figure(layout: Json, rows: Iterator[Row]) -> Figure:
    panels, first = layout["panels"], layout["panels"][0]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    names = [part["name"] for panel in panels for part in panel["series"] + panel["tiles"]]
    x_labels = [label for _, label in first["x"]["ticks"]]
    left = max(70, widest([label for panel in panels for _, label in panel["y"]["ticks"]]) + 30)
    right = 14 + (widest(names) if layout["names_at_ends"] else 0)
    width = max(WIDTH / columns - left - right, 40)
    upright = (widest(x_labels) + 6) * len(x_labels) > width
    above = 30 if first["title"] else 12
    below = (widest(x_labels) if upright else LINE) + (36 if first["x"]["label"] else 18)
    height = layout["panel_height"] or (200 if len(panels) > 1 else 320)
    entries = 0 if layout["names_at_ends"] else len(set(names))
    legend_columns = max(1, min(entries, int(WIDTH / (LEGEND_SAMPLE + widest(names)))))
    row_height = above + height + below
    total = math.ceil(len(panels) / columns) * row_height
    total += math.ceil(entries / legend_columns) * LINE + 10

    figure = Figure(figsize=(WIDTH / PER_INCH, total / PER_INCH))
    samples: dict[str, Artist] = {}
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        bottom = total - row * row_height - above - height
        axes = figure.add_axes(
            (column / columns + left / WIDTH, bottom / total, width / WIDTH, height / total)
        )
        samples |= draw_panel(axes, panel, layout, rows)
        axes.set_ylabel(panel["y"]["label"] if column == 0 else "")
        for label in axes.get_xticklabels() if upright else []:
            label.set(rotation=90, rotation_mode="anchor", ha="right", va="center")
    if samples:
        # Older versions of matplotlib leave out a label that starts with an underscore.
        labels = ["\u2060" * name.startswith("_") + name for name in samples]
        figure.legend(
            list(samples.values()),
            labels,
            loc="lower center",
            ncols=legend_columns,
            handlelength=3,
            columnspacing=1,
            borderaxespad=0,
            frameon=False,
        )
    return figure


def main() -> None:
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(STYLE)
    for path in map(Path, sys.argv[1:]):
        with path.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
            rows = [[float(cell) for cell in row[:4]] for row in list(csv.reader(file))[1:]]
        figure = draw_figure(json.loads(path.with_suffix(".json").read_bytes()), iter(rows))
        undated = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(path.with_suffix(".svg"), metadata=undated)
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})


if __name__ == "__main__":
    main()
