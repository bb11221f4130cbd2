"""What `weft data` makes of rows, and what it refuses."""

import shutil

import pytest
from measures import ids_of, target_text
from tiny_models import VOCABULARY, chat, edit_config, save_tokenizer
from transformers import AutoTokenizer

BOS, EOS = 1, 2


def test_text_gets_one_bos_and_one_eos(weft, llama, tokenizer):
    texts = ["the cat é", "the cat é</s>", "<s>the cat é"]
    examples = weft.examples(model=llama, dataset=weft.rows({"text": text} for text in texts))
    ids = [*tokenizer("the cat é").input_ids, EOS]
    assert ids.count(BOS) == 1
    assert examples == [{"input_ids": ids, "labels": ids}] * 3


def test_a_chat_has_transformers_ids_and_only_its_answers_are_targets(weft, llama, tokenizer):
    messages = [{"role": "system", "content": "it is"}, *chat("the sky", "Z", "blue", "red ")]
    dataset = weft.rows([{"messages": messages}])
    [example] = weft.examples(model=llama, dataset=dataset)
    assert example["input_ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert example["input_ids"].count(BOS) == 1
    assert target_text(tokenizer, example) == "Z<|end|>red <|end|>"

    [whole] = weft.examples(model=llama, dataset=dataset, assistant_only_loss=False)
    assert whole["labels"] == example["input_ids"]


def test_a_token_across_the_boundary_is_a_target(weft, llama, tokenizer):
    rows = [{"q": "Colour: ", "a": "red", "text": "unused"}, {"q": "it</s>", "a": ""}]
    settings = {"model": llama, "dataset": weft.rows(rows), "columns": "prompt=q,completion=a"}
    straddling, empty = weft.examples(**settings)
    assert straddling["input_ids"] == [*tokenizer("Colour: red").input_ids, EOS]
    assert target_text(tokenizer, straddling) == " red</s>"
    assert target_text(tokenizer, empty) == "</s>"
    assert "unused columns: text" in weft.run("data", **settings).stderr


def test_answers_inside_a_prompt_of_messages_are_no_targets(weft, llama, tokenizer):
    messages = chat("a", "b", "c", "d")
    dataset = weft.rows([{"prompt": messages[:3], "completion": messages[3:]}])
    [example] = weft.examples(model=llama, dataset=dataset)
    assert example["input_ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert target_text(tokenizer, example) == "d<|end|>"


def test_an_answer_of_weight_zero_is_no_target(weft, llama, tokenizer):
    messages = chat("a", "b", "c", "d")
    messages[1]["weight"], messages[3]["weight"] = 0, 1
    [example] = weft.examples(model=llama, dataset=weft.rows([{"messages": messages}]))
    assert target_text(tokenizer, example) == "d<|end|>"


def test_json_lines_are_known_without_their_extension(weft, llama, tmp_path):
    (tmp_path / "rows").write_text('\n{ "input_ids": [5, 6] }\n{"input_ids": [7, 8]}\n')
    assert ids_of(weft.examples(model=llama, dataset="rows")) == [[5, 6], [7, 8]]


def test_padding_that_equals_eos_takes_no_target_away(weft, llama):
    rows = [
        {"input_ids": [2, 2, 1, 7, 2], "attention_mask": [0, 0, 1, 1, 1]},
        {"input_ids": [1, 7, 8, 9, 2, 2], "attention_mask": [1, 1, 1, 1, 1, 0]},
    ]
    dataset = weft.rows(rows)
    assert ids_of(weft.examples(model=llama, dataset=dataset)) == [[1, 7, 2], [1, 7, 8, 9, 2]]
    assert weft.eval(model=llama, dataset=dataset)["tokens"] == 6


def test_long_rows_are_split_or_cut_and_counted(weft, llama):
    ids = list(range(10, 31))
    rows = [
        {"input_ids": ids},
        {"input_ids": ids, "labels": [-100] * 5 + ids[5:]},
        {"input_ids": ids, "labels": [-100] * 20 + ids[20:]},
    ]
    settings = {"model": llama, "dataset": weft.rows(rows), "max_length": 8}
    assert ids_of(weft.examples(**settings)) == [ids[:8], ids[8:16], ids[16:], ids[:8]]
    stderr = weft.run("data", **settings).stderr
    assert "1 row split, 1 truncated, 16 target tokens lost" in stderr  # 2 + 13 + 1
    assert "dropped 1 row" in stderr
    assert "loses 43% of the targets" in stderr  # 16 of 37
    assert "Raise --max_length" in weft.refusal(
        "data", **settings | {"dataset": weft.rows(rows[2:])}
    )


@pytest.mark.parametrize(
    ("sample_by", "texts"),
    [
        ("document", ["the cat\nsat\n\n\non the mat\n"]),
        ("paragraph", ["the cat\nsat", "on the mat"]),
        ("line", ["the cat", "sat", "on the mat"]),
    ],
)
def test_a_text_file_with_any_line_ends(weft, llama, tokenizer, tmp_path, sample_by, texts):
    (tmp_path / "a.txt").write_bytes("\ufeffthe cat\r\nsat\r\r\n\non the mat\r\n".encode())
    examples = weft.examples(model=llama, dataset="a.txt", sample_by=sample_by)
    assert ids_of(examples) == [[*tokenizer(text).input_ids, EOS] for text in texts]


def test_files_are_read_in_order_and_only_as_far_as_asked(weft, llama, tmp_path):
    many = weft.rows({"input_ids": [row % 300, row // 300]} for row in range(5000))
    (tmp_path / "b.jsonl").write_bytes(b'\xef\xbb\xbf{"input_ids": [5, 6]}\r\n\r\nnot JSON')
    examples = weft.examples(model=llama, dataset=f"{many},b.jsonl", max_train_samples=5001)
    assert ids_of(examples) == [[row % 300, row // 300] for row in range(5000)] + [[5, 6]]


def test_targets_are_highlighted_for_people(weft, llama):
    output = weft.run("data", model=llama, dataset=weft.rows([{"messages": chat("a", "b\x1b")}]))
    assert "<|user|>\na<|end|>\n<|assistant|>\n⟦b\\x1b<|end|>⟧\n" in output.stdout
    assert "Tokens per example" in output.stdout


TEXT, TOKENS = b'{"text": "the cat"}', b'{"input_ids": [1, 2]}'
CHAT = b'{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}'
PAIR = b'{"prompt": "a", "completion": "b"}'
BAD_ROWS = [
    (TEXT, b'{"text": "cut', "not valid JSON at column"),
    (TEXT, b'{"text": "\xff"}', "UTF-8"),
    (TEXT, b'["text"]', "expected a JSON object"),
    (TEXT, b'{"txt": "a"}', '"text" is missing; the row\'s columns are "txt"'),
    (TEXT, b'{"text": null}', '"text" is null'),
    (PAIR, b'{"prompt": "a", "completion": {"n": 1}}', '"completion" is an object; expected a'),
    (CHAT, CHAT.replace(b"user", b"narrator"), '"role" is "narrator"; expected system, user'),
    (CHAT, CHAT.replace(b'"b"', b"true"), 'message 2 of "messages", "content" is true'),
    (CHAT, CHAT.replace(b'"a"', b'[{"type": "image"}]'), 'a part of the type "image"'),
    (CHAT, b"""{"messages": "[{'role': 'user'}]"}""", "not as Python prints it"),
    (TEXT, b'{"text": 123456789012345678901234567890.5}', "expected a string"),
    (TOKENS, b'{"input_ids": [1, 331]}', "token id 331, outside the model's vocabulary of 331"),
    (TOKENS, b'{"input_ids": [1, -100]}', "token id -100"),
    (TOKENS, b'{"input_ids": [1, 4294967297]}', "token id 4294967297"),
    (TOKENS, b'{"input_ids": [1, 2.5]}', "holds 2.5"),
    (TOKENS, b'{"input_ids": [1, 2], "labels": [1, 999]}', '"labels" holds the token id 999'),
    (TOKENS, b'{"input_ids": [1, 2], "labels": [1]}', "expected a list of 2"),
    (TOKENS, b'{"input_ids": [1, 2, 3], "attention_mask": [1, 0, 1]}', "a 0 between 1s"),
]


@pytest.mark.parametrize(("good", "bad", "cause"), BAD_ROWS)
@pytest.mark.slow_after(5)
def test_a_bad_row_is_named_before_training(weft, llama, tmp_path, good, bad, cause):
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join([good, b"", bad, good]))
    message = weft.refusal("train", model=llama, dataset="rows.jsonl", nproc=2)
    assert "rows.jsonl, line 3: " in message
    assert cause in message
    assert not (tmp_path / "runs").exists()


def test_skipped_rows_are_counted_even_at_the_top(weft, llama, tmp_path):
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join([b"{", b"{}", TOKENS, b"3", TOKENS]))
    result = weft.run("data", "--json", model=llama, dataset="rows.jsonl", on_bad_row="skip")
    assert len(result.stdout.splitlines()) == 2
    assert "skipped 3 bad rows" in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.jsonl", None, "No such file"),
        ("empty.jsonl", b"\n\n", "is empty"),
        ("empty.txt", b"", "is empty"),
        ("latin.txt", b"caf\xe9", "UTF-8"),
        ("rows.jsonl", b'{"text": null}', '"text" is null'),
        ("rows.jsonl", b'{"q": "a", "a": "b"}', "--columns prompt=q,completion=a"),
        ("rows.jsonl", b'{"messages": [{"role": "user", "content": "a"}]}', "assistant turn"),
    ],
)
def test_an_unusable_file_is_named(weft, llama, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    message = weft.refusal("train", model=llama, dataset=name)
    assert name in message
    assert cause in message


def test_a_tokenizer_that_is_larger_than_the_model_is_refused(weft, llama, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "model")
    edit_config(folder, vocab_size=VOCABULARY // 3)
    message = weft.refusal("data", model=folder, dataset=weft.rows([{"text": "the cat"}]))
    assert "line 1" in message
    assert "outside the model's vocabulary of 110" in message


def test_a_missing_template_is_no_bad_row_and_another_can_be_given(weft, llama, tmp_path):
    plain = save_tokenizer(tmp_path / "plain", template=None)
    settings = {
        "model": llama,
        "tokenizer": plain,
        "dataset": weft.rows([{"messages": chat("a", "b")}]),
    }
    message = weft.refusal("data", **settings, on_bad_row="skip")
    assert "has no chat template" in message
    assert "--chat_template chatml" in message
    assert "line 1" not in message

    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    template += "{% if add_generation_prompt %}assistant:{% endif %}"
    (tmp_path / "t.jinja").write_text(template)
    run = weft.train(**settings, chat_template="t.jinja")
    assert AutoTokenizer.from_pretrained(run.folder).chat_template == template
