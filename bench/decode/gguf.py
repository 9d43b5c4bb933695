"""Copies a Llama's one file of bfloat16 weights to a GGUF file, for timing alone: it has no vocabulary,
and its queries and keys are not in the order that llama.cpp's rotation expects."""

import json
import struct
import sys
from pathlib import Path

import numpy as np

NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "post_attention_layernorm": "ffn_norm",
    "input_layernorm": "attn_norm",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}
COUNTS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "vocab_size": "vocab_size",
}
UINT32, FLOAT32, STRING = 4, 6, 8  # the types of settings
F32, BF16 = 0, 30  # the types of tensors
ALIGNMENT = 32


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def main(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    stored = np.memmap(folder / "model.safetensors", np.uint8, "r")
    start = 8 + int.from_bytes(stored[:8].tobytes(), "little")
    tensors = json.loads(stored[8:start].tobytes())
    tensors.pop("__metadata__", None)
    if config["model_type"] != "llama" or any(t["dtype"] != "BF16" for t in tensors.values()):
        sys.exit("the model must be a Llama in bfloat16")

    settings = [text(f"llama.{key}") + struct.pack("<II", UINT32, config[name]) for key, name in COUNTS.items()]
    settings.append(
        text("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", FLOAT32, config["rms_norm_eps"])
    )
    for key, value in ("general.architecture", "llama"), ("tokenizer.ggml.model", "none"):
        settings.append(text(key) + struct.pack("<I", STRING) + text(value))
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings)) + b"".join(settings)
    contents, offset = [], 0
    for name, tensor in tensors.items():
        for ours, theirs in NAMES.items():
            name = name.replace(ours, theirs)
        first, end = tensor["data_offsets"]
        data, shape, kind = stored[start + first : start + end].data, tensor["shape"], BF16
        if len(shape) == 1:
            data, kind = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).data, F32
        header += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)
        contents.append(data)
        offset += data.nbytes + -data.nbytes % ALIGNMENT
    with out.open("wb") as file:
        for part in [memoryview(header), *contents]:
            file.write(part)
            file.write(bytes(-part.nbytes % ALIGNMENT))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
