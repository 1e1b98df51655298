"""The analyses in a sweep, and `eval`, `probe` and `sample` on its checkpoints."""

import json
import shutil

import pytest

from tests.evaluation.conftest import ANALYSES, Sweep

PROBE = ["--segments", 4, "--draws", 20, "--steps", 5, "--set", "eval.probe_batch_tokens=64"]


def values(rows):
    names = ["split", "protocol", "metric", "eval_len", "subset"]
    return {tuple(row[name] for name in names): float(row["value"]) for row in rows}


def same(rows):
    return pytest.approx(values(rows), rel=2e-6, nan_ok=True)


def test_a_sweep_tabulates_every_analysis(sweep):
    rows = sweep.table("metrics.csv", run_id=sweep.run_id(encoding="learned"))
    subsets = {}
    for row in rows:
        subsets.setdefault(row["metric"], []).append(row["subset"])
    assert subsets["position_loss"] == ["0", "4", "8", "12"]
    assert subsets["shuffle_loss"] == ["intact", "prefix", "prefix_keep_last"]
    assert subsets["probe_error"] == subsets["probe_error_untrained"] == ["0", "1", "2"]
    assert [row["value"] for row in rows if row["eval_len"] == "32"] == ["nan"]
    samples = sweep.table("samples.csv")
    assert len(samples) == 3
    assert all(row["text"].startswith(ANALYSES["sample_prompt"]) for row in samples)


def test_json_has_the_rows_of_csv(sweep, measure, posweep):
    arguments = ["eval", sweep.folder(encoding="learned"), "--length", "16,32"]
    rows = list(map(json.loads, posweep(*arguments, "--json").stdout.splitlines()))
    assert rows[-1]["value"] is None
    rows[-1]["value"] = "nan"
    assert values([row | {"eval_len": str(row["eval_len"])} for row in rows]) == same(
        measure(*arguments)
    )


def test_commands_repeat_the_sweeps_figures_on_any_number_of_ranks(sweep, measure, posweep):
    run, run_id = sweep.folder(encoding="rope"), sweep.run_id(encoding="rope")
    for ranks in [None, 4]:
        rows = measure("eval", run, "--length", "16,32", ranks=ranks)
        rows += measure("probe", run / "final.h5", *PROBE, ranks=ranks)
        assert values(rows) == same(sweep.table("metrics.csv", run_id=run_id))
    printed = posweep("sample", run, "--tokens", 12, "--prompt", ANALYSES["sample_prompt"]).stdout
    assert printed == (run / "sample.txt").read_text() + "\n"


def test_idle_ranks_and_micro_batches_change_nothing(sweep, measure):
    # 7 windows, then 1.
    asked = ["eval", sweep.folder(encoding="rope"), "--max-tokens", 100, "--length", "16,128"]
    asked += ["--stride", 0]
    alone = measure(*asked, "--set", "train.micro_batch=1")
    assert [row["value"] for row in alone if row["metric"] == "scored_tokens"] == ["100", "100"]
    assert values(measure(*asked, "--set", "train.micro_batch=3", ranks=3)) == same(alone)


def test_a_masked_sweep_does_not_depend_on_ranks(posweep, corpus, tmp_path, refused):
    one, two = (
        Sweep(
            posweep,
            tmp_path / str(ranks),
            ranks=ranks,
            datasets=[{"name": "text", "files": str(corpus), "tokenizer": "char"}],
            encodings=["learned"],
            train={"objective": "masked", "steps": 10, "batch_tokens": 128, "lr": 1e-3},
            eval={"max_tokens": 1000, "position_segments": 2},
            parallel={"ranks_per_run": 2},
        )
        for ranks in [1, 2]
    )
    assert values(two.table("metrics.csv")) == same(one.table("metrics.csv"))
    assert one.table("results.csv")[0]["protocol"].startswith("masked=0.15 ")
    refused("train.objective is masked", "sample", one.folder())


def test_a_task_gets_exact_match_by_size(posweep, measure, refused, tmp_path):
    task = {"name": "sums", "type": "addition", "max_size": 2, "max_position": 6}
    sweep = Sweep(posweep, tmp_path, datasets=[task], encodings=["coupled"])
    rows = sweep.table("metrics.csv", metric="exact_match")
    assert [row["eval_len"] for row in rows] == ["1", "2", "3", "4"]
    assert values(measure("eval", sweep.folder(), ranks=2)) == same(sweep.table("metrics.csv"))
    refused("generated task", "probe", sweep.folder())
    refused("position ids", "sample", sweep.folder())


def test_every_figure_is_printed_with_its_protocol(sweep, posweep):
    run = sweep.folder(encoding="learned")
    lines = posweep("eval", run, "--stride", 4, "--length", "16,17").stdout.splitlines()[2:]
    assert len(lines) == 6
    assert all("windows=sliding stride=4 tokens=2000" in line for line in lines)
    assert lines[-1].endswith("not applicable")


def test_a_changed_encoding_acts_and_enters_the_protocol(sweep, measure):
    run = sweep.folder(encoding="rope")
    changed = measure("eval", run, "--set", "encoding.base=3")[0]
    assert changed["protocol"].endswith(" encoding.base=3")
    assert changed["value"] != sweep.table("results.csv", encoding="rope")[0]["loss"]


def test_a_text_file_scores_as_the_same_text_in_a_test_split(sweep, corpus, measure, tmp_path):
    run, text = sweep.folder(encoding="rope"), tmp_path / "text.txt"
    text.write_text("Bäde 日本 kimo.\n" * 5)
    dataset = {"name": "other", "files": str(corpus), "test_files": "text.txt", "tokenizer": "byte"}
    as_split = measure("eval", run, "--dataset", json.dumps(dataset), "--split=test", cwd=tmp_path)
    as_file = measure("eval", run, "--text", text)
    assert [row["value"] for row in as_file] == [row["value"] for row in as_split]
    assert as_file[-1]["value"] == str(len(text.read_bytes()) - 1)


def test_a_checkpoint_knows_its_tokenizer(posweep, tmp_path, refused):
    for name, text in [("first", "abc\n"), ("second", "abd\n")]:
        (tmp_path / f"{name}.txt").write_text(text * 500)
    first, second = (
        {"name": name, "files": str(tmp_path / f"{name}.txt"), "tokenizer": "char"}
        for name in ["first", "second"]
    )
    run = Sweep(posweep, tmp_path, datasets=[first], encodings=["rope"]).folder()
    refused("its id 3 is 'd', not 'c'", "eval", run, "--dataset", json.dumps(second))
    refused("'d' does not occur", "eval", run, "--text", second["files"])

    alone = shutil.copy(run / "final.h5", tmp_path)
    text = posweep("sample", alone, "--prompt", "ab").stdout
    assert (text[:2], len(text)) == ("ab", 203)
    (tmp_path / "first.txt").write_text("abc\ncba\n" * 500)
    assert posweep("sample", run, "--prompt", "ab").stdout == text
    refused("it has changed since", "sample", alone)
    refused("no longer what the run was trained on", "eval", run)
    posweep("eval", run, "--dataset", json.dumps(first))
    refused(
        "with end_of_text: usual", "eval", run, "--dataset", json.dumps(first | {"end_of_text": 0})
    )


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("has no test split", "eval --split test"),
        ("would skip tokens", "eval --stride 17"),
        ("--length must be at least 1", "eval --length 0"),
        ("model.norm_eps cannot be changed", "eval --set model.norm_eps=1"),
        ("from encoding.table[16][16] to none", "eval --set encoding.type=rope"),
        ("eval.test has no effect", "eval --set eval.test=true"),
        ("nothing to measure", "probe --steps 0 --draws 0 --segments 0"),
        ("--temperature: eval.sample_temperature must be at least 0", "sample --temperature=-1"),
    ],
)
def test_bad_options_are_refused(sweep, refused, message, words):
    command, *options = words.split()
    refused(message, command, sweep.folder(encoding="learned"), *options)


def test_what_is_no_checkpoint_is_refused(sweep, refused, tmp_path):
    refused("no such checkpoint", "eval", tmp_path / "absent.h5", ranks=2)
    refused("name one run's folder", "eval", sweep.out)
    whole = (sweep.folder(encoding="rope") / "final.h5").read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[: len(whole) // 2])
    refused("is damaged", "eval", tmp_path / "cut.h5")
