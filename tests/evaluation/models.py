"""Tiny random models of each family that can be imported."""

import torch
from tokenizers import ByteLevelBPETokenizer

SHAPE = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 4}
SHAPE |= {"max_position_embeddings": 32, "vocab_size": 300}
SHAPE |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
ROTARY = {"intermediate_size": 40, "rope_parameters": {"rope_theta": 50.0}}
FAMILIES = {
    "gpt2": {},
    "gpt_neox": ROTARY | {"rotary_pct": 0.5, "vocab_size": 320},
    "llama": ROTARY | {"num_key_value_heads": 2},
    "qwen3": ROTARY | {"num_key_value_heads": 2, "head_dim": 12},
    "smollm3": ROTARY | {"num_key_value_heads": 1, "no_rope_layer_interval": 2},
}


def save_model(folder, corpus, family, tokens=300, **options):
    """With a tokenizer of so many `tokens`, learnt from `corpus`."""
    from transformers import AutoConfig, AutoModelForCausalLM  # which takes seconds

    given = SHAPE | FAMILIES[family] | options
    given = {key: dict(value) if isinstance(value, dict) else value for key, value in given.items()}
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **given))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train([str(corpus)], tokens, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
