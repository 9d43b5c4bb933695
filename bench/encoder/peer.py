"""The model of encoder.go in eager PyTorch, with its fused attention and fused AdamW."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

LAYERS, WIDTH, HEADS, HIDDEN = 12, 768, 12, 3072
VOCABULARY, POSITIONS, CLASSES = 30522, 512, 2
EPS = 1e-12

history: list[float] = []
optimizers: list[torch.optim.Optimizer] = []


def sync() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Layer(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH, EPS), nn.LayerNorm(WIDTH, EPS)
        self.dropout = nn.Dropout(rate)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(2, (3, HEADS, -1)).unbind(2))
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, self.dropout.p)
        x = self.attention_norm(x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))
        y: Tensor = self.mlp_norm(x + self.dropout(self.down(functional.gelu(self.up(x)))))
        return y


class Encoder(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.norm, self.dropout = nn.LayerNorm(WIDTH, EPS), nn.Dropout(rate)
        self.layers = nn.ModuleList(Layer(rate) for _ in range(LAYERS))
        self.pool, self.head = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, CLASSES)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        places = torch.arange(tokens.size(1), device=tokens.device)
        x = self.dropout(self.norm(self.tokens(tokens) + self.positions(places)))
        for layer in self.layers:
            x = layer(x, mask)
        logits: Tensor = self.head(self.pool(x[:, 0]).tanh())
        return logits


def batch_of(lengths: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the tokens, the mask and the labels."""
    rows, longest = len(lengths), max(lengths)
    mask = torch.arange(longest) < torch.tensor(lengths).view(rows, 1, 1, 1)
    return torch.randint(VOCABULARY, (rows, longest)), mask, torch.randint(CLASSES, (rows,))


def training(device: str, lengths: list[list[int]], rate: float) -> Callable[[], None]:
    with torch.device(device):
        model, batches = Encoder(rate), [batch_of(rows) for rows in lengths]
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    optimizers[:] = [optimizer]

    def epoch() -> None:
        for tokens, mask, labels in batches:
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = functional.cross_entropy(model(tokens, mask), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            history.append(loss.item())

    return epoch


def held() -> list[Tensor]:
    """Returns the weights and their moments."""
    return [t for weight, state in optimizers[0].state.items() for t in (weight, *state.values())]


def losses() -> list[float]:
    return history
