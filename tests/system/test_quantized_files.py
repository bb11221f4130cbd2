"""Models that were published in FP8, MXFP4 or bitsandbytes' NF4."""

import json

import oracle
import pytest
import torch
from adapters import load_adapter
from bitsandbytes.functional import dequantize_4bit
from measures import assert_same_run
from pytest import approx
from quantized_files import MXFP4, config_of, fp8, nf4, quantize
from safetensors.torch import load_file, save_file
from tiny_models import edit_config, random_examples, save_model
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

EXAMPLES = random_examples(4, longest=30)
CASES = {
    # The last tile of each row and column is partial.
    "fp8": ("deepseek_v3", {}, fp8([8, 16])),
    "mxfp4": ("gpt_oss", {"hidden_size": 64, "intermediate_size": 96}, MXFP4),
    "nf4": ("linear", {"intermediate_size": 333}, nf4(compress_statistics=True)),
    "fp8_one_scale": ("mistral3", {}, fp8(None)),
    "fp8_some_plain": ("qwen3_5_moe", {}, fp8([128, 128])),
    "nf4_long_blocks": ("qwen3_next", {}, nf4(blocksize=128, quant_storage=torch.uint8)),
}


@pytest.fixture
def folders(tmp_path, request):
    """The quantized model, and a plain one with the same values."""
    name, changes, method = CASES[request.param]
    folder = save_model(tmp_path / "packed", name, **changes)
    return folder, quantize(folder, method)


each_format = pytest.mark.parametrize("folders", CASES, indirect=True)


@each_format
def test_an_export_has_the_exact_values_and_no_trace_of_quantization(weft, folders):
    packed, plain = folders
    weft.run("export", packed, "out", save_dtype="float32")
    found = load_file(weft.folder / "out/model.safetensors")
    expected = load_file(plain / "model.safetensors")
    assert found.keys() == expected.keys()
    for key, tensor in expected.items():
        is_tower = "vis" in key or "projector" in key  # copied, so a quantized one is bfloat16
        assert torch.equal(found[key], tensor.to(found[key].dtype) if is_tower else tensor), key
    assert "quantization_config" not in config_of(weft.folder / "out")

    weft.run("export", packed, "rounded", save_dtype="bfloat16")
    for key, tensor in load_file(weft.folder / "rounded/model.safetensors").items():
        assert torch.equal(tensor, found[key].to(tensor.dtype)), key


@pytest.mark.parametrize("folders", ["nf4_long_blocks"], indirect=True)
def test_load_in_4bit_leaves_an_nf4_model_as_it_was_published(weft, folders):
    data = {"model": folders[0], "dataset": weft.rows(EXAMPLES)}
    assert weft.eval(**data, load_in_4bit=True)["loss"] == weft.eval(**data)["loss"]


@each_format
@pytest.mark.slow_after(2)
def test_full_training_starts_from_those_values_and_resumes(weft, folders):
    packed, plain = folders
    expected = oracle.train(oracle.load(plain), EXAMPLES, 2, 2, 1e-3, epsilon=1e-4)
    settings = {"model": packed, "dataset": weft.rows(EXAMPLES), "total_batch_size": 2}
    settings |= {"learning_rate": 1e-3, "adam_epsilon": 1e-4, "save_steps": 1}
    run = weft.train(**settings, save_total_limit=2)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    oracle.load(run.folder, strict=True)
    assert weft.train(**settings, resume=run.folder / "checkpoint-1").weights == run.weights


@each_format
@pytest.mark.slow_after(3)
def test_lora_keeps_them_quantized_on_a_mesh(weft, folders):
    packed, plain = folders
    data = {"dataset": weft.rows(EXAMPLES)}
    settings = data | {"total_batch_size": 2, "lora_rank": 3, "learning_rate": 1e-2}
    settings["adam_epsilon"] = 1e-4
    run = weft.train(model=packed, **settings, nproc=4, mesh="1,2,2,1")
    assert any(f"over {name} weights" in run.stderr for name in ("FP8", "MXFP4", "NF4"))
    assert_same_run(run, weft.train(model=plain, **settings))
    loss = oracle.mean_loss(load_adapter(run.folder, plain), EXAMPLES)
    assert weft.eval(model=run.folder, **data)["loss"] == approx(loss, rel=1e-5)
    weft.run("export", run.folder, "merged", merge=True, save_dtype="float32")
    merged = oracle.load(weft.folder / "merged", strict=True)
    assert oracle.mean_loss(merged, EXAMPLES) == approx(loss, rel=1e-5)


@pytest.mark.parametrize("folders", ["fp8", "mxfp4"], indirect=True)
def test_a_simulated_gpu_dequantizes_alike(weft, gpus, folders):
    settings = {"model": folders[0], "dataset": weft.rows(EXAMPLES), "lora_rank": 3}
    assert_same_run(gpus.train(**settings), weft.train(**settings))


def test_a_model_that_transformers_saved_in_4_bits_has_its_loss(weft, tmp_path):
    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    plain = save_model(tmp_path / "plain", "llama", hidden_size=192, intermediate_size=128)
    model = AutoModelForCausalLM.from_pretrained(plain, quantization_config=config)
    model.save_pretrained(tmp_path / "packed")
    expected = oracle.load(plain)
    for name, module in model.named_modules():
        if hasattr(module, "quant_state"):
            values = dequantize_4bit(module.weight.data, module.weight.quant_state)
            expected.get_submodule(name).weight.data = values
    loss = weft.eval(model="packed", dataset=weft.rows(EXAMPLES))["loss"]
    assert loss == approx(oracle.mean_loss(expected, EXAMPLES), rel=1e-5)


@pytest.mark.parametrize(
    ("fields", "bytes_per_value"),
    [({"quant_method": "fp8", "weight_block_size": [128, 128]}, 1 + 4 / 128), (nf4()[0], 36 / 64)],
)
def test_the_plan_counts_quantized_bytes_only_under_lora(weft, tmp_path, fields, bytes_per_value):
    config = {"model_type": "llama", "vocab_size": 8, "dtype": "bfloat16"}
    (tmp_path / "big.json").write_text(json.dumps(config | {"quantization_config": fields}))
    linears = 32 * 4096 * (4 * 4096 + 3 * 11008)

    def weights(**settings):
        result = weft.run("plan", "--json", model="big.json", memory_limit="900GB", **settings)
        return json.loads(result.stdout)["memory_bytes"]["weights"]

    assert weights(lora_rank=1) == approx(linears * bytes_per_value, rel=0.01)
    assert weights() == approx(linears * 4, rel=0.01)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"quant_method": "gptq", "bits": 4}, 'quantized with "gptq"'),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "8-bit"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "FP4"),
        ({"quant_method": "fp8", "weight_block_size": [4, 4]}, "does not fit"),
        (None, "a scale of quantized weights"),
    ],
)
@pytest.mark.parametrize("folders", ["fp8"], indirect=True)
def test_a_config_that_does_not_describe_the_files_is_refused(weft, folders, fields, named):
    edit_config(folders[0], quantization_config=fields)
    data = {"dataset": weft.rows(EXAMPLES), "model_config": "rope_theta=9"}
    assert named in weft.refusal("eval", model=folders[0], **data)


@pytest.mark.parametrize(
    ("folders", "ending"),
    [("fp8", "_scale_inv"), ("mxfp4", "_scales"), ("nf4", "nested_absmax"), ("nf4", "__nf4")],
    indirect=["folders"],
)
def test_a_missing_scale_is_refused(weft, folders, ending):
    path = folders[0] / "model.safetensors"
    tensors = load_file(path)
    lost = next(key for key in tensors if key.endswith(ending))
    save_file({key: tensor for key, tensor in tensors.items() if key != lost}, path)
    message = weft.refusal("eval", model=folders[0], dataset=weft.rows(EXAMPLES))
    assert lost.split(".weight")[0].removesuffix(ending) in message
