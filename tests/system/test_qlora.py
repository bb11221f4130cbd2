"""Weights in NF4, against bitsandbytes."""

import json

import oracle
import pytest
import torch
from adapters import ATTENTION, load_adapter, save_adapter
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import random_examples, save_model

EXAMPLES = random_examples(4, longest=30)


def save_rounded(folder, name, **changes):
    """The model with the values that bitsandbytes gives its blocks' matrices, but for routers."""
    save_model(folder, name, **changes)
    tensors = load_file(folder / "model.safetensors")
    for key, tensor in tensors.items():
        if tensor.dim() == 2 and any(map(str.isdigit, key)) and ".gate." not in key:
            matrix = tensor.T.contiguous() if name == "gpt2" else tensor
            rounded = dequantize_4bit(*quantize_4bit(matrix, blocksize=64, quant_type="nf4"))
            tensors[key] = (rounded.T if name == "gpt2" else rounded).contiguous()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


# The last has matrices that take several panels, and several runs of blocks.
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gpt2", {}),
        ("mixtral", {}),
        ("llama", {"num_hidden_layers": 1, "intermediate_size": 70001}),
    ],
)
def test_the_values_are_bitsandbytes(weft, tmp_path, name, changes):
    base = save_model(tmp_path / name, name, **changes)
    rounded = save_rounded(tmp_path / "rounded", name, **changes)
    weft.run("export", base, "out", "--load_in_4bit")
    found = load_file(tmp_path / "out/model.safetensors")
    for key, tensor in load_file(rounded / "model.safetensors").items():
        assert torch.equal(found[key], tensor), key
    loss = weft.eval(model=base, dataset=weft.rows(EXAMPLES), load_in_4bit=True)["loss"]
    assert loss == approx(oracle.mean_loss(oracle.load(rounded), EXAMPLES), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "fields", "layout"),
    [
        ("linear", {}, {}),
        ("gpt2", {"fan_in_fan_out": True}, {"nproc": 4, "mesh": "1,1,4,1"}),
        ("falcon_new", {}, {"nproc": 4, "mesh": "2,1,2,1", "gradient_checkpointing": False}),
        ("mixtral", {"target_modules": ATTENTION}, {"nproc": 3}),
    ],
)
@pytest.mark.slow_after(1)
def test_qlora_is_lora_over_those_values_on_any_mesh(weft, tmp_path, name, fields, layout):
    adapter = save_adapter(tmp_path / "adapter", save_model(tmp_path / name, name), **fields)
    model = load_adapter(adapter, save_rounded(tmp_path / "rounded", name))
    expected = oracle.train(model, EXAMPLES, 4, 3, 3e-3)
    settings = {"dataset": weft.rows(EXAMPLES), "max_steps": 3, "learning_rate": 3e-3}
    run = weft.train(model=adapter, load_in_4bit=True, **settings, **layout)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    weft.run("export", run.folder, "merged", "--merge")
    merged = oracle.mean_loss(oracle.load(tmp_path / "merged"), EXAMPLES)
    assert merged == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)


@pytest.mark.measures
@pytest.mark.slow
def test_frozen_weights_take_their_stored_bytes_or_those_of_nf4(weft, tmp_path):
    config = {
        "model_type": "llama",
        "vocab_size": 8,
        "hidden_size": 256,
        "intermediate_size": 1024,
        "num_hidden_layers": 24,
        "num_attention_heads": 4,
    }
    weights = 24 * 256 * (4 * 256 + 3 * 1024)

    def peak(stored, **settings):
        (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": stored}))
        rows = weft.rows([{"input_ids": [1, 2, 3]}])
        run = weft.train(model="config.json", dataset=rows, lora_rank=1, **settings)
        return run.series("peak_memory_bytes")[0] / weights

    wide = peak("float32")
    assert wide - peak("bfloat16") == approx(2, abs=0.6)
    assert wide - peak("float32", load_in_4bit=True) == approx(4 - 36 / 64, abs=0.6)
