"""The classes of `transformers` that can hold a model exactly, in tables that read both ways."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from posweep.interchange import Array, Json
from posweep.scales import head_width


@dataclass(frozen=True)
class Family:
    model_type: str
    architecture: str
    #: What starts the name of every tensor but the head's.
    body: str
    #: Our modules, and theirs. Where several are named, ours stacks their rows in this order.
    modules: dict[str, str]
    #: The keys of their config.json, and the setting or derived value of ours that each holds.
    keys: dict[str, str]
    #: Their activations, and ours. An export takes the first that fits.
    activations: dict[str, str]
    #: The types of encoding that it has, each with the options that may be set.
    encodings: dict[str, list[str]]
    #: Settings of `model` that must have these values, and those that may have any.
    required: Json = field(default_factory=dict)
    free: tuple[str, ...] = ()
    #: The keys that an import reads, with their defaults there. None is a size that follows from
    #: the others. A family without these is not imported.
    defaults: Json = field(default_factory=dict)
    #: Whether the blocks' matrices are [inputs, outputs]. Ours are [outputs, inputs].
    transposed: bool = False

    @property
    def name(self) -> str:
        return self.architecture.removesuffix("LMHeadModel").removesuffix("ForCausalLM")

    def their_names(self, name: str) -> list[str]:
        """Without `body`: GPT-2 calls blocks.3.ffn.up.bias h.3.mlp.c_fc.bias."""
        parts = re.fullmatch(r"(?:blocks(\.\d+\.))?(.+?)(\.weight|\.bias|)", name)
        assert parts is not None
        layer, module, suffix = parts.groups()
        block = self.modules["blocks"] + layer if layer else ""
        return [block + theirs + suffix for theirs in self.modules[module].split()]

    def split(self, name: str, tensor: Array, model: Json) -> dict[str, Array]:
        """Their tensors for one of ours, as views of it."""
        names = self.their_names(name)
        if len(names) == 3:  # Keys and values share the rows that the queries leave.
            width = model["heads"] * head_width(model)
            parts = [tensor[:width], *np.split(tensor[width:], 2)]
        else:
            parts = np.split(tensor, len(names))
        return {key: self._orient(name, part) for key, part in zip(names, parts, strict=True)}

    def join(self, name: str, parts: list[Array]) -> Array:
        """The inverse of `split`."""
        return np.concatenate([self._orient(name, part) for part in parts])

    def _orient(self, name: str, tensor: Array) -> Array:
        return tensor.T if self.transposed and name.startswith("blocks.") else tensor


UNGATED = {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}
UNGATED |= dict.fromkeys(["gelu_new", "gelu_pytorch_tanh", "gelu_fast"], "gelu_tanh")

ROPE_OPTIONS = ["base", "layout", "scaling", "factor", "original_length"]
# These are the keys of transformers 4, which 5 reads too.
COMMON_KEYS = {
    "num_hidden_layers": "layers",
    "hidden_size": "width",
    "num_attention_heads": "heads",
    "intermediate_size": "ffn_width",
    "hidden_act": "activation",
    "max_position_embeddings": "max_length",
    "rope_scaling": "rope_scaling",
}
WINDOW_KEYS = {
    "use_sliding_window": "has_window",
    "sliding_window": "widest_window",
    "layer_types": "layer_types",
}

GPT2 = Family(
    "gpt2",
    "GPT2LMHeadModel",
    body="transformer.",
    modules={
        "embedding": "wte",
        "encoding.table": "wpe.weight",
        "blocks": "h",
        "attention_norm": "ln_1",
        "attention.qkv": "attn.c_attn",
        "attention.out": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn.up": "mlp.c_fc",
        "ffn.down": "mlp.c_proj",
        "final_norm": "ln_f",
        "head": "lm_head",
    },
    keys={
        "n_positions": "max_length",
        "n_layer": "layers",
        "n_embd": "width",
        "n_head": "heads",
        "n_inner": "ffn_width",
        "activation_function": "activation",
        "layer_norm_epsilon": "norm_eps",
        "scale_attn_weights": "scale_scores",
        "embd_pdrop": "dropout",
        "resid_pdrop": "dropout",
        "attn_pdrop": "attention_dropout",
    },
    activations=UNGATED,
    encodings={
        "learned": ["init_std", "scale"],
        "sinusoidal": ["base", "convention", "scale"],
        "none": [],
    },
    free=("bias",),
    defaults={
        "vocab_size": 50257,
        "tie_word_embeddings": True,
        "n_positions": 1024,
        "n_layer": 12,
        "n_embd": 768,
        "n_head": 12,
        "n_inner": None,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": True,
    },
    transposed=True,
)

NEOX = Family(
    "gpt_neox",
    "GPTNeoXForCausalLM",
    body="gpt_neox.",
    modules={
        "embedding": "embed_in",
        "blocks": "layers",
        "attention_norm": "input_layernorm",
        "attention.qkv": "attention.query_key_value",
        "attention.out": "attention.dense",
        "ffn_norm": "post_attention_layernorm",
        "ffn.up": "mlp.dense_h_to_4h",
        "ffn.down": "mlp.dense_4h_to_h",
        "final_norm": "final_layer_norm",
        "head": "embed_out",
    },
    keys={
        **COMMON_KEYS,
        "layer_norm_eps": "norm_eps",
        "rotary_emb_base": "rope_base",
        "rotary_pct": "rope_fraction",
        "use_parallel_residual": "parallel_residual",
    },
    activations=UNGATED,
    encodings={"rope": [*ROPE_OPTIONS, "fraction"]},
    free=("bias", "parallel_residual"),
    defaults={
        "vocab_size": 50432,
        "tie_word_embeddings": False,
        "max_position_embeddings": 2048,
        "num_hidden_layers": 44,
        "hidden_size": 6144,
        "num_attention_heads": 64,
        "intermediate_size": 24576,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-5,
        "use_parallel_residual": True,
    },
)

MPT = Family(
    "mpt",
    "MptForCausalLM",
    body="transformer.",
    modules={
        "embedding": "wte",
        "blocks": "blocks",
        "attention_norm": "norm_1",
        "attention.qkv": "attn.Wqkv",
        "attention.out": "attn.out_proj",
        "ffn_norm": "norm_2",
        "ffn.up": "ffn.up_proj",
        "ffn.down": "ffn.down_proj",
        "final_norm": "norm_f",
        "head": "lm_head",
    },
    keys={
        "n_layers": "layers",
        "d_model": "width",
        "n_heads": "heads",
        "max_seq_len": "alibi_length",
        "layer_norm_epsilon": "norm_eps",
    },
    activations={"gelu": "gelu"},
    encodings={"alibi": []},
    required={"bias": False},
)

LLAMA = Family(
    "llama",
    "LlamaForCausalLM",
    body="model.",
    modules={
        "embedding": "embed_tokens",
        "blocks": "layers",
        "attention_norm": "input_layernorm",
        "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "attention.query_norm": "self_attn.q_norm",
        "attention.key_norm": "self_attn.k_norm",
        "attention.out": "self_attn.o_proj",
        "ffn_norm": "post_attention_layernorm",
        "ffn.up": "mlp.gate_proj mlp.up_proj",
        "ffn.down": "mlp.down_proj",
        "final_norm": "norm",
        "head": "lm_head",
    },
    keys={
        **COMMON_KEYS,
        "num_key_value_heads": "kv_heads",
        "head_dim": "head_width",
        "rms_norm_eps": "norm_eps",
        "attention_bias": "bias",
        "mlp_bias": "bias",
        "rope_theta": "rope_base",
    },
    activations={"silu": "swiglu", "swish": "swiglu", "gelu": "geglu"},
    encodings={"rope": [*ROPE_OPTIONS, "keep"]},
    required={"norm": "rmsnorm"},
    free=("bias", "kv_heads", "head_width"),
    defaults={
        "vocab_size": 32000,
        "tie_word_embeddings": False,
        "max_position_embeddings": 2048,
        "num_hidden_layers": 32,
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_key_value_heads": None,
        "head_dim": None,
        "intermediate_size": 11008,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "attention_bias": False,
        "mlp_bias": False,
    },
)

QWEN3 = replace(
    LLAMA,
    model_type="qwen3",
    architecture="Qwen3ForCausalLM",
    keys=LLAMA.keys | WINDOW_KEYS,
    encodings={"rope": [*ROPE_OPTIONS, "keep", "window"]},
    required={"norm": "rmsnorm", "bias": False, "qk_norm": True},
    free=("kv_heads", "head_width", "window"),
    defaults=LLAMA.defaults
    | {"vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016}
    | {"num_key_value_heads": 32, "head_dim": 128},
)

SMOLLM3 = replace(
    LLAMA,
    model_type="smollm3",
    architecture="SmolLM3ForCausalLM",
    # Despite its name, a 1 in no_rope_layers marks a layer that has RoPE.
    keys=LLAMA.keys | WINDOW_KEYS | {"no_rope_layers": "rope_layers"},
    encodings={"rope": [*ROPE_OPTIONS, "keep", "window", "layers"], "none": ["window", "layers"]},
    free=("bias", "kv_heads", "head_width", "window"),
    defaults=LLAMA.defaults
    | {"vocab_size": 128256, "max_position_embeddings": 32768, "tie_word_embeddings": True}
    | {"num_hidden_layers": 36, "hidden_size": 2048, "num_attention_heads": 16}
    | {"num_key_value_heads": 4},
)

# An export takes the first that holds the model.
FAMILIES = [GPT2, NEOX, MPT, LLAMA, QWEN3, SMOLLM3]
# Every family has these keys besides its own.
SHARED_KEYS = {"vocab_size": "vocabulary_size", "tie_word_embeddings": "tie_embeddings"}
