"""Runs ResNet-18 in float64: an evaluation, and then the forward and the backward of a training step.

The arguments are the files of the weights, of the images and labels, and of the results.
"""

import sys

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

weights = {name: t.double() for name, t in load_file(sys.argv[1]).items() if t.is_floating_point()}
trained = {name: t.requires_grad_() for name, t in weights.items() if "running" not in name}
batch = load_file(sys.argv[2])


def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
    def normed(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.size(-1) // 2)
        mean, variance, weight, bias = (
            weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, variance, weight, bias, training)

    x = F.max_pool2d(normed(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in weights
        out = normed(x, f"{name}.conv1", f"{name}.bn1", 1 + shrinks).relu_()
        out = normed(out, f"{name}.conv2", f"{name}.bn2", 1)
        out += normed(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else x
        x = out.relu_()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


results = {"evaluation": forward(batch["images"].double(), False), "training": forward(batch["images"].double(), True)}
F.cross_entropy(results["training"], batch["labels"]).backward()
results |= {name: t.grad if name in trained else t for name, t in weights.items()}
save_file({name: t.detach().float() for name, t in results.items()}, sys.argv[3])
