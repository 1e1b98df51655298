"""Attention with a bias by distance, forget gates, spans, sinks and keyed dropout, tile by tile.

As in FlashAttention-2 (Dao 2023), the forward pass keeps only each query's log of the sum of
exponentials, and the backward kernels compute the scores again. Each result has one writer, so
there are no atomics and results repeat. Scores are in units of ln 2, for the sake of exp2.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from arguments import Bf16s, Doubles, Float, Floats, Int, Long, Longs, SomeFloats, Width
from rows import is_kept

# The largest tile. Whatever has a value per position is padded to a multiple of it, P >= T.
TILE = tl.constexpr(128)
# What a score gains: the bits of TERMS.
TABLE, GATES, DROPOUT = tl.constexpr(1), tl.constexpr(2), tl.constexpr(4)
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


class Problem(NamedTuple):
    qkv: Bf16s  # [B, T, 3, H, width]
    log_sums: Floats  # [B, H, P], infinite beyond T, which leaves those queries no weight
    table: Floats  # [H, 2P], with distance 0 at P
    gate_sums: Doubles  # [B, H, P]
    gate_offsets: Floats  # the same, less the sum at the start of each TILE
    keys: Longs  # [B, H, 2], of dropout
    spans: Longs  # [B, 2, T], if `spanned`: as AttentionProblem's, they are symmetric
    spanned: Int
    threshold: Long
    rescale: Float
    scale: Float
    length: Int
    padded: Width
    heads: Int
    width: Width
    causal: Int


@triton.jit
def find_tile(p: Problem, tiles: Int) -> tl.tuple:
    """This program's tile and its head, b H + h. Neighbours share a head, and so the cache."""
    return tl.program_id(0) % tiles, (tl.program_id(0) // tiles).to(tl.int64)


@triton.jit
def addresses(
    p: Problem, head: Long, rows: tl.tensor, PART: tl.constexpr, D: tl.constexpr
) -> tl.tuple:
    """Offsets of a head's rows in part 0, 1 or 2 of qkv, or with -1 in [B, T, H, width]."""
    stride = p.heads * p.width * (1 if PART < 0 else 3)
    start = head // p.heads * p.length * stride
    start += ((0 if PART < 0 else PART) * p.heads + head % p.heads) * p.width
    columns = tl.arange(0, D)[None, :]
    return start, rows[:, None] * stride + columns, (rows[:, None] < p.length) & (columns < p.width)


@triton.jit
def load(
    p: Problem, x: Bf16s, head: Long, rows: tl.tensor, PART: tl.constexpr, D: tl.constexpr
) -> tl.tensor:
    start, offsets, inside = addresses(p, head, rows, PART, D)
    return tl.load(x + start + offsets, inside, 0.0)


@triton.jit
def store(
    p: Problem, x: Bf16s, head: Long, rows: tl.tensor, PART: tl.constexpr, values: tl.tensor
) -> None:
    start, offsets, inside = addresses(p, head, rows, PART, values.shape[1])
    tl.store(x + start + offsets, values, inside)


@triton.jit
def gather(pointers: Floats) -> tl.tensor:
    if INTERPRETED:
        return tl.load(pointers)
    # tl.load would take the tile through shared memory. This way each thread reads from the
    # L1 cache just the entries for the scores in its registers.
    return tl.inline_asm_elementwise(
        "ld.global.nc.f32 $0, [$1];", "=f,l", [pointers], tl.float32, is_pure=True, pack=1
    )


@triton.jit
def scores(
    p: Problem,
    head: Long,
    products: tl.tensor,
    first_query: Int,
    first_key: Int,
    seen: tl.tuple,
    TERMS: tl.constexpr,
    MASKED: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> tl.tuple:
    """A tile's scores, queries by keys unless TRANSPOSED, and dropout's factor for each.

    If MASKED, each row keeps only the columns of its span in `seen`.
    """
    down = tl.arange(0, products.shape[0])[:, None]
    across = tl.arange(0, products.shape[1])[None, :]
    query, key = (across, down) if TRANSPOSED else (down, across)
    i, j = first_query + query, first_key + key
    s = products * (p.scale * 1.4426950408889634)
    if TABLE & TERMS:
        origin = p.table + (head % p.heads * 2 + 1) * p.padded + (first_query - first_key)
        s += gather(origin + (query - key))
    if GATES & TERMS:
        # The sums grow with the length, so only their differences may be rounded to float32.
        sums, offsets = p.gate_sums + head * p.padded, p.gate_offsets + head * p.padded
        gap = tl.load(sums + first_query // TILE * TILE) - tl.load(sums + first_key // TILE * TILE)
        if TRANSPOSED:
            s += gather(offsets + i) + (gap.to(tl.float32) - gather(offsets + j))
        else:
            s += (gap.to(tl.float32) + gather(offsets + i)) - gather(offsets + j)
    if MASKED:
        column = i if TRANSPOSED else j
        s = tl.where((seen[0][:, None] <= column) & (column < seen[1][:, None]), s, float("-inf"))
    factor = 1.0
    if DROPOUT & TERMS:
        factor = tl.where(is_kept(p.keys + 2 * head, i, j, p.threshold), p.rescale, 0.0)
    return s, factor


@triton.jit
def span(p: Problem, head: Long, rows: tl.tensor, TRANSPOSED: tl.constexpr) -> tl.tuple:
    """The first key of these queries and the end of their keys; if TRANSPOSED, the reverse."""
    rows = tl.minimum(rows, p.length - 1)
    at = p.spans + head // p.heads * 2 * p.length + rows
    low = tl.load(at, p.spanned != 0, 0).to(tl.int32)
    high = tl.load(at + p.length, p.spanned != 0, p.length).to(tl.int32)
    if TRANSPOSED:
        low = tl.where(p.causal != 0, rows, low)
    else:
        high = tl.where(p.causal != 0, rows + 1, high)
    return low, high


@triton.jit
def tile_loops(
    p: Problem, head: Long, first: Int, M: tl.constexpr, N: tl.constexpr, TRANSPOSED: tl.constexpr
) -> tl.tuple:
    """The starts and the ends of two loops over the tiles that M rows see, and no others.

    The first has the tiles that need no mask. The second has those on both sides of them: see
    skip_whole.
    """
    top, bottom = span(p, head, first, TRANSPOSED), span(p, head, first + M - 1, TRANSPOSED)
    whole = tl.cdiv(bottom[0], N) * N
    count = tl.maximum(top[1] // N * N - whole, 0)
    return (whole, top[0] // N * N), (whole + count, bottom[1] - count)


@triton.jit
def skip_whole(step: Int, starts: tl.tuple, ends: tl.tuple, MASKED: tl.constexpr) -> tl.tensor:
    if MASKED:
        step += tl.where(step < starts[0], 0, ends[0] - starts[0])
    return step


@triton.jit
def attend(
    p: Problem,
    out: Bf16s,
    sinks: SomeFloats,
    has_sinks: Int,
    TERMS: tl.constexpr,
    D: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """M queries, against N keys at a time. The queries with the most keys start first."""
    tile, head = find_tile(p, p.padded // M)
    first = p.padded - (tile + 1) * M
    i = first + tl.arange(0, M)
    q = load(p, p.qkv, head, i, 0, D)
    # The sink is each query's first score. Without one, its weight fades to 0 at the next.
    sink = tl.load(sinks + head % p.heads, has_sinks != 0, -1e30) * 1.4426950408889634
    peak = tl.zeros((M,), tl.float32) + sink
    total = tl.full((M,), 1.0, tl.float32)
    mix = tl.zeros((M, D), tl.float32)
    starts, ends = tile_loops(p, head, first, M, N, False)
    for masked in tl.static_range(2):
        seen = span(p, head, i, False)
        for step in range(starts[masked], ends[masked], N):
            start = tl.multiple_of(skip_whole(step, starts, ends, masked), N)
            j = start + tl.arange(0, N)
            k = load(p, p.qkv, head, j, 1, D)
            s, factor = scores(p, head, tl.dot(q, k.T), first, start, seen, TERMS, masked, False)
            new_peak = tl.maximum(peak, tl.max(s, 1))
            weights = tl.exp2(s - new_peak[:, None])
            fade = tl.exp2(peak - new_peak)
            total = total * fade + tl.sum(weights, 1)
            peak = new_peak
            v = load(p, p.qkv, head, j, 2, D)
            mix = tl.dot((weights * factor).to(v.dtype), v, mix * fade[:, None])
    store(p, out, head, i, -1, mix / total[:, None])
    log_sum = tl.where(i < p.length, peak + tl.log2(total), float("inf"))
    tl.store(p.log_sums + head * p.padded + i, log_sum)


@triton.jit
def query_gradient(
    p: Problem,
    out: Bf16s,
    d_out: Bf16s,
    d_qkv: Bf16s,
    means: Floats,
    d_gate_sums: Floats,
    TERMS: tl.constexpr,
    D: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """Runs first, and leaves the other two `means` [B, H, P], which is d_out . out.

    A score's gradient is its probability times (d_out . its value - that mean).
    """
    tile, head = find_tile(p, p.padded // M)
    first = p.padded - (tile + 1) * M
    i = first + tl.arange(0, M)
    q = load(p, p.qkv, head, i, 0, D)
    given = load(p, d_out, head, i, -1, D)
    mean = tl.sum(given.to(tl.float32) * load(p, out, head, i, -1, D).to(tl.float32), 1)
    tl.store(means + head * p.padded + i, mean)
    log_sum = tl.load(p.log_sums + head * p.padded + i)
    dq = tl.zeros((M, D), tl.float32)
    d_sum = tl.zeros((M,), tl.float32)
    starts, ends = tile_loops(p, head, first, M, N, False)
    for masked in tl.static_range(2):
        seen = span(p, head, i, False)
        for step in range(starts[masked], ends[masked], N):
            start = tl.multiple_of(skip_whole(step, starts, ends, masked), N)
            j = start + tl.arange(0, N)
            k = load(p, p.qkv, head, j, 1, D)
            v = load(p, p.qkv, head, j, 2, D)
            s, factor = scores(p, head, tl.dot(q, k.T), first, start, seen, TERMS, masked, False)
            ds = tl.exp2(s - log_sum[:, None]) * (tl.dot(given, v.T) * factor - mean[:, None])
            dq = tl.dot(ds.to(k.dtype), k, dq)
            if GATES & TERMS:
                # 0 but for the rounding of `out`, which is in the keys' sums too and so cancels.
                d_sum += tl.sum(ds, 1)
    store(p, d_qkv, head, i, 0, dq * p.scale)
    if GATES & TERMS:
        tl.store(d_gate_sums + head * p.padded + i, d_sum)


@triton.jit
def key_gradient(
    p: Problem,
    d_out: Bf16s,
    d_qkv: Bf16s,
    means: Floats,
    d_gate_sums: Floats,
    TERMS: tl.constexpr,
    D: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """The gradients of M keys and their values, from N queries at a time, where N <= M."""
    tile, head = find_tile(p, p.padded // M)
    first = tile * M
    j = first + tl.arange(0, M)
    k = load(p, p.qkv, head, j, 1, D)
    v = load(p, p.qkv, head, j, 2, D)
    dk = tl.zeros((M, D), tl.float32)
    dv = tl.zeros((M, D), tl.float32)
    d_sum = tl.zeros((M,), tl.float32)
    # Keys beyond T need no mask: they reach only their own rows, which are not stored.
    starts, ends = tile_loops(p, head, first, M, N, True)
    for masked in tl.static_range(2):
        seen = span(p, head, j, True)
        for step in range(starts[masked], ends[masked], N):
            start = tl.multiple_of(skip_whole(step, starts, ends, masked), N)
            i = start + tl.arange(0, N)
            q = load(p, p.qkv, head, i, 0, D)
            given = load(p, d_out, head, i, -1, D)
            s, factor = scores(p, head, tl.dot(k, q.T), start, first, seen, TERMS, masked, True)
            weights = tl.exp2(s - tl.load(p.log_sums + head * p.padded + i)[None, :])
            dv = tl.dot((weights * factor).to(v.dtype), given, dv)
            mean = tl.load(means + head * p.padded + i)
            ds = weights * (tl.dot(v, given.T) * factor - mean[None, :])
            dk = tl.dot(ds.to(q.dtype), q, dk)
            if GATES & TERMS:
                d_sum += tl.sum(ds, 1)
    store(p, d_qkv, head, j, 1, dk * p.scale)
    store(p, d_qkv, head, j, 2, dv)
    if GATES & TERMS:
        at = d_gate_sums + head * p.padded + j
        tl.store(at, tl.load(at) - d_sum)


@triton.jit
def table_gradient(
    p: Problem,
    d_out: Bf16s,
    means: Floats,
    d_tiles: Floats,
    reach: Int,
    TERMS: tl.constexpr,
    D: tl.constexpr,
    M: tl.constexpr,
) -> None:
    """Sums the score gradients of one diagonal of tiles, in which each element has one distance.

    `d_tiles` is [B, H, diagonals, M, M]. Its diagonals start at the main one if causal, and
    otherwise at the furthest above it. Distances from `reach` on are hidden.
    """
    above = (1 - p.causal) * (p.padded // M - 1)
    diagonal, head = find_tile(p, p.padded // M + above)
    shift = (diagonal - above) * M
    steps = tl.arange(0, M)
    total = tl.zeros((M, M), tl.float32)
    end = tl.where(tl.abs(shift) - M < reach, p.length + tl.minimum(shift, 0), 0)
    for first in range(tl.maximum(shift, 0), end, M):
        i = tl.multiple_of(first, M) + steps
        products = tl.dot(load(p, p.qkv, head, i, 0, D), load(p, p.qkv, head, i - shift, 1, D).T)
        seen = span(p, head, i, False)
        s, factor = scores(p, head, products, first, first - shift, seen, TERMS, True, False)
        weights = tl.exp2(s - tl.load(p.log_sums + head * p.padded + i)[:, None])
        d_weights = tl.dot(load(p, d_out, head, i, -1, D), load(p, p.qkv, head, i - shift, 2, D).T)
        total += weights * (d_weights * factor - tl.load(means + head * p.padded + i)[:, None])
    d_tiles += tl.program_id(0).to(tl.int64) * M * M
    tl.store(d_tiles + steps[:, None] * M + steps[None, :], total)
