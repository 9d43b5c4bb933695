"""Products, a small MLP and single ops, in PyTorch on the CPU."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

Work = Callable[[], object]


def describe() -> str:
    mkl = "with" if torch.backends.mkl.is_available() else "WITHOUT"
    level = torch.backends.cpu.get_cpu_capability()
    return f"PyTorch {torch.__version__} {mkl} MKL, {level}, {torch.get_num_threads()} threads"


def product(m: int, k: int, n: int, form: str, dtype: str) -> Work:
    """The form has T for each operand that is a transposed view, and N for one that is not."""
    kind = getattr(torch, dtype)
    a = torch.randn(k, m, dtype=kind).T if form[0] == "T" else torch.randn(m, k, dtype=kind)
    b = torch.randn(n, k, dtype=kind).T if form[1] == "T" else torch.randn(k, n, dtype=kind)
    out = torch.empty(m, n, dtype=kind)  # so that page faults are not timed
    return lambda: torch.mm(a, b, out=out)


def mlp(batch: int, widths: list[int]) -> Work:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    model = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, target = torch.randn(batch, widths[0]), torch.randint(widths[-1], (batch,))

    def step() -> None:
        torch.autograd.backward(nn.functional.cross_entropy(model(x), target))
        optimizer.step()
        optimizer.zero_grad()

    return step


def tracked_product(n: int) -> Work:
    a, b = torch.randn(n, requires_grad=True), torch.randn(n, requires_grad=True)
    return lambda: torch.autograd.backward((a * b).sum())


def other(name: str, side: int) -> Work:
    x = torch.randn(side, side)
    positive, near_one, images = x.abs() + 0.1, x * 0.01 + 1, x.view(4, 64, 64, -1)
    double, mask, position = positive.double(), x > 0, torch.randint(side, (side, side))
    ops: dict[str, Work] = {
        "Normal numbers": lambda: torch.randn(side, side),
        "Dropout": lambda: nn.functional.dropout(x, 0.1),
        "GELU": lambda: nn.functional.gelu(x),
        "Softplus": lambda: nn.functional.softplus(x),
        "Power": lambda: positive**1.7,
        "Logarithm in float64": double.log,
        "Comparison": lambda: x > positive,
        "Masked fill": lambda: x.masked_fill(mask, 0),
        "Lower triangle": x.tril,
        "Transposed copy": lambda: x.T.contiguous(),
        "Softmax down the columns": lambda: x.softmax(0),
        "Gather along the rows": lambda: x.gather(1, position),
        "Flip of the rows": lambda: x.flip(1),
        "Sort of the rows": lambda: x.sort(1),
        "Scatter along the rows, with repeats": lambda: x.scatter(1, position, positive),
        "Running product along the rows": lambda: near_one.cumprod(1),
        "Running product down the columns": lambda: near_one.cumprod(0),
        "Product of each row": lambda: near_one.prod(1),
        "Norm of each row": lambda: torch.linalg.vector_norm(x, 2, 1),
        "Positions in a mask": mask.nonzero,
        "Max pool": lambda: nn.functional.max_pool2d(images, 2),
        "Max pool, channels last": lambda: nn.functional.max_pool2d(images.permute(0, 3, 1, 2), 3, 2),
    }
    return ops[name]
