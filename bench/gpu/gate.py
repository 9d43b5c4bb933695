"""Keeps a peer off the card between its compilation and its turn."""

import time
from pathlib import Path

import torch._dynamo.callback
import torch._functorch.config


def hold_compiled_code(gate: str) -> None:
    """Has torch.compile do the backward along with the forward, and then wait for the file gate."""

    def wait(_: object) -> None:
        if not Path(gate).exists():
            Path(gate + ".waiting").touch()
        while not Path(gate).exists():
            time.sleep(0.02)

    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._dynamo.callback.on_compile_end(wait)
