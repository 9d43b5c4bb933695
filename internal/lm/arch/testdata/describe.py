"""Print what transformers builds from each config folder, and save its own config in "resaved"."""

import json
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def describe(folder: str) -> dict[str, object]:
    config = AutoConfig.from_pretrained(folder)
    config.save_pretrained(folder + "/resaved")
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    facts: dict[str, object] = {
        "Weights": sum(p.numel() for p in model.parameters()),
        "DType": str(config.dtype),
        "InitStd": config.initializer_range,
    }
    if config.model_type == "gpt2":
        block = model.transformer.h[-1]
        return facts | {
            "Eps": block.ln_1.eps,
            "Scale": block.attn.scaling,
            "Dropout": block.attn.attn_dropout.p,
        }
    layer = model.model.layers[-1]
    return facts | {
        "Eps": layer.input_layernorm.variance_epsilon,
        "Scale": layer.self_attn.scaling,
        "Dropout": layer.self_attn.attention_dropout,
        "PaddingRow": model.model.embed_tokens.padding_idx,
        "Frequencies": type(model.model.rotary_emb)(config).inv_freq.tolist(),
    }


print(json.dumps([describe(folder) for folder in sys.argv[1:]]))
