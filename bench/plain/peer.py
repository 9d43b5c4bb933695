"""The models of transformer.go and programs.go, in PyTorch."""

import gc
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH, WIDTH, TOKENS = 64, 256, 8192
transformer_losses: list[float] = []


def version() -> str:
    return str(torch.__version__)


def sync() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def dense(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def unit_rms(x: Tensor) -> Tensor:
    wide = x.float()
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
    return (wide * scale).to(x.dtype)


def turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    halves = x.chunk(2, -1)
    low = halves[0] * cos + halves[1] * sin
    high = halves[1] * cos - halves[0] * sin
    return torch.cat([low, high], -1)


class DecoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = dense(width, width), dense(width, width), dense(width, width)
        self.mix, self.expand, self.shrink = dense(width, width), dense(width, 4 * width), dense(4 * width, width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed, by_head = unit_rms(x), (x.size(0), x.size(1), -1, HEAD_WIDTH)
        query = unit_rms(turn(self.query(normed).view(by_head), cos, sin)).transpose(1, 2)
        key = unit_rms(turn(self.key(normed).view(by_head), cos, sin)).transpose(1, 2)
        value = self.value(normed).view(by_head).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2, 3))
        result: Tensor = x + self.shrink(self.expand(unit_rms(x)).relu().square())
        return result


class Decoder(nn.Module):
    def __init__(self, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(vocabulary, width), dense(width, vocabulary)
        self.layers = nn.ModuleList(DecoderLayer(width) for _ in range(layers))

    def forward(self, text: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        limit = 15
        x = self.embed(text[:, :-1]).to(cos.dtype)
        for layer in self.layers:
            x = layer(x, cos, sin)
        capped = torch.tanh(self.head(unit_rms(x)).float() / limit) * limit
        return functional.cross_entropy(capped.flatten(0, 1), text[:, 1:].flatten(0, 1))


def transformer(device: str, mode: str, size: list[int]) -> Callable[[], None]:
    """The mode is eager, compile, or graphs, which is compile with CUDA graphs."""
    layers, width, vocabulary, batch, length = size
    mixed = device == "cuda"
    compute = torch.bfloat16 if mixed else torch.float32
    with torch.device(device):
        decoder = Decoder(layers, width, vocabulary)
        phase, text = torch.randn(length, 1, HEAD_WIDTH // 2), torch.randint(vocabulary, (batch, length + 1))
    cos, sin = phase.cos().to(compute), phase.sin().to(compute)
    optimizer = torch.optim.AdamW(decoder.parameters(), lr=1e-4, fused=True)
    forward: Callable[[Tensor, Tensor, Tensor], Tensor] = decoder
    if mode != "eager":
        forward = torch.compile(decoder, mode="reduce-overhead" if mode == "graphs" else "default")

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            loss = forward(text, cos, sin)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        transformer_losses.append(loss.item())

    return step


def transformer_outcome() -> dict[str, object]:
    """The peak is that of all steps so far: a graph that is replayed allocates nothing."""
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return {"Bytes": peak, "Losses": transformer_losses}


def mlp() -> tuple[nn.Module, Tensor]:
    layers = [part for _ in range(8) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    return nn.Sequential(*layers), torch.randn(TOKENS, WIDTH)


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.joint, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.expand, self.shrink = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        length = x.size(1)
        q, k, v = self.joint(self.before(x)).view(x.size(0), length, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4).unbind(0)
        hidden = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        # The scores have no name, which would keep them until the return.
        attended = (q @ k.mT / math.sqrt(HEAD_WIDTH)).masked_fill(hidden, -math.inf).softmax(-1) @ v
        x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
        result: Tensor = x + self.shrink(functional.gelu(self.expand(self.between(x))))
        return result


def encoder() -> tuple[nn.Module, Tensor]:
    return nn.Sequential(*(EncoderLayer() for _ in range(4))), torch.randn(4, 512, WIDTH)


class Sampler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(200):
            field = self.outer(self.inner(x).relu())
            x = (x - field * 0.01) * 1.001 + torch.randn_like(x) * 0.01
        return x


def sampler() -> tuple[nn.Module, Tensor]:
    return Sampler(), torch.randn(1024, WIDTH)


class GatedBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.gate, self.up, self.down = dense(WIDTH, 4 * WIDTH), dense(WIDTH, 4 * WIDTH), dense(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.gain
        gate = self.gate(normed)
        result: Tensor = x + self.down(gate * gate.sigmoid() * self.up(normed))
        return result


def gated() -> tuple[nn.Module, Tensor]:
    return nn.Sequential(*(GatedBlock() for _ in range(4))), torch.randn(TOKENS // 2, WIDTH)


def added_peak(device: str, work: Callable[[], None]) -> int:
    """The most bytes that were allocated during work, above those at its start."""
    gc.collect()
    if device == "cuda":
        # cuBLAS gets its workspaces first, so that they are not held against the program.
        nn.Linear(8, 8, device=device)(torch.ones(8, 8, device=device)).sum().backward()
        torch.cuda.reset_peak_memory_stats()
        start = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - start
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    assert profile is not None and profile.kineto_results is not None
    changes = [(e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]"]
    held = peak = 0
    for _, change in sorted(changes, key=lambda c: c[0]):
        held += change
        peak = max(peak, held)
    return peak


def program(device: str, name: str, steps: int) -> dict[str, object]:
    """The name is a model's, and then what is done with it: inference, training or AdamW."""
    kind, use = name.split(", ")
    with torch.device(device):
        model, x = {"mlp": mlp, "encoder": encoder, "sampler": sampler, "gated": gated}[kind]()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    losses: list[float] = []

    def step() -> float:
        if use == "inference":
            with torch.no_grad():
                return float(model(x).sum())
        loss = model(x).square().mean()
        loss.backward()
        if use == "AdamW":
            optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return {"Bytes": added_peak(device, lambda: losses.extend(step() for _ in range(steps))), "Losses": losses}
