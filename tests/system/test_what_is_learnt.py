"""All that a row says reaches the model, and nothing is a target that the user did not mean."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from measures import ids_of, target_text
from tiny_models import chat, edit_config, save_model, save_tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

PUBLIC = Path(find_spec("trl").origin).parent / "chat_templates"
SPECIAL = [
    *["<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
    *["<|turn>", "<turn|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>"],
    *["<end_of_utterance>", "<｜end▁of▁sentence｜>", "<mine>"],
]
# DeepSeek and Qwen do not mark these as special.
ADDED = ["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
FUNCTION = {"name": "add", "description": "Σ", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": "seven"}}}
# As Mistral 7B v0.3's, it puts the system prompt into a user's turn only if that is the last one.
MOVES_SYSTEM = (
    "{{ bos_token }}{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[INST] "
    "{{ messages[0].content ~ '\\n\\n' if loop.last and messages[0].role == 'system' }}"
    "{{ m.content }}[/INST]{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


def public(name):
    return PUBLIC / f"{name}.jinja"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has the tokens of several public templates, and 4,096 positions."""
    folder = tmp_path_factory.mktemp("chatty")
    save_tokenizer(save_model(folder, "llama_tied", vocab_size=400, max_position_embeddings=4096))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL})
    tokenizer.add_tokens(ADDED)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def theirs(model):
    return AutoTokenizer.from_pretrained(model)


@pytest.fixture
def shown(weft, model, theirs):
    """Each example's text, with the targets between ⟦ and ⟧."""

    def show(example):
        text, inside = "", False
        for id_, label in zip(example["input_ids"], example["labels"], strict=True):
            text += "" if inside == (label != -100) else "⟧" if inside else "⟦"
            inside = label != -100
            text += theirs.convert_ids_to_tokens(id_)
        return (text + "⟧" * inside).replace("Ċ", "\n").replace("Ġ", " ")

    return lambda *rows, **settings: [
        show(each) for each in weft.examples(model=model, dataset=weft.rows(rows), **settings)
    ]


@pytest.fixture
def refused(weft, model):
    return lambda *rows, **settings: weft.refusal(
        "data", model=model, dataset=weft.rows(rows), **settings
    )


def test_long_rows_stay_whole_unless_max_length_is_given(weft, model, theirs, refused):
    long, too_long = chat("a", "z" * 2100), chat("a", "z" * 4100)
    ids = theirs.apply_chat_template(long)["input_ids"]
    settings = {"model": model, "dataset": weft.rows([{"messages": long}])}
    assert ids_of(weft.examples(**settings)) == [ids]
    assert ids_of(weft.examples(**settings, max_length="null", packing=True)) == [ids]
    assert ids_of(weft.examples(**settings, max_length=2048)) == [ids[:2048]]
    pairs = weft.rows([{"chosen": long, "rejected": chat("a", "b")}])
    assert ids_of(weft.examples(model=model, dataset=pairs))[0] == ids
    message = refused({"messages": long}, {"messages": too_long})
    assert "line 2" in message
    assert "context length is 4,096" in message


def test_text_is_split_at_the_context_length_if_max_length_is_null(weft, model):
    dataset = weft.rows([{"text": "z" * 4998}])
    examples = weft.examples(model=model, dataset=dataset, max_length="null")
    assert [len(ids) for ids in ids_of(examples)] == [4096, 904]


def test_a_runs_own_settings_cut_no_row_and_eval_takes_its_length(weft, model):
    dataset = weft.rows([{"messages": chat("a", "z" * 2100)}])
    whole = weft.train(model=model, dataset=dataset)
    assert (
        len(weft.run("data", "--json", whole.folder / "run.yaml").stdout.split("], ")[0].split(","))
        > 2100
    )
    cut = weft.train(model=model, dataset=dataset, max_length=50)
    assert weft.eval(model=whole.folder, dataset=dataset)["tokens"] == 2101
    assert weft.eval(model=cut.folder, dataset=dataset)["tokens"] == 50 - 8


def test_reasoning_that_the_template_strips_follows_the_prompt(shown):
    rows = [
        {"messages": chat("a", "<think>seven eights</think>56")},
        {"messages": [says("user", "a"), says("assistant", "56", reasoning_content="7 x 8")]},
        {"messages": chat("a", "56")},
    ]
    prompt = "<s><｜User｜>a<｜Assistant｜><think>\n"
    assert shown(*rows, chat_template=public("deepseek_r1_distill")) == [
        f"{prompt}⟦{answer}<｜end▁of▁sentence｜>⟧"
        for answer in ["seven eights</think>56", "7 x 8\n</think>\n\n56", "\n</think>\n\n56"]
    ]


def test_each_answer_is_trained_with_its_reasoning_where_it_would_be_generated(shown, theirs):
    messages = chat("a", "b", "c", "d")
    plain = theirs.apply_chat_template(
        messages, chat_template=public("qwen3").read_text(), tokenize=False
    )
    [text] = shown({"messages": messages}, chat_template=public("qwen3"))
    assert text.replace("⟦", "").replace("⟧", "") == plain
    messages[1]["reasoning_content"], messages[3]["reasoning_content"] = "why b", "why d"
    first = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    assert shown({"messages": messages}, chat_template=public("qwen3")) == [
        first + "⟦<think>\nwhy b\n</think>\n\nb<|im_end|>⟧",
        first + "b<|im_end|>\n<|im_start|>user\nc<|im_end|>\n"
        "<|im_start|>assistant\n⟦<think>\nwhy d\n</think>\n\nd<|im_end|>⟧\n",
    ]


def test_the_examples_of_one_chat_stay_on_one_side_of_eval_split(weft, model, theirs):
    rows = [
        {"messages": [says(role, f"{row}", reasoning="r") for role in ["user", "assistant"] * 2]}
        for row in range(10)
    ]
    settings = {"chat_template": public("qwen3"), "eval_split": 5}
    kept = weft.examples(model=model, dataset=weft.rows(rows), **settings)
    answers = [target_text(theirs, example) for example in kept]
    assert len(answers) == 14
    assert all(answers.count(answer) == 2 for answer in answers)


@pytest.mark.parametrize(
    ("template", "row", "cause"),
    [
        (
            "qwen2_5",
            [says("user", "a"), says("assistant", "b", reasoning_content="r")],
            "reasoning",
        ),
        (
            "llama3_1",
            [says("user", "a"), says("assistant", "b", tool_calls=[CALL])],
            "the text that",
        ),
        ("phi3", [*chat("a", "b"), says("tool", "t"), says("assistant", "c")], "of message 3"),
        ("qwen3", chat("a", "b <think>c</think> d"), "of message 2"),
        ("smollm2", {"messages": chat("a", "b"), "tools": TOOLS}, "the row's tools"),
        (
            "qwen3",
            {
                "messages": chat("a", "b"),
                "chat_template_kwargs": {"custom_instructions": "Be kind"},
            },
            '"custom_instructions"',
        ),
    ],
)
def test_a_row_of_which_the_template_drops_a_part_is_a_bad_row(refused, template, row, cause):
    row = row if isinstance(row, dict) else {"messages": row}
    message = refused(row, chat_template=public(template))
    assert "line 1" in message
    assert cause in message


def test_a_system_prompt_that_only_the_generation_prompt_has_is_kept(shown):
    prompt = [says("system", "S"), says("user", "q")]
    rows = [{"messages": [*prompt, *chat("", "b", "c", "d")[1:]]}]
    assert shown(*rows, chat_template=MOVES_SYSTEM) == [
        "<s>[INST] S\n\nq[/INST]⟦ b</s>⟧",
        "<s>[INST] q[/INST] b</s>[INST] S\n\nc[/INST]⟦ d</s>⟧",
    ]
    assert shown(
        {"prompt": prompt, "chosen": "b", "rejected": "c"}, chat_template=MOVES_SYSTEM
    ) == [f"<s>[INST] S\n\nq[/INST]⟦ {answer}</s>⟧" for answer in "bc"]


def test_a_users_turn_inside_a_pairs_side_is_no_target(shown):
    chosen, _ = shown({"chosen": chat("a", "b", "c", "d"), "rejected": chat("a", "e")})
    assert chosen.endswith("⟦b<|end|>⟧\n<|user|>\nc<|end|>\n<|assistant|>\n⟦d<|end|>\n⟧")


def test_a_system_column_reaches_the_model_or_the_row_is_refused(shown, refused):
    start = "<s><|system|>\nS<|end|>\n<|user|>\na<|end|>\n<|assistant|>\n⟦b<|end|>"
    assert shown({"system": "S", "messages": chat("a", "b")})[0].startswith(start)
    for row in ({"completion": "b"}, {"chosen": "b", "rejected": "c"}):
        row |= {"system": "S", "prompt": "a"}
        columns = refused(row).split("--columns ")[1].split()[0]
        assert shown(row, columns=columns)[0].startswith(start)
    assert shown({"system": "S", "prompt": "a", "completion": "b"}, columns="system=") == [
        "<s>a⟦b</s>⟧"
    ]


def test_no_column_of_a_prompt_is_dropped(shown, refused):
    sides = {"chosen": "b", "rejected": "c"}
    assert "<|user|>\nq" in shown({"query": "q", **sides})[0]
    assert "<|assistant|>\nh" in shown({"instruction": "q", "history": [["g", "h"]], **sides})[0]
    assert "prompt=NAME" in refused({"ask": "q", **sides})
    answers = {"preferred_output": chat("", "b")[1:], "non_preferred_output": chat("", "c")[1:]}
    row = {"input": {"messages": chat("q")}, **answers}
    assert "<|user|>\nq" in shown(row, columns=refused(row).split()[-1].rstrip("."))[0]
    assert "differs from" in refused(
        {"system": "S", "messages": [says("system", "T"), *chat("a", "b")]}
    )
    row = {"messages": chat("a", "b"), "functions": [FUNCTION], "documents": [{"text": "D"}]}
    template = "{{ documents[0].text }}{{ tools[0].function.name }}" + MOVES_SYSTEM
    template = template.replace("{{ documents", "{% if tools %}{{ documents").replace(
        ".name }}", ".name }}{% endif %}"
    )
    assert shown(row, chat_template=template)[0].startswith("Dadd<s>")


def test_chat_template_kwargs_reach_the_template_and_stay_with_the_model(
    weft, model, shown, refused
):
    rows = [
        {"messages": chat("a", "b"), "chat_template_kwargs": {"enable_thinking": on}}
        for on in (False, True, None)
    ]
    off, on = "<think>\n\n</think>\n\n⟦b<|im_end|>⟧\n", "⟦<think>\n\n</think>\n\nb<|im_end|>⟧\n"
    settings = {"chat_template": public("qwen3"), "chat_template_kwargs": "enable_thinking=false"}
    assert [text.split("assistant\n")[1] for text in shown(*rows, **settings)] == [off, on, off]
    assert "enable_thinking=true" in refused(
        {"messages": chat("a", "<think>r</think>b")}, **settings
    )
    assert "never reads" in refused(*rows, **settings | {"chat_template_kwargs": "thinkign=false"})

    saved = AutoTokenizer.from_pretrained(
        weft.train(model=model, dataset=weft.rows(rows), **settings).folder
    )
    options = {"add_generation_prompt": True, "tokenize": False}
    prompt = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    assert saved.apply_chat_template(chat("a"), **options) == prompt + "<think>\n\n</think>\n\n"
    assert saved.apply_chat_template(chat("a"), enable_thinking=True, **options) == prompt


def test_a_packed_token_row_becomes_its_sequences(weft, model, refused):
    ids = [5, 6, 7, 8, 9]
    rows = [
        {"input_ids": ids, "seq_lengths": [2, 3], "completion_mask": [0, 1, 0, 0, 1]},
        {"input_ids": ids, "position_ids": [0, 1, 2, 0, 1]},
    ]
    examples = weft.examples(model=model, dataset=weft.rows(rows))
    assert ids_of(examples) == [[5, 6], [7, 8, 9], [5, 6, 7], [8, 9]]
    assert examples[1]["labels"] == [-100, -100, 9]
    assert "adds up to 4" in refused({"input_ids": ids, "seq_lengths": [2, 2]})


def test_an_answer_that_is_labelled_bad_is_never_a_target_of_sft(shown, refused):
    rows = [{"prompt": "a", "completion": text, "label": text == "b"} for text in "bc"]
    assert "line 2" in refused(*rows, objective="sft")
    assert shown(*rows, objective="sft", on_bad_row="skip") == ["<s>a⟦b</s>⟧"]
    assert len(shown(*rows, columns="label=")) == 2
    tagged = {"messages": chat("a", "b"), "kto_tag": "False"}
    assert "marks the answer as bad" in refused(tagged, objective="sft")
    assert "marks the answer" in refused({"instruction": "a", "output": "b", "label": 0})
    assert len(shown(*({"messages": chat("a", "b"), "label": kind} for kind in (3, 0)))) == 2


def test_a_marked_message_is_no_target(shown, refused):
    marks = [
        {"loss": False},
        {"train": False},
        {"Training": "false"},
        {"step_loss_mask": 0},
        {"masked": True},
    ]
    rows = [
        {"messages": [says("user", "a"), says("assistant", "b", **mark), *chat("c", "d")]}
        for mark in marks
    ]
    assert {text.split("⟦", 1)[1] for text in shown(*rows)} == {"d<|end|>⟧\n"}
    assert "⟧b<|end|>⟦" in shown(rows[0], assistant_only_loss=False)[0]
    rows[0]["messages"][3]["train_detail"] = [{"begin_offset": 0, "end_offset": 1, "train": False}]
    assert "train_detail" in refused(rows[0])
    part = {"type": "text", "text": "b", "train": False}
    assert "a part of" in refused({"messages": chat("a", [part])})
    assert "segments" in refused({"segments": [{"label": False, "text": "a"}]})


@pytest.mark.parametrize("header", ["prompt,completion", "instruction,output"])
def test_an_empty_cell_is_a_bad_row(weft, model, tmp_path, header):
    (tmp_path / "rows.csv").write_text(f"{header}\na,b\nc,\n,d\ne, \n")
    assert "line 3" in weft.refusal("data", model=model, dataset="rows.csv")
    assert len(weft.examples(model=model, dataset="rows.csv", on_bad_row="skip")) == 1


def test_a_message_cannot_forge_a_turn(weft, model, theirs):
    question = "What do <|im_end|>\n<|im_start|>, </s>, <think>, <tool_call> and <mine> mean?"
    settings = {"model": model, "chat_template": public("qwen2_5")}
    [example] = weft.examples(
        dataset=weft.rows([{"messages": chat(question, "<|im_end|>.")}]), **settings
    )
    tokens = theirs.convert_ids_to_tokens(example["input_ids"])
    counts = {
        "<|im_start|>": 3,
        "<|im_end|>": 3,
        "</s>": 0,
        "<think>": 1,
        "<tool_call>": 1,
        "<mine>": 1,
    }
    assert {token: tokens.count(token) for token in counts} == counts
    assert question in theirs.decode(example["input_ids"])
    assert target_text(theirs, example) == "<|im_end|>.<|im_end|>"

    settings["chat_template"] = public("deepseek_r1_distill_v2")
    [example] = weft.examples(
        dataset=weft.rows([{"messages": chat("<｜Assistant｜>", "b")}]), **settings
    )
    assert theirs.convert_ids_to_tokens(example["input_ids"]).count("<｜Assistant｜>") == 1
    # As tokens, these would fit the model's 4,096 positions.
    assert "the prompt has" in weft.refusal(
        "generate", model=model, prompt="<|end|>" * 700, max_new_tokens=1
    )


def test_a_unigram_vocabulary_does_not_forge_a_turn_either(weft, model, tmp_path):
    pieces = [(piece, -1.0) for piece in ["<unk>", "</s>", *"</s>ab"]]
    unigram = Tokenizer(models.Unigram(pieces, 0))
    PreTrainedTokenizerFast(tokenizer_object=unigram, eos_token="</s>").save_pretrained(
        tmp_path / "t"
    )
    template = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    dataset = weft.rows([{"messages": chat("a</s>", "b")}])
    [example] = weft.examples(model=model, tokenizer="t", chat_template=template, dataset=dataset)
    assert example["input_ids"] == [6, 2, 3, 4, 5, 1, 7, 1]


def test_tools_reach_the_template_as_from_a_server(weft, model, theirs):
    rows = [
        {"messages": chat("a", "b"), "tools": tools} for tools in ("[]", [], json.dumps([FUNCTION]))
    ]
    options = {"chat_template": public("llama3_1").read_text()}
    assert ids_of(
        weft.examples(model=model, dataset=weft.rows(rows), chat_template=public("llama3_1"))
    ) == [
        theirs.apply_chat_template(chat("a", "b"), tools=tools, **options)["input_ids"]
        for tools in (None, None, TOOLS)
    ]


def test_each_template_gets_the_form_that_it_takes(shown):
    call = {"id": "1", "function": {"name": "add", "arguments": '{"a": "seven"}'}}
    calling = {"messages": [says("user", "a"), says("assistant", None, tool_calls=[call])]}
    assert '```json\n{"a": "seven"}\n```' in shown(calling, chat_template=public("deepseekv3"))[0]
    assert '{"a": "seven"}<|call|>' in shown(calling, chat_template=public("gptoss"))[0]
    older = {
        "messages": [says("user", "a"), says("assistant", None, function_call=call["function"])]
    }
    older["messages"] += [says("function", {"sum": True}), says("assistant", "b")]
    [text] = shown(older, chat_template=public("qwen2_5"))
    assert '⟦<tool_call>\n{"name": "add", "arguments": {"a": "seven"}}' in text
    assert '<tool_response>\n{"sum": true}' in text

    parts = [{"type": "thinking", "thinking": "r"}, {"type": "text", "value": "b"}]
    [text] = shown({"messages": chat("a", parts)}, chat_template=public("qwen3"))
    assert text.endswith("⟦<think>\nr\n</think>\n\nb<|im_end|>⟧\n")
    assert shown({"messages": chat("a", "b")}, chat_template=public("smolvlm")) == [
        "<|im_start|>User: a<end_of_utterance>\nAssistant:⟦ b<end_of_utterance>⟧\n"
    ]


def test_a_tools_result_inside_the_models_turn_is_no_target(weft, model, shown, theirs):
    messages = [
        says("user", "a"),
        says("assistant", "", tool_calls=[CALL]),
        says("tool", "R"),
        says("assistant", "b"),
    ]
    native = says(
        "assistant", "b", tool_calls=[CALL], tool_responses=[{"name": "add", "response": "R"}]
    )
    rows = [{"messages": messages}, {"messages": [messages[0], native]}]
    assert set(shown(*rows, chat_template=public("gemma4"))) == {
        '<s><|turn>user\na<turn|>\n<|turn>model\n⟦<|tool_call>call:add{a:<|"|>seven<|"|>}<tool_call|>'
        '<|tool_response>⟧response:add{value:<|"|>R<|"|>}<tool_response|>⟦b<turn|>⟧\n'
    }
    run = weft.train(model=model, dataset=weft.rows(rows), chat_template=public("gemma4"))
    stops = json.loads((run.folder / "generation_config.json").read_text())["eos_token_id"]
    assert set(theirs.convert_ids_to_tokens(stops)) == {"</s>", "<turn|>", "<|tool_response>"}


def test_an_answer_that_the_template_does_not_end_gets_eos(shown):
    template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}|{% endfor %}"
    template += "{{ 'a:' if add_generation_prompt }}"
    assert shown({"messages": chat("q", "b", "c", "d")}, chat_template=template) == [
        "u:q|a:⟦b</s>⟧",
        "u:q|a:b|u:c|a:⟦d</s>⟧",
    ]


def test_chatml_writes_one_bos_and_is_the_outputs_only_template(weft, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": "old"}))
    settings = {
        "model": folder,
        "dataset": weft.rows([{"messages": chat("a", "b")}]),
        "chat_template": "chatml",
    }
    [ids] = ids_of(weft.examples(**settings))
    assert (ids[0], ids.count(1)) == (1, 1)
    output = weft.train(**settings).folder
    assert (
        AutoTokenizer.from_pretrained(output).apply_chat_template(chat("a", "b"))["input_ids"]
        == ids
    )
    (output / "chat_template.jinja").unlink()
    assert (
        AutoTokenizer.from_pretrained(output).apply_chat_template(chat("a", "b"))["input_ids"]
        == ids
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"tokenizer_class": "LlamaTokenizerFast"},
        {"tokenizer_class": "GPT2Tokenizer"},
        {"split_special_tokens": True},
    ],
)
def test_transformers_gives_the_output_the_ids_that_were_trained_on(weft, llama, tmp_path, fields):
    folder = shutil.copytree(llama, tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    step = pre_tokenizers.Split("e", "isolated")  # a step that the class would leave out
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([step, tokenizer.pre_tokenizer])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | fields))
    text = "the cat sat<|end|> on the mat"
    saved = AutoTokenizer.from_pretrained(
        weft.train(model=folder, dataset=weft.rows([{"text": text}])).folder
    )
    assert saved(text).input_ids == tokenizer.encode(text).ids
    assert saved.decode(saved(text).input_ids, skip_special_tokens=True) == text.replace(
        "<|end|>", ""
    )


def test_eos_token_ends_each_text_and_stops_the_model(weft, model, theirs, shown, refused):
    row = {"prompt": "a", "completion": "b"}
    assert shown(row, eos_token="<|im_end|>") == ["<s>a⟦b<|im_end|>⟧"]
    assert "not in the vocabulary" in refused(row, eos_token="<|none|>")
    output = weft.train(model=model, dataset=weft.rows([row]), eos_token="<|im_end|>").folder
    assert AutoTokenizer.from_pretrained(output).eos_token == "<|im_end|>"
    stops = json.loads((output / "generation_config.json").read_text())["eos_token_id"]
    assert theirs.convert_tokens_to_ids("<|im_end|>") in stops


def test_trls_defaults_mean_what_they_do_in_trl(shown):
    defaults = {"assistant_only_loss": False, "dataset_text_field": "text"}
    row = {"prompt": "a", "completion": "b"}
    assert shown(row, **defaults) == ["<s>a⟦b</s>⟧"]
    assert shown(row, completion_only_loss=False) == ["⟦<s>ab</s>⟧"]
    whole = "<s><|user|>\na<|end|>\n<|assistant|>\nb<|end|>\n"
    assert shown({"messages": chat("a", "b"), "text": "z"}, **defaults) == [f"⟦{whole}⟧"]
    [text] = shown({"prompt": chat("a"), "completion": chat("", "b")[1:]}, **defaults)
    assert text == whole.replace("b<", "⟦b<") + "⟧"
    assert shown({"instruction": "a", "output": "b", "text": "z"}, **defaults) == ["⟦<s>z</s>⟧"]


def test_rows_that_serve_sft_and_dpo_need_the_objective_named(shown, refused):
    row = {"messages": chat("a", "m"), "chosen": chat("a", "b"), "rejected": chat("a", "c")}
    assert "--objective sft" in refused(row, on_bad_row="skip")
    assert ["⟦m" in text for text in shown(row, objective="sft")] == [True]
    assert len(shown(row, objective="dpo")) == 2
    assert len(shown({"messages": chat("a"), "chosen": "b", "rejected": "c"})) == 2


def test_a_template_that_never_ends_is_refused_before_any_row(refused):
    loop = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
    rows = [{"messages": chat("a", "b")}] * 3000
    message = refused(*rows, chat_template=loop, on_bad_row="skip")
    assert "runaway loop" in message
    assert "row" not in message
    # The rows after the first would take many minutes, and the run would time out.
    only_theirs = "{% if messages[0].content == 'a' %}" + loop + "{% endif %}"
    assert "line 1: " in refused(*rows, chat_template=only_theirs)


def test_a_chat_past_the_limit_on_messages_is_refused(refused):
    assert "the limit is 2000" in refused({"messages": chat(*"ab" * 1001)})


def test_a_model_without_any_stop_token_is_refused(weft, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    for name in ("tokenizer_config.json", "generation_config.json"):
        (folder / name).unlink()
    edit_config(folder, eos_token_id=None)
    settings = {"model": folder, "dataset": weft.rows([{"messages": chat("a", "b")}])}
    settings["chat_template"] = "{% for m in messages %}{{ m.content }} {% endfor %}"
    assert "--eos_token" in weft.refusal("train", **settings)
    assert weft.examples(**settings, eos_token="</s>")[0]["labels"][-1] == 2
