"""Fine-tuning in little memory, with Unsloth or with PEFT and Liger. A process runs one model."""

import json
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def sync() -> None:
    torch.cuda.synchronize()


def write_weights(folder: str, shapes: dict[str, list[int]]) -> None:
    """Gives a folder random bfloat16 weights. Each matrix is a stretch of one draw, which makes that quick."""
    counts = {name: torch.Size(shape).numel() for name, shape in shapes.items()}
    draw = (torch.randn(max(counts.values()), device="cuda") * 0.02).bfloat16().cpu()
    torch.cuda.empty_cache()

    def write(name: str) -> tuple[str, str]:
        values = draw[: counts[name]] if len(shapes[name]) > 1 else torch.ones(counts[name], dtype=torch.bfloat16)
        entry = {"dtype": "BF16", "shape": shapes[name], "data_offsets": [0, 2 * counts[name]]}
        header = json.dumps({"__metadata__": {"format": "pt"}, name: entry}).ljust(256).encode()
        with open(Path(folder, f"{name}.safetensors"), "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.write(values.view(torch.uint8).numpy().data)
        return name, f"{name}.safetensors"

    with ThreadPoolExecutor(8) as pool:
        index = {"metadata": {"total_size": 2 * sum(counts.values())}, "weight_map": dict(pool.map(write, shapes))}
    Path(folder, "model.safetensors.index.json").write_text(json.dumps(index))


def write_tokenizer(folder: str) -> None:
    """Gives a folder a tokenizer of bytes, since Unsloth loads no model without one."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.save(str(Path(folder, "tokenizer.json")))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **special}
    Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))


def with_unsloth(folder: str, seq: int, rank: int, quantized: bool) -> Any:
    from unsloth import FastLanguageModel

    model, _ = FastLanguageModel.from_pretrained(
        folder,
        max_seq_length=seq,
        dtype=torch.bfloat16,
        load_in_4bit=quantized,
        full_finetuning=rank == 0,
        use_gradient_checkpointing="unsloth",
    )
    if quantized and not model.is_loaded_in_4bit:
        raise RuntimeError("Unsloth fell back to 16 bits: bitsandbytes does not work here")
    if rank:
        model = FastLanguageModel.get_peft_model(
            model, r=rank, lora_alpha=2 * rank, target_modules=PROJECTIONS, use_gradient_checkpointing="unsloth"
        )
    FastLanguageModel.for_training(model)
    return model


def with_peft_and_liger(folder: str, rank: int) -> Any:
    import peft
    from liger_kernel.transformers import AutoLigerKernelForCausalLM

    base = AutoLigerKernelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, use_cache=False).cuda()
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=PROJECTIONS, task_type="CAUSAL_LM")
    return peft.get_peft_model(base, config).train()


steps: list[Callable[[], object]] = []


def prepare(
    library: str, folder: str, shapes: dict[str, list[int]], batch: int, seq: int, rank: int, quantized: bool
) -> None:
    """Makes and loads a model, and takes its first steps on random tokens. With no rank, 8-bit AdamW trains it all."""
    write_weights(folder, shapes)
    write_tokenizer(folder)
    model = with_unsloth(folder, seq, rank, quantized) if library == "unsloth" else with_peft_and_liger(folder, rank)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if library == "unsloth":
        import bitsandbytes

        optimizer: Any = bitsandbytes.optim.AdamW8bit(trained, lr=1e-4)  # type: ignore[attr-defined,no-untyped-call]
    else:
        optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
    ids = torch.randint(model.config.vocab_size, (batch, seq), device="cuda")

    def take_step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    steps[:] = [take_step]
    for _ in range(3):
        take_step()
    sync()
    torch.cuda.reset_peak_memory_stats()


def step() -> Callable[[], object]:
    return steps[0]


def peak_bytes() -> list[int]:
    """Allocated bytes on the GPU in steady steps, and resident ones on the host, now that the weights are read."""
    resident = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
    return [int(torch.cuda.max_memory_allocated()), resident * 1024]
