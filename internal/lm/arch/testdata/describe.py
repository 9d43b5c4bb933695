"""Print what transformers builds from each config folder, and save its own config in "resaved"."""

import json
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def describe(folder: str) -> dict[str, object]:
    config = AutoConfig.from_pretrained(folder)
    config.save_pretrained(folder + "/resaved")
    facts: dict[str, object] = {"DType": str(config.dtype)}
    config.num_hidden_layers = 1  # the others are like it, and slow to build
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    facts["Shapes"] = {name: list(p.shape) for name, p in model.named_parameters()}
    if config.model_type == "gpt2":
        return facts
    rope = type(model.model.rotary_emb)(config)
    layer = "full_attention_" if config.model_type == "gemma3_text" else ""
    return facts | {
        "Frequencies": getattr(rope, layer + "inv_freq").tolist(),
        "Magnitude": getattr(rope, layer + "attention_scaling"),
    }


print(json.dumps([describe(folder) for folder in sys.argv[1:]]))
