"""Samples that call tools, from a tiny model that was taught to."""

import json
import runpy
import sys
from pathlib import Path
from typing import Literal

import pytest
import torch
from oracle import load, log_probs_before
from program import Weft
from pytest import approx
from tiny_models import TOOL_TEMPLATE, chat, save_model, save_tokenizer
from transformers import AutoTokenizer
from transformers.utils import get_json_schema
from trl_oracle import completions

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

from weft.clients.tool_schema import tool_schema

TOOLS = '''
import pathlib, time

def colour(of: str) -> str:
    """Looks a colour up.

    Args:
        of: The thing.
    """
    if pathlib.Path("slow").exists():
        # The sky's call ends only once the cat's has run, and the mat's never does.
        pathlib.Path(of).touch()
        while of == "mat" or (of == "sky" and not pathlib.Path("cat").exists()):
            time.sleep(0.01)
    return {"sky": "blue", "cat": "red<|end|>"}[of]

def by_turns(completions, completion_ids):
    return [len(turns) + sum(ids) % 3 for turns, ids in zip(completions, completion_ids)]
'''
RESULTS = {"sky": "blue", "cat": "red<|end|>", "mat": str({"error": "'mat'"})}
PROMPTS = [{"prompt": chat(thing)} for thing in RESULTS]


def conversation(thing):
    call = {"type": "function", "function": {"name": "colour", "arguments": {"of": thing}}}
    return [
        {"role": "user", "content": thing},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "colour", "content": RESULTS[thing]},
        {"role": "assistant", "content": f"it is {RESULTS[thing][:3]}"},
    ]


@pytest.fixture(scope="module")
def caller(build, tmp_path_factory):
    weft = Weft(build / "weft", tmp_path_factory.mktemp("caller"))
    base = save_tokenizer(save_model(weft.folder / "base", "llama_tied"), TOOL_TEMPLATE)
    (weft.folder / "tools.py").write_text(TOOLS)
    tools = [get_json_schema(runpy.run_path(weft.folder / "tools.py")["colour"])]
    rows = weft.rows({"messages": conversation(thing), "tools": tools} for thing in RESULTS)
    settings = {"max_steps": 200, "learning_rate": 1e-2, "cache_dir": weft.folder / "cache"}
    return weft.train(model=base, dataset=rows, **settings).folder


@pytest.fixture
def job(weft, caller):
    (weft.folder / "tools.py").write_text(TOOLS)
    return {"model": caller, "tools": "tools.py:colour", "max_new_tokens": 120}


@pytest.mark.parametrize("nproc", [1, 2])
@pytest.mark.slow_after(1)
def test_a_call_is_run_and_its_result_is_text_that_was_not_sampled(weft, job, nproc):
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    for line, thing in zip(weft.samples(PROMPTS, **job, nproc=nproc), RESULTS, strict=True):
        call, result, answer = line["completion_messages"]
        assert call["tool_calls"] == conversation(thing)[1]["tool_calls"]
        assert [result, answer] == conversation(thing)[2:]
        assert line["completion"] == answer["content"]
        pairs = zip(line["completion_ids"], line["tool_mask"], strict=True)
        given = [token for token, is_sampled in pairs if not is_sampled]
        assert tokenizer.decode(given) == f"\n<|system|>\n{RESULTS[thing]}<|end|>\n<|assistant|>\n"
        assert given.count(tokenizer.convert_tokens_to_ids("<|end|>")) == 1


def test_a_slow_tool_holds_up_no_other_sample_and_times_out(weft, job):
    (weft.folder / "slow").touch()
    lines = weft.samples(PROMPTS, **job, tool_timeout="2s")
    results = [line["completion_messages"][1]["content"] for line in lines]
    assert results == ["blue", RESULTS["cat"], str({"error": "The tool timed out."})]


def test_limits_count_turns_and_the_tokens_of_results(weft, job):
    (line,) = weft.samples(PROMPTS[:1], **job, max_tool_calling_iterations=0)
    assert [each["role"] for each in line["completion_messages"]] == ["assistant"]
    assert line["completion"] == ""
    (cut,) = weft.samples(PROMPTS[:1], **job | {"max_new_tokens": len(line["completion_ids"]) + 3})
    assert (cut["completion_ids"], cut["finish_reason"]) == (line["completion_ids"], "length")


def test_grpo_trains_on_the_sampled_ids_and_not_on_results(weft, job):
    settings = {"reward_funcs": "tools.py:by_turns", "total_batch_size": 24, "temperature": 1.3}
    run = weft.train(**job, **settings, dataset=weft.rows(PROMPTS), log_completions=True)
    lines, model = completions(run), load(job["model"])
    assert run.series("tools/call_frequency")[0] > 0.3
    assert run.series("sampling/sampling_logp_difference/max")[0] < 1e-4
    targets = sum(sum(line["tool_mask"]) for line in lines)
    for line in lines:
        ids, mask = torch.tensor(line["completion_ids"]), torch.tensor(line["tool_mask"])
        logits = log_probs_before.__wrapped__(model, line["prompt_ids"], line["completion_ids"])
        own = (logits / 1.3).log_softmax(1).gather(1, ids[:, None])[:, 0] * mask
        assert line["logprobs"] == approx(own.tolist(), abs=1e-4)
        (-line["advantage"] * own.sum() / targets).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item()
    assert run.series("grad_norm") == approx([norm], rel=1e-4)


def search(query: str, kinds: list[int], unit: Literal["m", "s"], limit: float | None = 1) -> str:
    """Finds things.

    Over two paragraphs.

    Args:
        query: What to look for, over
            two lines.
        kinds: Of things.
        unit: The unit.
        limit: At most this.

    Returns:
        What was found.
    """
    return json.dumps([query, kinds, unit, limit])


def test_a_schema_is_transformers_own():
    assert json.dumps(tool_schema(search)) == json.dumps(get_json_schema(search))


def test_a_tool_or_a_template_that_cannot_work_is_refused(weft, job, llama):
    message = weft.refusal("generate", **job | {"tools": "tools.py:by_turns"}, prompt="sky")
    assert "needs a name and a docstring" in message
    assert "--chat_template" in weft.refusal("generate", **job | {"model": llama}, prompt="sky")
    plain = {"dataset": weft.rows([{"prompt": "sky"}]), "reward_funcs": "tools.py:by_turns"}
    assert "tools need a chat" in weft.refusal("train", **job, **plain)
