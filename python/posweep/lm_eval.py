"""Downstream tasks for any encoding, through EleutherAI's lm-eval."""

import os
from collections.abc import Sequence
from typing import Any

import lm_eval
import torch
from lm_eval import utils
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model

from posweep.model import Model, load
from posweep.sweeps import Sweep

Ids = list[int]


@register_model("posweep")
class PosweepLM(TemplateLM):  # type: ignore[misc]
    """Pass one to `lm_eval.simple_evaluate`.

    Windows have `max_length` tokens, by default those of training. Each input runs alone, since
    padding would change the scores of an encoding that scales with its window.
    """

    def __init__(
        self,
        run: Model | str | os.PathLike[str],
        max_length: int | None = None,
        device: str | None = None,
        trust_code: bool = False,
        batch_size: object = None,  # which lm-eval passes to every model
        max_batch_size: object = None,
    ) -> None:
        super().__init__()
        self.model = run if isinstance(run, Model) else load(run, trust_code)
        self._device = torch.device(device or "cpu")
        self.model.to(self._device)
        self.max_length = max_length or self.model.config["seq_len"]
        if not self.model.encoding.shape.causal or self.model.tokenizer is None:
            raise ValueError("lm-eval needs a causal model with a tokenizer")
        self.tokenizer = self.model.tokenizer

    @property
    def eot_token_id(self) -> int:
        """Stands in for an empty context. A line feed does, where no token ends documents."""
        end = self.tokenizer.end_of_text
        return self.tokenizer.encode("\n")[0] if end is None else int(end)

    def tok_encode(self, string: str, *arguments: Any, **options: Any) -> Ids:
        return list(self.tokenizer.encode(string))

    @torch.no_grad()
    def score(self, context: Ids, continuation: Ids) -> tuple[float, bool]:
        """Its log-probability, and whether each of its tokens is the likeliest."""
        if not continuation:
            return 0.0, True
        if len(continuation) > self.max_length:
            raise ValueError(f"a continuation of {len(continuation)} tokens exceeds max_length")
        ids = torch.tensor([(context + continuation)[-self.max_length - 1 :]], device=self._device)
        logits = self.model(ids[:, :-1])[0, -len(continuation) :].log_softmax(1)
        targets = ids[0, -len(continuation) :]
        return logits.gather(1, targets[:, None]).sum().item(), logits.argmax(1).equal(targets)

    def _loglikelihood_tokens(
        self, requests: Sequence[tuple[object, Ids, Ids]], **options: Any
    ) -> list[tuple[float, bool]]:
        return [self.score(context, continuation) for _, context, continuation in requests]

    def loglikelihood_rolling(self, requests: Sequence[Any], **options: Any) -> list[float]:
        sums = []
        for request in requests:
            ids = self.tok_encode(request.args[0])
            windows = utils.get_rolling_token_windows(ids, self.eot_token_id, self.max_length, 1)
            sums.append(sum(self.score(*utils.make_disjoint_window(w))[0] for w in windows))
        return sums

    def generate_until(self, requests: Sequence[Any], **options: Any) -> list[str]:
        return [self.complete(*request.args) for request in requests]

    @torch.no_grad()
    def complete(self, context: str, options: dict[str, Any]) -> str:
        if options.get("do_sample"):
            raise ValueError("this class only generates greedily")
        stops = options.get("until", [])
        stops = [stop for stop in ([stops] if isinstance(stops, str) else stops) if stop]
        most = options.get("max_gen_toks", options.get("max_new_tokens", 256))
        # As lm-eval's own classes do, leave the answer room in the window if it fits.
        room = self.max_length - most if most < self.max_length else self.max_length
        ids = (self.tok_encode(context) or [self.eot_token_id])[-room:]
        start, text = len(ids), ""
        while len(ids) - start < most and not any(stop in text for stop in stops):
            window = torch.tensor([ids[-self.max_length :]], device=self._device)
            ids.append(int(self.model(window)[0, -1].argmax()))
            if ids[-1] == self.tokenizer.end_of_text:
                break
            text = self.tokenizer.decode(ids[start:])
        return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]


def add_scores(
    sweep: Sweep,
    tasks: Sequence[Any],
    *,
    max_length: int | None = None,
    device: str | None = None,
    trust_code: bool = False,
    **options: Any,
) -> None:
    """Evaluates each finished run, and adds its scores to the sweep's metrics as TASK/METRIC.

    `options` go to `lm_eval.simple_evaluate`. Then `posweep.report(sweep, metric="piqa/acc")`
    gives verdicts on one.
    """
    kept = {key: options[key] for key in ("limit", "num_fewshot") if options.get(key) is not None}
    protocol = " ".join(["lm-eval", *(f"{key}={value}" for key, value in kept.items())])
    for run_id in sweep.results.query("status == 'done'")["run_id"].unique():
        model = PosweepLM(sweep.folder(run_id), max_length, device, trust_code)
        found = lm_eval.simple_evaluate(model, tasks=list(tasks), **options)["results"]
        scores = {
            f"{task}/{key.removesuffix(',none')}": value
            for task, values in found.items()
            for key, value in values.items()
            if "," in key and "_stderr" not in key and isinstance(value, int | float)
        }
        sweep.add_metrics(
            run_id, scores, protocol + (f" window={max_length}" if max_length else "")
        )
