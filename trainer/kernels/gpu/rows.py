"""Kernels that are bound by memory. Each reads its input once and computes in float32."""

import triton
import triton.language as tl
from arguments import Bf16s, Float, Floats, Int, Long, Longs, SomeFloats, SomeLongs, Values, Width


@triton.jit
def is_kept(keys: Longs, row: tl.tensor, column: tl.tensor, threshold: Long) -> tl.tensor:
    """The hash of dropout_mask.h. `keys` holds the low and the high half of a matrix's key."""
    x = row.to(tl.uint32) * 0x9E3779B1 + tl.load(keys).to(tl.uint32) + column.to(tl.uint32)
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) ^ tl.load(keys + 1).to(tl.uint32)
    return (x ^ (x >> 15)) * 0x735A2D97 >= threshold.to(tl.uint32)


@triton.jit
def dropped(
    x: tl.tensor, keys: Longs, row: tl.tensor, column: tl.tensor, threshold: Long, rescale: Float
) -> tl.tensor:
    if threshold > 0:
        x *= tl.where(is_kept(keys, row, column, threshold), rescale, 0.0)
    return x


@triton.jit
def drop(
    x: Values,
    residual: Floats,
    y: Values,
    keys: Longs,
    rows: Int,
    width: Width,
    threshold: Long,
    rescale: Float,
    ADD: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """y = dropout(x), plus the residual if ADD, for [matrices, rows, width]."""
    per_matrix = tl.cdiv(rows * width, N)
    matrix = (tl.program_id(0) // per_matrix).to(tl.int64)
    offset = tl.program_id(0) % per_matrix * N + tl.arange(0, N)
    inside = offset < rows * width
    at = matrix * rows * width + offset
    values = tl.load(x + at, inside).to(tl.float32)
    values = dropped(values, keys + 2 * matrix, offset // width, offset % width, threshold, rescale)
    if ADD:
        values += tl.load(residual + at, inside)
    tl.store(y + at, values, inside)


@triton.jit
def rotate(
    x: Bf16s,
    y: Bf16s,
    query_cos: Floats,
    query_sin: Floats,
    key_cos: Floats,
    key_sin: Floats,
    angle_rows: Int,
    heads: Int,
    width: Width,
    pairs: Width,
    sign: Float,
    INTERLEAVED: tl.constexpr,
    H: tl.constexpr,
    P: tl.constexpr,
) -> None:
    """Turns the queries and keys of one token of [tokens, 3, heads, width], and copies the rest.

    The four tables are [angle_rows, pairs]; their rows repeat over the tokens. With `sign` -1 this
    is the backward pass.
    """
    token = tl.program_id(0).to(tl.int64)
    x += token * 3 * heads * width
    y += token * 3 * heads * width
    pair = tl.arange(0, P)[None, :]
    feature = tl.arange(0, 2 * P)[None, :]
    for first in range(0, heads, H):
        head = first + tl.arange(0, H)[:, None]
        for part in tl.static_range(3):
            at = (part * heads + head) * width
            rotated = 2 * pairs if part < 2 else 0
            passing = (head < heads) & (feature >= rotated) & (feature < width)
            tl.store(y + at + feature, tl.load(x + at + feature, passing), passing)
            if part < 2:
                angle = token % angle_rows * pairs + pair
                cos = tl.load((key_cos if part else query_cos) + angle, pair < pairs)
                sin = tl.load((key_sin if part else query_sin) + angle, pair < pairs) * sign
                if INTERLEAVED:
                    inside = (head < heads) & (feature < rotated)
                    both = tl.load(x + at + feature, inside).to(tl.float32)
                    a, b = both.reshape(H, P, 2).split()
                    both = tl.join(a * cos - b * sin, a * sin + b * cos).reshape(H, 2 * P)
                    tl.store(y + at + feature, both, inside)
                else:
                    inside = (head < heads) & (pair < pairs)
                    a = tl.load(x + at + pair, inside).to(tl.float32)
                    b = tl.load(x + at + pairs + pair, inside).to(tl.float32)
                    tl.store(y + at + pair, a * cos - b * sin, inside)
                    tl.store(y + at + pairs + pair, a * sin + b * cos, inside)


@triton.jit
def standardised(
    x: tl.tensor, inside: tl.tensor, width: Width, epsilon: Float, centred: Int
) -> tl.tuple:
    """Rows of mean 0, if centred, and mean square 1; and what they were multiplied by."""
    x = tl.where(inside, x - centred * tl.sum(x, 1, keep_dims=True) / width, 0.0)
    factor = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / width + epsilon)
    return x * factor, factor


@triton.jit
def normalise(
    x: Floats,
    branch: Bf16s,
    total: Floats,
    gain: Floats,
    bias: Floats,
    y: Bf16s,
    keys: Longs,
    rows: Int,
    length: Int,
    width: Width,
    epsilon: Float,
    centred: Int,
    biased: Int,
    added: Int,
    threshold: Long,
    rescale: Float,
    R: tl.constexpr,
    W: tl.constexpr,
) -> None:
    """Layer norm or RMS norm of R rows, rounded for the product that follows.

    If `added`, that of total = x + dropout(branch), with a key for each `length` rows.
    """
    row = tl.program_id(0) * R + tl.arange(0, R)[:, None]
    column = tl.arange(0, W)[None, :]
    inside = (row < rows) & (column < width)
    at = row.to(tl.int64) * width + column
    values = tl.load(x + at, inside, 0.0)
    if added:
        key = keys + 2 * (tl.minimum(row, rows - 1) // length)
        more = tl.load(branch + at, inside, 0.0).to(tl.float32)
        values += dropped(more, key, row % length, column, threshold, rescale)
        tl.store(total + at, values, inside)
    values, _ = standardised(values, inside, width, epsilon, centred)
    values *= tl.load(gain + column, column < width)
    values += tl.load(bias + column, (column < width) & (biased != 0), 0.0)
    tl.store(y + at, values, inside)


@triton.jit
def normalise_backward(
    total: Floats,
    gain: Floats,
    dy: Bf16s,
    d_total: Floats,
    dx: Floats,
    d_branch: Bf16s,
    sums: Floats,
    keys: Longs,
    rows: Int,
    length: Int,
    width: Width,
    epsilon: Float,
    centred: Int,
    added: Int,
    threshold: Long,
    rescale: Float,
    R: tl.constexpr,
    W: tl.constexpr,
) -> None:
    """dx is the norm's gradient plus `d_total`, which comes down the residual stream.

    `sums` [programs, 2, width] gets each program's share of the gain's and bias's gradients.
    """
    column = tl.arange(0, W)[None, :]
    gains = tl.load(gain + column, column < width, 0.0)
    d_gain = tl.zeros((R, W), tl.float32)
    d_bias = tl.zeros((R, W), tl.float32)
    for first in range(tl.program_id(0) * R, rows, tl.num_programs(0) * R):
        row = first + tl.arange(0, R)[:, None]
        inside = (row < rows) & (column < width)
        at = row.to(tl.int64) * width + column
        given = tl.load(dy + at, inside, 0.0).to(tl.float32)
        values = tl.load(total + at, inside, 0.0)
        values, factor = standardised(values, inside, width, epsilon, centred)
        d_gain += tl.where(inside, given * values, 0.0)
        d_bias += given
        # With g = dy x gain and z the standardised row, dx = (g - mean(g) - z mean(g z)) x factor.
        given *= gains
        along = tl.sum(given * values, 1, keep_dims=True)
        level = centred * tl.sum(given, 1, keep_dims=True)
        both = (given - (level + values * along) / width) * factor + tl.load(d_total + at, inside)
        tl.store(dx + at, both, inside)
        if added:
            key = keys + 2 * (tl.minimum(row, rows - 1) // length)
            both = dropped(both, key, row % length, column, threshold, rescale)
            tl.store(d_branch + at, both, inside)
    sums += tl.program_id(0) * 2 * width + column
    tl.store(sums, tl.sum(d_gain, 0, keep_dims=True), column < width)
    tl.store(sums + width, tl.sum(d_bias, 0, keep_dims=True), column < width)


@triton.jit
def activation(x: tl.tensor, kind: Int) -> tl.tuple:
    """Its value and slope. Each kind of cpu::Activation is x g(x), for a g that rises to 1."""
    if kind == 0:  # gelu
        g = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
        dg = 0.3989422804014327 * tl.exp(-0.5 * x * x)
    elif kind == 1:  # gelu_tanh, where (1 + tanh u) / 2 = sigmoid(2u)
        g = tl.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
        dg = g * (1 - g) * (1.5957691216057308 + 0.21406444881780073 * x * x)
    elif kind == 2:  # relu
        g = tl.where(x > 0, 1.0, 0.0)
        dg = tl.zeros(x.shape, tl.float32)
    else:  # silu
        g = tl.sigmoid(x)
        dg = g * (1 - g)
    return x * g, g + x * dg


@triton.jit
def activate(
    x: Bf16s,
    bias: Floats,
    y: Bf16s,
    dx: Bf16s,
    sums: Floats,
    rows: Int,
    width: Width,
    kind: Int,
    biased: Int,
    GATED: tl.constexpr,
    BACKWARD: tl.constexpr,
    R: tl.constexpr,
    W: tl.constexpr,
) -> None:
    """y [rows, width] = activation(x + bias). If GATED, x has a second half that multiplies it.

    BACKWARD, y is the given gradient. A group of programs covers the columns, and leaves its share
    of the bias's gradient in a row of `sums`.
    """
    per_group = tl.cdiv(width, W)
    group, groups = tl.program_id(0) // per_group, tl.num_programs(0) // per_group
    column = tl.program_id(0) % per_group * W + tl.arange(0, W)[None, :]
    stride = width * (1 + GATED)
    has_bias = (column < width) & (biased != 0)
    first_sums = tl.zeros((R, W), tl.float32)
    second_sums = tl.zeros((R, W), tl.float32)
    for first in range(group * R, rows, groups * R):
        row = (first + tl.arange(0, R)[:, None]).to(tl.int64)
        inside = (row < rows) & (column < width)
        at = row * stride + column
        inner = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(bias + column, has_bias, 0.0)
        value, slope = activation(inner, kind)
        factor = 1.0
        if GATED:
            factor = tl.load(x + width + at, inside, 0.0).to(tl.float32)
            factor += tl.load(bias + width + column, has_bias, 0.0)
        if BACKWARD:
            given = tl.load(y + row * width + column, inside, 0.0).to(tl.float32)
            tl.store(dx + at, given * slope * factor, inside)
            first_sums += given * slope * factor
            if GATED:
                tl.store(dx + width + at, given * value, inside)
                second_sums += given * value
        else:
            tl.store(y + row * width + column, value * factor, inside)
    if BACKWARD:
        sums += group * stride + column
        tl.store(sums, tl.sum(first_sums, 0, keep_dims=True), column < width)
        if GATED:
            tl.store(sums + width, tl.sum(second_sums, 0, keep_dims=True), column < width)


@triton.jit
def cross_entropy(
    logits: Floats,
    targets: SomeLongs,
    losses: SomeFloats,
    d_logits: Bf16s,
    columns: Width,
    vocabulary: Int,
    backward: Int,
    N: tl.constexpr,
) -> None:
    """One row of logits, padded beyond `vocabulary`. The second reading finds it cached."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * columns
    peak = tl.full((), -1e30, tl.float32)
    total = tl.zeros((), tl.float32)
    for start in range(0, columns, N):
        column = start + tl.arange(0, N)
        z = tl.load(logits + column, column < columns, eviction_policy="evict_last")
        z = tl.where(column < vocabulary, z, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(z))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(z - new_peak))
        peak = new_peak
    target = tl.load(targets + row).to(tl.int32)
    tl.store(losses + row, peak - tl.load(logits + target) + tl.log(total))
    if backward:
        for start in range(0, columns, N):
            column = start + tl.arange(0, N)
            z = tl.load(logits + column, column < columns, eviction_policy="evict_first")
            gradient = tl.exp(z - peak) / total - (column == target).to(tl.float32)
            tl.store(
                d_logits + row * columns + column,
                tl.where(column < vocabulary, gradient, 0.0),
                column < columns,
            )
