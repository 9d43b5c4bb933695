"""The model of resnet.go in PyTorch, with its channels last and cuDNN's engines tuned."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

SIDE, CLASSES = 224, 1000


def sync() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def normed(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        if width == outputs:
            self.path = nn.Sequential(normed(inputs, width, 3, stride), relu, normed(width, outputs, 3, 1))
        else:
            narrowing, widening = normed(inputs, width, 1, 1), normed(width, outputs, 1, 1)
            self.path = nn.Sequential(narrowing, relu, normed(width, width, 3, stride), relu, widening)
        self.projection = nn.Identity() if inputs == outputs and stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.path(x)
        out += self.projection(x)
        return out.relu_()


def resnet(layers: int, depths: list[int]) -> nn.Module:
    inputs = 64
    parts = [normed(3, inputs, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for stage, blocks in enumerate(depths):
        width = 64 << stage
        outputs = width if layers < 50 else 4 * width
        for i in range(blocks):
            parts.append(Block(inputs, width, outputs, 2 if i == 0 and stage > 0 else 1))
            inputs = outputs
    return nn.Sequential(*parts, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, CLASSES))


@dataclass
class Run:
    step: Callable[[], None] = lambda: None
    held: Callable[[], list[Tensor]] = list  # between steps
    losses: list[float] = field(default_factory=list)


run = Run()


def training(device: str, mode: str, layers: int, depths: list[int], batch: int) -> Callable[[], None]:
    """The mode is eager or compile."""
    torch.backends.cudnn.benchmark = True
    with torch.device(device):
        net = resnet(layers, depths).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = torch.randn(batch, 3, SIDE, SIDE).contiguous(memory_format=torch.channels_last)
        labels = torch.randint(CLASSES, (batch,))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9, fused=True)
    forward = torch.compile(net) if mode == "compile" else net

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = nn.functional.cross_entropy(forward(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        run.losses.append(loss.item())

    run.step = step
    run.held = lambda: [images, *net.state_dict().values(), *(s["momentum_buffer"] for s in optimizer.state.values())]
    return step


def outcome() -> dict[str, object]:
    """Takes one more step, for its peak. That leaves out the workspaces of tuning."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        run.step()
        return {"Bytes": torch.cuda.max_memory_allocated(), "Losses": run.losses}
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        run.step()
    assert profile is not None and profile.kineto_results is not None
    events = sorted((e for e in profile.kineto_results.events() if e.name() == "[memory]"), key=lambda e: e.start_ns())
    totals = torch.tensor([e.nbytes() for e in events]).cumsum(0)
    return {"Bytes": sum(t.nbytes for t in run.held()) + int(totals.max()), "Losses": run.losses}
