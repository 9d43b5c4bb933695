"""Save small random models with transformers, each beside what PyTorch computes from it.

    python reference.py FOLDER [VARIANT ...]

With no variant named it saves them all, and also what each writes and how it learns. It then prints a line, and waits for one.
By then the test has tuned each model into its folder's "tuned", and the script adds the logits that transformers gets from that.

The models in internal/lm/model/testdata come from:

    python reference.py golden llama gpt2
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

VOCAB, BATCH, LENGTH, IGNORE = 40, 2, 12, -100
PROMPT, WRITTEN, STEPS, RATE = 4, 12, 20, 3e-3

Settings = dict[str, object]

LIKE_LLAMA: Settings = {
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
GPT2: Settings = {"n_embd": 16, "n_inner": 24, "n_layer": 2, "n_head": 2, "n_positions": 16}
GEMMA: Settings = {"head_dim": 16, "sliding_window": 4, "query_pre_attn_scalar": 5}
VISION: Settings = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def rope(kind: str, **settings: object) -> Settings:
    return {"rope_type": kind, "rope_theta": 100.0} | settings


def stretched(kind: str, **settings: object) -> Settings:
    return {"rope_parameters": rope(kind, factor=8.0, original_max_position_embeddings=32, **settings)}


@dataclass
class Variant:
    """A kind of model, and a way to save it."""

    kind: str
    settings: Settings = field(default_factory=dict)
    stored: torch.dtype = torch.bfloat16
    shard: str = "1GB"
    headless: bool = False


VARIANTS = {
    "llama": Variant("llama", {"tie_word_embeddings": True}),
    "llama3-untied-sharded": Variant(
        "llama", stretched("llama3", low_freq_factor=1.0, high_freq_factor=4.0), torch.float32, shard="20KB"
    ),
    "llama-biases-padding-linear": Variant(
        "llama",
        {"attention_bias": True, "mlp_bias": True, "head_dim": 16, "pad_token_id": 3}
        | {"rope_parameters": rope("linear", factor=2.0)},
        torch.float16,
    ),
    "gpt2": Variant("gpt2"),
    "gpt2-headless-relu": Variant("gpt2", {"activation_function": "relu", "scale_attn_weights": False}, headless=True),
    "gpt2-untied-scaled": Variant(
        "gpt2", {"activation_function": "gelu", "tie_word_embeddings": False, "scale_attn_by_inverse_layer_idx": True}
    ),
    "qwen2-window-yarn": Variant(
        "qwen2", {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1} | stretched("yarn")
    ),
    "qwen3-window-yarn": Variant(
        "qwen3",
        {"head_dim": 16, "attention_bias": True, "use_sliding_window": True, "sliding_window": 5}
        | {"layer_types": ["sliding_attention", "full_attention"]}
        | stretched("yarn", beta_fast=3, beta_slow=0.5, truncate=False, mscale=2.0, mscale_all_dim=0.5),
    ),
    "mistral-window-gelu": Variant("mistral", {"sliding_window": 3, "head_dim": 16, "hidden_act": "gelu"}),
    "gemma2-caps": Variant("gemma2", GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.5}),
    "gemma3-two-ropes": Variant(
        "gemma3_text",
        GEMMA
        | {"num_hidden_layers": 3, "sliding_window_pattern": 2, "attention_bias": True, "tie_word_embeddings": False}
        | {"rope_parameters": {"full_attention": rope("linear", factor=8.0), "sliding_attention": {"rope_theta": 9.0}}},
    ),
    "gemma3-with-images": Variant("gemma3", GEMMA | {"sliding_window_pattern": 2}),
    "phi3-partial-longrope": Variant(  # what it writes outgrows the original context
        "phi3",
        {"sliding_window": 6, "partial_rotary_factor": 0.75, "original_max_position_embeddings": 8, "pad_token_id": 3}
        | {"rope_parameters": rope("longrope", short_factor=[1.0, 1.5, 2.0], long_factor=[3.0, 5.0, 9.0])},
    ),
    "smollm3-window": Variant(
        "smollm3", {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 4, "mlp_bias": True}
    ),
    "olmo2-biases": Variant("olmo2", {"attention_bias": True, "rms_norm_eps": 0.01, "pad_token_id": 3}),
    "granite-multipliers": Variant(
        "granite",
        {"embedding_multiplier": 3.0, "attention_multiplier": 0.7, "residual_multiplier": 0.4, "logits_scaling": 1.7},
    ),
}


def save(variant: Variant, folder: Path) -> None:
    torch.manual_seed(0)
    settings: Settings = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": None, "pad_token_id": None}
    settings |= (GPT2 if variant.kind == "gpt2" else LIKE_LLAMA) | variant.settings
    if variant.kind == "gemma3":
        settings = {"text_config": settings, "vision_config": VISION | {"image_size": 32}, "mm_tokens_per_image": 4}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(variant.kind, **settings))  # type: ignore[no-untyped-call]
    with torch.no_grad():
        # Norms of 1 and biases of 0 would hide mistakes.
        for weight in model.parameters():
            weight.add_(0.2 * torch.randn_like(weight))
    saved = model.base_model if variant.headless else model
    saved.to(variant.stored).save_pretrained(folder, max_shard_size=variant.shard)
    (folder / "generation_config.json").unlink(missing_ok=True)


def load(folder: Path, dtype: torch.dtype) -> PreTrainedModel:
    """Load a model, and refuse one whose weights are not just those in its files."""
    loaded: object = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
    )
    model, report = cast(tuple[PreTrainedModel, Settings], loaded)
    if report["missing_keys"] or report["unexpected_keys"]:
        sys.exit(f"{folder}: {report}")
    return model


def differentiate(model: PreTrainedModel, folder: Path) -> torch.Tensor:
    """Write the logits, loss and gradients of some ids in expected.safetensors, and return the ids."""
    ids, targets = torch.randint(VOCAB, (2, BATCH, LENGTH)).unbind()
    ids[0, 1], targets[1, :3] = 3, IGNORE
    logits = model(ids).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
    torch.autograd.backward(loss)
    grads = {name.replace(".language_model", ""): p.grad for name, p in model.named_parameters() if p.grad is not None}
    expected = {name: t.detach().float().contiguous() for name, t in ({"logits": logits, "loss": loss} | grads).items()}
    save_file(expected | {"ids": ids.clone(), "targets": targets.clone()}, folder / "expected.safetensors")
    model.zero_grad()
    return ids


def follow(model: PreTrainedModel, prompt: torch.Tensor, folder: Path) -> None:
    """Write in run.json the greedy continuation of a prompt, and the losses of tuning on padded batches."""
    generate = cast(Callable[..., torch.Tensor], model.generate)
    written = generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=WRITTEN)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
    batches, losses = [], []
    for _ in range(STEPS):
        ids, lengths = torch.randint(10, (3, LENGTH)), [LENGTH, *torch.randint(3, LENGTH, (2,)).tolist()]
        labels = ids.masked_fill(torch.arange(LENGTH) >= torch.tensor(lengths)[:, None], IGNORE)
        labels[0, :5] = IGNORE
        loss = model(ids, labels=labels, use_cache=False).loss
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        batches.append([{"IDs": ids[i, :n].tolist(), "Labels": labels[i, :n].tolist()} for i, n in enumerate(lengths)])
        losses.append(loss.item())
    run = {"Prompt": prompt[0].tolist(), "Written": written[0, PROMPT:].tolist(), "Batches": batches, "Losses": losses}
    (folder / "run.json").write_text(json.dumps(run | {"Rate": RATE}))


def main() -> None:
    torch.set_num_threads(1)  # other tests share the cores
    root, chosen = Path(sys.argv[1]), sys.argv[2:]
    for name in chosen or VARIANTS:
        save(VARIANTS[name], root / name)
        model = load(root / name, torch.float32)
        ids = differentiate(model, root / name)
        if not chosen:
            follow(model, ids[1:, :PROMPT], root / name)
    if not chosen:
        print("saved", flush=True)
        sys.stdin.readline()
        for tuned in root.glob("*/tuned*"):
            ids = load_file(tuned.parent / "expected.safetensors")["ids"]
            save_file({"logits": load(tuned, torch.float32)(ids).logits.detach()}, tuned / "logits.safetensors")


main()
