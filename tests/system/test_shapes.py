"""Rows in the forms that other tools write give the tokens of the plain form."""

import csv
import json

import pytest
from measures import ids_of, target_text
from tiny_models import chat, save_tokenizer

SYSTEM = {"role": "system", "content": "it is"}
TURNS = chat("the sky", "blue", "6 * 7", "42")
TOOLS = [{"type": "function", "function": {"name": "colour", "parameters": {"type": "object"}}}]
CALL = {"name": "colour", "arguments": {"of": "sky"}}
WITH_CALL = [
    TURNS[0],
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "content": "blue"},
    TURNS[1],
]
TOOL_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|{{ m.role }}|>\n"
    "{{ m.content }}{% if 'tool_calls' in m %}{{ m.tool_calls[0].function | tojson }}{% endif %}"
    "<|end|>\n{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def sharegpt(*turns):
    return [{"from": speaker, "value": text} for speaker, text in turns]


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


SHAREGPT = sharegpt(("human", "the sky"), ("gpt", "blue"), ("human", "6 * 7"), ("gpt", "42"))
FORMS = {
    "ShareGPT": [
        {"conversations": [*sharegpt(("system", "it is")), *SHAREGPT]},
        {"conversations": SHAREGPT, "system": "it is"},
        {"conversations": [SYSTEM, *TURNS], "system": None},
    ],
    "Alpaca": [
        {"instruction": "6 * 7", "input": "", "output": 42, "text": "unused"}
        | {"system": "it is", "history": [["the sky", "blue"]]}
    ],
    "chats": [
        {
            "Messages": [
                {"Role": m["role"].title(), "CONTENT": m["content"]} for m in [SYSTEM, *TURNS]
            ]
        },
        {"messages": [SYSTEM, {"role": "user", "content": parts("the ", "sky")}, *TURNS[1:]]},
        {"messages": [SYSTEM, *TURNS[:3], {"role": "assistant", "content": 42}]},
        {"messages": [m | {"tool_calls": None, "name": None} for m in [SYSTEM, *TURNS]]},
        {"messages": json.dumps([SYSTEM, *TURNS]), "tools": ""},
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_chat_in_another_form_is_announced_and_has_the_same_tokens(weft, llama, tokenizer, form):
    result = weft.run("data", "--json", model=llama, dataset=weft.rows(FORMS[form]))
    assert f"  {form}" in result.stderr
    examples = [json.loads(line) for line in result.stdout.splitlines()]
    ids = tokenizer.apply_chat_template([SYSTEM, *TURNS])["input_ids"]
    assert ids_of(examples) == [ids] * len(FORMS[form])
    assert {target_text(tokenizer, example) for example in examples} == {"blue<|end|>42<|end|>"}


def test_alpacas_input_follows_its_instruction(weft, llama, tokenizer):
    dataset = weft.rows([{"instruction": "Colour:", "context": "the sky", "response": "blue"}])
    examples = weft.examples(model=llama, dataset=dataset, columns="input=context,output=response")
    messages = chat("Colour:\n\nthe sky", "blue")
    assert ids_of(examples) == [tokenizer.apply_chat_template(messages)["input_ids"]]


def test_tool_calls_in_any_form_are_rendered_as_objects(weft, llama, tokenizer, tmp_path):
    (tmp_path / "t.jinja").write_text(TOOL_TEMPLATE)
    quoted = {"type": "function", "function": CALL | {"arguments": json.dumps(CALL["arguments"])}}
    openai = [WITH_CALL[0], WITH_CALL[1] | {"tool_calls": [quoted]}, *WITH_CALL[2:]]
    openai[3] = openai[3] | {"tool_calls": []}
    turns = [("human", "the sky"), ("function_call", json.dumps(CALL)), ("observation", "blue")]
    files = [
        weft.rows([{"messages": messages, "tools": TOOLS} for messages in (WITH_CALL, openai)]),
        weft.rows(
            [{"conversations": sharegpt(*turns, ("gpt", "blue")), "tools": json.dumps(TOOLS)}]
        ),
    ]
    examples = weft.examples(model=llama, dataset="{},{}".format(*files), chat_template="t.jinja")
    expected = tokenizer.apply_chat_template(WITH_CALL, tools=TOOLS, chat_template=TOOL_TEMPLATE)
    assert ids_of(examples) == [expected["input_ids"]] * 3
    assert target_text(tokenizer, examples[2]) == json.dumps(CALL) + "<|end|>blue<|end|>"


def test_a_tools_data_are_json_where_the_template_would_print_them_as_python_does(
    weft, llama, tokenizer
):
    results = [[12, 7], ["a", "b"], [{"url": "a", "text": "b"}], {"sky": True}]
    chats = [[*TURNS[:2], {"role": "tool", "content": result}, TURNS[1]] for result in results]
    examples = weft.examples(model=llama, dataset=weft.rows({"messages": each} for each in chats))
    for each in chats:
        each[2]["content"] = json.dumps(each[2]["content"])
    assert ids_of(examples) == tokenizer.apply_chat_template(chats)["input_ids"]


def test_messages_as_python_prints_them_are_not_taken_for_text(weft, llama):
    dataset = weft.rows([{"prompt": str(TURNS[:1]), "completion": str(TURNS[1:2])}])
    assert "not as Python prints it" in weft.refusal("data", model=llama, dataset=dataset)


def test_columns_rename_only_in_the_sources_that_have_them(weft, llama, tokenizer):
    files = [weft.rows([{"q": "the sky", "a": "blue"}]), weft.rows([{"messages": TURNS[:2]}])]
    settings = {"model": llama, "columns": "instruction=q,output=a"}
    examples = weft.examples(**settings, dataset=f"{files[0]},{files[1]}")
    assert ids_of(examples) == [tokenizer.apply_chat_template(TURNS[:2])["input_ids"]] * 2
    assert "is missing" in weft.refusal("data", **settings, dataset=files[1])
    assert "no effect" in weft.run("data", **settings, dataset=f"{files[1]},{files[1]}").stderr


def test_alpacas_text_serves_a_model_without_a_template(weft, llama, tokenizer, tmp_path):
    plain = save_tokenizer(tmp_path / "plain", template=None)
    dataset = weft.rows([{"instruction": "a", "output": "b", "text": "the cat"}])
    [example] = weft.examples(model=llama, tokenizer=plain, dataset=dataset)
    assert target_text(tokenizer, example) == "the cat</s>"


def test_a_string_beside_messages_is_a_turn(weft, llama, tokenizer):
    rows = [
        {"prompt": TURNS[:1], "completion": "blue"},
        {"prompt": TURNS[:1], "completion": TURNS[1]},
        {"prompt": "the sky", "completion": TURNS[1:2]},
    ]
    examples = weft.examples(model=llama, dataset=weft.rows(rows))
    assert ids_of(examples) == [tokenizer.apply_chat_template(TURNS[:2])["input_ids"]] * 3
    assert {target_text(tokenizer, example) for example in examples} == {"blue<|end|>"}


@pytest.mark.parametrize(
    "row",
    [
        {"input_ids": [5, 6, 7], "labels": [-100, 6, 7], "attention_mask": [1, 1, 0]},
        {"messages": WITH_CALL[::3], "tools": []},
        {"prompt": TURNS[:1], "completion": TURNS[1:2]},
        {"prompt": TURNS[:3], "completion": 42},
    ],
)
def test_a_tables_cells_may_hold_lists_as_json(weft, llama, tmp_path, row):
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(row), map(json.dumps, row.values())])
    expected = weft.examples(model=llama, dataset=weft.rows([row]))
    assert weft.examples(model=llama, dataset="rows.csv") == expected


@pytest.mark.parametrize("header", ["prompt,completion", "instruction,output"])
def test_a_tables_row_of_totals_is_dropped_and_counted(weft, llama, tmp_path, header):
    (tmp_path / "rows.csv").write_text(f"n,{header}\n1,a,b\nTotal,,\n")
    result = weft.run("data", "--json", model=llama, dataset="rows.csv")
    assert len(result.stdout.splitlines()) == 1
    assert "dropped 1 row" in result.stderr


def test_trls_masks_choose_the_targets_of_token_rows(weft, llama):
    row = {
        "input_ids": [5, 6, 7, 8],
        "completion_mask": [0, 1, 1, 1],
        "assistant_masks": [1, 1, 0, 1],
    }
    settings = {"model": llama, "dataset": weft.rows([row])}
    assert weft.examples(**settings)[0]["labels"] == [-100, 6, -100, 8]
    assert weft.examples(**settings, assistant_only_loss=False)[0]["labels"] == [-100, 6, 7, 8]
    assert weft.examples(**settings, completion_only_loss=False)[0]["labels"] == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"id": "7", "Answer": "blue", "Question": "the sky"}, "prompt=Question,completion=Answer"),
        ({"instruction": "a", "context": "b", "response": "c"}, "output=response,input=context"),
        ({"id": 7, "dialogue": TURNS}, "messages=dialogue"),
        ({"url": "a", "content": "the cat"}, "text=content"),
    ],
)
def test_unknown_columns_are_listed_with_a_setting_that_works(weft, llama, row, columns):
    settings = {"model": llama, "dataset": weft.rows([row])}
    message = weft.refusal("data", **settings)
    assert all(f'"{name}"' in message for name in row)
    assert f"--columns {columns}" in message
    assert len(weft.examples(**settings, columns=columns)) == 1
