"""Trained models as PyTorch modules."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import torch
from safetensors.torch import load_file
from torch import Tensor

from posweep.checks import reject_changed_code
from posweep.interchange import EXPORT_FORMAT
from posweep.reference.encodings import AttentionMask, Heads, Options
from posweep.reference.model import Transformer
from posweep.scales import score_scale
from posweep.tokenizer import Tokenizer, read_tokenizer

CHECKPOINT_FORMAT = 1


class Model(Transformer):
    """A run's model, for inputs of any length that its encoding takes.

    Parameters have the names of the checkpoint, and `config` has the run's settings.
    """

    def __init__(
        self,
        config: Options,
        vocabulary: int,
        tokenizer: Tokenizer | None,
        end_of_text: int | None = None,
    ) -> None:
        end = tokenizer.end_of_text if tokenizer else end_of_text
        super().__init__(config, vocabulary, end_of_text=-100 if end is None else end)
        self.config, self.tokenizer = config, tokenizer

    def forward(self, tokens: Tensor, position_ids: Tensor | None = None) -> Tensor:
        """int64 [B, T] to logits [B, T, V]. `position_ids` [streams, B, T] are for `coupled`."""
        if tokens.dim() != 2 or tokens.shape[1] == 0:
            raise ValueError(f"expected tokens [B, T], but got {list(tokens.shape)}")
        return self.logits(
            tokens, self.encoding_for(tokens.shape[1]), AttentionMask(ids=position_ids)
        )

    def encode(self, text: str) -> Tensor:
        """int64 [1, T], on the model's device."""
        ids = self._tokenizer().encode(text)
        return torch.tensor([ids], dtype=torch.int64, device=self._weight().device)

    def decode(self, ids: Tensor) -> str:
        """Of [T] or [1, T]."""
        return self._tokenizer().decode(ids.squeeze(0).tolist() if ids.dim() > 1 else ids.tolist())

    @torch.no_grad()
    def generate(
        self,
        prompt: str | Tensor,
        max_new_tokens: int = 100,
        temperature: float = 1,
        top_k: int = 0,
        generator: torch.Generator | None = None,
    ) -> Any:
        """The prompt and what follows: text for text, and ids [B, T] for ids.

        It sees the last training length of tokens. A `temperature` of 0 takes the likeliest.
        """
        if not self.encoding.shape.causal:
            raise ValueError("a masked model predicts no next token")
        ids = self.encode(prompt) if isinstance(prompt, str) else prompt
        for _ in range(max_new_tokens):
            logits = self(ids[:, -self.config["seq_len"] :])[:, -1]
            if 0 < top_k < logits.shape[1]:
                logits = logits.masked_fill(logits < logits.topk(top_k).values[:, -1:], -torch.inf)
            if temperature > 0:
                chosen = (logits / temperature).softmax(1).multinomial(1, generator=generator)
            else:
                chosen = logits.argmax(1, keepdim=True)
            ids = torch.cat([ids, chosen], dim=1)
        return self.decode(ids) if isinstance(prompt, str) else ids

    @torch.no_grad()
    def attention_maps(self, tokens: Tensor, position_ids: Tensor | None = None) -> list[Tensor]:
        """For each layer, the weight [B, H, T, T] that each query gives each key."""
        maps: list[Tensor] = []
        self.logits(
            tokens, self.encoding_for(tokens.shape[1]), AttentionMask(ids=position_ids, maps=maps)
        )
        return maps

    @torch.no_grad()
    def distance_bias(self, length: int | None = None) -> Tensor:
        """[layers, H, length]: what a score gains at the distances from 0 on.

        It is the score of the window's last query where queries, keys and inputs are zero. Where
        the bias depends on the text, as in `fox` or `dape`, see `attention_maps` instead.
        """
        length = length or self.config["seq_len"]
        encoding = self.encoding_for(length)
        shape, zeros = encoding.shape, self._weight().new_zeros
        blank = zeros(1, shape.heads, length, shape.head_width)
        rows = []
        for layer, bias in enumerate(encoding.biases(length)):
            scores = zeros(1, shape.heads, length, length)
            if bias is not None:
                scores = scores + bias.masked_fill(bias.isinf(), 0)
            x = zeros(1, length, shape.width)
            parts = encoding.acting_in(layer)
            scale = score_scale(self.config) * math.prod(part.score_factor for part in parts)
            heads = Heads(layer, x, blank, blank, scale, AttentionMask(causal=shape.causal))
            for part in parts:
                scores = part.scores(scores + part.own_bias(heads), heads)
            rows.append(scores[0, :, -1].flip(1))
        return torch.stack(rows)

    def _tokenizer(self) -> Tokenizer:
        if self.tokenizer is None:
            raise ValueError("this run has no tokenizer.txt beside its checkpoint; give it ids")
        return self.tokenizer


def find_checkpoint(path: Path) -> Path:
    if not path.is_dir():
        return path
    steps = sorted(path.glob("step-*.h5"), key=lambda file: int(file.stem[5:]))
    for file in [path / "final.h5", *steps[-1:], path / "model.safetensors"]:
        if file.exists():
            return file
    hint = "name one run's folder below runs/" if (path / "runs").exists() else "it kept none"
    raise FileNotFoundError(f"{path} holds no checkpoint; {hint}")


def entries(encoding: object) -> Iterator[Options]:
    """An encoding's settings, and those of its parts."""
    if isinstance(encoding, dict):
        yield encoding
        encoding = list(encoding.values())
    for inner in encoding if isinstance(encoding, list) else []:
        yield from entries(inner)


@dataclass(frozen=True)
class StoredModel:
    run_id: str
    settings: Options
    vocabulary: int
    weights: dict[str, Tensor]
    has_tokenizer: bool
    end_of_text: int | None = None  # of ready-made tokens that have no tokenizer


def read_checkpoint(path: Path) -> StoredModel:
    with h5py.File(path, locking=False) as file:
        if file.attrs.get("format") not in ("posweep checkpoint", b"posweep checkpoint"):
            raise ValueError(f"{path} is not a posweep checkpoint")
        if file.attrs["format_version"] > CHECKPOINT_FORMAT:
            raise ValueError(f"{path} has a newer format; upgrade posweep")
        run_id, data = file.attrs["run_id"], json.loads(file.attrs["dataset"]) or {}
        end = data["end_of_text"] if isinstance(data.get("end_of_text"), int) else None
        return StoredModel(
            run_id if isinstance(run_id, str) else run_id.decode(),
            json.loads(file.attrs["config"]),
            int(file.attrs["vocabulary_size"]),
            {name: torch.from_numpy(value[...]) for name, value in file["weights"].items()},
            "tokenizer" in data and end is None,
            end,
        )


def read_export(path: Path, config: Options) -> StoredModel:
    if config.get("model_type") != "posweep":
        raise ValueError(
            f"{path.parent} holds a model for transformers; open it with that, or export the run "
            "with --own-names"
        )
    origin = config["posweep"]
    if origin["format"] > EXPORT_FORMAT:
        raise ValueError(f"{path} has a newer format; upgrade posweep")
    has_tokenizer = any(path.parent.glob("tokenizer.*"))
    return StoredModel(
        origin["run_id"], origin["settings"], config["vocab_size"], load_file(path), has_tokenizer
    )


def python_parts(settings: Options) -> list[Options]:
    return [part for part in entries(settings["encoding"]) if "source" in part]


def check_code(path: Path, settings: Options, beside: Options, trust_code: bool) -> None:
    """The code in `settings` is what runs, so each copy that a user could read must equal it."""
    parts, copies = python_parts(settings), python_parts(beside)
    if parts and not trust_code:
        raise PermissionError(
            f"the encoding of {path} is Python code that came with it. Read it in the .py file or "
            "the config.json beside it, and then allow it with trust_code=True"
        )
    same = [part["source"] for part in parts] == [part["source"] for part in copies]
    differing = set() if same else {"config.json"}
    for part in parts + copies:
        file = path.with_name(Path(part["file"]).with_suffix(".py").name)
        if file.exists() and file.read_text("utf-8", "replace") != part["source"]:
            differing.add(file.name)
    if differing:
        raise PermissionError(
            f"the code in {path}, which would run, differs from the copy in "
            f"{' and '.join(sorted(differing))} beside it"
        )


def load(run: str | os.PathLike[str], trust_code: bool = False) -> Model:
    """The model of a run's folder, an .h5 checkpoint or an export with posweep's own names.

    It is on the CPU, in float32, and in evaluation mode. An encoding in Python is stored with its
    run. That code could do anything, so it is executed only with `trust_code`.
    """
    path = find_checkpoint(Path(run))
    file = path.with_name("config.json")
    beside = json.loads(file.read_bytes()) if file.exists() else {}
    stored = read_export(path, beside) if path.suffix == ".safetensors" else read_checkpoint(path)
    config, weights = stored.settings, stored.weights
    check_code(path, config, beside["settings"] if "run_id" in beside else config, trust_code)
    # The checkpoint never changes, but the encoding's evaluation-only options may have.
    if beside.get("run_id") == stored.run_id:
        config["encoding"] = beside["settings"]["encoding"]
    for part in python_parts(config):
        reject_changed_code(part, config)
    tokenizer = read_tokenizer(path.parent, stored.run_id)
    if tokenizer is None and config["model"].get("document_mask") and stored.has_tokenizer:
        raise FileNotFoundError(f"{path} needs its tokenizer.txt to tell where documents end")
    with torch.random.fork_rng(devices=[]):
        model = Model(config, stored.vocabulary, tokenizer, stored.end_of_text).float()
    learned = {name for name, value in model.named_parameters() if value.requires_grad}
    if learned != weights.keys():
        raise ValueError(f"{path} does not fit its settings: {sorted(learned ^ weights.keys())}")
    model.load_state_dict(weights, strict=False)
    return model.eval()
