"""python against_lm_eval.py SWEEP TEXT: our class beside lm-eval's own, on an exported model."""

import json
import math
import subprocess
import sys
from pathlib import Path

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

import posweep
from posweep.lm_eval import PosweepLM, add_scores

sweep = posweep.open(sys.argv[1])
lines = Path(sys.argv[2]).read_text().splitlines()[:12]
REQUESTS = {
    "loglikelihood": [(line[:cut], line[cut : cut + 7]) for line in lines for cut in (0, 6, 40)],
    "loglikelihood_rolling": [(line,) for line in lines],
    "generate_until": [(line[:30], {"until": ["."], "max_gen_toks": 6}) for line in lines],
}


def same(ours, theirs):
    if isinstance(ours, tuple | list):
        return all(same(a, b) for a, b in zip(ours, theirs, strict=True))
    return math.isclose(ours, theirs, rel_tol=1e-5) if isinstance(ours, float) else ours == theirs


for run_id in sweep.results.query("seed == 1")["run_id"]:
    subprocess.run(["posweep", "export", sweep.folder(run_id), "--out", run_id], check=True)
    models = PosweepLM(sweep.folder(run_id), max_length=16), HFLM(run_id, device="cpu")
    for kind, arguments in REQUESTS.items():
        requests = [Instance(kind, {}, one, 0) for one in arguments]
        ours, theirs = (getattr(model, kind)(requests) for model in models)
        assert same(ours, theirs), (kind, ours, theirs)

Path("quiz.jsonl").write_text(
    "".join(
        json.dumps({"start": line[:12], "ends": [line[12:20], line[19:11:-1]]}) + "\n"
        for line in lines
    )
)
task = {
    "task": "quiz",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "quiz.jsonl"}},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "start",
    "doc_to_choice": "ends",
    "doc_to_target": 0,
    "target_delimiter": "",
}
add_scores(sweep, [task], max_length=16)
assert "by quiz/acc (higher is better)" in posweep.report(sweep, metric="quiz/acc").answer
scores = sweep.metrics.query("metric == 'quiz/acc'")["value"]
assert len(scores) == 4
assert scores.mean() > 0.6
