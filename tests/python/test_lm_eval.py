"""PosweepLM and add_scores under the real lm-eval, on local tasks."""

import math
import shutil

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer

import posweep
from tests import program
from tests.evaluation.conftest import Sweep

pytest.importorskip("lm_eval")

from lm_eval.api.instance import Instance  # noqa: E402
from lm_eval.api.model import CachingLM  # noqa: E402
from lm_eval.tasks import TaskManager  # noqa: E402

import datasets  # noqa: E402
from posweep.lm_eval import PosweepLM, add_scores  # noqa: E402

LONG = "a prompt of more than sixteen bytes"


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(["ba be"], 300, min_frequency=1, show_progress=False)
    bpe.save(str(folder / "bpe.json"))
    kinds = ["byte", "word", "bpe.json"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSWEEP_PYTHON", "false")  # It spares the figures.
        return Sweep(
            program.run,
            folder,
            datasets=[
                {"name": k.split(".")[0], "files": str(corpus), "tokenizer": k} for k in kinds
            ],
            encodings=["learned", "rope"],
            exclude=[{"dataset": name, "encoding": "learned"} for name in ("word", "bpe")],
            eval={"max_tokens": 32},
        )


@pytest.fixture
def sweep(trained, tmp_path):
    return posweep.open(shutil.copytree(trained.out, tmp_path / "out"))


@pytest.fixture
def add(sweep, corpus, monkeypatch):
    """Scores a question about `prompt`, and gives the scores by dataset and encoding."""
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)  # It starts pip.
    word = corpus.read_text().split()[1]

    def scores(prompt, **options):
        questions = datasets.Dataset.from_list([{"prompt": prompt, "answer": word}])
        task = {
            "task": "quiz",
            "custom_dataset": lambda **_: {"test": questions},
            "test_split": "test",
            "output_type": "loglikelihood",
            "doc_to_text": "prompt",
            "doc_to_target": " {{answer}}",
            "process_results": lambda _, found: {"score": found[0][0], "4096": -1, "mcc": -1},
            "metric_list": [
                {"metric": name, "aggregation": "mean", "higher_is_better": name != "mcc"}
                for name in ("score", "4096", "mcc")
            ],
        }
        manager = TaskManager(include_defaults=False)
        add_scores(sweep, [task], task_manager=manager, bootstrap_iters=0, **options)
        rows = sweep.metrics.query("metric == 'quiz/score'")
        return {(row.dataset, row.encoding): row.value for row in rows.itertuples()}

    return scores


def model_of(trained, dataset="byte", **options):
    return PosweepLM(trained.folder(dataset=dataset, encoding="rope"), **options)


def ask(model, kind, *arguments):
    return getattr(model, kind)([Instance(kind, {}, arguments, 0)])[0]


def log_probability(model, context, answer):
    ids = torch.tensor([list((context + answer).encode())])
    each = model.model(ids[:, :-1]).log_softmax(2).gather(2, ids[:, 1:, None])
    return each[0, -len(answer) :].sum().item()


def test_a_long_prompt_is_read_whole_or_refused_or_cut_on_request(trained):
    for request in [("loglikelihood", LONG, " b"), ("generate_until", LONG, {"max_gen_toks": 1})]:
        with pytest.raises(ValueError, match="give a max_length"):
            ask(model_of(trained), *request)
    wide, narrow = model_of(trained, max_length=64), model_of(trained, max_length=8)
    whole, cut = log_probability(wide, LONG, " b"), log_probability(wide, LONG[-7:], " b")
    assert ask(wide, "loglikelihood", LONG, " b")[0] == pytest.approx(whole)
    with pytest.warns(UserWarning, match="lose their start"):
        assert ask(narrow, "loglikelihood", LONG, " b")[0] == pytest.approx(cut)


def test_every_token_of_an_answer_is_scored(trained):
    model = model_of(trained)
    for prompt, answer in [("", "\nb"), (" ", "b")]:
        expected = log_probability(model, "\n", prompt + answer)
        assert ask(model, "loglikelihood", prompt, answer)[0] == pytest.approx(expected)
    for dataset, answer in [("bpe", "a"), ("byte", "")]:
        with pytest.raises(ValueError, match="adds no token to the prompt that ends in 'b'"):
            ask(model_of(trained, dataset), "loglikelihood", "b", answer)
    for request in [("loglikelihood", "ba", " zzqxv"), ("loglikelihood_rolling", "ba zzqxv")]:
        with pytest.raises(ValueError, match="does not know"):
            ask(model_of(trained, "word"), *request)


def test_options_of_generation_are_kept_or_refused(trained):
    model = model_of(trained)
    greedy = model.model.generate("ba", 3, temperature=0)[2:]
    for limit in ["max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens"]:
        options = {limit: 3, "until": None, "do_sample": False, "temperature": 1, "num_beams": 1}
        assert ask(model, "generate_until", "ba", options) == greedy
    assert ask(model, "generate_until", "ba", {"until": greedy[0]}) == ""
    for key in ["do_sample", "temperature", "num_beams", "repetition_penalty", "min_new_tokens"]:
        with pytest.raises(ValueError, match=key):
            ask(model, "generate_until", "ba", {key: True if key == "do_sample" else 2})


def test_a_cache_serves_one_run_and_window(trained, add, tmp_path):
    cache = str(tmp_path / "cache")
    plain = add("ba")
    assert len(set(plain.values())) == 4
    assert add("ba", use_cache=cache) == plain
    CachingLM(model_of(trained), cache)
    CachingLM(model_of(trained), cache)
    for other in model_of(trained, "bpe"), model_of(trained, max_length=8):
        with pytest.raises(ValueError, match="another model or window"):
            CachingLM(other, cache)


def test_no_run_blocks_the_rest_and_scores_keep_their_direction(sweep, add):
    with pytest.warns(UserWarning, match="not applicable.*16 learned positions"):
        scores = add(LONG, max_length=64)
    assert [name for name, value in scores.items() if math.isnan(value)] == [("byte", "learned")]
    rows = sweep.metrics.query("protocol == 'lm-eval window=64'")
    directions = set(zip(rows["metric"], rows["higher_is_better"], strict=True))
    assert directions == {("quiz/score", True), ("quiz/mcc", False)}

    first = sweep.results["run_id"][0]
    (sweep.folder(first) / "final.h5").unlink()
    with pytest.raises(ValueError, match=f"run {first}: .* holds no checkpoint"):
        add("ba")
    assert sweep.metrics.query("protocol == 'lm-eval'")["run_id"].nunique() == 3
