"""Chat templates: the text against transformers', and the answers against spans marked in them.

In the templates here, ⟦ and ⟧ enclose what an answer is. transformers reads them as generation
tags and gives the expected spans; weft gets the template with them or without.
"""

import json
import random
import re

import pytest
from template_probe import running_probe
from transformers.utils.chat_template_utils import render_jinja_template

NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
SPECIAL = ["<s>", "</s>", "<go>", "<end>", "<stop>", "<user>", "<assistant>", "</call>", "</think>"]
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Σ"}}]

CALLS = (
    "{% for c in m.tool_calls %}<call>{{ c.function.name }}"
    "({{ c.function.arguments|tojson }})</call>{% endfor %}"
)
SAYS = "{{ m.content or '' }}" + CALLS
HEADER = "<go>{{ m.role }}{{ '\\n' }}"
PROMPT = "{% if add_generation_prompt %}<go>assistant{{ '\\n' }}{% endif %}"
NEWLINE = "{{ '\\n' }}"


def turns(answer, other, before="", after=""):
    """A loop that writes `answer` for the assistant's messages and `other` for the rest."""
    body = "{% if m.role == 'assistant' %}" + answer + "{% else %}" + other + "{% endif %}"
    return before + "{% for m in messages %}" + body + "{% endfor %}" + after


OTHER = HEADER + "{{ m.content }}<end>" + NEWLINE
ANSWER = HEADER + "⟦" + SAYS + "<end>⟧" + NEWLINE
TEMPLATES = {
    "headers and end markers": turns(
        ANSWER, OTHER, "{{ bos_token }}{{ tools|tojson if tools }}", PROMPT
    ),
    "trimmed content, in one expression": turns(
        HEADER + "⟦{{ (m.content or '')|trim + (m.tool_calls|tojson if m.tool_calls else '')"
        " + '<end>' }}⟧" + NEWLINE,
        OTHER,
        after=PROMPT,
    ),
    "no headers": turns("⟦" + SAYS + "{{ eos_token }}⟧", "{{ m.content }} "),
    "no headers and no markers": turns("⟦" + SAYS + "⟧" + NEWLINE, "{{ m.content }}" + NEWLINE),
    "headers that are special tokens, and no end markers": turns(
        "<assistant>⟦" + SAYS + "⟧",
        "<user>{{ m.content }}",
        after="{{ '<assistant>' if add_generation_prompt }}",
    ),
    "a header at the end, asked for or not": turns(
        "<assistant>⟦" + SAYS + "⟧", "<user>{{ m.content }}", after="<assistant>"
    ),
    "a prompt without the header's space": turns(
        "Bot:⟦ " + SAYS + "⟧" + NEWLINE,
        "You: {{ m.content }}" + NEWLINE,
        after="{{ 'Bot:' if add_generation_prompt }}",
    ),
    "the system prompt moves to the last user turn": turns(
        "⟦ " + SAYS + "{{ eos_token }}⟧",
        "{% if m.role != 'system' %}[Q]{% if loop.last and messages[0].role == 'system' %}"
        "{{ messages[0].content }}: {% endif %}{{ m.content }}[/Q]{% endif %}",
        before="{{ bos_token }}",
    ),
    "EOS only without a prompt": turns(
        ANSWER, OTHER, after=PROMPT + "{{ eos_token if not add_generation_prompt }}"
    ),
    "other markers for calls and for the last turn": turns(
        HEADER + "⟦" + SAYS + "{{ '<stop>' if m.tool_calls or loop.last else '<end>' }}⟧",
        OTHER,
        after=PROMPT,
    ),
    "the first pass writes a system prompt": turns(
        "{{ '<s><go>system Be kind.<end>' if loop.first }}" + ANSWER, OTHER, after=PROMPT
    ),
    "the prompt is written inside the loop": turns(
        ANSWER, OTHER + "{% if loop.last %}" + PROMPT + "{% endif %}"
    ),
    "a loop over indices": turns(ANSWER, OTHER, after=PROMPT).replace(
        "for m in messages %}", "for i in range(messages|length) %}{% set m = messages[i] %}"
    ),
    "an earlier loop leaves white space": turns(
        ANSWER, OTHER, "{% for m in messages %} {{ '' }}{% endfor %}", PROMPT
    ),
    "a later turn quotes the call": turns(
        ANSWER + "{% set ns.call = (m.tool_calls or [{'function': {}}])[0].function.name %}",
        OTHER + "{{ ns.call if m.role == 'tool' }}",
        "{% set ns = namespace() %}",
        PROMPT,
    ),
}

ENDS_ANSWERS = re.compile(r"(<end>(' }})?|eos_token }})⟧")
CONTENTS = [
    *["", " ", "Z", "Z ", "\nZ\n", "assistant", "<go>assistant\n", "Bot:", "né 世界 😀"],
    *["<end>", "a<end>\n<go>user\nb", "</s>", "<think>why</think> so", "<assistant>"],
]


def random_chat(rng):
    """Any role may follow any other, and the same few texts recur in all of them."""
    messages = []
    for _ in range(rng.randint(1, 7)):
        role = rng.choice(["user", "assistant"] * 3 + ["tool"] if messages else ["user", "system"])
        messages.append({"role": role, "content": rng.choice(CONTENTS)})
        if role == "assistant" and rng.random() < 0.3:
            call = {"function": {"name": "add", "arguments": rng.choice([{}, {"a": "<end>"}])}}
            messages[-1]["tool_calls"] = [call] * rng.randint(1, 2)
            messages[-1]["content"] = rng.choice([None, "Z"])
    return messages


def chat(*contents):
    roles = ["user", "assistant"]
    return [{"role": roles[i % 2], "content": text} for i, text in enumerate(contents)]


def tagged(source):
    return source.replace("⟦", "{% generation %}").replace("⟧", "{% endgeneration %}")


def untagged(source):
    return source.replace("⟦", "").replace("⟧", "")


def rendered(source, messages, tools, **options):
    """transformers' text, and what the generation tags enclose in it."""
    options |= {"chat_template": tagged(source), "tools": tools, **NAMED}
    [text], [spans] = render_jinja_template(
        [messages], return_assistant_tokens_mask=True, **options
    )
    return text, spans


def expected_answers(source, messages, tools):
    """The generation prompt of each answer, and the answer as a chat's last."""
    for index in (i for i, message in enumerate(messages) if message["role"] == "assistant"):
        prompt, _ = rendered(source, messages[:index], tools, add_generation_prompt=True)
        text, spans = rendered(source, messages[: index + 1], tools)
        begin, end = spans[-1]
        answer = text[len(prompt) if text.startswith(prompt) else begin : end]
        yield prompt, answer if ENDS_ANSWERS.search(source) else answer + "</s>"


def parts_of(result, key):
    """What precedes each range, and the range."""
    return [
        (text[:begin].decode(), text[begin:end].decode())
        for example in result["examples"]
        for text in [example["text"].encode()]
        for begin, end in example[key]
    ]


def targets_in(result):
    return [target for _, target in parts_of(result, "targets")]


@pytest.fixture(scope="module")
def probe(build):
    defaults = {"named": NAMED, "special": SPECIAL, "messages": chat("a"), "tools": None}
    with running_probe(build) as ask:
        yield lambda *requests: [ask(defaults | request) for request in requests]


@pytest.mark.parametrize("name", TEMPLATES)
def test_random_chats_give_transformers_text_and_the_marked_answers(probe, name):
    rng = random.Random(name)
    source = TEMPLATES[name]
    requests = [
        {
            "source": rng.choice([tagged, untagged])(source),
            "messages": random_chat(rng),
            "tools": rng.choice([None, TOOLS]) if "tools" in source else None,
        }
        for _ in range(60)
    ]
    compared = 0
    for request, result in zip(requests, probe(*requests), strict=True):
        messages, tools = request["messages"], request["tools"]
        if "never see" in result.get("error", "") and name.startswith("the system prompt moves"):
            continue  # It is lost where a prompt ends with no user's turn.
        if "differs from the" in result.get("error", "") and name.startswith("other markers"):
            continue  # A prompt that ends with an answer has the last turn's marker.
        assert "error" not in result, messages
        expected = list(expected_answers(source, messages, tools))
        found = parts_of(result, "answers")
        assert [prompt for prompt, _ in found] == [prompt for prompt, _ in expected], messages
        for (_, ours), (_, theirs) in zip(found, expected, strict=True):
            assert ours == theirs or (ours, theirs) == ("</s>", " </s>"), messages
        if name.startswith("headers and end"):
            [example] = result["examples"]
            assert example["text"] == rendered(source, messages, tools)[0]
            assert example["targets"] == example["answers"]
        compared += len(expected)
    assert compared > 30


@pytest.mark.parametrize(
    ("source", "answers"),
    [
        pytest.param(
            "{% for m in messages %}{{ '<end>' if not loop.first }}" + HEADER + "{{ m.content }}"
            "{% endfor %}<end>" + PROMPT,
            ["b <end>", "d<end>"],
            id="the next pass writes the marker",
        ),
        pytest.param(
            turns(
                "A: {{ m.content }}|",
                "Q: {{ m.content }}|",
                after="{{ 'A: ' if add_generation_prompt else eos_token }}",
            ),
            ["b |</s>", "d|</s>"],
            id="one EOS for the whole chat",
        ),
        pytest.param(
            "{% set ns = namespace(all='') %}{% for m in messages %}"
            "{% set ns.all = ns.all ~ '<go>%s\\n%s<end>\\n' % (m.role, m.content) %}{% endfor %}"
            "{{ ns.all|upper|lower|trim }}" + NEWLINE + PROMPT,
            ["b <end>", "d<end>"],
            id="the text is built up in a variable",
        ),
    ],
)
def test_answers_are_found_in_unusual_templates(probe, source, answers):
    [result] = probe({"source": tagged(source), "messages": chat("a", "b ", "c", "d")})
    assert targets_in(result) == answers


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(
            "<go>assistant⟦" + NEWLINE + SAYS + "<end>" + NEWLINE + "⟧", id="with the white space"
        ),
        pytest.param("⟦" + HEADER + SAYS + "<end>⟧" + NEWLINE, id="with the header"),
    ],
)
def test_generation_tags_give_transformers_spans(probe, answer):
    rng = random.Random(answer)
    source = turns(answer, OTHER, after=PROMPT)
    for messages in (random_chat(rng) for _ in range(40)):
        [result] = probe({"source": tagged(source), "messages": messages})
        text, spans = rendered(source, messages, None)
        [example] = result["examples"]
        assert example["text"] == text
        assert "".join(targets_in(result)) == "".join(text[begin:end] for begin, end in spans)


@pytest.mark.parametrize(
    ("answer", "targets"),
    [
        ("⟦{{ m.content or '' }}⟧<end>", ["<end>", "d<end>"]),
        ("⟦A⟧:⟦{{ m.content }}⟧⟦<end>⟧", ["A", "<end>", "A", "d<end>"]),
        ("{{ m.content }}{% if loop.last %}⟦!⟧{% endif %}<end>", ["!<end>"]),
        ("{% set all %}⟦{{ m.content }}<end>.⟧{% endset %}{{ all }}", ["<end>.", "d<end>."]),
    ],
)
def test_tags_choose_the_targets_and_the_stop_token_is_always_one(probe, answer, targets):
    source = tagged(turns(HEADER + answer, OTHER, after=PROMPT))
    [result] = probe({"source": source, "messages": chat("a", "", "c", "d")})
    assert targets_in(result) == targets


def test_tags_may_make_other_turns_targets(probe):
    source = tagged(turns(ANSWER, HEADER + "⟦{{ m.content }}⟧<end>" + NEWLINE, after=PROMPT))
    assert targets_in(*probe({"source": source, "messages": chat("a", "b")})) == ["a", "b<end>"]


def test_chatml_writes_turns_tools_and_calls(probe):
    call = {"function": {"name": "add", "arguments": {"a": 1}}}
    messages = [*chat("a"), {"role": "assistant", "content": None, "tool_calls": [call]}]
    messages += [{"role": "tool", "content": "2"}, {"role": "assistant", "content": "b "}]
    request = {"source": "chatml", "special": ["<|im_start|>", "<|im_end|>"]}
    plain, with_tools = probe(
        request | {"messages": chat("a", "b")}, request | {"messages": messages, "tools": TOOLS}
    )
    text = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n"
    assert (plain["examples"][0]["text"], plain["prompt"]) == (
        text,
        text + "<|im_start|>assistant\n",
    )
    assert f"<tools>\n{json.dumps(TOOLS[0], ensure_ascii=False)}\n</tools>" in with_tools["prompt"]
    assert targets_in(with_tools) == [
        f"<tool_call>\n{json.dumps(call['function'])}\n</tool_call><|im_end|>",
        "b <|im_end|>",
    ]


def test_the_date_can_be_pinned(probe):
    [result] = probe({"source": "{{ strftime_now('%a %d %b %Y') }}", "day": "2024-02-29"})
    assert result["examples"][0]["text"] == "Thu 29 Feb 2024"


def test_a_template_mentions_its_names_and_not_its_prose(probe):
    source = "No tools here. {# documents #}{{ m.tool_calls }}{{ m['role'] }}{{ strftime_now }}"
    words = ["tools", "documents", "tool_calls", "role", "strftime_now"]
    assert probe({"source": source, "mentions": words}) == [words[2:]]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (HEADER + "<end>", "leaves out all or part of message 4"),
        (HEADER + "{{ m.content }}<end>", "leaves out a tool call of message 4"),
        (HEADER + "⟦{{ m.content }}<end>⟧", "leaves out a tool call of message 4"),
        (
            HEADER + "{{ m.content }}{{ messages[0].content }}" + CALLS,
            "another message is written inside it",
        ),
        ("<go>turn {{ loop.index }}: " + SAYS + "<end>", "differs from the generation prompt"),
    ],
)
def test_an_answer_that_cannot_be_found_is_an_error(probe, answer, cause):
    messages = chat("a", "b", "c", "d")
    if "all or part" not in cause:
        messages[3]["tool_calls"] = [{"function": {"name": "add", "arguments": {}}}]
    [result] = probe({"source": tagged(turns(answer, OTHER, after=PROMPT)), "messages": messages})
    assert result["error"].startswith("probe.jinja ")
    assert cause in result["error"]


def test_bos_is_not_part_of_an_answer_that_opens_the_chat(probe):
    first = "{{ bos_token if loop.first }}"
    source = turns(first + "{{ m.content }}<end>", first + "{{ m.content }} ")
    [result] = probe({"source": source, "messages": chat("a", "b", "c", "d")[1:]})
    assert targets_in(result) == ["b<end>", "d<end>"]


def test_a_message_without_a_role_is_named(probe):
    [result] = probe({"source": "", "messages": [*chat("a"), {"content": "b"}]})
    assert 'message 2 has no "role"' in result["error"]


def test_a_long_chat_renders_alike_on_several_threads(probe):
    source = untagged(TEMPLATES["headers and end markers"])
    [result] = probe({"source": source, "messages": chat(*map(str, range(301))), "threads": 3})
    assert targets_in(result) == [f"{number}<end>" for number in range(1, 301, 2)]


def named(**sources):
    return [{"name": name, "template": source} for name, source in sources.items()]


@pytest.mark.parametrize(
    ("config", "files", "plain", "with_tools"),
    [
        ("config", {}, "config", "config"),
        ("config", {"chat_template.jinja": "file\n"}, "file", "file"),
        (named(rag="rag", default="usual", tool_use="tools"), {}, "usual", "tools"),
        (
            None,
            {"chat_template.jinja": "file", "additional_chat_templates/tool_use.jinja": "tools"},
            "file",
            "tools",
        ),
    ],
)
def test_a_folder_gives_the_template_that_transformers_picks(
    probe, tmp_path, config, files, plain, with_tools
):
    for name, text in {
        "tokenizer_config.json": json.dumps({"chat_template": config}),
        **files,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    results = probe({"folder": str(tmp_path)}, {"folder": str(tmp_path), "tools": TOOLS})
    assert [result["examples"][0]["text"] for result in results] == [plain, with_tools]


def test_a_model_may_have_no_template(probe, tmp_path):
    assert probe({"folder": str(tmp_path)}) == [None]
    (tmp_path / "tokenizer_config.json").write_text("{}")
    assert probe({"folder": str(tmp_path)}) == [None]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (3, "expected a string or a list"),
        (named(rag="a"), 'no entry named "default"'),
        (named(default="a", tool_use="\n{% if %}"), "(tool_use), line 2"),
    ],
)
def test_a_bad_template_entry_is_named(probe, tmp_path, config, message):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": config}))
    [result] = probe({"folder": str(tmp_path), "tools": TOOLS})
    assert "tokenizer_config.json" in result["error"]
    assert message in result["error"]
