"""The optimizers as transformers' Trainer sets them up, and Lion as its paper has it."""

import re

import oracle
import torch
from bitsandbytes.optim import AdamW8bit
from transformers import get_scheduler
from transformers.optimization import Adafactor


class Lion(torch.optim.Optimizer):
    """Algorithm 2 of Chen and others, "Symbolic Discovery of Optimization Algorithms"."""

    def __init__(self, groups, lr, betas):
        super().__init__(groups, {"lr": lr})
        self.betas = betas

    @torch.no_grad()
    def step(self):
        beta1, beta2 = self.betas
        for group in self.param_groups:
            for weight in group["params"]:
                mean = self.state[weight].get("exp_avg", 0)
                blend = beta1 * mean + (1 - beta1) * weight.grad
                weight -= group["lr"] * (blend.sign() + group["weight_decay"] * weight)
                self.state[weight]["exp_avg"] = beta2 * mean + (1 - beta2) * weight.grad


def make_muon(weights, settings):
    return torch.optim.Muon(
        weights,
        settings["learning_rate"],
        settings["weight_decay"],
        settings.get("muon_momentum", 0.95),
        adjust_lr_fn=settings.get("muon_adjust_lr"),
    )


def make_optimizer(weights, settings):
    groups = [
        {"params": [w for w in weights if w.dim() > 1], "weight_decay": settings["weight_decay"]},
        {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0},
    ]
    rate = settings["learning_rate"]
    betas = settings.get("adam_beta1", 0.9), settings.get("adam_beta2", 0.999)
    if settings["optimizer"] == "adafactor":
        return Adafactor(groups, lr=rate, scale_parameter=False, relative_step=False)
    kinds = {"adamw": torch.optim.AdamW, "adamw_8bit": AdamW8bit, "lion": Lion}
    return kinds[settings["optimizer"]](groups, rate, betas)


def train(model, examples, settings, frozen=()):
    """Each update takes all the examples. Returns their figures, and the optimizer."""
    for name, weight in model.named_parameters():
        weight.requires_grad = not any(re.search(regex, name) for regex in frozen)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if settings["optimizer"] == "muon":
        linears = {w for name, w in model.named_parameters() if name.endswith("_proj.weight")}
        others = [weight for weight in weights if weight not in linears]
        adamw = make_optimizer(others, settings | {"optimizer": "adamw"})
        optimizers = [make_muon(list(linears), settings), adamw]
    else:
        optimizers = [make_optimizer(weights, settings)]
    schedulers = [get_scheduler("linear", each, 0, settings["max_steps"]) for each in optimizers]
    history = {"loss": [], "grad_norm": []}
    for _ in range(settings["max_steps"]):
        history["loss"].append(oracle.backward(model, examples))
        history["grad_norm"].append(torch.nn.utils.clip_grad_norm_(weights, 1).item())
        for each in optimizers + schedulers:
            each.step()
        model.zero_grad()
    return history, optimizers[0]
