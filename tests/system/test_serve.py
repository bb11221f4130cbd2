"""`weft serve` through OpenAI's own client, against transformers."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import torch
from oracle import load
from program import Weft
from pytest import approx
from servers import client_of, weft_server
from tiny_models import TOOL_TEMPLATE, chat, random_prompts, save_model, save_tokenizer

TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
CALLS = [{"type": "function", "function": {"name": "f", "arguments": {"of": of}}} for of in "ab"]
WITH_TOOLS = [
    {"role": "user", "content": "sky"},
    {"role": "assistant", "content": "the mat", "tool_calls": CALLS},
    {"role": "tool", "content": "red"},
    {"role": "tool", "content": "blue"},
    {"role": "assistant", "content": "it is blue"},
]
ROWS = [
    {"messages": WITH_TOOLS, "tools": TOOLS},
    {"messages": chat("cat", "<think>\nsat\n</think>\n\nred ☕ mat")},
]


@pytest.fixture(scope="module")
def taught(build, tmp_path_factory):
    weft = Weft(build / "weft", tmp_path_factory.mktemp("taught"))
    base = save_tokenizer(save_model(weft.folder / "base", "llama_tied"), TOOL_TEMPLATE)
    settings = {"max_steps": 200, "learning_rate": 1e-2, "cache_dir": weft.folder / "cache"}
    with weft_server(
        weft, model=weft.train(model=base, dataset=weft.rows(ROWS), **settings).folder
    ) as server:
        yield client_of(server)


@pytest.fixture(scope="module")
def server(build, llama, tmp_path_factory):
    with weft_server(
        Weft(build / "weft", tmp_path_factory.mktemp("served")), model=llama, max_num_seqs=5
    ) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


@pytest.fixture(scope="module")
def model(llama):
    return load(llama)


def ask(client, messages, **options):
    return client.chat.completions.create(
        model="m", messages=messages, **{"temperature": 0} | options
    )


def complete(client, prompt, **options):
    return client.completions.create(model="m", prompt=prompt, **{"temperature": 0} | options)


def streamed(client, messages, **options):
    """As the client puts the chunks together."""
    with client.chat.completions.stream(
        model="m", messages=messages, **{"temperature": 0} | options
    ) as stream:
        stream.until_done()
        return stream.current_completion_snapshot


def all_log_probs(model, ids):
    with torch.no_grad():
        return model(input_ids=torch.tensor([ids])).logits[0].log_softmax(1)


def greedy(model, tokenizer, ids, count, adjust=lambda scores, new: scores):
    new = []
    for _ in range(count):
        new.append(
            adjust(all_log_probs(model, ids + new)[-1, : len(tokenizer)], new).argmax().item()
        )
    return new


def test_the_model_is_listed_and_no_other_answers(client):
    assert [each.id for each in client.models.list()] == ["m"]
    assert client.models.retrieve("m").max_model_len == 256
    with pytest.raises(openai.NotFoundError, match='This server has "m"') as refusal:
        client.chat.completions.create(model="gpt-4o", messages=chat("a"))
    assert refusal.value.code == "model_not_found"


@pytest.mark.parametrize("get", [ask, streamed])
def test_a_chat_has_transformers_text_log_probabilities_and_usage(client, model, tokenizer, get):
    messages = chat("the cat", "sat", "on the ☕")
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
    ids = greedy(model, tokenizer, prompt, 12)
    usage = {"stream_options": {"include_usage": True}} if get is streamed else {}
    answer = get(client, messages, max_completion_tokens=12, logprobs=True, top_logprobs=3, **usage)
    (choice,) = answer.choices
    assert (choice.message.content, choice.finish_reason) == (tokenizer.decode(ids), "length")
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(prompt), 12)
    tokens = choice.logprobs.content
    assert (
        b"".join(bytes(each.bytes) for each in tokens).decode(errors="replace")
        == choice.message.content
    )
    expected = (
        all_log_probs(model, prompt + ids)[len(prompt) - 1 : -1, : len(tokenizer)].topk(3).values
    )
    assert [each.logprob for each in tokens] == approx(expected[:, 0].tolist(), abs=1e-4)
    assert [top.logprob for each in tokens for top in each.top_logprobs] == approx(
        expected.flatten().tolist(), abs=1e-4
    )


def test_several_choices_with_a_seed_are_those_of_generate(weft, llama, client):
    sampling = {"seed": 7, "temperature": 0.8, "top_p": 0.9}
    lines = weft.samples(
        [{"prompt": chat("a")}],
        model=llama,
        num_generations=7,
        max_new_tokens=9,
        top_k=40,
        **sampling,
    )
    expected = [line["completion"] for line in lines]
    assert len(set(expected)) == 7
    for get in (ask, streamed):
        answer = get(client, chat("a"), n=7, max_tokens=9, extra_body={"top_k": 40}, **sampling)
        assert [choice.message.content for choice in answer.choices] == expected
    unseeded = {
        ask(client, chat("a"), temperature=openai.omit, max_tokens=9).choices[0].message.content
        for _ in range(3)
    }
    assert len(unseeded) == 3


def test_echo_scores_each_prompt_as_transformers_does(client, model, tokenizer):
    """The prompts start alike, and are longer than the batch and than a page of the cache."""
    prompts = [row["input_ids"] for row in random_prompts([1, 2, 70, 41, 200, 70, 33])]
    answer = complete(client, prompts, echo=True, logprobs=2, max_tokens=1, n=2)
    assert [choice.index for choice in answer.choices] == list(range(14))
    for choice in answer.choices:
        prompt = prompts[choice.index // 2]
        ids = prompt + greedy(model, tokenizer, prompt, 1)
        expected = all_log_probs(model, ids)[:-1]
        own, tops = choice.logprobs.token_logprobs, choice.logprobs.top_logprobs
        assert own[0] is None
        assert tops[0] is None
        assert own[1:] == approx(expected[range(len(prompt)), ids[1:]].tolist(), abs=1e-4)
        best = expected[:, : len(tokenizer)].amax(1).tolist()
        assert [max(top.values()) for top in tops[1:]] == approx(best, abs=1e-4)


def test_an_echoed_text_has_its_tokens_at_their_offsets(client, tokenizer):
    text = "the cat é sat"
    answer = complete(client, text, echo=True, logprobs=0, max_tokens=0)
    (choice,) = answer.choices
    assert (choice.text, answer.usage.completion_tokens) == (text, 0)
    assert len(choice.logprobs.tokens) == len(tokenizer(text).input_ids)
    pairs = list(zip(choice.logprobs.tokens, choice.logprobs.text_offset, strict=True))
    assert pairs[0] == ("<s>", 0)
    assert ("bytes:\\xc3", 8) in pairs
    assert all(text.startswith(token, at) for token, at in pairs[1:] if "bytes:" not in token)


def test_a_streamed_completion_is_the_whole_one(client):
    options = {"prompt": ["the cat", "sky"], "echo": True, "logprobs": 1}
    chunks = [chunk.choices[0] for chunk in complete(client, stream=True, **options)]
    for choice in complete(client, **options).choices:
        own = [chunk for chunk in chunks if chunk.index == choice.index]
        assert "".join(chunk.text for chunk in own) == choice.text
        assert [token for chunk in own for token in chunk.logprobs.tokens] == choice.logprobs.tokens
        assert [chunk.finish_reason for chunk in own] == [None] * (len(own) - 1) + ["length"]


def test_penalties_and_biases_follow_openais_formula(client, model, tokenizer):
    def adjust(scores, new):
        counts = torch.bincount(torch.tensor(new, dtype=torch.long), minlength=len(scores))
        scores[[40, 41]] += torch.tensor([5.0, 4.5])
        return scores - 0.7 * counts - 0.4 * (counts > 0)

    prompt = [9, 40, 41, 40]
    options = {"frequency_penalty": 0.7, "presence_penalty": 0.4, "logit_bias": {40: 5, 41: 4.5}}
    (choice,) = complete(client, prompt, max_tokens=20, logprobs=0, **options).choices
    ids = greedy(model, tokenizer, prompt, 20, adjust)
    assert ids.count(40) > 1
    expected = all_log_probs(model, prompt + ids)[len(prompt) - 1 : -1]
    assert choice.logprobs.token_logprobs == approx(expected[range(20), ids].tolist(), abs=1e-4)


def test_concurrent_requests_get_what_each_gets_alone(client):
    def answer(index):
        options = {
            "seed": index,
            "temperature": index % 3 / 2,
            "max_tokens": 5 + index,
            "n": 1 + index % 2,
        }
        return [
            choice.text for choice in complete(client, "the cat " * (1 + index), **options).choices
        ]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(answer, range(16))) == [answer(index) for index in range(16)]


@pytest.mark.parametrize("get", [ask, streamed])
def test_reasoning_comes_apart_from_the_content_and_stop_strings_end_it(taught, get):
    (choice,) = get(taught, chat("cat")).choices
    assert (choice.message.reasoning_content, choice.message.content) == ("sat", "red ☕ mat")
    assert choice.finish_reason == "stop"
    assert get(taught, chat("cat"), stop=["never", "☕ m"]).choices[0].message.content == "red "


@pytest.mark.parametrize("get", [ask, streamed])
def test_tool_calls_come_back_and_their_results_go_in(taught, get):
    (choice,) = get(taught, chat("sky"), tools=TOOLS).choices
    calls = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "the mat")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == [
        ("f", {"of": "a"}),
        ("f", {"of": "b"}),
    ]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": text}
        for call, text in zip(calls, ["red", "blue"], strict=True)
    ]
    turn = {
        "role": "assistant",
        "content": "the mat",
        "tool_calls": [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": "f", "arguments": call.function.arguments},
            }
            for call in calls
        ],
    }
    (last,) = get(taught, [*chat("sky"), turn, *results], tools=TOOLS).choices
    assert (last.message.content, last.message.tool_calls) == ("it is blue", None)
    one = get(taught, chat("sky"), tools=TOOLS, parallel_tool_calls=False)
    assert len(one.choices[0].message.tool_calls) == 1


def test_a_call_that_is_cut_short_stays_text(taught):
    (choice,) = ask(taught, chat("sky"), tools=TOOLS, max_tokens=20).choices
    assert choice.message.content.startswith("the mat<tool_call>")
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("response_format", {"type": "json_object"}),
        ("tool_choice", "required"),
        ("tools", TOOLS),  # This template has no place for them.
        ("tools", [{"type": "function", "function": {"name": "f", "strict": True}}]),
        ("messages", IMAGE),
        ("messages", []),
        ("messages", chat("x" * 300)),
        ("temperature", -1),
        ("temperature", "1"),
        ("n", 0),
        ("max_tokens", 1.5),
        ("top_logprobs", 2),
        ("logit_bias", {"331": 1}),
        ("stream_options", {"include_usage": True}),
        ("guided_json", {}),
        ("reasoning_effort", "low"),
        ("chat_template_kwargs", {"enable_thinkin": False}),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_named_in_an_error(client, name, value):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, chat("a"), extra_body={name: value})
    assert (refusal.value.param, refusal.value.type) == (name, "invalid_request_error")


@pytest.mark.parametrize("prompt", [[331], [-1], [], [[]], [1.5], None, [7] * 256])
def test_a_bad_prompt_is_refused(server, prompt):
    status, answer = server.ask("/v1/completions", {"prompt": prompt})
    assert (status, answer["error"]["param"]) == (400, "prompt")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mesh"), [("llama", "2,1,2,1"), ("qwen3_5", "1,1,1,1"), ("gemma2", "1,1,2,1")]
)
def test_meshes_and_families_score_prompts_alike(weft, name, mesh):
    folder = save_tokenizer(save_model(weft.folder / "model", name))
    prompts = [row["input_ids"] for row in random_prompts([150, 3, 70, 90])]
    nproc = 2 ** mesh.count("2")
    with weft_server(weft, model=folder, mesh=mesh, nproc=nproc, max_num_seqs=1) as server:
        choices = complete(client_of(server), prompts, echo=True, logprobs=1, max_tokens=0).choices
        server.process.terminate()
        assert server.process.wait(30) == 0
    model = load(folder)
    for prompt, choice in zip(prompts, choices, strict=True):
        expected = all_log_probs(model, prompt)[range(len(prompt) - 1), prompt[1:]]
        assert choice.logprobs.token_logprobs[1:] == approx(expected.tolist(), abs=1e-4)
