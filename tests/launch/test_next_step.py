"""What the answer says to do next, and what `plan` says that it would take on a GPU."""

import json
import re
import shlex

import pytest

from tests import program
from tests.launch.test_slurm import submit

SIZES = [
    {"name": name, "layers": 1, "width": w, "heads": 2} for name, w in [("s", 8), ("it's", 16)]
]
# The second rival can never learn, so it is the one to drop.
RIVALS = [
    {"name": "a, b", "encoding": "rope"},
    {"name": "stuck", "encoding": "none", "train": {"lr": 1e-9}},
]


@pytest.fixture
def ladder(sweep):
    del sweep.settings["encodings"]
    sweep.edit(
        variants=RIVALS, sizes=SIZES, seeds=[1, 2, 3], train={"objective": "masked", "lr": 1e-2}
    )
    return sweep


def follow(answer):
    """Runs the answer's command, and gives the FLOPs that it named and the new answer."""
    flops, command = re.search(r"^Next.*?about (\S+) FLOPs.*?\): (.*)", answer, re.M).groups()
    return float(flops), program.run(*shlex.split(command)[1:]).stdout


def finished(sweep):
    return [row for row in sweep.table() if row["status"] == "done"]


@pytest.mark.parametrize("budget", [{"steps": 60}, {"tokens_per_param": 10}])
def test_the_command_trains_only_the_shortlist_at_twice_the_width(ladder, budget):
    del ladder.settings["train"]["steps"]
    ladder.edit(train=budget)
    answer = ladder.run().stdout
    assert "keep only a, b (" in answer
    before = finished(ladder)

    flops, second_answer = follow(answer)
    new = [row for row in finished(ladder) if row not in before]
    assert [row["variant"] for row in new] == ["a, b"] * 3
    assert len(finished(ladder)) == len(before) + 3
    assert sum(float(row["flops"]) for row in new) == pytest.approx(flops, rel=0.1)
    config = json.loads((ladder.path / new[0]["folder"] / "config.json").read_text())
    assert {"layers": 1, "width": 32, "heads": 4}.items() <= config["settings"]["model"].items()

    assert follow(answer)[1] == second_answer
    assert len(finished(ladder)) == len(before) + 3


def test_a_size_that_the_sweep_lists_is_trained_first(ladder):
    ladder.edit(sizes=[*SIZES, {"name": "l", "widens": "it's"}], train={"steps": 60})
    flops, _ = follow(ladder.run("--only", "size=s,size=it's").stdout)
    new = [row for row in finished(ladder) if row["size"] == "l"]
    assert [row["variant"] for row in new] == ["a, b"] * 3
    assert sum(float(row["flops"]) for row in new) == pytest.approx(flops, rel=0.1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sizes+={name: x, widens: m}", "widens is 'm', which must come earlier in sizes"),
        ("sizes+={name: x, widens: s, only: stuk}", "did you mean 'stuck'"),
        ("sizes+={name: x, widens: s, only: []}", "only is empty"),
        ("seeds+=4", "+= adds to exclude or to an axis"),
    ],
)
def test_a_wrong_addition_is_refused(ladder, setting, message):
    done = program.run("plan", ladder.file, "--set", setting, check=False)
    assert done.returncode == 2
    assert message in done.stderr


def test_plan_and_submit_give_the_same_estimates_for_a_card(sweep):
    sweep.edit(sizes=["125m", "1.3b"], seq_lens=1024, train={"steps": 10000, "batch_tokens": 2**18})

    def estimates(text):
        return re.search(r"^Estimates for.*?\n1.3b .*?$", text, re.M | re.S)[0]

    def rows(card):
        text = program.run("plan", sweep.file, "--gpu", card).stdout
        return text, [line.split() for line in estimates(text).splitlines()[2:]]

    text, (small, large) = rows("h100")
    assert "not measured" in text
    assert all(float(row[2]) < 79 and row[3] == "GiB" for row in (small, large))
    assert int(small[4]) > int(large[4]) >= 1
    # 6 x 1.2B parameters x 2.6B tokens, and attention, at 40% of 989 TFLOP/s.
    assert float(large[5]) == pytest.approx(0.58, abs=0.01)
    assert float(rows("NVIDIA A100-SXM4-40GB")[1][1][5]) == pytest.approx(
        0.58 * 989 / 312, abs=0.03
    )
    assert "size 1.3b does not fit" in rows("t4")[0]

    submitted = submit(sweep, {}, "--dry-run", gpus_per_node=1, gpu_type="h100").stdout
    assert estimates(submitted) == estimates(text)
    assert (
        "h100, a100-40gb" in program.run("plan", sweep.file, "--gpu", "a4000", check=False).stderr
    )
