"""Draws NAME.svg and NAME.pdf from NAME.json and NAME.csv: python draw.py NAME.json...

The JSON file describes the axes and the series. The CSV file has the points of each series in turn.
posweep writes this script anew with every report, so change a copy. It needs only matplotlib.
"""

import csv
import itertools
import json
import math
import sys
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import ticker, transforms
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle

Json = dict[str, Any]
Legend = dict[str, Artist]

# These are Okabe and Ito's colours, without the yellow that is faint on white. Seven colours and
# five dashes repeat together only after 35 series.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = [(), (6, 3), (1.2, 2.4), (7, 2.4, 1.2, 2.4), (12, 3.5)]
SYMBOLS = "os^Dv<>PX*"
VERDICT_COLOURS = {
    "holds": "#8FC4E8",
    "reverses": "#F08C4B",
    "fades": "#F5E77A",
    "emerges": "#7FD1B9",
    "tie": "#DDB5CF",
    "undecided": "#EEEEEE",
}
WIDTH, CHARACTER, LINE = 7.9, 0.075, 0.2  # Lengths are in inches.
NARROW_WIDTH = 5.2  # The first figure must be legible on a phone.
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.columnspacing": 1,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # A name with dollar signs is no formula.
    "svg.fonttype": "none",  # Text can then be searched and copied.
    "svg.hashsalt": "posweep",  # The same data then gives the same file.
    "pdf.fonttype": 42,  # Publishers reject the default, Type 3.
}


def shortened(name: str, limit: int = 28) -> str:
    """Cuts in the middle, since long names often differ only at the end."""
    name = name.replace("\n", " ").replace("\t", " ")
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[-((limit - 1) // 2) :]}"


def number_label(value: float, largest: float, exponents: bool) -> str:
    """Gives 0.25, 20k, 1.5B or 2e12. The largest value of the axis decides the form."""
    if exponents or largest >= 1e12:
        return f"{value:.4g}".replace("e+0", "e").replace("e+", "e")
    for unit, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if largest >= 1e4 and abs(value) >= unit:
            return f"{value / unit:g}{suffix}"
    return f"{value + 0.0:g}"  # Adding zero takes the sign off -0.


def set_ticks(axis: Axis, given: Json, bins: int) -> list[str]:
    """Ticks the names that the axis gives, or else round numbers. Returns the labels."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high) - math.log10(low) if given["log"] else 0
    locator: ticker.Locator = ticker.MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=3)
    if decades >= 1:
        locator = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=9)
    ticks = {at: shortened(name) for at, name in given["names"]} or {
        at: number_label(at, high, given["exponents"])
        for at in locator.tick_values(low, high)
        if low <= at <= high
    }
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_ticks([], minor=True)
    return list(ticks.values())


def draw_series(axes: Axes, series: Json, shift: float) -> Artist:
    """Draws it `shift` inches to the right of its x values, and returns the line for the legend."""
    x, y, low, high = zip(*series["points"], strict=True)
    style = series["style"] or 0
    colour = "#888888" if series["style"] is None else COLOURS[style % len(COLOURS)]
    dashes = "none" if series["mark"] == "points" else (0, DASHES[style % len(DASHES)])
    symbol = "" if series["mark"] == "curve" else SYMBOLS[style % len(SYMBOLS)]
    drawn: list[Artist] = [*axes.plot(x, y, color=colour, linestyle=dashes, marker=symbol)]
    if low != high and series["mark"] == "curve":
        drawn.append(axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0))
    elif low != high:
        drawn.append(axes.vlines(x, low, high, color=colour, linewidth=0.9, zorder=1.9))
    sideways = transforms.ScaledTranslation(shift, 0, axes.figure.dpi_scale_trans)
    for artist in drawn:
        artist.set_transform(axes.transData + sideways)
    return drawn[0]


def draw_lines(axes: Axes, layout: Json, panel: list[Json]) -> Legend:
    axes.grid(axis="y", color="#e4e4e4", linewidth=0.5)
    levels = [at for at, _ in layout["x"]["names"]]
    # A level keeps its tick even if none of its runs has finished.
    axes.update_datalim([(x, 1) for x in levels + layout["x"]["includes"]], updatey=False)
    axes.update_datalim([(1, y) for y in layout["y"]["includes"]], updatex=False)
    if len(levels) > 1:
        axes.set_xmargin((0.08 if layout["kind"] == "ranks" else 0.3) / (len(levels) - 1))
    step = 0.0
    if layout["kind"] == "gaps":
        axes.axhspan(-layout["margin"], layout["margin"], color="#ececec", linewidth=0, zorder=0)
        # The series stand side by side, so that their bars do not hide each other.
        step = min(0.03, 0.25 / len(panel)) * WIDTH / len(levels)
    legend = {
        series["name"]: draw_series(axes, series, step * (index - (len(panel) - 1) / 2))
        for index, series in enumerate(panel)
    }
    for label, group in itertools.groupby(panel, lambda series: series["label"]):
        x, y, *_ = max(
            (point for series in group for point in series["points"]), key=lambda p: p[1]
        )
        if label:
            axes.annotate(shortened(label), (x, y), (0, 5), textcoords="offset points", ha="center")
    return legend


def draw_ranks(axes: Axes, layout: Json, panel: list[Json]) -> Legend:
    """Names each line at its end, in place of a legend."""
    draw_lines(axes, layout, panel)
    axes.set_ylim(len(panel) + 0.5, 0.5)
    for series in panel:
        x, y, *_ = series["points"][-1]
        if x == layout["x"]["names"][-1][0]:
            name = shortened(series["name"])
            axes.annotate(name, (x, y), (8, 0), textcoords="offset points", va="center")
    return {}


def draw_forecast(axes: Axes, layout: Json, panel: list[Json]) -> Legend:
    """Shades the sizes that were not trained. Each series' label is its chance of being best."""
    *_, (largest, _), (target, _) = layout["x"]["names"]
    axes.axvspan(largest, target, color="#f3f3f3", linewidth=0, zorder=0)
    axes.annotate("forecast", (target, 1), xycoords=("data", "axes fraction"), ha="right")
    axes.grid(axis="y", color="#e4e4e4", linewidth=0.5)
    legend: Legend = {}
    for series in panel:
        line = draw_series(axes, series, 0)
        legend.setdefault(f"{shortened(series['name'], 17)}: {series['label']}", line)
    return legend


def draw_pairs(axes: Axes, layout: Json, panel: list[Json]) -> Legend:
    """Gives each pair a tile with its winner and verdict, or with one letter if there are many."""
    count = len(layout["x"]["names"])
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count + 0.5, 0.5), frame_on=False)
    axes.tick_params(length=0)
    legend: Legend = {}
    for series in panel:
        verdict = series["name"]
        text = verdict if count < 8 else "?" if verdict == "undecided" else verdict[0]
        for x, y, *_ in series["points"]:
            tile = Rectangle((x - 0.5, y - 0.5), 1, 1, fc=VERDICT_COLOURS[verdict], ec="white")
            legend[verdict if count < 8 else f"{text}: {verdict}"] = axes.add_artist(tile)
            winner = shortened(layout["x"]["names"][int(x)][1], 72 // count)
            is_won = count < 8 and verdict in ("holds", "reverses", "emerges")
            words = f"{winner}\n{text}" if is_won else text
            axes.text(x, y, words, ha="center", va="center", in_layout=False)
    return legend


def panel_height(layout: Json, panels: int) -> float:
    series, rows = len(layout["series"]), len(layout["y"]["names"])
    return {
        "lines": 2.1 if panels > 1 else 3.3,
        "forecast": 2.3,
        "gaps": max(3.3, 0.23 * series),
        "ranks": max(1.8, 0.22 * series),
        "pairs": rows * (0.4 if rows < 8 else 0.25),
    }[layout["kind"]]


def name_whole_numbers(layout: Json) -> None:
    """Gives a tick to each rank, and to each of a few layers or lengths."""
    series = layout["series"]
    if layout["kind"] == "ranks":
        layout["y"]["names"] = [(rank, str(rank)) for rank in range(1, len(series) + 1)]
    xs = {x for each in series if each["mark"] == "joined points" for x, *_ in each["points"]}
    if not layout["x"]["names"] and len(xs) <= 7 and all(x.is_integer() for x in xs):
        layout["x"]["names"] = [(x, f"{x:.0f}") for x in sorted(xs)]


def draw_figure(layout: Json) -> Figure:
    panels = [list(group) for _, group in itertools.groupby(layout["series"], lambda s: s["panel"])]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    drawers = {"ranks": draw_ranks, "pairs": draw_pairs, "forecast": draw_forecast}
    draw_panel = drawers.get(layout["kind"], draw_lines)
    width = NARROW_WIDTH if layout["kind"] == "forecast" else WIDTH
    figure = Figure()
    legend: Legend = {}
    for index, panel in enumerate(panels):
        shared = figure.axes[0] if layout["shared_y"] and index else None
        axes = figure.add_subplot(rows, columns, index + 1, sharey=shared)
        axes.set_xscale("log" if layout["x"]["log"] else "linear")
        axes.set_yscale("log" if layout["y"]["log"] else "linear")
        axes.set_title(shortened(panel[0]["panel"], 100 // columns), y=1)
        axes.set_xlabel(layout["x"]["label"])
        axes.set_ylabel(shortened(layout["y"]["label"], 50) if index % columns == 0 else "")
        legend |= draw_panel(axes, layout, panel)

    # Ticks wait for the last panel, since it may widen a shared range.
    name_whole_numbers(layout)
    label_height = LINE
    for axes in figure.axes:
        set_ticks(axes.yaxis, layout["y"], bins=6)
        labels = set_ticks(axes.xaxis, layout["x"], bins=6 if columns < 3 else 4)
        widest = CHARACTER * max(map(len, labels), default=0)
        if (widest + 0.05) * len(labels) > width / columns - (0.7 if columns > 1 else 1.5):
            axes.tick_params("x", labelrotation=90)
            label_height = max(label_height, widest)

    # Before version 3.10, matplotlib leaves out a label that starts with an underscore.
    names = ["\u2060" * name.startswith("_") + shortened(name) for name in legend]
    per_row = int(width / (0.65 + CHARACTER * max(map(len, names), default=0)))
    title = "chance of being best" if layout["kind"] == "forecast" else None
    if legend:
        figure.legend(
            list(legend.values()), names, loc="outside lower center", ncols=per_row, title=title
        )
    height = rows * (panel_height(layout, len(panels)) + label_height + (4 if title else 3) * LINE)
    figure.set_size_inches(width, height + LINE * math.ceil(len(names) / per_row))
    # Laying out once is faster than giving the figure an engine, which runs again for each format.
    ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08).execute(figure)
    return figure


def drawable(cell: str) -> float:
    """Leaves out a perplexity that is nearly infinite, since its axis would overflow."""
    return float(cell) if float(cell) < 1e200 else math.nan


def draw_files(path: Path) -> None:
    layout = json.loads(path.read_bytes())
    with path.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        for series in layout["series"]:
            series["points"] = [
                [drawable(row[column]) for column in ("x", "y", "low", "high")]
                for row in itertools.islice(rows, series["rows"])
            ]
    with matplotlib.style.context(STYLE, after_reset=True):
        figure = draw_figure(layout)
        undated = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(path.with_suffix(".svg"), metadata=undated)
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        draw_files(Path(argument))
