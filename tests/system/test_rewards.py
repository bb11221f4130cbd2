"""Task scores: `reward_funcs` in `weft eval` and during training."""

import json
import math
import signal
import statistics

import pytest
from measures import assert_identical_runs
from processes import wait_until
from program import Trained, checkpoint_steps, read_rows, status_of
from pytest import approx
from tiny_models import chat

ROWS = [{"messages": chat(f"the cat {n}", f"it is {n % 3}"), "level": n} for n in range(6)]
FUNCTIONS = """
import asyncio, json, pathlib, time

def has_e(completions, **_):
    print("scoring")
    return ["e" in each[0]["content"] for each in completions]

async def length(completion_ids, level):
    await asyncio.sleep(0)
    return [None if own == 0 else len(ids) + own for ids, own in zip(completion_ids, level)]

def record(**keywords):
    pathlib.Path("seen.json").write_text(json.dumps(keywords))
    return [0.0] * len(keywords["prompts"])

def by_call(prompts):
    calls = pathlib.Path("calls")
    calls.write_text(calls.read_text() + "x" if calls.exists() else "")
    return [[0.2, 0.9, 0.4, 0.1][len(calls.read_text())]] * len(prompts)

def broken_once(prompts):
    if not pathlib.Path("mended").exists():
        raise KeyError("a mistake of mine")
    return [1] * len(prompts)

def stuck(prompts):
    pathlib.Path("waiting").touch()
    time.sleep(600)

def too_few(prompts):
    return [1]

def words(prompts):
    return ["good"] * len(prompts)
"""


@pytest.fixture
def task(weft, llama):
    (weft.folder / "mine.py").write_text(FUNCTIONS)
    return {"model": llama, "dataset": weft.rows(ROWS), "max_new_tokens": 8}


@pytest.fixture
def training(task):
    settings = {"eval_dataset": task["dataset"], "max_steps": 4, "eval_steps": 1}
    return task | settings | {"learning_rate": 1e-3, "total_batch_size": 2}


@pytest.mark.parametrize("nproc", [1, 2])
def test_eval_scores_the_samples_that_generate_gives(weft, task, nproc):
    task |= {"num_generations": 12, "nproc": nproc}
    funcs = {"reward_funcs": "mine.py:has_e,mine.length,regex:e{1,2}", "reward_weights": "2,0.5,0"}
    result = weft.run("eval", **task, **funcs, dtype="float32")
    scores = json.loads(result.stdout)
    assert "scoring" in result.stderr
    assert (
        scores.items()
        >= weft.eval(model=task["model"], dataset=task["dataset"], nproc=nproc).items()
    )
    lines = weft.samples(ROWS, **task)
    groups = [lines[at : at + 12] for at in range(0, 72, 12)]
    passed = [sum("e" in line["completion"] for line in group) for group in groups]
    assert 0 < sum(passed) < 72
    for name in ("has_e", "regex"):
        assert scores[f"rewards/{name}/mean"] == approx(sum(passed) / 72)
        assert scores[f"rewards/{name}/stderr"] == approx(statistics.stdev(passed) / 12 / 6**0.5)
        for k in (1, 2, 4, 8, 12):
            rates = [1 - math.comb(12 - count, k) / math.comb(12, k) for count in passed]
            assert scores[f"rewards/{name}/pass@{k}"] == approx(statistics.mean(rates))
    # A reward of None leaves that function out, for that sample alone.
    lengths = [len(line["completion_ids"]) + line["level"] for line in lines[12:]]
    assert scores["rewards/length/mean"] == approx(statistics.mean(lengths))
    assert scores["rewards/length/unscored"] == 12
    assert scores["reward"] == approx((2 * sum(passed) + 0.5 * sum(lengths)) / 72)
    assert "pass@1" not in scores
    clipped = [line["finish_reason"] == "length" for line in lines]
    assert scores["completions/clipped_ratio"] == approx(statistics.mean(clipped))


def test_a_function_gets_trls_keywords_and_prompts_need_no_answers(weft, task):
    rows = [{"prompt": "the cat", "level": 1}, {"prompt": chat("the sky"), "solution": [2]}]
    scores = weft.eval(**task | {"dataset": weft.rows(rows)}, reward_funcs="mine.py:record")
    assert (scores["reward"], "loss" in scores) == (0, False)
    first, second = weft.samples(rows, model=task["model"], max_new_tokens=8)
    assert json.loads((weft.folder / "seen.json").read_text()) == {
        "prompts": ["the cat", chat("the sky")],
        "completions": [first["completion"], chat("", second["completion"])[1:]],
        "completion_ids": [first["completion_ids"], second["completion_ids"]],
        "level": [1, None],
        "solution": [None, [2]],
    }


def test_the_reward_shows_what_token_accuracy_hides(weft, task):
    funcs = {"reward_funcs": "exact_match,last_number", "reward_weights": "0.5,0.5"}
    settings = {"max_steps": 150, "eval_steps": 50, "eval_on_start": True, "learning_rate": 1e-2}
    run = weft.train(**task, **funcs, **settings, eval_dataset=task["dataset"])
    assert run.series("eval_rewards/exact_match/mean")[::3] == [0, 1]
    assert (
        run.series("eval_reward")[-1]
        == weft.eval(**task | {"model": run.folder}, **funcs)["reward"]
        == 1
    )
    assert "eval reward 1.000 ± 0.000" in run.stderr
    wrong = weft.rows({"messages": chat(f"the cat {n}", "it is 7")} for n in range(6))
    scores = weft.eval(model=run.folder, dataset=wrong, reward_funcs="exact_match")
    assert (scores["reward"], scores["accuracy"] > 0.5) == (0, True)
    report = (run.folder / "report.html").read_text()
    assert report.count("<td>the cat 1</td>") == 4
    assert "<td>the cat 1</td><td>it is 1</td><td>it is 1</td><td>1</td>" in report
    assert "the cat 1" not in (run.folder / "metrics.jsonl").read_text()


@pytest.mark.parametrize(
    "settings",
    [
        {"nproc": 2},
        {"lora_rank": 4, "load_in_4bit": True, "learning_rate": 0.05},
        {"dtype": "bfloat16", "nproc": 2, "mesh": "2,1,1,1"},
    ],
)
@pytest.mark.slow_after(2)
def test_each_evaluation_samples_from_that_steps_weights_and_changes_nothing(
    weft, training, settings
):
    training |= {"learning_rate": 0.01, "save_steps": 1, "save_total_limit": 0} | settings
    run = weft.train(**training, reward_funcs="valid_json", temperature=0.1)
    assert_identical_runs(run, weft.train(**training))
    shown = read_rows((run.folder / "eval_samples.jsonl").read_text())
    answers = [[sample["completion"] for sample in line["samples"]] for line in shown]
    assert answers[0] != answers[1]
    if "dtype" in settings:
        return  # Loading a checkpoint in bfloat16 rounds it stochastically.
    for step in (1, 2):
        model = run.folder / f"checkpoint-{step}"
        lines = weft.samples(ROWS[:4], model=model, max_new_tokens=8, temperature=0.1)
        assert answers[step - 1] == [line["completion"] for line in lines]


@pytest.mark.parametrize("has_answers", [True, False])
def test_the_reward_picks_the_best_checkpoint(weft, training, has_answers):
    if has_answers:
        training["metric_for_best_model"] = "eval_reward"
    else:
        training["eval_dataset"] = weft.rows([{"prompt": "the cat"}])
    run = weft.train(**training, reward_funcs="mine.py:by_call", load_best_model_at_end=True)
    assert run.series("eval_reward") == approx([0.2, 0.9, 0.4, 0.1])
    assert len(run.series("eval_loss")) == 4 * has_answers
    assert run.weights == Trained(run.folder / "checkpoint-2", "").weights


@pytest.mark.parametrize("nproc", [1, 2])
def test_an_error_in_a_function_shows_its_traceback_after_a_checkpoint(weft, training, nproc):
    training |= {"reward_funcs": "mine.py:broken_once", "eval_steps": 2, "nproc": nproc}
    out = {"output_dir": weft.folder / "out", "dtype": "float32", "shuffle": False}
    said = weft.run("train", **training, **out, status=1).stderr
    assert said.count("error:") == 1
    assert 'raise KeyError("a mistake of mine")' in said
    assert 'mine.py", line' in said
    assert "rewards.py" not in said
    assert (checkpoint_steps(out["output_dir"]), status_of(out["output_dir"])) == ([2], "failed")
    (weft.folder / "mended").touch()
    run = weft.train(**training, **out)
    assert run.series("eval_reward") == [1, 1]
    assert_identical_runs(run, weft.train(**training))


def test_a_signal_stops_a_run_whose_function_is_stuck(weft, training):
    process = weft.start("train", **training, reward_funcs="mine.py:stuck", output_dir="out")
    wait_until((weft.folder / "waiting").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=30)
    assert (process.returncode, checkpoint_steps(weft.folder / "out")) == (75, [1])


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"reward_funcs": "exact_mtach"}, 2, "expected exact_match, last_number"),
        ({"reward_funcs": "mine.py:absent"}, 2, "has no function absent. It has: has_e"),
        ({"reward_funcs": "absent.py:f"}, 2, "absent.py, which is not a file"),
        ({"reward_funcs": "absent.f"}, 2, "has no module absent"),
        ({"reward_funcs": "regex:(a"}, 2, "the bad regex '(a'"),
        ({"reward_funcs": "valid_json", "reward_weights": "1,2"}, 2, "one weight for each"),
        ({"reward_funcs": "mine.py:too_few"}, 1, "a list of 1; expected a list with a reward for"),
        ({"reward_funcs": "mine.py:words"}, 1, "the reward 'good'; expected a number or None"),
    ],
)
def test_a_wrong_function_is_named(weft, task, settings, status, words):
    result = weft.run("eval", **task, **settings, status=status)
    assert (words in result.stderr, result.stdout) == (True, ""), result.stderr


def test_a_reward_without_what_it_needs_is_refused_before_training(weft, task):
    prompts = weft.rows([{"prompt": "a", "completion": "b"}, {"prompt": "c", "answer": "d"}])
    message = weft.refusal("train", **task, eval_dataset=prompts, reward_funcs="exact_match")
    assert "line 2" in message
    assert "there is no data for it" in weft.refusal("train", **task, reward_funcs="exact_match")
    assert "Pass --reward_funcs" in weft.refusal("train", **task, metric_for_best_model="reward")
    rows = weft.rows([{"prompt": "c", "answer": "d"}])
    settings = task | {"dataset": rows, "reward_funcs": "exact_match"}
    assert "--columns reference=answer" in weft.refusal("eval", **settings)
    assert weft.eval(**settings, columns="reference=answer")["reward"] == 0
