#!/usr/bin/env python
"""Tests the forecast against what happened on 13 published ladders.

usage: python benchmarks/forecast.py DATA

DATA holds the tables that README.md lists. Every cut of a ladder that leaves two sizes
forecasts its largest size. The three constants are fitted without the table that is scored, so this
file has the model a second time; tests/analysis/test_forecast.py holds the program to it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats

Array = Any
LADDERS = ["fantastic_optimizers", "finetuning", "loss_to_loss", "parscale", "porian", "pythia"]
LADDERS += ["rope_vit", "schedules", "steplaw", "vocabulary"]
OWN_TABLE = Path(__file__).with_name("six-encodings.csv")
NOISE_TAIL = 0.0125


class Constants(NamedTuple):
    walk: float = 0.16
    drift: float = 0.27
    max_dof: float = 3


SHIPPED = Constants()


class Cut(NamedTuple):
    """What the smaller sizes tell of each rival. Lower scores are better."""

    last: Array
    drift: Array  # how far each would move by the target, at its pace so far
    movement: float  # the variance that a random walk like theirs gains by then
    dof: float
    noise_bound: float  # Noise alone rarely gives a gap of more than this, times the root of 2.


def summarise(sizes: Array, scores: Array, target: float, errors: Array = None) -> Cut:
    """`scores` has a row for each rival and a column for each size.

    `errors` are the standard errors at the last size, where it has seeds. The program takes them
    pair by pair, and this pools them as if there were three seeds.
    """
    x, y = np.log(sizes), scores - scores.mean(axis=0)
    others, steps, span = len(y) - 1, len(x) - 1, x[-1] - x[0]
    moves, distance = np.diff(y), np.log(target) - x[-1]
    reach = max(distance, span / steps)
    # Each row of this matrix turns a rival's scores into one of its moves.
    operator = np.diff(np.eye(len(x)), axis=0)
    noise_dof = others * steps
    if noise_dof - others >= 4:
        operator -= np.outer(np.diff(x) / span, operator.sum(axis=0))
        noise_dof -= others
    noise = np.sqrt(np.sum((y @ operator.T) ** 2) / others / np.sum(operator**2))
    if errors is not None and np.isfinite(errors).all():
        noise, noise_dof = np.sqrt(np.mean(errors**2)), 2 * others
    share = min(1, distance / np.log(10))
    return Cut(
        last=y[:, -1],
        drift=moves.sum(axis=1) * reach / span,
        movement=reach * max(np.sum(moves**2) / others / span, 1e-3 * y[:, -1].var(), 1e-24),
        dof=others * steps,
        noise_bound=np.sqrt(share) * noise * stats.t.isf(NOISE_TAIL, noise_dof),
    )


def spread(cut: Cut, constants: Constants, floor: bool = True) -> tuple[Array, Array]:
    """The scale of each rival's own error, and the degrees of freedom."""
    dof = 1 / (1 / constants.max_dof + 1 / cut.dof)
    walk = np.sqrt(constants.walk * cut.movement)
    return np.maximum(walk, cut.noise_bound / stats.t.isf(0.1, dof)) if floor else walk, dof


def gaps(pairs: Cut, constants: Constants = SHIPPED, floor: bool = True) -> Any:
    """The distribution at the target, where `last` and `drift` are differences between rivals."""
    own, dof = spread(pairs, constants, floor)
    return stats.t(dof, pairs.last, np.sqrt(2 * own**2 + constants.drift * pairs.drift**2))


def chances_of_best(cut: Cut, constants: Constants = SHIPPED, draws: int = 4000) -> Array:
    rng = np.random.default_rng(0)
    own, dof = spread(cut, constants)
    errors = own * rng.normal(size=(draws, len(cut.last)))
    errors += np.sqrt(constants.drift) * cut.drift * rng.normal(size=(draws, 1))
    scores = cut.last + errors / np.sqrt(rng.chisquare(dof, (draws, 1)) / dof)
    return np.bincount(scores.argmin(axis=1), minlength=len(cut.last)) / draws


def read(path: Path) -> pd.DataFrame:
    """A row for each run, with its `scale` and its `score`."""
    table = pd.read_csv(path)
    if path.stem == "gemstones":  # Its rivals are shapes, which are compared as training goes on.
        table = table[table.schedule == "main"]
        stops = np.unique(table.tokens)[[0, 1, 3, 7, 15, -1]]
        table = table[table.tokens.isin(stops)].eval(
            "encoding = shape\nsize = tokens\nscale = size"
        )
    scale = table.filter(["scale", "parameters", "params"]).iloc[:, 0]
    score = table.filter(["loss", "accuracy", "bits_per_byte", "lossu"]).iloc[:, 0]
    return table.assign(scale=scale, score=-score if score.name == "accuracy" else score, all=0)


def cuts_of(table: pd.DataFrame) -> Iterator[tuple[Cut, Array]]:
    """Each cut, and its rivals' scores at the largest size, which may be unknown for some."""
    for _, runs in table.groupby(list(table.filter(["all", "dataset", "budget", "recipe"]))):
        sizes = runs.groupby("size").scale.min().sort_values().astype(float)
        cells = runs.groupby(["encoding", "size"]).score
        scores, errors = (
            cells.agg(name).unstack()[sizes.index].to_numpy() for name in ("mean", "sem")
        )
        for count in range(2, len(sizes)):
            whole = np.isfinite(scores[:, :count]).all(axis=1)
            if np.isfinite(scores[whole, -1]).sum() > 1:
                cut = summarise(
                    sizes.to_numpy()[:count],
                    scores[whole, :count],
                    sizes.iloc[-1],
                    errors[whole, count - 1],
                )
                yield cut, scores[whole, -1]


def pairs_of(cuts: list[tuple[Cut, Array]]) -> pd.DataFrame:
    """The pairs that do not end level. The weights of each cut are equal, and all sum to 1."""
    parts = []
    for cut, end in cuts:
        a, b = np.nonzero(np.triu(abs(np.subtract.outer(end, end)) > 1e-9))
        pair = cut._replace(last=cut.last[a] - cut.last[b], drift=cut.drift[a] - cut.drift[b])
        if len(a):
            parts.append(
                pd.DataFrame(pair._asdict()).assign(end=end[a] - end[b], weight=1 / len(a))
            )
    pairs = pd.concat(parts)
    return pairs.assign(weight=pairs.weight / len(parts))


def as_cut(pairs: pd.DataFrame) -> Cut:
    return Cut(*(pairs[name].to_numpy() for name in Cut._fields))


def chance_of_outcome(pairs: pd.DataFrame, distribution: Any) -> Array:
    return np.where(pairs.end < 0, distribution.cdf(0), distribution.sf(0))


def fit(pairs: pd.DataFrame) -> Constants:
    """Maximises the likelihood of who won and, with less weight, of the gap."""

    def cost(logs: Array) -> float:
        distribution = gaps(as_cut(pairs), Constants(*np.exp(logs)), floor=False)
        of_winner = np.log(chance_of_outcome(pairs, distribution))
        return -float(pairs.weight @ (of_winner + 0.3 * distribution.logpdf(pairs.end)))

    return Constants(*np.exp(optimize.minimize(cost, [-1, -1, 1], method="L-BFGS-B", tol=1e-7).x))


def score(cuts: list[tuple[Cut, Array]], others: pd.DataFrame) -> dict[str, float]:
    """The baseline says that a gap keeps its sign, as often as it did in the other tables."""
    constants, pairs = fit(others), pairs_of(cuts)
    apart = others[others["last"].abs() > 1e-9]
    usual = np.average(apart["last"] * apart.end > 0, weights=apart.weight)
    baseline = 0.5 + (usual - 0.5) * np.sign(pairs["last"].round(9) * pairs.end)
    distribution = gaps(as_cut(pairs), constants)
    given = chance_of_outcome(pairs, distribution)
    by_pair = {
        "Brier": (1 - given) ** 2,
        "baseline": (1 - baseline) ** 2,
        "sure": abs(given - 0.5) >= 0.4,
        "sure, right": given >= 0.9,
        "covered": abs(distribution.cdf(pairs.end) - 0.5) <= 0.45,
    }
    kept, has_winner = [], []
    for cut, end in cuts:
        known = np.isfinite(end)
        chances = chances_of_best(
            cut._replace(last=cut.last[known], drift=cut.drift[known]), constants
        )
        order = np.argsort(-chances)
        shortlist = order[: np.searchsorted(chances[order].cumsum(), 0.9) + 1]
        kept.append(len(shortlist) / known.sum())
        has_winner.append(end[known][shortlist].min() == end[known].min())
    by_cut = {"share kept": float(np.mean(kept)), "winner kept": float(np.mean(has_winner))}
    return {name: float(pairs.weight @ values) for name, values in by_pair.items()} | by_cut


def back_test(data: Path) -> tuple[pd.DataFrame, Constants]:
    paths = [data / "ladders" / f"{name}.csv" for name in LADDERS]
    paths += [data / "results/gemstones.csv", data / "results/overtraining_ladder.csv", OWN_TABLE]
    cuts = {path.stem: list(cuts_of(read(path))) for path in paths}
    pairs = pd.concat(pairs_of(own).assign(table=name) for name, own in cuts.items())
    rows = {name: score(own, pairs[pairs.table != name]) for name, own in cuts.items()}
    table = pd.DataFrame(rows).T
    table.loc["all"] = table.mean()
    table["ratio"] = table.Brier / table.baseline
    table["right"] = table.pop("sure, right") / table.sure
    return table, fit(pairs)


if __name__ == "__main__":
    scores, fitted = back_test(Path(sys.argv[1]))
    print(scores.round(3).to_string())
    print("fitted to all:", *(f"{name} {value:.3f}" for name, value in fitted._asdict().items()))
