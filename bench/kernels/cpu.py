"""PyTorch's built-in ops, as the peer of the tutorial's kernels on the CPU."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F

Work = Callable[[], object]


def about() -> str:
    return f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads"


def normal(dtype: str, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=getattr(torch, dtype))


def add(rows: int, cols: int, dtype: str) -> Work:
    z, x, y = (normal(dtype, rows * cols) for _ in range(3))
    return lambda: torch.add(x, y, out=z)


Call = functools.partial[torch.Tensor]


def softmax(rows: int, cols: int, dtype: str) -> Call:
    return functools.partial(torch.softmax, normal(dtype, rows, cols), 1)


def rms_norm(rows: int, cols: int, dtype: str) -> Call:
    x, w = normal(dtype, rows, cols), normal(dtype, cols)
    return functools.partial(F.rms_norm, x, [cols], w, 1e-5)


def cross_entropy(rows: int, cols: int, dtype: str) -> Call:
    logits, targets = normal(dtype, rows, cols), torch.randint(cols, (rows,))
    return functools.partial(F.cross_entropy, logits, targets, reduction="none")


def product(rows: int, cols: int, dtype: str) -> Call:
    factors = [normal(dtype, rows, cols) for _ in range(6)]
    return functools.partial(lambda a, b, c, d, e, f: a * b * c * d * e * f, *factors)


def with_backward(case: Callable[[int, int, str], Call]) -> Callable[..., Work]:
    def prepare(rows: int, cols: int, dtype: str) -> Work:
        call = case(rows, cols, dtype)
        seed = torch.randn_like(call())
        tensors = [x for x in call.args if isinstance(x, torch.Tensor)]
        leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
        return lambda: torch.autograd.grad(call(), leaves, seed)

    return prepare


softmax_both = with_backward(softmax)
rms_norm_both = with_backward(rms_norm)
cross_entropy_both = with_backward(cross_entropy)
product_both = with_backward(product)


def depthwise(rows: int, cols: int, dtype: str) -> Work:
    x, w = normal(dtype, 8, rows, cols, cols), normal(dtype, rows, 1, 3, 3)
    return lambda: F.conv2d(x, w, padding=1, groups=rows)
