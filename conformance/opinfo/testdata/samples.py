"""Writes OpInfo samples with PyTorch's results, as lines of JSON: first the names of all entries, and then one line a sample.

The argument is JSON: the entries to draw, each with its highest order of derivative, and for each dtype
the most samples of an entry.
"""

import base64
import collections
import gc
import json
import random
import sys
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db

# How many samples of an entry also get a second derivative.
TWICE = 6


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def encode(x: Any) -> dict[str, Any]:
    if isinstance(x, torch.Tensor):
        dense = x.detach().to_dense().to(torch.float64 if x.is_floating_point() else torch.int64)
        data = base64.b64encode(dense.numpy(force=True).tobytes()).decode()
        return {"kind": "tensor", "text": name_of(x.dtype), "shape": x.shape, "data": data, "tracked": x.requires_grad}
    if isinstance(x, list | tuple):
        return {"kind": "list", "text": type(x).__name__, "items": [encode(item) for item in x]}
    if isinstance(x, slice):
        return {"kind": "slice", "items": [encode(bound) for bound in (x.start, x.stop, x.step)]}
    return {"kind": type(x).__name__, "text": str(x).removeprefix("torch.")}


def mapped(f: Callable[[torch.Tensor], torch.Tensor], x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return f(x)
    if isinstance(x, dict):
        return {key: mapped(f, x[key]) for key in sorted(x)}
    return type(x)(mapped(f, item) for item in x) if type(x) in (list, tuple) else x


def flattened(x: Any) -> list[torch.Tensor]:
    if isinstance(x, list | tuple):
        return [t for item in x for t in flattened(item)]
    return [x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=torch.float64)]


def gradients(outputs: list[Any], leaves: list[torch.Tensor], record: bool) -> list[Any]:
    """Differentiates the sum of the outputs, with the weights that the Go side uses."""
    terms = [(k, y) for k, y in enumerate(outputs) if y is not None and y.requires_grad]
    if not terms:
        return []
    seeds = [((torch.arange(y.numel()) * 7 + k) % 11 - 4.5).div(4).reshape(y.shape).to(y.dtype) for k, y in terms]
    return list(torch.autograd.grad([y for _, y in terms], leaves, seeds, allow_unused=True, create_graph=record))


def run(op: Any, call: Any, widen: bool) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Returns the results, and the copies of the operands that track a gradient."""
    leaves = []

    def copy(t: torch.Tensor) -> torch.Tensor:
        twin = t.detach().to(torch.float64 if widen and t.is_floating_point() else t.dtype, copy=True)
        if t.requires_grad:
            leaves.append(twin.requires_grad_())
            return twin.clone()
        return twin

    args, kwargs = mapped(copy, call)
    return flattened(op(*args, **kwargs)), leaves


def replay(op: Any, dtype: torch.dtype, call: Any, twice: bool) -> dict[str, Any]:
    """The dtypes of the results come from the call as it is, and their values from the same call in float64."""
    outputs, leaves = run(op, call, widen=False)
    types = [name_of(y.dtype) for y in outputs]
    if dtype.is_floating_point and dtype != torch.float64:
        outputs, leaves = run(op, call, widen=True)
    first = gradients(outputs, leaves, twice) if leaves else []
    return {
        "args": encode(call[0])["items"],
        "kwargs": {key: encode(x) for key, x in call[1].items()},
        "types": types,
        "outputs": encode(outputs)["items"],
        "gradients": encode(first)["items"],
        "second": encode(gradients(first, leaves, False) if twice else [])["items"],
    }


def varied(samples: list[Any]) -> list[tuple[int, Any]]:
    """Numbers the samples and shuffles them, so that one of each form of call comes before the second of any."""
    seen: collections.Counter[str] = collections.Counter()

    def repeats(numbered: tuple[int, Any]) -> int:
        arguments = [*enumerate(numbered[1].args), *numbered[1].kwargs.items()]
        form = str([(key, x if isinstance(x, str | bool) else type(x)) for key, x in arguments])
        seen[form] += 1
        return seen[form]

    return sorted(random.sample(list(enumerate(samples)), len(samples)), key=repeats)


def draw(op: Any, dtype: torch.dtype, most: int, order: int) -> None:
    seed = zlib.crc32(f"{op.full_name} {dtype}".encode())
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    # Some samples are drawn only where no gradient is tracked, so one float type tracks none.
    tracked = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu") and dtype != torch.float16
    # The method sample_inputs would search the stack for a running test, which takes longer than all the rest.
    samples = varied(list(op.sample_inputs_func(op, "cpu", dtype, tracked)))
    for place, (number, sample) in enumerate(samples[:most]):
        twice = dtype == torch.float64 and order == 2 and op.supports_gradgrad and place < TWICE
        line = {"entry": op.full_name, "dtype": name_of(dtype), "number": number}
        try:
            line |= replay(op, dtype, ([sample.input, *sample.args], sample.kwargs), twice)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            line["failure"] = str(error)
        print(json.dumps(line))


def main() -> None:
    request = json.loads(sys.argv[1])
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    gc.disable()
    print(json.dumps([op.full_name for op in op_db]))
    for op in op_db:
        for name, most in request["most"].items():
            if op.full_name in request["orders"] and getattr(torch, name) in op.supported_dtypes("cpu"):
                draw(op, getattr(torch, name), most, request["orders"][op.full_name])


main()
