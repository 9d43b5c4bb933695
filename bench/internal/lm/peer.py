"""Language models in PyTorch, as people train them with transformers."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

Work = Callable[[], object]
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def sync() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def describe() -> str:
    return f"PyTorch {torch.__version__}, transformers {transformers.__version__}"


class Trainer:
    """A model with its optimizer. The mode is eager, compile, graphs or liger, or on the CPU autocast."""

    def __init__(self, config: str, device: str, mode: str) -> None:
        if mode == "liger":
            from liger_kernel.transformers import apply_liger_kernel_to_llama

            apply_liger_kernel_to_llama()
        settings = transformers.LlamaConfig(**{**json.loads(config), "use_cache": False})
        with torch.device(device):
            self.model: Any = transformers.AutoModelForCausalLM.from_config(
                settings, attn_implementation="sdpa", dtype=torch.float32
            )
        self.forward: Any = self.model
        if mode in ("compile", "graphs"):
            self.forward = torch.compile(self.model, mode="reduce-overhead" if mode == "graphs" else None)
        self.graphs = mode == "graphs"
        self.device, self.autocast = device, device == "cuda" or mode == "autocast"
        self.vocabulary: int = settings.vocab_size
        self.reset()

    def reset(self, betas: tuple[float, float] = (0.9, 0.999), decay: float = 0.01) -> None:
        weights = list(self.model.parameters())
        groups = [
            {"params": [w for w in weights if w.dim() > 1], "weight_decay": decay},
            {"params": [w for w in weights if w.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, lr=1e-4, betas=betas, fused=True)

    def step(self, inputs: torch.Tensor, targets: torch.Tensor, clip: float = 0) -> torch.Tensor:
        if self.graphs:
            torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.autocast):
            loss: Any = self.forward(input_ids=inputs, labels=targets, shift_labels=targets).loss
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        detached: torch.Tensor = loss.detach()
        return detached


trainers: list[Trainer] = []


def step(config: str, device: str, mode: str, batch: int, seq: int, clip: float) -> Work:
    """One step on random tokens."""
    trainer = Trainer(config, device, mode)
    trainers[:] = [trainer]
    inputs, targets = (torch.randint(trainer.vocabulary, (batch, seq), device=device) for _ in range(2))
    return lambda: trainer.step(inputs, targets, clip)


def reset_peak() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()


def peak_bytes() -> int:
    """Allocated bytes on a GPU, and resident bytes otherwise."""
    if torch.cuda.is_initialized():
        return int(torch.cuda.max_memory_allocated())
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def follow(
    weights: str, tokens: str, shape: list[int], rates: list[float], betas: list[float], decay: float
) -> list[float]:
    """Trains the model of the last case from saved weights on saved batches, and returns each loss."""
    from safetensors.torch import load_file

    trainer = trainers[0]
    loaded = trainer.model.load_state_dict(load_file(weights), strict=False)
    if loaded.unexpected_keys or set(loaded.missing_keys) - {"lm_head.weight"}:
        raise ValueError(f"the weights do not fit the model: {loaded}")
    trainer.reset((betas[0], betas[1]), decay)
    batches = torch.from_numpy(np.fromfile(tokens, np.int64)).view(len(rates), 2, *shape).to(trainer.device)
    losses = []
    for rate, (inputs, targets) in zip(rates, batches, strict=True):
        for group in trainer.optimizer.param_groups:
            group["lr"] = rate
        loss = trainer.step(inputs.clone(), targets.clone())  # a view would be compiled anew
        losses.append(loss.clone())  # a graph's next replay overwrites it
    return [float(loss) for loss in losses]


def generate(folder: str, prompt: str, tokens: int) -> float:
    """Returns the tokens a second of greedy decoding, after the prompt has been read."""
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(prompt, return_tensors="pt")

    def seconds(count: int) -> float:
        start = time.perf_counter()
        model.generate(**ids, max_new_tokens=count, min_new_tokens=count, do_sample=False)
        return time.perf_counter() - start

    seconds(2)
    return (tokens - 1) / (seconds(tokens) - seconds(1))
