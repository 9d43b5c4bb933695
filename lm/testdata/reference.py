"""Save small random models with transformers, each beside what PyTorch computes from it.

    python reference.py FOLDER [VARIANT ...]

With no variant named it saves them all. The committed ones come from:

    python reference.py golden llama gpt2
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

VOCAB, BATCH, LENGTH, IGNORE = 40, 2, 12, -100

SIZES: dict[str, dict[str, object]] = {
    "llama": {
        "hidden_size": 32,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 64,
    },
    "gpt2": {"n_embd": 16, "n_inner": 24, "n_layer": 2, "n_head": 2, "n_positions": 16},
}
SIZES["qwen2"] = SIZES["llama"]

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


@dataclass
class Variant:
    """A kind of model, and a way to save it."""

    kind: str
    settings: dict[str, object] = field(default_factory=dict)
    stored: torch.dtype = torch.bfloat16
    shard: str = "1GB"
    headless: bool = False


VARIANTS = {
    "llama": Variant("llama", {"tie_word_embeddings": True}),
    "gpt2": Variant("gpt2"),
    "llama3-untied-sharded": Variant("llama", {"rope_parameters": LLAMA3}, torch.float32, shard="20KB"),
    "llama-biases-padding": Variant(
        "llama",
        {"attention_bias": True, "mlp_bias": True, "head_dim": 16, "pad_token_id": 3},
        torch.float16,
    ),
    "llama-linear-rope": Variant(
        "llama",
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 50.0, "factor": 2.0}},
    ),
    "qwen2": Variant("qwen2"),
    "gpt2-headless-relu": Variant("gpt2", {"activation_function": "relu"}, headless=True),
    "gpt2-untied-scaled": Variant(
        "gpt2",
        {
            "activation_function": "gelu",
            "tie_word_embeddings": False,
            "scale_attn_by_inverse_layer_idx": True,
        },
    ),
}


def save(variant: Variant, folder: Path) -> None:
    """Write the model, and its logits, loss and gradients in expected.safetensors."""
    torch.manual_seed(0)
    tokens = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 0}
    config = AutoConfig.for_model(variant.kind, **tokens, **SIZES[variant.kind], **variant.settings)
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        # Norms of 1 and biases of 0 would hide mistakes.
        for weight in model.parameters():
            weight.add_(0.2 * torch.randn_like(weight))
    saved = model.base_model if variant.headless else model
    saved.to(variant.stored).save_pretrained(folder, max_shard_size=variant.shard)
    (folder / "generation_config.json").unlink(missing_ok=True)

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64)
    ids, targets = torch.randint(VOCAB, (2, BATCH, LENGTH)).unbind()
    ids[0, 1], targets[1, :3] = 3, IGNORE
    logits = model(ids).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
    grads = torch.autograd.grad(loss, list(model.parameters()))
    names = [name for name, _ in model.named_parameters()]
    results = {"logits": logits, "loss": loss} | dict(zip(names, grads, strict=True))
    expected = {name: t.detach().float().contiguous() for name, t in results.items()}
    inputs = {"ids": ids.clone(), "targets": targets.clone()}
    save_file(expected | inputs, folder / "expected.safetensors")


if __name__ == "__main__":
    for chosen in sys.argv[2:] or VARIANTS:
        save(VARIANTS[chosen], Path(sys.argv[1], chosen))
