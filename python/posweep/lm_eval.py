"""Downstream tasks for any encoding, through EleutherAI's lm-eval."""

import hashlib
import json
import math
import os
import unicodedata
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import lm_eval
import torch
from lm_eval import utils
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text
from lm_eval.tasks import TaskManager

from posweep.model import Model, load
from posweep.sweeps import Sweep

Ids = list[int]

# These options of `simple_evaluate` change what a score means.
PROTOCOL_OPTIONS = ["limit", "num_fewshot", "samples", "fewshot_random_seed", "gen_kwargs"]
PROTOCOL_OPTIONS += ["system_instruction", "metadata"]
# These options of generation act only in sampling.
SAMPLING_OPTIONS = {"temperature", "top_k", "top_p", "min_p"}


class RefusedRequest(ValueError):
    """Any answer to this request would be a wrong number."""


class NotApplicable(RefusedRequest):
    """The model itself cannot take the task, as when an input outruns its learned positions."""


def without_spaces(text: str) -> str:
    """What any tokenizer keeps of a text that it knows."""
    return "".join(unicodedata.normalize("NFC", text).split())


@register_model("posweep")
class PosweepLM(TemplateLM):  # type: ignore[misc]
    """Pass one to `lm_eval.simple_evaluate`.

    A prompt longer than the windows of training is refused, unless `max_length` says how many of
    its last tokens to read. Each input runs alone, since padding would change the scores of an
    encoding that scales with its window.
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
        self.may_cut = bool(max_length)
        self.max_length = max_length or self.model.config["seq_len"]
        if not self.model.encoding.shape.causal or self.model.tokenizer is None:
            raise NotApplicable("lm-eval needs a causal model with a tokenizer")
        self.tokenizer = self.model.tokenizer

    @property
    def eot_token_id(self) -> int:
        """Stands in for an empty context. A line feed does, where no token ends documents."""
        end = self.tokenizer.end_of_text
        return self.tok_encode("\n")[0] if end is None else int(end)

    def fingerprint(self) -> str:
        """A hash of all that its answers depend on."""
        settings = [self.model.config, self.max_length, self.may_cut]
        digest = hashlib.sha256(json.dumps(settings).encode())
        for parameter in self.model.parameters():
            digest.update(parameter.detach().float().cpu().numpy().tobytes())
        return digest.hexdigest()[:12]

    def set_cache_hook(self, cache_hook: Any) -> None:
        """lm-eval looks up an answer by its request alone, so a cache may serve only one model."""
        stored, ours = cache_hook.dbdict, self.fingerprint()
        if stored is not None:
            if stored and stored.get("posweep") != ours:
                raise ValueError("use_cache names the cache of another model or window")
            stored["posweep"] = ours
        super().set_cache_hook(cache_hook)

    def tok_encode(self, string: str, *arguments: Any, **options: Any) -> Ids:
        try:
            return list(self.tokenizer.encode(string))
        except ValueError as error:
            raise NotApplicable(str(error)) from error

    def encode_answer(self, text: str) -> Ids:
        """A token such as <unk> stands for many texts, so its probability is not this one's."""
        ids = self.tok_encode(text)
        if without_spaces(self.tokenizer.decode(ids)) != without_spaces(text):
            raise NotApplicable(f"the tokenizer does not know all of the answer {text[:80]!r}")
        return ids

    def last_tokens(self, ids: Ids, room: int) -> Ids:
        if len(ids) > room and not self.may_cut:
            raise RefusedRequest(
                f"an input of {len(ids)} tokens is longer than the {room} of training; give a "
                "max_length that holds it, or a shorter one to drop its start"
            )
        if len(ids) > room:
            warnings.warn(f"prompts lose their start to max_length={self.max_length}", stacklevel=1)
        return ids[-room:]

    @torch.no_grad()
    def predict(self, ids: Ids, count: int) -> torch.Tensor:
        """[count, V]: the log-probabilities of what follows each of the last `count` tokens."""
        window = torch.tensor([self.last_tokens(ids, self.max_length)], device=self._device)
        try:
            logits: torch.Tensor = self.model(window)[0, -count:]
        except ValueError as error:
            raise NotApplicable(str(error)) from error
        if not logits.isfinite().all():
            raise NotApplicable(f"its logits are not finite on {window.shape[1]} tokens")
        return logits.log_softmax(1)

    def score(self, context: Ids, continuation: Ids) -> tuple[float, bool]:
        """Its log-probability, and whether each of its tokens is the likeliest."""
        if len(continuation) > self.max_length:
            raise RefusedRequest(f"an answer of {len(continuation)} tokens exceeds max_length")
        logits = self.predict(context + continuation[:-1], len(continuation))
        targets = torch.tensor(continuation, device=self._device)
        return logits.gather(1, targets[:, None]).sum().item(), logits.argmax(1).equal(targets)

    def _loglikelihood_tokens(
        self, requests: Sequence[tuple[tuple[str, str], Ids, Ids]], **options: Any
    ) -> list[tuple[float, bool]]:
        scores = []
        for (prompt, answer), context, continuation in requests:
            alone = self.encode_answer(answer)
            if not prompt and self.tokenizer.end_of_text is None:
                continuation = alone  # lm-eval would take a first line feed for a start token.
            if not continuation:
                raise RefusedRequest(
                    f"the answer {answer!r} adds no token to the prompt that ends in "
                    f"{prompt[-40:]!r}; a target_delimiter keeps the two apart"
                )
            scores.append(self.score(context or [self.eot_token_id], continuation))
        return scores

    def loglikelihood_rolling(self, requests: Sequence[Any], **options: Any) -> list[float]:
        sums = []
        for request in requests:
            ids = self.encode_answer(request.args[0])
            windows = utils.get_rolling_token_windows(ids, self.eot_token_id, self.max_length, 1)
            sums.append(sum(self.score(*utils.make_disjoint_window(w))[0] for w in windows))
        return sums

    def generate_until(self, requests: Sequence[Any], **options: Any) -> list[str]:
        return [self.complete(*request.args) for request in requests]

    def complete(self, context: str, options: dict[str, Any]) -> str:
        options = normalize_gen_kwargs(options)
        stops, most = [stop for stop in options.pop("until") if stop], options.pop("max_gen_toks")
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1}
        for key in options.keys() - SAMPLING_OPTIONS:
            if options[key] not in (None, greedy.get(key)):
                raise RefusedRequest(
                    f"this class only generates greedily, so it takes no temperature above 0, "
                    f"and not {key}={options[key]!r}"
                )
        ids = self.tok_encode(context) or [self.eot_token_id]
        if self.may_cut and most < self.max_length:
            # As lm-eval's own classes do, leave the answer room in the window.
            ids = self.last_tokens(ids, self.max_length - most)
        start, text = len(ids), ""
        while len(ids) - start < most and not any(stop in text for stop in stops):
            ids.append(int(self.predict(ids, 1).argmax()))
            if ids[-1] == self.tokenizer.end_of_text:
                break
            text = self.tokenizer.decode(ids[start:])
        return str(postprocess_generated_text(text, stops, None))


def evaluate(
    model: PosweepLM, task: Any, options: dict[str, Any]
) -> tuple[dict[str, float], dict[str, bool | None]]:
    """The scores on a task or group by TASK/METRIC, and whether higher is better in each."""
    if cache := options.get("use_cache"):
        options = options | {"use_cache": f"{cache}-{model.fingerprint()}"}
    found = lm_eval.simple_evaluate(model, tasks=[task], **options)
    scores, directions = {}, {}
    for task_name, values in found["results"].items():
        for key, value in values.items():
            metric, comma, _ = key.partition(",")
            # RULER names a metric for each length, and gives -1 for those that it did not test.
            untested = metric.isdigit() and value == -1
            if comma and isinstance(value, Real) and "_stderr" not in metric and not untested:
                name = f"{task_name}/{key.removesuffix(',none')}"
                scores[name] = float(value)
                direction = found["higher_is_better"].get(task_name, {}).get(metric)
                directions[name] = direction if isinstance(direction, bool) else None
    return scores, directions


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
    gives verdicts on one. A model that cannot take a task gets NaN, for "not applicable". Runs
    that are refused for another cause raise a ValueError, once the others have their scores.
    """
    kept = {key: options.get(key) for key in PROTOCOL_OPTIONS} | {"window": max_length}
    protocol = " ".join(["lm-eval", *(f"{k}={v}" for k, v in kept.items() if v is not None)])
    # lm-eval would index its thousands of tasks again for each run.
    manager = options.get("task_manager") or TaskManager(metadata=options.get("metadata"))
    options["task_manager"] = manager
    failures: list[str] = []
    for task in [tasks] if isinstance(tasks, str) else tasks:
        not_applicable: dict[str, str] = {}
        directions: dict[str, bool | None] = {}
        for run_id in sweep.results.query("status == 'done'")["run_id"].unique():
            try:
                model = sweep.load(trust_code, run_id=run_id)
            except (OSError, LookupError, ValueError) as error:
                failures.append(f"run {run_id}: {error}")
                continue
            try:
                scores, own = evaluate(PosweepLM(model, max_length, device), task, options)
                if sweep.settings_of(run_id)["encoding"] != model.config["encoding"]:
                    raise RefusedRequest("its encoding was edited while it was being scored")
            except NotApplicable as error:
                not_applicable[run_id] = f"run {run_id}: not applicable, since {error}"
            except (RefusedRequest, RuntimeError, IndexError) as error:  # as for a lack of memory
                failures.append(f"run {run_id}: {error}")
            else:
                sweep.add_metrics(run_id, scores, protocol, own)
                directions |= own
        if not directions:
            failures += not_applicable.values()
            continue
        for run_id, cause in not_applicable.items():
            warnings.warn(cause, stacklevel=2)
            sweep.add_metrics(run_id, dict.fromkeys(directions, math.nan), protocol, directions)
    if failures:
        raise ValueError("\n".join(["these runs got no scores:", *dict.fromkeys(failures)]))
