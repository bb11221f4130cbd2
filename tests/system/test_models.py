"""Models as people have them, and as weft leaves them."""

import json
import math
import shutil

import oracle
import pytest
import torch
from hub_server import Hub
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import CONFIGS, VOCABULARY, edit_config, make_model, random_examples, save_model
from transformers import AutoConfig, AutoModelForCausalLM

EXAMPLES = random_examples(4)


def edit_weights(folder, change):
    path = folder / "model.safetensors"
    save_file(change(load_file(path)), path, metadata={"format": "pt"})


def assert_loss_is_transformers(weft, folder):
    loss = weft.eval(model=folder, dataset=weft.rows(EXAMPLES))["loss"]
    assert loss == approx(oracle.mean_loss(oracle.load(folder), EXAMPLES), rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_shards_of_any_type_load_and_are_saved_in_that_type(weft, tmp_path, dtype):
    folder = tmp_path / "model"
    make_model("llama_untied").to(dtype).save_pretrained(folder, max_shard_size="50KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert_loss_is_transformers(weft, folder)

    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "learning_rate": 0}
    source = AutoModelForCausalLM.from_pretrained(folder).state_dict()
    for extra, expected in [({"nproc": 2}, dtype), ({"save_dtype": "float32"}, torch.float32)]:
        saved = weft.train(**settings, **extra).folder
        assert AutoModelForCausalLM.from_pretrained(saved).dtype == expected
        for name, weight in load_file(saved / "model.safetensors").items():
            assert weight.dtype == expected
            assert torch.equal(weight, source[name].to(expected))


@pytest.mark.parametrize(("dtype", "rate"), [(torch.bfloat16, 2e-5), (torch.float16, 2e-6)])
@pytest.mark.slow_after(1)
def test_saving_in_the_sources_type_does_not_round_the_training_away(weft, tmp_path, dtype, rate):
    folder, dataset = tmp_path / "model", weft.rows(EXAMPLES)
    make_model("llama_untied").to(dtype).save_pretrained(folder)
    model = oracle.load(folder)
    start = oracle.train(model, EXAMPLES, 4, 4, rate)["loss"][0]
    gain = start - oracle.mean_loss(model, EXAMPLES)
    assert start - oracle.mean_loss(model.to(dtype).float(), EXAMPLES) < gain / 2

    settings = {"model": folder, "dataset": dataset, "learning_rate": rate, "max_steps": 4}
    for nproc in (1, 3):
        run = weft.train(**settings, eval_dataset=dataset, nproc=nproc)
        saved = oracle.mean_loss(oracle.load(run.folder), EXAMPLES)
        assert start - saved == approx(gain, rel=0.1)
        assert run.series("eval_loss") == approx([saved], rel=1e-6)


def test_a_pickled_model_trains_from_the_hub_on_a_mesh(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model", ignore=lambda *_: ["model.safetensors"])
    torch.save(oracle.load(llama).state_dict(), folder / "pytorch_model.bin")
    expected = oracle.train(oracle.load(folder), EXAMPLES, 4, 2, 1e-2)["loss"]
    settings = {"dataset": weft.rows(EXAMPLES), "learning_rate": 1e-2, "max_steps": 2}
    with Hub() as hub:
        hub.publish_folder("owner/old", folder)
        weft.environment = hub.environment(tmp_path / "hf", OMP_WAIT_POLICY="passive")
        run = weft.train(model="owner/old", nproc=2, mesh="1,1,2,1", **settings)
    assert run.series("loss") == approx(expected, rel=1e-4)
    assert "warning" not in run.stderr
    names = load_file(llama / "model.safetensors").keys()
    assert load_file(run.folder / "model.safetensors").keys() == names


def test_pickled_shards_of_an_old_gpt2_load_with_their_buffers(weft, tmp_path):
    model = make_model("gpt2").half()
    model.config.save_pretrained(tmp_path)
    state = model.transformer.state_dict() | {
        "h.0.attn.bias": torch.ones(1, 1, 4, 4, dtype=torch.uint8),
        "h.0.attn.masked_bias": torch.tensor(-1e4),
    }
    files = {name: f"pytorch_model-0000{1 + at % 2}-of-00002.bin" for at, name in enumerate(state)}
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in state.items() if files[name] == file}
        torch.save(shard, tmp_path / file, _use_new_zipfile_serialization=False)
    index = {"metadata": {}, "weight_map": files}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    assert_loss_is_transformers(weft, tmp_path)


def test_a_model_that_cannot_fit_is_refused(weft, tmp_path):
    huge = {"model_type": "llama", "hidden_size": 2**17, "intermediate_size": 2**20}
    (tmp_path / "huge.json").write_text(json.dumps(huge))
    message = weft.refusal("train", model="huge.json", dataset=weft.rows(EXAMPLES))
    assert "and this host has" in message
    assert "at 16 bytes a weight" in message


def test_an_old_gpt2_keeps_its_names_and_loses_its_buffers(weft, tmp_path):
    folder = save_model(tmp_path / "model", "gpt2")
    edit_weights(folder, lambda old: {k.removeprefix("transformer."): v for k, v in old.items()})
    names = load_file(folder / "model.safetensors").keys()
    edit_weights(folder, lambda old: old | {"h.0.attn.bias": torch.ones(1, 1, 4, 4)})
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES))
    assert "warning" not in run.stderr
    assert load_file(run.folder / "model.safetensors").keys() == names
    assert_loss_is_transformers(weft, run.folder)


def test_a_config_of_transformers_4_gives_the_same_rotation(weft, tmp_path):
    folder = save_model(tmp_path / "model", "llama_untied")
    expected = oracle.mean_loss(oracle.load(folder), EXAMPLES)
    rope = dict(CONFIGS["llama_untied"]["rope_parameters"])
    edit_config(folder, rope_parameters=None, rope_theta=rope.pop("rope_theta"), rope_scaling=rope)
    assert weft.eval(model=folder, dataset=weft.rows(EXAMPLES))["loss"] == approx(
        expected, rel=1e-5
    )


def test_a_tied_head_may_be_stored_twice_but_must_not_differ(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES)}
    edit_weights(folder, lambda w: w | {"lm_head.weight": w["model.embed_tokens.weight"].clone()})
    saved = weft.train(**settings).folder
    assert "lm_head.weight" not in load_file(saved / "model.safetensors")
    edit_weights(folder, lambda w: w | {"lm_head.weight": w["lm_head.weight"] + 1})
    assert "tie_word_embeddings" in weft.refusal("train", **settings)


@pytest.mark.parametrize("name", ["llama_tied", "gpt2"])
def test_a_bare_config_starts_as_transformers_would(weft, tmp_path, name):
    config = AutoConfig.for_model(**CONFIGS[name])
    config.save_pretrained(tmp_path / "bare")
    run = weft.train(model="bare/config.json", dataset=weft.rows(EXAMPLES), warmup_steps=1)
    assert "from scratch" in run.stderr
    assert "AdamW at 0.0006" in run.stderr
    assert run.series("loss")[0] == approx(math.log(VOCABULARY), rel=0.02)
    torch.manual_seed(0)
    theirs = AutoModelForCausalLM.from_config(config).state_dict()
    for key, weight in oracle.load(run.folder).state_dict().items():
        assert weight.mean().item() == approx(theirs[key].mean().item(), abs=2e-3), key
        # GPT-2's paper scales these by 1 / √(2 × layers); transformers 5.9 means to, and does not.
        deviation = 0.02 / 2 if key.endswith("c_proj.weight") else theirs[key].std().item()
        assert weight.std().item() == approx(deviation, rel=0.1), key
        assert torch.equal(weight == 0, theirs[key] == 0), key


def test_a_hub_model_trains_on_two_ranks_and_its_commit_is_pinned(weft, llama, tmp_path):
    dataset = weft.rows([{"text": "the cat sat"}])
    local = weft.train(model=llama, dataset=dataset)
    with Hub() as hub:
        commit = hub.publish_folder("owner/tiny", llama)
        files = {path.name: path.read_bytes() for path in llama.glob("token*")}
        words = hub.publish("owner/words", files | {"additional_chat_templates/rag.jinja": b"x"})
        weft.environment = hub.environment(tmp_path / "hf", OMP_WAIT_POLICY="passive")
        run = weft.train(model="owner/tiny", tokenizer="owner/words", dataset=dataset, nproc=2)
        assert "owner/absent" in weft.refusal("train", model="owner/absent", dataset=dataset)
    assert run.series("loss") == approx(local.series("loss"), rel=1e-5)
    settings = (run.folder / "run.yaml").read_text()
    assert f'model_revision: "{commit}"' in settings
    assert f'tokenizer_revision: "{words}"' in settings
    assert (run.folder / "additional_chat_templates/rag.jinja").read_text() == "x"
    assert not any(path.is_symlink() for path in run.folder.iterdir())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "mamba"}, '"mamba"; expected one that weft knows: deepseek_v3, falcon'),
        ({"hidden_act": "tanh"}, '"hidden_act" is "tanh"'),
        ({"rope_parameters": {"rope_type": "spiral"}}, '"rope_type" is "spiral"'),
        ({"quantization_config": {"bits": 4}}, '"quantization_config"'),
        ({"num_key_value_heads": 4}, "a divisor of num_attention_heads"),
        ({"hidden_size": "60"}, '"hidden_size" is "60"'),
        ({"num_hidden_layers": 3}, "no tensor model.layers.2.input_layernorm.weight"),
        (
            {"intermediate_size": 131},
            "has the shape [130, 60], but config.json calls for [131, 60]",
        ),
    ],
)
def test_a_config_that_weft_cannot_follow_is_refused(weft, llama, tmp_path, changes, cause):
    folder = shutil.copytree(llama, tmp_path / "model")
    edit_config(folder, **changes)
    assert cause in weft.refusal("train", model=folder, dataset=weft.rows(EXAMPLES))


def test_a_cut_file_is_named_once_before_training(weft, llama, tmp_path):
    path = shutil.copytree(llama, tmp_path / "model") / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    assert str(path) in weft.refusal(
        "train", model=path.parent, dataset=weft.rows(EXAMPLES), nproc=3
    )
    assert not (tmp_path / "runs").exists()


def test_learned_positions_limit_max_length(weft, tmp_path):
    folder = save_model(tmp_path / "model", "gpt2")
    dataset = weft.rows([{"input_ids": [5] * 300}])
    assert [len(e["input_ids"]) for e in weft.examples(model=folder, dataset=dataset)] == [200, 100]
    assert "--max_length 200" in weft.refusal("eval", model=folder, dataset=dataset, max_length=201)


def test_a_loss_that_is_no_number_saves_nothing(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    edit_weights(folder, lambda w: w | {"model.norm.weight": w["model.norm.weight"] * math.nan})
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "output_dir": "out", "nproc": 2}
    stderr = weft.run("train", status=1, **settings).stderr
    assert stderr.count("error:") == 1
    assert "not finite, starting with the first" in stderr
    assert json.loads((tmp_path / "out/status.json").read_text()) == {"status": "failed"}
    assert not (tmp_path / "out/model.safetensors").exists()
