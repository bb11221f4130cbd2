"""ep: the experts stay on their ranks, and the results are those of one process."""

import json

import pytest
from measures import assert_gradients_agree, assert_same_run, first_gradients, their_gradients
from program import on_mesh
from pytest import approx
from tiny_models import random_examples, save_model, save_tokenizer

EXAMPLES = random_examples(5)
RECIPE = {"total_batch_size": 3, "max_steps": 3, "learning_rate": 3e-3, "adam_epsilon": 1e-4}


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        ("gpt_oss", "ep=2"),
        ("qwen3_moe", "ep=7"),  # more ranks than experts or rows
        ("deepseek_v3", "fsdp=2,ep=2"),
        ("nemotron_h", "ep=2,sp=2"),
        ("gemma4_moe", "ep=2,tp=2"),
        ("granite4", "dp=2,ep=3"),
    ],
)
@pytest.mark.slow_after(1)
def test_the_gradients_are_transformers(weft, tmp_path, name, mesh):
    model = save_model(tmp_path / name, name)
    found = first_gradients(weft, model, EXAMPLES, **on_mesh(mesh))
    assert_gradients_agree(found, their_gradients(model, EXAMPLES))


@pytest.mark.parametrize(
    "settings",
    [
        {"lora_rank": 2, "lora_target_modules": "w1,w2,w3", "lora_dropout": 0.3},
        {"lora_rank": 2, "load_in_4bit": True, "gradient_checkpointing": True},
        {"frozen_weights": r"experts\.[012]\.", "output_router_logits": True},
        {"optimizer": "adafactor", "adam_epsilon": 1e-8},
    ],
    ids=["lora", "qlora", "frozen", "adafactor"],
)
@pytest.mark.slow
def test_a_run_is_one_processs_and_resumes_on_another_mesh(weft, tmp_path, settings):
    dataset = weft.rows(EXAMPLES)
    settings = RECIPE | settings | {"dataset": dataset, "eval_dataset": dataset}
    settings["model"] = save_model(tmp_path / "model", "mixtral")
    single = weft.train(**settings)
    run = weft.train(**settings, **on_mesh("ep=3"), save_steps=2)
    assert_same_run(run, single)
    resumed = weft.train(**settings, **on_mesh("ep=2,tp=2"), resume=run.folder / "checkpoint-2")
    assert_same_run(resumed, single)


@pytest.mark.parametrize(("name", "mesh"), [("mixtral", "ep=3"), ("qwen3_5_moe_text", "ep=2,tp=2")])
@pytest.mark.slow_after(1)
def test_ranks_generate_at_their_own_pace(weft, tmp_path, name, mesh):
    model = save_model(tmp_path / name, name)
    prompts = [{"input_ids": row["input_ids"]} for row in random_examples(7, longest=30)]
    settings = {"model": model, "max_new_tokens": 11, "max_num_seqs": 2, "temperature": 1}
    found = weft.samples(prompts, **settings, **on_mesh(mesh))
    for ours, single in zip(found, weft.samples(prompts, **settings), strict=True):
        assert ours["completion_ids"] == single["completion_ids"]
        assert ours["logprobs"] == approx(single["logprobs"], abs=1e-4)


@pytest.mark.slow
def test_grpo_samples_and_trains_along_ep(weft, tmp_path):
    model = save_tokenizer(save_model(tmp_path / "model", "mixtral"))
    (tmp_path / "reward.py").write_text(
        "def f(completion_ids, **_):\n    return [sum(ids) % 5 for ids in completion_ids]\n"
    )
    settings = RECIPE | {"model": model, "reward_funcs": "reward.py:f", "total_batch_size": 4}
    settings |= {"dataset": weft.rows([{"prompt": "the cat"}, {"prompt": "a mat"}])}
    settings |= {"num_generations": 4, "max_new_tokens": 5}
    run, single = weft.train(**settings, **on_mesh("ep=2")), weft.train(**settings)
    assert run.series("reward") == single.series("reward")
    assert run.series("grad_norm") == approx(single.series("grad_norm"), rel=1e-4)


@pytest.mark.slow
def test_a_dense_student_learns_from_a_teacher_along_ep(weft, tmp_path, llama):
    teacher = save_tokenizer(save_model(tmp_path / "teacher", "mixtral"))
    rows = [{"prompt": "the cat", "completion": " sat" * count} for count in (1, 2, 3)]
    settings = RECIPE | {"model": llama, "teacher_model": teacher, "dataset": weft.rows(rows)}
    settings |= {"max_new_tokens": 4}
    assert_same_run(weft.train(**settings, **on_mesh("ep=2")), weft.train(**settings))


@pytest.mark.slow
def test_simulated_gpus_give_the_cpus_run(weft, gpus, tmp_path):
    settings = RECIPE | {"dataset": weft.rows(EXAMPLES)}
    settings["model"] = save_model(tmp_path / "model", "qwen3_moe")
    assert_same_run(gpus.install(4).train(**settings, mesh="fsdp=2,ep=2"), weft.train(**settings))


def test_a_rank_holds_only_its_experts_and_the_plan_ranks_such_meshes(weft, tmp_path):
    config = {"model_type": "mixtral", "hidden_size": 4096, "intermediate_size": 14336}
    config |= {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
    config |= {"vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    settings = {"model": tmp_path, "gpu": "h100", "devices": 16, "max_length": 2048}
    settings |= {"total_batch_size": 16, "gradient_checkpointing": True}
    best = json.loads(weft.run("plan", "--json", **settings).stdout)
    assert "ep=8" in best["mesh"]
    plan = json.loads(weft.run("plan", "--json", **settings, mesh="fsdp=2,ep=8").stdout)
    assert plan["memory_bytes"]["weights"] == approx(4 * 46.7e9 / 16, rel=1e-3)
    # Each of a token's two rows goes and returns in three passes. Dense weights are gathered twice
    # in bfloat16, and their gradients go in float32.
    tokens = 7 / 8 * 2048 * 2 * 4096 * 2 * 2 * 3 * 32
    assert plan["traffic_bytes"]["ep"] == approx(tokens + 7 / 16 * 1.6e9 * 8, rel=0.03)
    # Only fsdp crosses hosts, and it has one GPU of each.
    faster = weft.run("plan", "--json", **settings, mesh="fsdp=2,ep=8", network_gbps=400).stdout
    assert json.loads(faster)["seconds"]["fsdp"] == approx(plan["traffic_bytes"]["fsdp"] / 50e9)


def test_ep_needs_experts_and_a_name(weft, llama):
    settings = {"model": llama, "dataset": weft.rows(EXAMPLES), "nproc": 2}
    assert "has no experts" in weft.refusal("train", **settings, mesh="ep=2")
    assert "fsdp=-1,ep=4" in weft.refusal("train", **settings, mesh="1,1,1,1,2")
    assert "Try --mesh fsdp=-1,ep=2" in weft.refusal("train", **settings, mesh="ep=4")
