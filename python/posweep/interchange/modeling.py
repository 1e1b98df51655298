"""A model that posweep trained, for `from_pretrained(..., trust_remote_code=True)`.

Its settings are under `posweep` in config.json. An encoding of the user's own is Python code, which
is the `source` in those settings, and which this file runs too.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from posweep.reference.encodings import AttentionMask
from posweep.reference.model import Transformer


class PosweepConfig(PretrainedConfig):  # type: ignore[no-untyped-call]
    model_type = "posweep"


class PosweepForLM(PreTrainedModel, GenerationMixin):  # type: ignore[no-untyped-call]
    config_class = PosweepConfig
    base_model_prefix = "model"

    def __init__(self, config: PosweepConfig) -> None:
        super().__init__(config)
        end = -100 if config.eos_token_id is None else config.eos_token_id
        self.model = Transformer(config.posweep["settings"], config.vocab_size, end_of_text=end)
        # An encoding makes its own fixed tables.
        fixed = self.model.encoding.state_dict().keys() - set(self.model.learned)
        self._keys_to_ignore_on_load_missing = [f"encoding.{name}" for name in fixed]
        self.post_init()  # type: ignore[no-untyped-call]

    def _init_weights(self, module: nn.Module) -> None:
        """Every weight comes from the export."""

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        """It keeps no cache of keys and values, so each step reads the whole text."""
        return {"input_ids": input_ids, "attention_mask": kwargs.get("attention_mask")}

    def logits(self, tokens: Tensor, ids: Tensor | None) -> Tensor:
        encoding = self.model.encoding_for(tokens.shape[1])
        logits: Tensor = self.model.logits(tokens, encoding, AttentionMask(ids=ids))
        return logits

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        coupled_ids: Tensor | None = None,
        **unused: Any,
    ) -> CausalLMOutput:
        """`coupled_ids` [streams, B, T] are a generated task's position ids."""
        if attention_mask is None or attention_mask.all():
            logits = self.logits(input_ids, coupled_ids)
        else:  # Padding must take no position, so each row runs alone without it.
            kept = attention_mask.bool()
            rows = [
                self.logits(
                    input_ids[row, keep][None],
                    None if coupled_ids is None else coupled_ids[:, row, keep][:, None],
                )[0]
                for row, keep in enumerate(kept)
            ]
            logits = rows[0].new_zeros(*input_ids.shape, rows[0].shape[1])
            logits[kept] = torch.cat(rows)
        loss: Any = None
        if labels is not None:
            if self.model.encoding.shape.causal:
                labels = F.pad(labels[:, 1:], (0, 1), value=-100)
            loss = F.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
        return CausalLMOutput(loss=loss, logits=logits)  # type: ignore[arg-type]
