"""Quantizes a saved model as its publishers would, and gives the values that its files mean."""

import json
import shutil

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from safetensors.torch import load_file, save_file
from tiny_models import edit_config
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


def is_linear(key, tensor):
    """Routers, embeddings and DeltaNet's gates stay plain."""
    plain = ("embed", "lm_head", ".gate.", "router", "_gate.", "in_proj_a", "in_proj_b")
    return tensor.dim() == 2 and key.endswith(".weight") and not any(map(key.__contains__, plain))


def to_fp8(key, tensor, tile):
    if not is_linear(key, tensor):
        return None
    rows, columns = tile or tensor.shape
    tiles = [[tile.abs().max() for tile in row.split(columns, 1)] for row in tensor.split(rows)]
    scales = torch.tensor(tiles) / 448
    each = scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    each = each[: len(tensor), : tensor.size(1)]
    codes = (tensor / each).to(torch.float8_e4m3fn)
    parts = {key: codes, key + "_scale_inv": scales if tile else scales[0, 0]}
    if not tile:
        parts[key.removesuffix("weight") + "activation_scale"] = torch.tensor(0.5)
    return parts, codes.float() * each


def to_mxfp4(key, tensor):
    if not key.endswith(("experts.gate_up_proj", "experts.down_proj")):
        return None
    experts, inputs, outputs = tensor.shape
    blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
    scales = torch.randint(119, 123, blocks.shape[:3], dtype=torch.uint8)
    values = convert_moe_packed_tensors(blocks, scales).float()
    return {key + "_blocks": blocks, key + "_scales": scales}, values


def to_nf4(key, tensor, **options):
    if not is_linear(key, tensor):
        return None
    codes, state = quantize_4bit(tensor, quant_type="nf4", **options)
    parts = {f"{key}.{name}": part.clone() for name, part in state.as_dict(packed=True).items()}
    # On a CPU, bitsandbytes dequantizes a matrix wrongly if a long block spans two rows.
    flat = quantize_4bit(tensor.flatten(), quant_type="nf4", **options)
    return parts | {key: codes}, dequantize_4bit(*flat).view_as(tensor)


def fp8(tile):
    config = {"quant_method": "fp8", "weight_block_size": tile}
    return config, lambda key, tensor: to_fp8(key, tensor, tile)


def nf4(**options):
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    return config, lambda key, tensor: to_nf4(key, tensor, **options)


MXFP4 = {"quant_method": "mxfp4"}, to_mxfp4


def quantize(folder, method):
    """Rewrites the folder, and returns a plain twin with the same values."""
    config, convert = method
    torch.manual_seed(0)
    twin = shutil.copytree(folder, folder.with_name("twin"))
    packed, plain = {}, {}
    for key, tensor in load_file(folder / "model.safetensors").items():
        parts, values = convert(key, tensor) or ({key: tensor}, tensor)
        packed |= parts
        plain[key] = values.contiguous()
    save_file(plain, twin / "model.safetensors", {"format": "pt"})
    save_file(packed, folder / "model.safetensors", {"format": "pt"})
    edit_config(folder, quantization_config=config)
    return twin


def config_of(folder):
    return json.loads((folder / "config.json").read_text())
