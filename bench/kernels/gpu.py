"""The tutorial's kernels in Triton. Each is tuned over a few launch shapes, and checked first."""

# Triton's decorator has no types, and its pointers and blocks are all tl.tensor.
# mypy: disable-error-code="import-untyped, import-not-found, untyped-decorator"

import functools
import os
import time
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

Work = Callable[[], object]

# Triton's interpreter runs the kernels on the CPU, to try this script out.
DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
CHECKED_ROWS = 4
EPS = 1e-5


def about() -> str:
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "its interpreter"
    return f"Triton {triton.__version__} on {card}"


def sync() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def normal(dtype: str, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=getattr(torch, dtype), device=DEVICE)


def head(x: torch.Tensor) -> torch.Tensor:
    return x[:CHECKED_ROWS].to(torch.float32, copy=True)


def check(got: torch.Tensor, want: torch.Tensor) -> None:
    error = float((got.float() - want).abs().max() / want.abs().max())
    if not error < 0.02:
        raise ValueError(f"the Triton kernel is wrong by {error} of its largest result")


def fastest(launch: Callable[..., object], shapes: Iterable[tuple[int, ...]]) -> Work:
    """Returns launch with the shape at which it ran fastest."""

    def seconds(work: Work) -> float:
        work()
        sync()
        start = time.perf_counter()
        for _ in range(20 if DEVICE == "cuda" else 0):
            work()
        sync()
        return time.perf_counter() - start

    return min((functools.partial(launch, *shape) for shape in shapes), key=seconds)


WARPS = [(4,), (8,), (16,)]


@triton.jit
def add_kernel(z: tl.tensor, x: tl.tensor, y: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(z + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)


def add(rows: int, cols: int, dtype: str) -> Work:
    n = rows * cols
    z, x, y = (normal(dtype, n) for _ in range(3))

    def launch(block: int, warps: int) -> None:
        add_kernel[(triton.cdiv(n, block),)](z, x, y, n, BLOCK=block, num_warps=warps)

    work = fastest(launch, [(1024, 4), (1024, 8), (4096, 8)])
    check(z, (x + y).float())
    return work


def copy(rows: int, cols: int, dtype: str) -> Work:
    """The driver's own copy, which reads and writes as many bytes as add does."""
    target, source = (normal(dtype, rows * cols * 3 // 2) for _ in range(2))
    return lambda: target.copy_(source)


@triton.jit
def softmax_kernel(y: tl.tensor, x: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    c = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * cols + c, c < cols
    z = tl.load(x + at, inside, other=-float("inf")).to(tl.float32)
    exp = tl.exp(z - tl.max(z, 0))
    tl.store(y + at, exp * (1.0 / tl.sum(exp, 0)), inside)


def softmax(rows: int, cols: int, dtype: str) -> Work:
    y, x = normal(dtype, rows, cols), normal(dtype, rows, cols)
    block = triton.next_power_of_2(cols)

    def launch(warps: int) -> None:
        softmax_kernel[(rows,)](y, x, cols, BLOCK=block, num_warps=warps)

    work = fastest(launch, WARPS)
    check(head(y), head(x).softmax(1))
    return work


@triton.jit
def softmax_grad_kernel(dx: tl.tensor, y: tl.tensor, g: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    c = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * cols + c, c < cols
    p = tl.load(y + at, inside, other=0.0).to(tl.float32)
    grad = tl.load(g + at, inside, other=0.0).to(tl.float32)
    tl.store(dx + at, p * (grad - tl.sum(grad * p, 0)), inside)


def softmax_grad(rows: int, cols: int, dtype: str) -> Work:
    dx, y, g = (normal(dtype, rows, cols) for _ in range(3))
    block = triton.next_power_of_2(cols)

    def launch(warps: int) -> None:
        softmax_grad_kernel[(rows,)](dx, y, g, cols, BLOCK=block, num_warps=warps)

    work = fastest(launch, WARPS)
    check(head(dx), head(y) * (head(g) - (head(g) * head(y)).sum(1, keepdim=True)))
    return work


@triton.jit
def rms_norm_kernel(
    y: tl.tensor,
    scales: tl.tensor,
    x: tl.tensor,
    w: tl.tensor,
    cols: int,
    eps: float,
    BLOCK: tl.constexpr,
) -> None:
    r, c = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    at, inside = r * cols + c, c < cols
    v = tl.load(x + at, inside, other=0.0).to(tl.float32)
    weight = tl.load(w + c, inside).to(tl.float32)
    scale = tl.rsqrt(tl.sum(v * v, 0) / cols + eps)
    tl.store(scales + r, scale)
    tl.store(y + at, v * scale * weight, inside)


def rms_norm(rows: int, cols: int, dtype: str) -> Work:
    y, x, w = normal(dtype, rows, cols), normal(dtype, rows, cols), normal(dtype, cols)
    scales, block = normal("float32", rows), triton.next_power_of_2(cols)

    def launch(warps: int) -> None:
        kernel = rms_norm_kernel[(rows,)]
        kernel(y, scales, x, w, cols, EPS, BLOCK=block, num_warps=warps)

    work = fastest(launch, WARPS)
    check(head(y), F.rms_norm(head(x), [cols], w.float(), EPS))
    return work


@triton.jit
def rms_norm_grad_kernel(
    x: tl.tensor,
    parts: tl.tensor,
    w: tl.tensor,
    scales: tl.tensor,
    g: tl.tensor,
    rows: int,
    cols: int,
    BLOCK: tl.constexpr,
) -> None:
    """Each program takes many rows, and keeps its part of the weight's gradient in registers."""
    c = tl.arange(0, BLOCK)
    inside = c < cols
    weight = tl.load(w + c, inside, other=0.0).to(tl.float32)
    dw = tl.zeros([BLOCK], tl.float32)
    for r in range(tl.program_id(0), rows, tl.num_programs(0)):
        at, scale = tl.cast(r, tl.int64) * cols + c, tl.load(scales + r)
        unit = tl.load(x + at, inside, other=0.0).to(tl.float32) * scale
        grad = tl.load(g + at, inside, other=0.0).to(tl.float32)
        along = tl.sum(grad * weight * unit, 0) / cols
        dw += grad * unit
        tl.store(x + at, (grad * weight - unit * along) * scale, inside)
    tl.store(parts + tl.program_id(0) * cols + c, dw, inside)


def rms_norm_grad(rows: int, cols: int, dtype: str) -> Work:
    x, g, w = normal(dtype, rows, cols), normal(dtype, rows, cols), normal(dtype, cols)
    scales = (x.float().square().mean(1) + EPS).rsqrt()
    dw, block = normal("float32", cols), triton.next_power_of_2(cols)
    cores = 1
    if DEVICE == "cuda":
        cores = torch.cuda.get_device_properties(0).multi_processor_count
    parts = normal("float32", 8 * cores, cols)

    def launch(per_core: int, warps: int) -> None:
        kernel = rms_norm_grad_kernel[(per_core * cores,)]
        kernel(x, parts, w, scales, g, rows, cols, BLOCK=block, num_warps=warps)
        torch.sum(parts[: per_core * cores], 0, out=dw)

    first = head(x).requires_grad_()
    (want,) = torch.autograd.grad(F.rms_norm(first, [cols], w.float(), EPS), first, head(g))
    want_dw = (g.float() * x.float() * scales[:, None]).sum(0)
    launch(4, 8)
    check(head(x), want)
    check(dw, want_dw)
    return fastest(launch, [(n, warps) for n in (2, 4, 8) for (warps,) in WARPS])


@triton.jit
def cross_entropy_kernel(
    losses: tl.tensor,
    log_sums: tl.tensor,
    logits: tl.tensor,
    targets: tl.tensor,
    cols: int,
    BLOCK: tl.constexpr,
) -> None:
    r = tl.program_id(0).to(tl.int64)
    row = logits + r * cols
    peak, total = -float("inf"), 0.0
    for start in range(0, cols, BLOCK):
        c = start + tl.arange(0, BLOCK)
        z = tl.load(row + c, c < cols, other=-float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(z, 0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(z - higher), 0)
        peak = higher
    log_sum, target = peak + tl.log(total), tl.load(targets + r)
    chosen = tl.load(row + target, target >= 0).to(tl.float32)
    tl.store(log_sums + r, log_sum)
    tl.store(losses + r, tl.where(target >= 0, log_sum - chosen, 0.0))


def cross_entropy(rows: int, cols: int, dtype: str) -> Work:
    logits = normal(dtype, rows, cols)
    targets = torch.randint(cols, (rows,), device=DEVICE)
    losses, log_sums = normal("float32", rows), normal("float32", rows)

    def launch(block: int, warps: int) -> None:
        kernel = cross_entropy_kernel[(rows,)]
        kernel(losses, log_sums, logits, targets, cols, BLOCK=block, num_warps=warps)

    work = fastest(launch, [(4096, 4), (8192, 8), (32768, 32)])
    want = F.cross_entropy(head(logits), targets[:CHECKED_ROWS], reduction="none")
    check(head(losses), want)
    return work


@triton.jit
def cross_entropy_grad_kernel(
    logits: tl.tensor,
    targets: tl.tensor,
    log_sums: tl.tensor,
    g: tl.tensor,
    cols: int,
    BLOCK: tl.constexpr,
) -> None:
    blocks = tl.cdiv(cols, BLOCK)
    r = (tl.program_id(0) // blocks).to(tl.int64)
    c = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    at, inside = r * cols + c, c < cols
    target = tl.load(targets + r)
    scale = tl.where(target >= 0, tl.load(g + r), 0.0)
    p = tl.exp(tl.load(logits + at, inside).to(tl.float32) - tl.load(log_sums + r))
    tl.store(logits + at, tl.where(c == target, p - 1.0, p) * scale, inside)


def cross_entropy_grad(rows: int, cols: int, dtype: str) -> Work:
    logits = normal(dtype, rows, cols)
    targets = torch.randint(cols, (rows,), device=DEVICE)
    log_sums, g = logits.float().logsumexp(1), torch.ones(rows, device=DEVICE)

    def launch(block: int, warps: int) -> None:
        kernel = cross_entropy_grad_kernel[(rows * triton.cdiv(cols, block),)]
        kernel(logits, targets, log_sums, g, cols, BLOCK=block, num_warps=warps)

    want = head(logits).softmax(1) - F.one_hot(targets[:CHECKED_ROWS], cols)
    launch(4096, 8)
    check(head(logits), want)
    return fastest(launch, [(2048, 4), (4096, 8), (8192, 8)])


@triton.jit
def dense_kernel(
    y: tl.tensor,
    x: tl.tensor,
    w: tl.tensor,
    bias: tl.tensor,
    m: int,
    n: int,
    k: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    # Eight tiles of rows take their turns together. Sizes are multiples of the blocks.
    band, turn = tl.program_id(0) // (8 * (n // BN)), tl.program_id(0) % (8 * (n // BN))
    height = min(m // BM - band * 8, 8)
    i = (band * 8 + turn % height) * BM + tl.arange(0, BM)
    j = turn // height * BN + tl.arange(0, BN)
    left = x + i[:, None] * k + tl.arange(0, BK)[None, :]
    right = w + tl.arange(0, BK)[:, None] * n + j[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(k // BK):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left + BK, right + BK * n
    tl.store(y + i[:, None] * n + j[None, :], tl.maximum(total + tl.load(bias + j)[None, :], 0))


def dense(rows: int, cols: int, dtype: str) -> Work:
    y, x, w = normal(dtype, rows, cols), normal(dtype, rows, cols), normal(dtype, cols, cols)
    bias = normal(dtype, cols)

    def launch(bm: int, bn: int, warps: int, stages: int) -> None:
        kernel = dense_kernel[(rows // bm * (cols // bn),)]
        kernel(y, x, w, bias, rows, cols, cols, bm, bn, 64, num_warps=warps, num_stages=stages)

    shapes = [(128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 4), (128, 128, 4, 3)]
    work = fastest(launch, shapes)
    check(head(y), (head(x) @ w.float() + bias).relu())
    return work


# The attention's sequences, and the heads of each. Its kernels work in base 2, and mask only on the diagonal.
BATCH, HEADS = (4, 16) if DEVICE == "cuda" else (1, 1)
LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def rows_of(t: tl.tensor, i: tl.tensor, time: int, D: tl.constexpr) -> tl.tensor:
    return t + (tl.program_id(1) * time + i[:, None]) * D + tl.arange(0, D)[None, :]


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    log_sums: tl.tensor,
    time: int,
    D: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * TILE
    i = first + tl.arange(0, TILE)
    query, scale = tl.load(rows_of(q, i, time, D)), D**-0.5 * LOG2E
    peak, total = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
    acc = tl.zeros((TILE, D), tl.float32)
    for diagonal in tl.static_range(2):
        for start in range(diagonal * first, first + diagonal * TILE, STEP):
            j = start + tl.arange(0, STEP)
            s = tl.dot(query, tl.load(rows_of(k, j, time, D)).T)
            if diagonal:
                s = tl.where(j[None, :] <= i[:, None], s, -1e30)
            higher = tl.maximum(peak, tl.max(s, 1) * scale)
            p, shrink = tl.exp2(s * scale - higher[:, None]), tl.exp2(peak - higher)
            total, peak = total * shrink + tl.sum(p, 1), higher
            acc = tl.dot(p.to(query.dtype), tl.load(rows_of(v, j, time, D)), acc * shrink[:, None])
    tl.store(rows_of(out, i, time, D), acc / total[:, None])
    tl.store(log_sums + tl.program_id(1) * time + i, peak + tl.log2(total))


@triton.jit
def query_grad_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    log_sums: tl.tensor,
    g: tl.tensor,
    means: tl.tensor,
    dq: tl.tensor,
    time: int,
    D: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * TILE
    i = first + tl.arange(0, TILE)
    query, grad = tl.load(rows_of(q, i, time, D)), tl.load(rows_of(g, i, time, D))
    mean = tl.sum(grad.to(tl.float32) * tl.load(rows_of(out, i, time, D)), 1)
    log_sum, acc = tl.load(log_sums + tl.program_id(1) * time + i), tl.zeros((TILE, D), tl.float32)
    for diagonal in tl.static_range(2):
        for start in range(diagonal * first, first + diagonal * TILE, STEP):
            j = start + tl.arange(0, STEP)
            key = tl.load(rows_of(k, j, time, D))
            p = tl.exp2(tl.dot(query, key.T) * (D**-0.5 * LOG2E) - log_sum[:, None])
            if diagonal:
                p = tl.where(j[None, :] <= i[:, None], p, 0)
            ds = p * (tl.dot(grad, tl.load(rows_of(v, j, time, D)).T) - mean[:, None])
            acc = tl.dot(ds.to(key.dtype), key, acc)
    tl.store(rows_of(dq, i, time, D), acc * D**-0.5)
    tl.store(means + tl.program_id(1) * time + i, mean)


@triton.jit
def key_grad_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    log_sums: tl.tensor,
    g: tl.tensor,
    means: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    time: int,
    D: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    first = tl.program_id(0) * TILE
    j = first + tl.arange(0, TILE)
    key, value = tl.load(rows_of(k, j, time, D)), tl.load(rows_of(v, j, time, D))
    key_acc, value_acc = tl.zeros((TILE, D), tl.float32), tl.zeros((TILE, D), tl.float32)
    for below in tl.static_range(2):
        for start in range(first + below * TILE, time if below else first + TILE, STEP):
            i = start + tl.arange(0, STEP)
            query, grad = tl.load(rows_of(q, i, time, D)), tl.load(rows_of(g, i, time, D))
            log_sum = tl.load(log_sums + tl.program_id(1) * time + i)
            mean = tl.load(means + tl.program_id(1) * time + i)
            p = tl.exp2(tl.dot(key, query.T) * (D**-0.5 * LOG2E) - log_sum[None, :])
            if not below:
                p = tl.where(j[:, None] <= i[None, :], p, 0)
            value_acc = tl.dot(p.to(key.dtype), grad, value_acc)
            ds = p * (tl.dot(value, grad.T) - mean[None, :])
            key_acc = tl.dot(ds.to(key.dtype), query, key_acc)
    tl.store(rows_of(dk, j, time, D), key_acc * D**-0.5)
    tl.store(rows_of(dv, j, time, D), value_acc)


def attention_passes(rows: int, width: int, dtype: str, backward: bool) -> list[Work]:
    q, k, v, out, g, dq, dk, dv = (normal(dtype, BATCH, HEADS, rows, width) for _ in range(8))
    log_sums, means = (normal("float32", BATCH, HEADS, rows) for _ in range(2))

    def tuned(kernel: triton.JITFunction, args: list[torch.Tensor], *shapes: tuple[int, ...]) -> Work:
        def launch(tile: int, step: int, warps: int, stages: int) -> None:
            run = kernel[(rows // tile, BATCH * HEADS)]
            run(*args, rows, width, tile, step, num_warps=warps, num_stages=stages)

        return fastest(launch, shapes)

    leaves = [x[:1, :1].float().requires_grad_() for x in (q, k, v)]
    want = F.scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], is_causal=True)
    shapes = [(128, 64, 8, 3), (64, 64, 4, 3), (128, 128, 8, 2)]
    passes = [tuned(attention_kernel, [q, k, v, out, log_sums], *shapes, (128, 64, 4, 3))]
    check(out[:1, :1], want.detach())
    if backward:
        passes.append(tuned(query_grad_kernel, [q, k, v, out, log_sums, g, means, dq], *shapes))
        shapes = [(128, 64, 8, 3), (64, 64, 4, 2), (64, 32, 4, 3)]
        passes.append(tuned(key_grad_kernel, [q, k, v, log_sums, g, means, dk, dv], *shapes))
        wanted = torch.autograd.grad(want, leaves, g[:1, :1].float())
        for got, grad in zip((dq, dk, dv), wanted, strict=True):
            check(got[:1, :1], grad)
    return passes


def attention(rows: int, cols: int, dtype: str) -> Work:
    return attention_passes(rows, cols, dtype, False)[0]


def attention_both(rows: int, cols: int, dtype: str) -> Work:
    passes = attention_passes(rows, cols, dtype, True)
    return lambda: [launch() for launch in passes]
