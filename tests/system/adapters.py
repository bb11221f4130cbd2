"""Adapters as PEFT makes and loads them."""

import json

import oracle
import peft
import torch
from safetensors.torch import load_file, save_file

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]


def save_adapter(folder, base, target_modules="all-linear", **fields):
    """Both factors are random, so that the first loss shows the adapter."""
    torch.manual_seed(1)
    fields = {"r": 3, "lora_alpha": 5, "task_type": "CAUSAL_LM"} | fields
    config = peft.LoraConfig(target_modules=target_modules, **fields)
    model = peft.get_peft_model(oracle.load(base), config)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight.add_(torch.randn_like(weight), alpha=0.1)
    model.save_pretrained(folder)
    return folder


def load_adapter(folder, base):
    """`base` is a folder or a model. The adapter can train, without dropout."""
    model = base if isinstance(base, torch.nn.Module) else oracle.load(base)
    return peft.PeftModel.from_pretrained(model, folder, is_trainable=True).eval()


def tensors_of(folder):
    return load_file(folder / "adapter_model.safetensors")


def edit_adapter(folder, change_tensor=None, **fields):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    if change_tensor:
        tensors = {name: change_tensor(tensor) for name, tensor in tensors_of(folder).items()}
        save_file(tensors, folder / "adapter_model.safetensors")
