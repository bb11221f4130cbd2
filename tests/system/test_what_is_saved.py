"""The result of a run is the model that was trained, in weft, in transformers and in PEFT."""

import json
import math
import re
import shutil
import struct

import oracle
import pytest
import torch
from adapters import edit_adapter, load_adapter, save_adapter, tensors_of
from measures import assert_identical_runs, assert_same_run
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import (
    TEMPLATE,
    chat,
    edit_config,
    make_model,
    random_examples,
    save_model,
    save_tokenizer,
)
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

EXAMPLES = random_examples(4, longest=30)
CHATS = [{"messages": chat("the sky", "it is blue")}]
END, USER, ASSISTANT = 3, 5, 6
ROWS = "base_model.model.model.embed_tokens.token_adapter.trainable_tokens_delta"


def trainable_tokens(folder):
    return json.loads((folder / "adapter_config.json").read_text()).get("trainable_token_indices")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """It has the tokens of a template, and has never seen them: their rows are zero."""
    folder = save_tokenizer(tmp_path_factory.mktemp("base"), template=None)
    model = make_model("llama_tied").bfloat16()
    model.model.embed_tokens.weight.data[END : ASSISTANT + 1] = 0
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def chat_job(weft, base):
    return {"model": base, "dataset": weft.rows(CHATS), "chat_template": TEMPLATE, "lora_rank": 4}


def test_lora_teaches_a_base_model_to_stop_and_the_cards_snippet_stops(weft, chat_job, monkeypatch):
    run = weft.train(**chat_job, max_steps=60, learning_rate=2e-2)
    assert trainable_tokens(run.folder) == {"embed_tokens": [END, USER, ASSISTANT]}
    assert weft.run("generate", model=run.folder, prompt="the sky").stdout == "it is blue\n"

    weft.run("export", run.folder, "adapter")
    card = (weft.folder / "adapter/README.md").read_text()
    assert "PEFT 0.22 or later" in card
    monkeypatch.chdir(weft.folder)
    snippet = {}
    exec(re.search(r"```python\n(.*)```", card, re.DOTALL)[1], snippet)
    tokenizer = AutoTokenizer.from_pretrained("adapter")
    prompt = tokenizer.apply_chat_template(
        CHATS[0]["messages"][:1], add_generation_prompt=True, return_tensors="pt"
    )
    answer = snippet["model"].generate(**prompt, max_new_tokens=20)[0]
    assert tokenizer.decode(answer[prompt["input_ids"].shape[1] :]) == "it is blue<|end|>"


@pytest.mark.parametrize(
    ("name", "tokens", "layout"),
    [
        ("gemma2", [300, 2, 7], {"nproc": 4, "mesh": "1,1,2,2"}),
        ("gpt_neox", {"embed_in": [7], "embed_out": [300, 7]}, {"nproc": 2}),
        ("llama_tied", {"lm_head": [7, 9]}, {}),
    ],
)
@pytest.mark.slow_after(1)
def test_trainable_tokens_train_and_merge_as_in_peft(weft, tmp_path, name, tokens, layout):
    folder = tmp_path / name
    make_model(name).bfloat16().save_pretrained(folder)
    adapter = save_adapter(tmp_path / "adapter", folder, trainable_token_indices=tokens)
    ids = [1, 7, 300, 2, 9, 7, 7, 300, 12]
    rows = [*EXAMPLES, {"input_ids": ids, "labels": ids}]
    model = load_adapter(adapter, folder)
    expected = oracle.train(model, rows, 5, 3, 1e-2)
    run = weft.train(
        model=adapter, dataset=weft.rows(rows), max_steps=3, learning_rate=1e-2, **layout
    )
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    loss = oracle.mean_loss(load_adapter(run.folder, folder), rows)
    assert loss == approx(oracle.mean_loss(model, rows), rel=1e-4)
    weft.run("export", run.folder, "merged", "--merge", save_dtype="float32")
    assert oracle.mean_loss(oracle.load(tmp_path / "merged"), rows) == approx(loss, rel=1e-5)


def test_turn_tokens_start_as_the_bases_and_get_the_gradient_of_a_whole_table(weft, llama):
    job = {"model": llama, "dataset": weft.rows(CHATS), "max_steps": 1, "max_grad_norm": 0}
    job |= {"label_smoothing_factor": 0.2, "z_loss": 0.05, "learning_rate": 0}
    whole, run = weft.train(**job), weft.train(**job, lora_rank=1)
    name, ids = "model.embed_tokens.weight", [END, USER, ASSISTANT]
    assert tensors_of(run.folder)[ROWS].equal(load_file(llama / "model.safetensors")[name][ids])
    means = "checkpoint-1/optimizer/exp_avg/model.safetensors"
    torch.testing.assert_close(
        load_file(run.folder / means)[ROWS], load_file(whole.folder / means)[name][ids]
    )


def test_new_turn_tokens_have_a_rate_of_their_own(weft, chat_job):
    """Adam's first step has the size of its rate, and the rows start at zero."""
    run = weft.train(**chat_job, max_steps=1)
    assert tensors_of(run.folder)[ROWS].abs().max().item() == approx(20 * 2e-4, rel=1e-3)


def test_turn_tokens_train_alike_on_gpus_and_resume(weft, gpus, chat_job):
    job = chat_job | {"max_steps": 2, "save_steps": 1, "learning_rate": 1e-2}
    unbroken = weft.train(**job)
    assert ROWS in tensors_of(unbroken.folder)
    assert_identical_runs(weft.train(**job, resume=unbroken.folder / "checkpoint-1"), unbroken)
    assert_same_run(gpus.install(2).train(**job, mesh="1,1,2,1"), unbroken)


def test_dpo_trains_turn_tokens_and_starts_at_its_reference(weft, chat_job):
    question, good = CHATS[0]["messages"]
    pair = {"prompt": [question], "chosen": [good], "rejected": [good | {"content": "red"}]}
    job = chat_job | {"dataset": weft.rows([pair]), "dtype": "bfloat16", "learning_rate": 1e-2}
    run = weft.train(**job, max_steps=2)
    assert run.series("loss")[0] == approx(math.log(2), rel=1e-12)
    assert tensors_of(run.folder)[ROWS].ne(0).any(1).all()


def test_an_instruct_model_keeps_a_plain_adapter_and_a_plain_run_resumes_plain(weft, llama):
    model = shutil.copytree(llama, weft.folder / "model")
    stops = model / "generation_config.json"
    stops.write_text(json.dumps({"eos_token_id": [2, END]}))
    job = {"model": model, "dataset": weft.rows(CHATS), "lora_rank": 2, "output_dir": "out"}
    assert trainable_tokens(weft.train(**job, max_steps=1).folder) is None

    # Now it is a base with a template that it never learnt, as Qwen's are.
    stops.write_text(json.dumps({"eos_token_id": 2}))
    resumed = weft.train(**job, max_steps=2)
    assert "after step 1" in resumed.stderr
    assert trainable_tokens(resumed.folder) is None
    afresh = weft.train(**job, max_steps=2, overwrite_output_dir=True)
    assert trainable_tokens(afresh.folder) == {"embed_tokens": [END, USER, ASSISTANT]}


def test_trainable_tokens_outside_the_vocabulary_are_refused(weft, llama, tmp_path):
    adapter = save_adapter(tmp_path / "adapter", llama, trainable_token_indices=[3, 4])
    edit_adapter(adapter, trainable_token_indices=[3, 9999])
    assert "ids below" in weft.refusal("eval", model=adapter, dataset=weft.rows(EXAMPLES))


def test_a_float32_result_keeps_its_gain_in_bfloat16(weft, narrow_llama):
    rows = weft.rows(EXAMPLES)
    job = {"dataset": rows, "max_steps": 4, "learning_rate": 5e-5, "save_dtype": "float32"}
    run = weft.train(model=narrow_llama, **job)
    before = oracle.mean_loss(oracle.load(narrow_llama), EXAMPLES)
    trained = oracle.mean_loss(oracle.load(run.folder), EXAMPLES)
    as_trained = approx(trained, abs=0.2 * (before - trained))
    weft.run("export", run.folder, "rounded", save_dtype="bfloat16")
    assert oracle.mean_loss(oracle.load(weft.folder / "rounded"), EXAMPLES) == as_trained
    assert weft.eval(model=run.folder, dataset=rows, dtype="bfloat16")["loss"] == as_trained

    # As it comes from the Hub, with no record of its run.
    (run.folder / "training_state.json").unlink()
    shutil.rmtree(run.folder / "checkpoint-4")
    weft.run("export", run.folder, "again", save_dtype="bfloat16")
    assert oracle.mean_loss(oracle.load(weft.folder / "again"), EXAMPLES) == as_trained


def test_an_adapter_gets_the_base_that_it_was_trained_on_or_is_refused(weft, llama, tmp_path):
    folder, rows = shutil.copytree(llama, tmp_path / "base"), weft.rows(EXAMPLES)
    job = {"lora_rank": 2, "load_in_4bit": True, "eval_dataset": rows, "learning_rate": 1e-2}
    run = weft.train(model=folder, dataset=rows, **job)
    trained = approx(run.series("eval_loss")[-1], rel=1e-5)
    weft.run("export", run.folder, "alone")
    assert weft.eval(model="alone", dataset=rows)["loss"] == trained
    weft.run("export", run.folder, "merged", "--merge")
    assert oracle.mean_loss(oracle.load(tmp_path / "merged"), EXAMPLES) == trained
    exact = oracle.mean_loss(load_adapter(run.folder, folder), EXAMPLES)
    loss = weft.eval(model="alone", dataset=rows, load_in_4bit=False)["loss"]
    assert loss == approx(exact, rel=1e-5)
    assert loss != trained

    tensors = load_file(llama / "model.safetensors")
    tensors["model.norm.weight"] += 1
    save_file(tensors, folder / "model.safetensors")
    for adapter in (run.folder, "alone"):
        assert "has other weights" in weft.refusal("export", adapter, "wrong", "--merge")
    assert weft.eval(model="alone", dataset=rows, base_model=llama)["loss"] == trained
    (folder / "model.safetensors").unlink()
    assert "has no weights" in weft.refusal("eval", model="alone", dataset=rows)


def test_an_output_names_no_missing_code_and_no_local_path(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    code = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(folder, auto_map=code, _name_or_path="/home/someone/model")
    path = folder / "tokenizer_config.json"
    fields = {"tokenizer_file": "/home/someone/t.json", "auto_map": {"AutoTokenizer": ["a.B"] * 2}}
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    rows = weft.rows(EXAMPLES).rename(tmp_path / "<img src=x onerror=a>[b](c).jsonl")
    weft.run("export", weft.train(model=folder, dataset=rows).folder, "out")
    for trust in (False, True):
        assert AutoConfig.from_pretrained(tmp_path / "out", trust_remote_code=trust).hidden_size
        tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out", trust_remote_code=trust)
        assert tokenizer("the sky") == AutoTokenizer.from_pretrained(llama)("the sky")
    for file in (tmp_path / "out").iterdir():
        assert b"/home/someone" not in file.read_bytes(), file.name
    card = (tmp_path / "out/README.md").read_text()
    assert "&#60;img src=x onerror=a&#62;&#91;b&#93;(c).jsonl" in card


def test_a_linear_scaling_is_not_applied_to_the_positions_twice(weft, tmp_path):
    folder = save_model(tmp_path / "model", "llama", max_position_embeddings=128)
    job = {"dataset": weft.rows(EXAMPLES), "max_length": 320}
    scaling = "rope_scaling.rope_type=linear,rope_scaling.factor=2.5"
    run = weft.train(model=folder, model_config=scaling, **job)
    config = AutoConfig.from_pretrained(run.folder)
    assert config.max_position_embeddings * config.rope_parameters["factor"] == 320
    longer = weft.run("eval", model=run.folder, **job | {"max_length": 321})
    assert "made for 320 positions" in longer.stderr


def test_a_folder_that_lost_its_weights_is_refused(weft, llama, tmp_path):
    folder, rows = shutil.copytree(llama, tmp_path / "model"), weft.rows(EXAMPLES)
    (folder / "model.safetensors").unlink()
    for command in ("train", "eval"):
        assert "--model model/config.json" in weft.refusal(command, model="model", dataset=rows)
    assert "from scratch" in weft.train(model="model/config.json", dataset=rows).stderr


def test_a_model_with_another_tasks_head_is_refused(weft, llama, tmp_path):
    folder, rows = tmp_path / "classifier", weft.rows(EXAMPLES)
    AutoModelForSequenceClassification.from_pretrained(llama).save_pretrained(folder)
    message = weft.refusal("train", model=folder, dataset=rows, objective="sft")
    assert "LlamaForSequenceClassification" in message
    edit_config(folder, architectures=None)
    assert "score.weight" in weft.refusal("export", folder, "out")


@pytest.mark.parametrize(
    "name", ["model.layers.0.mlp.up_proj.bias", "model.layers.9.mlp.up_proj.weight", "lm_head.bias"]
)
def test_a_config_that_would_drop_trained_tensors_is_refused(weft, llama, tmp_path, name):
    folder = shutil.copytree(llama, tmp_path / "model")
    file = folder / "model.safetensors"
    save_file(load_file(file) | {name: torch.ones(3)}, file)
    assert name in weft.refusal("eval", model=folder, dataset=weft.rows(EXAMPLES))


def test_layers_can_be_dropped_on_purpose(weft, llama):
    run = weft.run(
        "eval", model=llama, dataset=weft.rows(EXAMPLES), model_config="num_hidden_layers=1"
    )
    assert "such as model.layers.1." in run.stderr


def test_an_adapter_beside_whole_weights_is_refused(weft, llama, tmp_path):
    folder = save_adapter(shutil.copytree(llama, tmp_path / "both"), llama)
    assert "folder of their own" in weft.refusal("eval", model=folder, dataset=weft.rows(EXAMPLES))


def test_an_export_to_an_onnx_file_is_refused(weft, llama):
    assert "FILE.gguf" in weft.refusal("export", llama, "m.onnx")
    assert not (weft.folder / "m.onnx").exists()


def test_an_oversized_config_or_header_is_refused(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    header = b"[" * 5_000_000
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "more than 4,000,000 values" in weft.refusal("export", folder, "out")
    edit_config(folder, **{f"key{number}": 0 for number in range(20_000)})
    assert "20,000 fields" in weft.refusal("export", folder, "out")


def test_the_flags_of_a_plan_do_not_cut_chats_unasked(weft, llama):
    flags = json.loads(weft.run("plan", "--json", model=llama).stdout)["flags"]
    assert "--max_length 256 --truncation false" in flags


def test_an_adapter_whose_bases_config_has_changed_is_refused(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "base")
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), lora_rank=2, max_steps=1)
    edit_config(folder, rms_norm_eps=0.5)
    assert "norm epsilon 0.5" in weft.refusal("export", run.folder, "merged", "--merge")


def test_new_tokens_are_refused_under_a_frozen_embedding(weft, llama):
    job = {"model": llama, "dataset": weft.rows(EXAMPLES), "frozen_weights": "embed_tokens"}
    assert "could not be learned" in weft.refusal("train", **job, add_tokens="<new>")


def test_a_finished_run_refuses_settings_that_ask_for_another_model(weft, llama):
    rows = weft.rows(EXAMPLES)
    job = {"model": llama, "dataset": rows, "eval_dataset": rows, "eval_steps": 1, "max_steps": 1}
    weft.run("train", **job)
    for other in ({"load_best_model_at_end": True}, {"save_dtype": "bfloat16"}):
        assert "weft export" in weft.refusal("train", **job, **other)
