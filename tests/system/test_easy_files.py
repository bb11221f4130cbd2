"""EasyDeL's files. transformers on the same weights is the oracle."""

import os
import shutil
import struct
from pathlib import Path

import msgpack
import numpy as np
import oracle
import pytest
import torch
from easy_files import easy_bytes, flax_parameters, save_easy, under
from hosts import Hosts
from hub_server import Hub
from pytest import approx
from safetensors.torch import load_file
from tiny_models import make_model, random_examples, save_model
from weight_files import Probe, assert_same, cost_of, noise

EXAMPLES = random_examples(4)


@pytest.fixture
def probe(build, tmp_path):
    return Probe(build, tmp_path)


def settings_for(weft, model, records, file="model.easy", **options):
    model.config.save_pretrained(weft.folder / "base")
    return {
        "model": save_easy(weft.folder / file, records, **options),
        "base_model": weft.folder / "base/config.json",
        "dataset": weft.rows(EXAMPLES),
    }


def assert_loss_and_weights_are_kept(weft, model, /, **settings):
    run = weft.train(learning_rate=0, **settings)
    expected = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    assert_same(load_file(run.folder / "model.safetensors"), expected)
    loss = oracle.mean_loss(oracle.load(run.folder), EXAMPLES)
    assert run.series("loss") == approx([loss], rel=1e-5)
    return run.stderr


@pytest.mark.parametrize(
    ("name", "dtype", "prefix"),
    [
        ("llama_untied", torch.bfloat16, "params/params"),
        ("mistral", torch.float16, "params"),
        ("gpt2", torch.float32, "params/params"),
        ("gpt2_untied", torch.float32, "params"),
    ],
)
def test_a_training_state_gives_transformers_weights(weft, name, dtype, prefix):
    model = make_model(name).to(dtype)
    parameters = flax_parameters(model)
    state = {"step": np.int32(7), "tx_init/str<*TYPE*>optimizer<*VALUE*>adamw": -1}
    state |= under(prefix, parameters) | under("opt_state/0/mu/params", parameters)
    state |= {"hyperparameters": None, "module_config_args/rms_norm_eps": 1e-6}
    settings = settings_for(weft, model, state, chunk_bytes=1000)
    stderr = assert_loss_and_weights_are_kept(weft, model, **settings)
    assert stderr.count("optimizer's state") == 1
    assert ("taken as not interleaved" in stderr) == ("gpt2" not in name)
    assert "warning" not in stderr


def test_a_file_of_2023_is_taken_as_interleaved_on_any_mesh(weft):
    model = make_model("llama_biased", num_key_value_heads=2)
    records = flax_parameters(model, old_names=True, interleaved=True) | {"opt_state": None}
    settings = settings_for(weft, model, records, file="llama-2.31-500")
    # Three ranks cut k in the middle of its heads, and the rule cuts the rows of q too.
    rules = '[["q_proj.weight", [null, "fsdp"]], [".*", ["fsdp"]]]'
    stderr = assert_loss_and_weights_are_kept(
        weft, model, nproc=3, partition_rules=rules, **settings
    )
    assert stderr.count("taken as interleaved") == 1
    assert "optimizer's state" not in stderr


@pytest.mark.parametrize("interleaved", [True, False])
def test_the_setting_overrides_what_the_names_suggest(weft, interleaved):
    model = make_model("llama_untied")
    records = flax_parameters(model, old_names=not interleaved, interleaved=interleaved)
    settings = settings_for(weft, model, records) | {"interleaved_rotary": interleaved}
    stderr = assert_loss_and_weights_are_kept(weft, model, nproc=2, mesh="1,1,2,1", **settings)
    assert "taken as" not in stderr


def test_a_file_is_exported_and_a_run_from_it_resumed(weft):
    model = make_model("llama_untied")
    settings = settings_for(weft, model, flax_parameters(model, interleaved=True))
    settings |= {"interleaved_rotary": True, "max_steps": 2}
    weft.run("export", settings["model"], "hf", "--interleaved_rotary", base_model="base")
    assert_same(oracle.load(weft.folder / "hf", strict=True).state_dict(), model.state_dict())

    weft.train(**settings, output_dir="out", training_time="1s")
    other = settings | {"interleaved_rotary": False, "output_dir": "out", "shuffle": False}
    assert "has other weights" in weft.refusal("train", **other)
    run = weft.train(**settings, output_dir="out")
    assert run.weights == weft.train(**settings).weights
    assert weft.run("eval", "out/run.yaml", model="out").stdout


def test_a_hub_model_gives_its_config_and_tokenizer_and_no_weights(weft, llama, tmp_path):
    model = oracle.load(llama)
    easy = {"model": save_easy(tmp_path / "a.easy", flax_parameters(model))}
    easy["base_model"] = "owner/tiny"
    dataset = weft.rows([{"text": "the cat sat on the mat"}])
    prompt = {"prompt": "the cat", "max_new_tokens": 8, "dtype": "float32"}
    with Hub() as hub:
        commit = hub.publish_folder("owner/tiny", llama)
        weft.environment = hub.environment(tmp_path / "hf", OMP_WAIT_POLICY="passive")
        examples = weft.examples(**easy, dataset=dataset)
        loss = weft.eval(**easy, dataset=dataset)["loss"]
        text = weft.run("generate", **easy, **prompt).stdout
        run = weft.train(**easy, dataset=dataset)
        assert not any("safetensors" in request.path for request in hub.requests)
    assert loss == approx(oracle.mean_loss(model, examples), rel=1e-5)
    assert text == weft.run("generate", model=llama, **prompt).stdout
    assert f'model_revision: "{commit}"' in (run.folder / "run.yaml").read_text()
    assert (run.folder / "tokenizer.json").read_bytes() == (llama / "tokenizer.json").read_bytes()


def test_hosts_compare_their_files_though_the_base_model_is_one_commit(weft, llama, tmp_path):
    records = flax_parameters(oracle.load(llama))
    settings = {"model": "a.easy", "base_model": "owner/tiny", "dataset": weft.rows(EXAMPLES)}
    with Hub() as hub, Hosts(weft, 2, **settings) as hosts:
        hub.publish_folder("owner/tiny", llama)
        weft.environment = hub.environment(tmp_path / "hf", OMP_WAIT_POLICY="passive")
        for folder in hosts.folders:
            records["model/layers/1/mlp/up_proj/kernel"][3, 5] += 1
            save_easy(folder / "a.easy", records)
        hosts.start_all()
        assert "model.layers.1.mlp.up_proj.weight in the model's weights" in hosts.error(2)


def test_what_easydel_did_not_use_is_left_out(weft, llama, tmp_path):
    model = oracle.load(llama)
    records = flax_parameters(model) | {"lm_head/kernel": noise(60, 331)}
    records["score/kernel"] = noise(60, 1)
    base = shutil.copytree(llama, tmp_path / "base")
    (base / "model.safetensors").rename(base / "weights.gguf")
    easy = save_easy(base / "a.easy", records)
    stderr = assert_loss_and_weights_are_kept(
        weft, model, model=easy, base_model=base, dataset=weft.rows(EXAMPLES)
    )
    assert "the stored head, which differs, is left out" in stderr
    assert "such as score/kernel" in stderr


@pytest.mark.parametrize(
    ("recorded", "field"),
    [
        ({"float<*TYPE*>rope_theta<*VALUE*>500000.0": -1}, "rope_theta=500000"),
        ({"rms_norm_eps": 0.5}, "rms_norm_eps=0.5"),
    ],
)
def test_a_file_that_contradicts_the_base_model_is_refused(weft, llama, tmp_path, recorded, field):
    records = flax_parameters(oracle.load(llama)) | under("module_config_args", recorded)
    easy = save_easy(tmp_path / "a.easy", records)
    settings = {"model": easy, "base_model": llama, "dataset": weft.rows(EXAMPLES)}
    assert f"--model_config {field}." in weft.refusal("eval", **settings)
    weft.run("eval", model_config=field, **settings)


def test_wrong_settings_name_their_remedy(weft, llama):
    model = make_model("gpt2")
    records = flax_parameters(model)
    del records["lm_head/kernel"]
    settings = settings_for(weft, model, records)
    untied = save_model(weft.folder / "untied", "gpt2", tie_word_embeddings=False)
    wider = save_easy(weft.folder / "wider.easy", flax_parameters(make_model("gpt2_untied")))
    cases = {
        "Pass --base_model": {"base_model": ""},
        "Leave out --base_model": {"model": llama},
        "the nearest is model.easy": {"model": "modle.easy"},
        "lm_head.weight, which the config of base_model calls for": {"base_model": untied},
        "[45, 77], but the config of base_model calls for [45, 180]": {"model": wider},
        "model.easy is not one.": {"interleaved_rotary": True},
        "Leave out --interleaved": {"model": llama, "base_model": "", "interleaved_rotary": False},
    }
    for said, changes in cases.items():
        assert said in weft.refusal("eval", **settings | changes)


def test_the_optimizer_is_never_read_and_a_kernel_only_once(weft):
    model = make_model("llama_tied", vocab_size=30_000)
    settings = settings_for(weft, model, under("params", flax_parameters(model)))
    weights = settings["model"].stat().st_size
    with settings["model"].open("ab") as file:  # A hole, which takes no room on disk.
        file.write(b"\x92" + msgpack.packb(["opt_state", "0"]) + b"\xc6" + struct.pack(">I", 2**31))
        file.flush()
        os.truncate(file.fileno(), file.tell() + 2**31)
    cost = cost_of(weft.command("eval", **settings))
    before_weights = cost_of(weft.command("data", **settings))
    assert cost.peak_memory < 2**30
    # The head and the embedding are compared in 30 blocks, and then the embedding is loaded.
    assert weights < cost.bytes_read - before_weights.bytes_read < 2 * weights


def test_a_file_that_flax_wrote_loads_and_is_what_these_tests_write(probe):
    """It is flax.serialization.to_bytes of each of these values, with MAX_CHUNK_SIZE at 40."""
    path = Path(__file__).with_name("written_by_flax.easy")
    arrays = {"a/kernel": torch.arange(6.0).view(2, 3)}
    arrays["chunked"] = torch.arange(45).view(5, 9).bfloat16()
    assert_same(probe.tensors(path), arrays | {"scalar": torch.tensor(2.5)})
    state = {"step": 7} | under("params/params", arrays | {"scalar": np.float32(2.5)})
    state |= {"opt_state": None, "module_config_args/rope_theta": 1e4}
    assert easy_bytes(state, chunk_bytes=40) == path.read_bytes()


def test_arrays_of_any_shape_and_their_rows_are_read_across_chunks(probe, tmp_path):
    tensors = {str(dtype): noise(9, 7, 5).to(dtype) for dtype in (torch.float64, torch.bfloat16)}
    tensors |= {"long" * 70: noise(300), "empty": noise(0, 3), "no dimensions": noise()}
    tensors |= {f"size {size}": noise(size).half() for size in range(1, 4)}
    path = save_easy(tmp_path / "a.easy", tensors | {"scalar": np.float32(2.5)}, chunk_bytes=100)
    assert_same(probe.tensors(path), tensors | {"scalar": torch.tensor(2.5)})
    probe.assert_rows(path, "torch.bfloat16", slice(2, 8), tensors["torch.bfloat16"])


def place(path, data):
    path.with_suffix(".easy").write_bytes(data)
    return path.with_suffix(".easy")


def test_a_wrong_file_is_named_with_its_fault(probe, tmp_path):
    def record(*array):
        return msgpack.packb((["w"], msgpack.packb(msgpack.ExtType(1, msgpack.packb(array)))))

    whole = easy_bytes({"w": noise(50)}, chunk_bytes=100)
    faults = {
        "not a file that EasyDeL wrote": b"",
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
        "cut short": whole[:-1],
        "does not belong there": whole + b"\0",
        '"w" is there twice': whole + whole,
        "holds no parameters": easy_bytes({"step": 3}),
        'type "complex64"': easy_bytes({"w": noise(2).cfloat()}),
        "is Float [3], but has 8 bytes": record([3], "float32", bytes(8)),
        "but has 0 bytes": record([2**62, 4], "float32", b""),
        "lacks a valid shape": record([-2], "float32", bytes(8)),
        "is Float [51], but has 200 bytes": whole.replace(b"\xa10\x32", b"\xa10\x33"),
    }
    paths = [place(tmp_path / str(index), data) for index, data in enumerate(faults.values())]
    for said, path, message in zip(faults, paths, probe.refusals(paths), strict=True):
        assert message.startswith(str(path))
        assert said in message


def test_random_damage_is_an_error_or_a_load_and_never_a_crash(probe):
    records = {"step": 1, "module_config_args/rope_theta": 1e4, "opt_state/0": np.float32(1)}
    records |= under("params", {"a/b": noise(2, 3), "c": noise(2).bfloat16()})
    probe.assert_survives_damage(easy_bytes(records, chunk_bytes=16), place)
