"""Cross-entropy in PyTorch, alone and with the output layer."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Loss = Callable[..., Any]


def plain(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(logits.float(), target)


def plain_with_layer(x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return plain(F.linear(x, weight), target)


def liger(with_layer: bool) -> Loss:
    from liger_kernel.transformers import (
        LigerCrossEntropyLoss,
        LigerFusedLinearCrossEntropyLoss,
    )

    if not with_layer:
        alone: Loss = LigerCrossEntropyLoss()
        return alone
    fused = LigerFusedLinearCrossEntropyLoss(accum_dtype=torch.float32)
    return lambda x, weight, target: fused(weight, x, target)


@functools.cache
def loss_for(mode: str, with_layer: bool) -> Loss:
    loss: Loss = plain_with_layer if with_layer else plain
    if mode == "compile":
        return torch.compile(loss)
    return liger(with_layer) if mode == "liger" else loss


def measure(mode: str, rows: int, classes: int, width: int, repeats: int) -> dict[str, object]:
    """Times the loss with its backward, on fresh operands each time. A width of 0 is no layer."""
    loss = loss_for(mode, width > 0)
    shapes = [(rows, width), (classes, width)] if width else [(rows, classes)]
    values = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
    if width:
        values[1] *= width**-0.5
    target = torch.randint(classes, (rows,), device="cuda")
    seconds, extra = [], 0
    for _ in range(repeats):
        operands = [value.clone().requires_grad_() for value in values]
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before, start = torch.cuda.memory_allocated(), time.perf_counter()
        loss(*operands, target).backward()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        extra = torch.cuda.max_memory_allocated() - before
    del operands, values
    torch.cuda.empty_cache()
    return {"seconds": seconds, "bytes": extra}
