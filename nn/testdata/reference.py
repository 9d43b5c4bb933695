"""Evaluates expressions with PyTorch, with their gradients of the first and second order.

The one argument is a JSON file of cases. Each has an expression over the list x, and the shapes and values of that.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F


def weighted_sum(tensors: list[torch.Tensor]) -> torch.Tensor:
    """Sums all the elements, each with a weight of its own. The Go test has the same formula."""
    flat = torch.cat([t.flatten() for t in tensors])
    return (flat * torch.arange(flat.numel(), dtype=flat.dtype).mul(1.7).sin()).sum()


def recurrent(module: torch.nn.RNNBase, x: list[torch.Tensor], lengths: list[int] | None = None) -> list[torch.Tensor]:
    """Runs an LSTM or a GRU, given its input, its first state and then its parameters. The batch comes first."""
    lstm = isinstance(module, torch.nn.LSTM)
    state, weights = ((x[1], x[2]), x[3:]) if lstm else (x[1], x[2:])
    parameters = dict(zip([name for name, _ in module.named_parameters()], weights, strict=True))
    sequences: Any = x[0].transpose(0, 1)
    if lengths:
        sequences = torch.nn.utils.rnn.pack_padded_sequence(sequences, torch.tensor(lengths), enforce_sorted=False)
    y, last = torch.func.functional_call(module.double(), parameters, (sequences, state))
    if lengths:
        y, _ = torch.nn.utils.rnn.pad_packed_sequence(y, total_length=x[0].size(1))
    return [y.transpose(0, 1), *(last if lstm else [last])]


def evaluate(case: dict[str, Any]) -> dict[str, Any]:
    x = [torch.tensor(t["Values"], dtype=torch.float64).view(t["Shape"]).requires_grad_() for t in case["Inputs"]]
    y = eval(case["Expression"], {"F": F, "torch": torch, "recurrent": recurrent, "x": x})
    results = y if isinstance(y, list) else [y]
    first = list(
        torch.autograd.grad(weighted_sum([t * t for t in results]), x, create_graph=True, materialize_grads=True)
    )
    second = list(torch.autograd.grad(weighted_sum(first), x, materialize_grads=True))
    parts = {"Results": results, "First": first, "Second": second}
    return {
        name: [{"Shape": list(t.shape), "Values": t.flatten().tolist()} for t in part] for name, part in parts.items()
    }


json.dump([evaluate(case) for case in json.loads(Path(sys.argv[1]).read_text())], sys.stdout)
