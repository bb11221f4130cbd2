"""GRPO against TRL's GRPOTrainer, which is given the samples that weft drew."""

import json
import math
import runpy
import shutil
import statistics

import oracle
import pytest
import trl
import trl_oracle
from adapters import load_adapter, save_adapter
from measures import assert_identical_runs
from pytest import approx
from tiny_models import chat, save_model, save_tokenizer
from trl_oracle import OPTIMIZER, assert_steps_agree, completions

REWARDS = """
def spread(completion_ids, **columns):
    return [sum(ids) % 7 / 3 for ids in completion_ids]

def patchy(completion_ids, level, **columns):
    return [None if own % 2 else float(len(ids)) for ids, own in zip(completion_ids, level)]

def gaps(completion_ids, **columns):
    return [None if ids[0] % 3 == 0 else ids[0] % 5 for ids in completion_ids]

def equal(prompts):
    return [0.1] * len(prompts)

def equal_at_odd_levels(completion_ids, level, **columns):
    return [1.0 if own % 2 else float(sum(ids) % 7) for ids, own in zip(completion_ids, level)]

def low_ids(completion_ids):
    return [sum(token < 150 for token in ids) / len(ids) for ids in completion_ids]

def fails_once(completion_ids, level):
    import pathlib
    if 4 in level and not pathlib.Path("mended").exists():
        raise KeyError("a mistake of mine")
    return spread(completion_ids)
"""
ROWS = [{"prompt": "the cat" + " sat" * level, "level": level} for level in range(8)]
STOPS = list(range(2, 331, 12))
SIZES = {"num_generations": 4, "max_completion_length": 9}
STEPS = 4


@pytest.fixture(scope="module")
def policy(llama, tmp_path_factory):
    """With many stop tokens, so that its samples differ in length."""
    folder = shutil.copytree(llama, tmp_path_factory.mktemp("policy") / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": STOPS}))
    return folder


@pytest.fixture
def job(weft, policy):
    (weft.folder / "rewards.py").write_text(REWARDS)
    settings = {"model": policy, "dataset": weft.rows(ROWS), "reward_funcs": "rewards.py:spread"}
    settings |= {"total_batch_size": 8, "max_steps": STEPS, "log_completions": True}
    return settings | SIZES | OPTIMIZER


def replay_in_trl(weft, model, folder, run, names, **fields):
    lines = iter(completions(run))

    class Replaying(trl.GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, *_, **__):
            self.eos_token_ids = STOPS
            own = [next(lines) for _ in prompt_ids]
            assert prompt_ids == [line["prompt_ids"] for line in own]
            return [line["completion_ids"] for line in own], None, None

    functions = runpy.run_path(weft.folder / "rewards.py")
    fields |= trl_oracle.config_fields(weft.folder / "trl", 8, STEPS) | SIZES
    config = trl.GRPOConfig(**fields, shuffle_dataset=False)
    rewards = [functions[name] for name in names]
    return trl_oracle.train(Replaying, config, model, folder, ROWS, reward_funcs=rewards)


TWICE = {"num_iterations": 2, "epsilon": 0.02}


@pytest.mark.parametrize(
    ("names", "fields", "layout"),
    [
        (["spread", "patchy"], TWICE | {"beta": 0.3, "temperature": 0.7}, {"micro_batch_size": 3}),
        (["equal_at_odd_levels"], {}, {"nproc": 2}),
        (["gaps"], {"loss_type": "grpo", "mask_truncated_completions": True}, {}),
        (
            ["spread"],
            {"loss_type": "dr_grpo", "scale_rewards": "none"},
            {"nproc": 2, "mesh": "1,1,2,1"},
        ),
        (["spread"], TWICE | {"loss_type": "cispo", "epsilon_high": 1.02}, {}),
        (
            ["spread"],
            TWICE | {"loss_type": "grpo", "importance_sampling_level": "sequence", "beta": 0.1},
            {"nproc": 4, "mesh": "1,2,1,2"},
        ),
        (
            ["spread"],
            TWICE | {"loss_type": "bnpo", "scale_rewards": "batch", "epsilon_high": 0.05},
            {"nproc": 4, "mesh": "2,1,2,1"},
        ),
        (["spread"], {"beta": 0.5, "use_bias_correction_kl": False}, {}),
    ],
)
@pytest.mark.slow_after(1)
def test_steps_are_trls(weft, job, names, fields, layout):
    funcs = ",".join(f"rewards.py:{name}" for name in names)
    run = weft.train(**job | {"reward_funcs": funcs}, **fields, **layout)
    theirs = replay_in_trl(weft, oracle.load(job["model"]), job["model"], run, names, **fields)
    assert_steps_agree(run, theirs, *["kl"] * ("beta" in fields))
    sampled = [line for line in run.metrics if "sampling/sampling_logp_difference/max" in line]
    for ours, other in zip(sampled, [line for line in theirs if "reward" in line], strict=True):
        assert ours["sampling/sampling_logp_difference/max"] < 1e-4
        for name in (
            "reward",
            "reward_std",
            "completions/mean_length",
            "completions/clipped_ratio",
        ):
            assert ours[name] == approx(other[name], rel=1e-5), name
    if "epsilon" in fields:
        clipped = "cispo_clip_ratio" if "cispo" in fields.values() else "clip_ratio/region_mean"
        assert max(run.series(clipped)) > 0
        assert_steps_agree(run, theirs, clipped)


@pytest.mark.slow
def test_an_adapters_reference_is_the_adapter_as_it_started(weft, job, policy):
    adapter = save_adapter(weft.folder / "adapter", policy)
    run = weft.train(**job | {"model": adapter}, beta=0.5, save_steps=1, nproc=2)
    assert run.series("kl")[0] == 0
    theirs = replay_in_trl(weft, load_adapter(adapter, policy), policy, run, ["spread"], beta=0.5)
    assert_steps_agree(run, theirs, "kl")


@pytest.mark.parametrize("lora", [{"lora_rank": 4, "load_in_4bit": True}, {}])
def test_step_2_samples_from_the_weights_after_step_1(weft, job, lora):
    job |= lora | {"learning_rate": 0.05, "scheduler": "constant", "save_dtype": "float32"}
    lines = completions(weft.train(**job | {"max_steps": 2}))[8:]
    after = weft.train(**job | {"max_steps": 1}).folder
    rows = weft.rows(
        {
            "input_ids": line["prompt_ids"] + line["completion_ids"],
            "labels": [-100] * len(line["prompt_ids"]) + line["completion_ids"],
        }
        for line in lines
    )
    logged = -statistics.mean(value for line in lines for value in line["logprobs"])
    assert weft.eval(model=after, dataset=rows)["loss"] == approx(logged, rel=1e-5)
    assert weft.eval(model=job["model"], dataset=rows)["loss"] != approx(logged, rel=1e-2)


def test_equal_rewards_change_nothing_and_the_run_says_why(weft, job):
    run = weft.train(**job | {"reward_funcs": "rewards.py:equal"})
    assert {line["advantage"] for line in completions(run)} == {0}
    assert run.series("loss") == run.series("grad_norm") == run.series("mfu") == [0] * STEPS
    assert run.series("frac_reward_zero_std") == [1] * STEPS
    assert run.stderr.count("cannot learn") == 1
    assert "every sample got the reward 0.1" in run.stderr


def test_a_sample_without_a_reward_is_left_out_of_its_group_and_counted(weft, job):
    run = weft.train(**job | {"reward_funcs": "rewards.py:gaps"}, scale_rewards="none")
    lines = completions(run)
    assert 0 < sum(line["reward"] is None for line in lines) == sum(run.series("rewards/unscored"))
    for first in range(0, len(lines), 4):
        rewards = [line["reward"] for line in lines[first : first + 4]]
        mean = statistics.mean([each for each in rewards if each is not None] or [0])
        expected = [0 if each is None else each - mean for each in rewards]
        assert [line["advantage"] for line in lines[first : first + 4]] == approx(expected)


@pytest.mark.parametrize("lora", [{"lora_rank": 2}, {}])
@pytest.mark.slow_after(1)
def test_a_resume_has_the_same_samples_even_between_steps_on_one_batch(weft, job, lora):
    job |= lora | {"num_iterations": 2, "beta": 0.1, "max_steps": 6, "save_steps": 3}
    unbroken = weft.train(**job, shuffle=True)
    # As a kill in step 6 leaves it.
    late = shutil.ignore_patterns("checkpoint-6")
    folder = shutil.copytree(unbroken.folder, weft.folder / "again", ignore=late)
    for path in folder.iterdir():
        if path.is_file() and path.suffix not in (".jsonl", ".yaml") and path.stem != "status":
            path.unlink()
    resumed = weft.train(**job, shuffle=True, output_dir=folder)
    assert_identical_runs(resumed, unbroken)
    assert completions(resumed) == completions(unbroken)
    moved = weft.train(**job, shuffle=True, resume=unbroken.folder / "checkpoint-3", nproc=2)
    assert moved.series("grad_norm") == approx(unbroken.series("grad_norm"), rel=1e-4)


@pytest.mark.parametrize("nproc", [1, 2])
@pytest.mark.slow_after(1)
def test_an_error_in_a_reward_loses_no_step(weft, job, nproc):
    job |= {"reward_funcs": "rewards.py:fails_once", "nproc": nproc}
    failed = weft.run("train", **job, dtype="float32", shuffle=False, output_dir="out", status=1)
    assert "a mistake of mine" in failed.stderr
    assert "checkpoint-2" in failed.stderr
    (weft.folder / "mended").touch()
    assert_identical_runs(weft.train(**job, output_dir="out"), weft.train(**job))


def test_the_reward_rises_on_held_out_prompts(weft, job):
    job |= {"reward_funcs": "rewards.py:low_ids", "max_steps": 30, "total_batch_size": 32}
    job |= {"dataset": weft.rows({"prompt": chat(f"the {n}")} for n in range(40))}
    run = weft.train(**job | {"learning_rate": 1e-2}, eval_split=8, eval_on_start=True)
    before, after = run.series("eval_reward")
    assert before < 0.6 < 0.9 < after
    report = (run.folder / "report.html").read_text()
    for shown in ("completions/mean_length", "entropy", "the worst sample of recent groups"):
        assert shown in report
    scores = json.loads(weft.run("eval", run.folder / "run.yaml", model=run.folder).stdout)
    assert scores["reward"] == approx(after)


def test_rows_of_a_padded_embedding_are_not_sampled(weft, job):
    padded = save_tokenizer(save_model(weft.folder / "padded", "llama_tied", vocab_size=700))
    run = weft.train(**job | {"model": padded})
    assert max(token for line in completions(run) for token in line["completion_ids"]) < 331
    assert max(run.series("sampling/sampling_logp_difference/max")) < 1e-4
    assert all(map(math.isfinite, run.series("entropy")))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"total_batch_size": 6}, "not a multiple of num_generations"),
        ({"num_generations": 1}, "compares a prompt's samples"),
        ({"temperature": 0}, "Set it above 0"),
        ({"loss_type": "ipo"}, "choose among: dapo"),
        ({"ref_model": "other"}, "no KL penalty"),
        ({"reward_funcs": "exact_match"}, "line 1: the row has no answer"),
        ({"packing": True}, "packing is set"),
    ],
)
def test_settings_that_cannot_work_are_refused(weft, job, settings, cause):
    assert cause in weft.refusal("train", **job | settings)
