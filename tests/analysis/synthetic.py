"""Made-up sweep folders, with every kind of measurement that a report can show."""

import csv
import math
import random
from itertools import product
from pathlib import Path

PROTOCOL = "windows=disjoint tokens=all"
SIZES = {"1m": 1e6, "4m": 4e6, "16m": 16e6, "64m": 64e6}
STEPS = 40


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)


def curve(run: dict):
    """Training loss ends 0.05 below validation loss."""
    for step in range(1, STEPS + 1):
        point = {"run_id": run["run_id"], "step": step, "tokens": run["tokens"] * step // STEPS}
        loss = run["loss"] + 0.6 * ((STEPS / step) ** 0.4 - 1)
        yield point | {"split": "train", "loss": loss - 0.05}
        if step % 4 == 0:
            yield point | {"split": "valid", "loss": loss}


def metrics(run: dict, index: int, shortest: int, rng: random.Random):
    """Scored at the shortest length, a longer run is 0.1 worse for each place in the list."""
    loss, length = run["loss"], run["seq_len"]

    def row(metric, value, subset="", eval_len=length, protocol=PROTOCOL):
        keys = {"run_id": run["run_id"], "step": STEPS, "split": "valid", "protocol": protocol}
        return keys | {"metric": metric, "eval_len": eval_len, "subset": subset, "value": value}

    yield row("loss", loss)
    yield row("bits_per_byte", loss / math.log(2) / 4)
    if length != shortest:
        yield row("loss", loss + 0.1 * index, eval_len=shortest)
    for subset, shift in [("Github", -1), ("Wikipedia (en)", 0.2)]:
        yield row("loss", loss + shift, subset)
    for power in range(4):
        value = math.nan if index == 1 and power else loss + 0.4 * power * (index % 3)
        windows = f"sliding stride={length}" if power else "disjoint"
        yield row("loss", value, eval_len=length << power, protocol=f"windows={windows} tokens=64")
        yield row("position_loss", loss + 0.3 / (1 + power), length * power // 4)
        yield row("probe_error", 40 / (1 + power * (1 + index)) + rng.random(), power)
        yield row("probe_error_untrained", 40 + rng.random(), power)
        yield row("exact_match", rng.uniform(0.9, 1) ** (power * index), eval_len=10 + 10 * power)
    yield row("probe_error_chance", length / 3)
    for subset, shift in [("intact", 0), ("prefix_keep_last", 1), ("prefix", 3)]:
        yield row("shuffle_loss", loss + shift, subset)


def write_sweep(folder: Path, encodings, sizes=SIZES, lengths=(128,), seeds=3, datasets=("web",)):
    """Later encodings are worse, but the second overtakes the first between 4m and 16m."""
    rng = random.Random(1)
    tables = {"results": [], "curves": [], "metrics": [], "samples": []}
    for dataset, length, size, (index, name), seed in product(
        datasets, lengths, sizes, enumerate(encodings), range(1, seeds + 1)
    ):
        params = sizes[size]
        gap = 0.3 * (params / 1e6) ** -0.3 - 0.16 if index == 1 else 0.09 * math.sqrt(index)
        run = {
            "run_id": f"run{len(tables['results'])}",
            "dataset": dataset,
            "seq_len": length,
            "size": size,
            "budget": "20 tokens/param",
            "encoding": name,
            "seed": seed,
            "params": int(params),
            "status": "done",
            "tokens": int(20 * params),
            "protocol": PROTOCOL,
            "loss": 2.2 + 90 * params**-0.3 + gap + 0.01 * seed + rng.gauss(0, 0.004),
            "flops": 120 * params**2,
            "seconds": params / 1e5 * (1 + index / 20),
            "core_seconds": params / 5e4 * (1 + index / 20),
        }
        tables["results"].append(run)
        tables["curves"].extend(curve(run))
        tables["metrics"].extend(metrics(run, index, min(lengths), rng))
        tables["samples"].append({"run_id": run["run_id"], "text": f'It said,\n"{name}" <i>twice'})
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        write(folder / f"{name}.csv", rows)
    return folder
