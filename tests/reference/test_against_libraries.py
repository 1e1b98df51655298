"""The reference's encodings against transformers, x-transformers and fla, wherever they have them.

test_against_pytorch.py ties posweep to the reference, so these tie it to the libraries. Those build
their tables in float32, which sets the tolerance.
"""

import importlib.util
import math
import runpy
from pathlib import Path

import pytest
import torch
from transformers import (
    DebertaV2Config,
    Llama4TextConfig,
    LlamaConfig,
    Qwen3Config,
    Qwen3ForCausalLM,
    XLNetConfig,
    XLNetModel,
)
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS
from transformers.models.bloom.modeling_bloom import build_alibi_tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import DisentangledSelfAttention
from transformers.models.llama import modeling_llama
from transformers.models.llama4.modeling_llama4 import Llama4TextAttention
from transformers.models.m2m_100.modeling_m2m_100 import M2M100SinusoidalPositionalEmbedding
from transformers.models.t5.modeling_t5 import T5Attention
from x_transformers import x_transformers as xt

from posweep.reference.encodings import Shape, build
from posweep.reference.encodings.base import AttentionMask, Heads, distances
from posweep.reference.encodings.biases import alibi_slopes, t5_bucket
from posweep.reference.model import Transformer

HEADS, WIDTH, LENGTH = 3, 48, 40
HEAD_WIDTH = WIDTH // HEADS
FUTURE = distances(LENGTH) < 0
ROPE = {"type": "rope", "base": 10000.0, "layout": "half", "eval_only": False}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


def reference(options, causal=True, window=None):
    encoding = build(Shape(1, WIDTH, HEADS, LENGTH, window, causal), options).float()
    for parameter in encoding.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return encoding


def random_heads(length=LENGTH):
    q, k = torch.randn(2, 2, HEADS, length, HEAD_WIDTH)
    return Heads(0, torch.randn(2, length, WIDTH), q, k, HEAD_WIDTH**-0.5)


def attend(encoding, x, qkv, window=0, sinks=None):
    heads = Heads(0, x, *qkv[:2], HEAD_WIDTH**-0.5, AttentionMask(encoding.shape.causal, window))
    return encoding.attend(heads, qkv[2], None, sinks, 0)


def from_fla(operation):
    """Its packages import GPU kernels, but the plain twins need none."""
    folder = Path(importlib.util.find_spec("fla").submodule_search_locations[0])
    return runpy.run_path(str(folder / "ops" / operation / "naive.py"))


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5 * theirs.abs().max().item())


@pytest.mark.parametrize("width", [WIDTH, 21])
def test_fairseq_sinusoids(width):
    options = {"type": "sinusoidal", "base": 10000, "convention": "fairseq"}
    ours = build(Shape(1, width, 1, LENGTH), options).float()
    theirs = M2M100SinusoidalPositionalEmbedding(LENGTH, width, padding_idx=1)
    assert_close(ours.vectors(LENGTH, AttentionMask())[None], theirs(torch.full((1, LENGTH), 5)))


@pytest.mark.parametrize("window", [LENGTH, 3 * LENGTH])
@pytest.mark.parametrize("scaling", ["none", "linear", "dynamic", "yarn", "llama3"])
def test_rope_scaling_as_in_llama(scaling, window):
    parameters = {"rope_type": "default", "rope_theta": 30.0}
    if scaling != "none":
        parameters |= {"rope_type": scaling, "factor": 4.0}
    if scaling in ("yarn", "llama3"):
        parameters |= {"original_max_position_embeddings": LENGTH}
    if scaling == "llama3":
        parameters |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = LlamaConfig(
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        max_position_embeddings=LENGTH if scaling == "dynamic" else 4 * LENGTH,
        rope_parameters=parameters,
    )
    heads = random_heads(window)
    cos, sin = modeling_llama.LlamaRotaryEmbedding(config)(heads.q, torch.arange(window)[None])
    theirs = modeling_llama.apply_rotary_pos_emb(heads.q, heads.k, cos, sin)
    ours = reference(ROPE | {"base": 30, "scaling": scaling, "factor": 4}, window=window)
    assert_close(torch.stack(ours.transform(heads)), torch.stack(theirs))


def test_p_rope_as_in_gemma():
    parameters = {"rope_type": "proportional", "rope_theta": 30.0, "partial_rotary_factor": 0.7}
    config = LlamaConfig(hidden_size=WIDTH, num_attention_heads=HEADS, rope_parameters=parameters)
    theirs, _ = ROPE_INIT_FUNCTIONS["proportional"](config)
    assert_close(reference(ROPE | {"base": 30, "keep": 0.7}).sin[1], theirs.sin())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"fraction": 0.5}, {"dim": HEAD_WIDTH // 2}),
        ({"scaling": "linear", "factor": 3}, {"interpolation_factor": 3}),
        ({"scaling": "ntk", "factor": 3}, {"base_rescale_factor": 3}),
        ({"type": "xpos", "scale_base": 16}, {"use_xpos": True, "scale_base": 16}),
    ],
)
def test_interleaved_rotations(ours, theirs):
    heads = random_heads()
    angles, scale = xt.RotaryEmbedding(**{"dim": HEAD_WIDTH} | theirs).forward_from_seq_len(LENGTH)
    their_q = xt.apply_rotary_pos_emb(heads.q, angles, scale)
    their_k = xt.apply_rotary_pos_emb(heads.k, angles, scale**-1)
    q, k = reference(ROPE | {"layout": "interleaved"} | ours).transform(heads)
    assert_close((q @ k.mT).tril(), (their_q @ their_k.mT).tril())


def test_alibi_slopes_as_in_bloom():
    for heads in range(1, 41):
        theirs = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[:, 0, 1]
        assert alibi_slopes(heads) == pytest.approx(theirs.tolist(), rel=1e-5)


def test_alibi_in_both_directions():
    ours = reference({"type": "alibi"}, causal=False).biases(LENGTH)[0]
    assert_close(ours[0], xt.AlibiPositionalBias(HEADS)(LENGTH, LENGTH))


@pytest.mark.parametrize("causal", [True, False])
def test_t5_buckets(causal):
    seen = torch.arange(0 if causal else -300, 300)
    theirs = T5Attention._relative_position_bucket(-seen, not causal, 32, 128)
    assert [t5_bucket(d, 32, 128, causal) for d in seen.tolist()] == theirs.tolist()


@pytest.mark.parametrize("causal", [True, False])
def test_t5_bias(causal):
    ours = reference({"type": "t5", "buckets": 12, "max_distance": 25, "gain": 3}, causal)
    theirs = xt.RelativePositionBias(3, causal, num_buckets=12, max_distance=25, heads=HEADS)
    theirs.relative_attention_bias.weight = ours.table
    hidden = FUTURE & causal
    assert_close(
        ours.biases(LENGTH)[0][0].masked_fill(hidden, 0),
        theirs(LENGTH, LENGTH).masked_fill(hidden, 0),
    )


@pytest.mark.parametrize(("max_distance", "buckets"), [(64, 0), (7, 0), (30, 8)])
def test_deberta(max_distance, buckets):
    ours = reference({"type": "deberta", "max_distance": max_distance, "buckets": buckets}, False)
    config = DebertaV2Config(
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        max_relative_positions=max_distance,
        position_buckets=buckets or -1,
    )
    theirs = DisentangledSelfAttention(config).eval()
    theirs.pos_key_proj.weight, theirs.pos_key_proj.bias = ours.of(0, "key_projection"), None
    theirs.pos_query_proj.weight, theirs.pos_query_proj.bias = ours.of(0, "query_projection"), None
    x = torch.randn(2, LENGTH, WIDTH)
    projections = theirs.query_proj, theirs.key_proj, theirs.value_proj
    qkv = [ours.by_head(project(x)).transpose(1, 2) for project in projections]
    assert_close(
        attend(ours, x, qkv).transpose(1, 2).flatten(2),
        theirs(x, torch.ones(1), rel_embeddings=ours.table)[0],
    )


def test_transformer_xl_as_in_xlnet():
    ours = reference({"type": "transformer-xl", "base": 10000, "shared": True}, causal=False)
    config = XLNetConfig(vocab_size=2, d_model=WIDTH, n_head=HEADS, n_layer=1, d_inner=2)
    model = XLNetModel(config).eval()
    theirs = model.layer[0].rel_attn
    theirs.r_w_bias, theirs.r_r_bias = ours.u, ours.v
    waves = model.relative_positional_encoding(LENGTH, LENGTH, bsz=2)
    qkv = torch.randn(3, 2, HEADS, LENGTH, HEAD_WIDTH)
    position_keys = ours.by_head(waves @ ours.of(0, "projection").T)
    assert_close(
        attend(ours, None, qkv),
        theirs.rel_attn_core(*qkv.permute(0, 3, 1, 2, 4), position_keys).permute(1, 2, 0, 3),
    )


def test_cope():
    ours = reference({"type": "cope", "max_position": 11, "shared": True})
    theirs = xt.CoPE(HEAD_WIDTH, HEADS, max_pos=12)
    theirs.pos_emb = ours.table
    heads = random_heads()
    scores = heads.scale * heads.q @ heads.k.mT
    expected = scores + theirs(heads.q, scores.masked_fill(FUTURE, -math.inf))
    assert_close(ours.scores(scores, heads).tril(), expected.tril())


def test_fox():
    ours, theirs = reference({"type": "fox"}), xt.DataDependentAlibi(WIDTH, HEADS)
    gates = theirs.to_forget_gates[0]
    gates.weight, gates.bias = ours.of(0, "weight"), ours.of(0, "bias")
    heads = random_heads()
    assert_close(ours.scores(torch.zeros(1), heads).tril(), theirs(heads.x).tril())


def test_path():
    ours = reference({"type": "path", "rank": 8, "taps": 3})
    x, qkv = torch.randn(2, LENGTH, WIDTH), torch.randn(3, 2, HEADS, LENGTH, HEAD_WIDTH)
    vectors, strengths = ours.reflections(Heads(0, x, *qkv[:2], 1))
    theirs = from_fla("path_attn")["naive_path_attn"](
        *(part.transpose(1, 2) for part in [*qkv, vectors, strengths, 0 * strengths]),
        HEAD_WIDTH**-0.5,
        chunk_size=16,
    )
    assert_close(attend(ours, x, qkv), theirs.transpose(1, 2))


def test_pope():
    ours = reference({"type": "pope", "base": 10000, "shared": True})
    theirs = xt.PolarEmbedding(HEAD_WIDTH, HEADS, bias_uniform_init=False)
    with torch.no_grad():
        theirs.learned_bias.copy_(ours.phases.uniform_(-6, 0)[:, None])
    attention = xt.Attention(WIDTH, dim_head=HEAD_WIDTH, heads=HEADS, causal=True)
    x = torch.randn(2, LENGTH, WIDTH)
    maps = attention.to_q, attention.to_k, attention.to_v
    qkv = [project(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for project in maps]
    assert_close(
        attention.to_out(attend(ours, x, qkv).transpose(1, 2).flatten(2)),
        attention(x, polar_pos_emb=theirs(torch.arange(LENGTH))),
    )


def test_temperature_as_in_llama_4():
    ours = reference({"type": "temperature", "gain": 0.4, "period": 7})
    sizes = {"hidden_size": WIDTH, "head_dim": HEAD_WIDTH, "num_hidden_layers": 1}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": HEADS}
    config = Llama4TextConfig(no_rope_layers=[0], attn_scale=0.4, floor_scale=7, **sizes, **heads)
    config._attn_implementation = "eager"
    theirs, x = Llama4TextAttention(config, 0), torch.randn(2, LENGTH, WIDTH)
    maps = theirs.q_proj, theirs.k_proj, theirs.v_proj
    qkv = [project(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for project in maps]
    assert_close(
        theirs.o_proj(attend(ours, x, qkv).transpose(1, 2).flatten(2)),
        theirs(x, None, torch.zeros(LENGTH, LENGTH).masked_fill(FUTURE, -math.inf))[0],
    )


def test_sinks_and_a_window():
    qkv, sinks = torch.randn(3, 2, HEADS, LENGTH, HEAD_WIDTH), torch.randn(HEADS)
    theirs = from_fla("attn")["naive_parallel_attn"](
        *qkv.transpose(2, 3), window_size=7, sink_bias=sinks
    )
    ours = attend(reference({"type": "none"}), None, qkv, 7, sinks)
    assert_close(ours, theirs[0].transpose(1, 2))


def test_canon_is_a_convolution_by_feature():
    theirs = torch.nn.Conv1d(WIDTH, WIDTH, 4, groups=WIDTH, padding=3, bias=False)
    x = torch.randn(2, LENGTH, WIDTH)
    assert_close(
        AttentionMask().convolve(x, theirs.weight[:, 0].T.flip(0)), theirs(x.mT)[..., :LENGTH].mT
    )


def test_grouped_keys_qk_norm_windows_and_documents_as_in_qwen_3():
    sizes = {"hidden_size": WIDTH, "head_dim": 12, "intermediate_size": 20, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    local = {"use_sliding_window": True, "sliding_window": 7, "layer_types": ["sliding_attention"]}
    theirs = Qwen3ForCausalLM(Qwen3Config(vocab_size=9, **sizes, **heads, **local))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    model = {"layers": 1, "width": WIDTH, "heads": 4, "kv_heads": 2, "ffn_width": 20, "window": 7}
    model |= {"norm": "rmsnorm", "norm_place": "pre", "norm_eps": 1e-6, "activation": "swiglu"}
    model |= dict.fromkeys(["qk_norm", "document_mask", "final_norm", "scale_scores"], True)
    model |= dict.fromkeys(["bias", "tie_embeddings", "scale_embeddings"], False)
    model |= dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], 0)
    config = {"model": model, "train": {}, "seq_len": LENGTH, "encoding": ROPE}
    ours = Transformer(config, 9, end_of_text=0).float()
    layer = theirs.model.layers[0]
    own, mlp = layer.self_attn, layer.mlp
    parts = {
        "embedding": [theirs.model.embed_tokens],
        "head": [theirs.lm_head],
        "final_norm": [theirs.model.norm],
        "blocks.0.attention_norm": [layer.input_layernorm],
        "blocks.0.attention.qkv": [own.q_proj, own.k_proj, own.v_proj],
        "blocks.0.attention.query_norm": [own.q_norm],
        "blocks.0.attention.key_norm": [own.k_norm],
        "blocks.0.attention.out": [own.o_proj],
        "blocks.0.ffn_norm": [layer.post_attention_layernorm],
        "blocks.0.ffn.up": [mlp.gate_proj, mlp.up_proj],
        "blocks.0.ffn.down": [mlp.down_proj],
    }
    ours.load_state_dict(
        {f"{k}.weight": torch.cat([p.weight for p in v]) for k, v in parts.items()}
    )
    tokens = torch.randint(1, 9, (1, LENGTH))
    tokens[0, 16] = 0
    places = torch.cat([torch.arange(17), torch.arange(LENGTH - 17)])[None]
    assert_close(ours(tokens), theirs(tokens, position_ids=places, use_cache=False).logits)
