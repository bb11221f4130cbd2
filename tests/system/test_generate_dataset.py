"""`weft generate --dataset` and `weft chat`: what the model is shown, and what comes out."""

import json
import os
import pty
import select
import signal
import subprocess

import oracle
import pytest
import torch
from tiny_models import chat, letters, random_prompts, save_endless, save_letters

COFFEE = "a ☕ STOP here"
ANSWERS = {"the sky": "it is blue", "drink": COFFEE}


@pytest.fixture(scope="module")
def taught(build, tmp_path_factory, llama):
    from program import Weft

    weft = Weft(build / "weft", tmp_path_factory.mktemp("taught"))
    chats = [chat(*pair) for pair in ANSWERS.items()]
    chats += [chat("the sky", "it is blue", "again", "still blue"), chat("again", "what")]
    dataset = weft.rows({"messages": each} for each in chats)
    settings = {"max_steps": 120, "learning_rate": 1e-2, "cache_dir": weft.folder / "cache"}
    return weft.train(model=llama, dataset=dataset, **settings).folder


def test_each_kind_of_row_gives_the_prompt_that_training_would(weft, llama, tokenizer):
    question, answer = "the cat", "sat"
    as_chat = tokenizer.apply_chat_template(chat(question), add_generation_prompt=True)["input_ids"]
    as_text, ids = tokenizer(question).input_ids, tokenizer(answer).input_ids[1:]
    sharegpt = [{"from": "human", "value": question}, {"from": "gpt", "value": answer}]
    cases = [
        ({"prompt": question, "id": 7}, as_text, None),
        ({"prompt": question, "completion": answer}, as_text, answer),
        ({"prompt": chat(question)}, as_chat, None),
        ({"prompt": chat(question), "completion": chat("", answer)[1:]}, as_chat, answer),
        ({"messages": chat(question)}, as_chat, None),
        ({"messages": chat(question, answer)}, as_chat, answer),
        ({"messages": chat(question, answer), "reference": 4}, as_chat, 4),
        ({"conversations": sharegpt}, as_chat, answer),
        ({"instruction": question}, as_chat, None),
        ({"instruction": question, "input": "", "output": answer}, as_chat, answer),
        ({"chosen": chat(question, answer), "rejected": chat(question, "no")}, as_chat, answer),
        ({"input_ids": [0, *as_text], "attention_mask": [0] + [1] * len(as_text)}, as_text, None),
        ({"input_ids": as_text + ids, "labels": [-100] * len(as_text) + ids}, as_text, answer),
    ]
    lines = weft.samples([row for row, *_ in cases], model=llama, max_new_tokens=3)
    model = oracle.load(llama)
    for line, (row, prompt, reference) in zip(lines, cases, strict=True):
        assert oracle.generation_errors(model, [line | {"input_ids": prompt}])[0] < 1e-4, row
        assert line.get("reference") == reference
        own = {name: value for name, value in row.items() if name != "completion"}
        assert line.items() >= own.items()
        assert line.keys() - own.keys() - {"reference"} == {
            *("completion", "completion_ids", "logprobs", "finish_reason")
        }


def test_two_whole_texts_do_not_give_away_the_start_of_their_answer(weft, llama):
    start = "\n\nHuman: the sky\n\nAssistant:"
    pair = {"chosen": f"{start} it is blue", "rejected": f"{start} it is red"}
    (line,) = weft.samples([pair], model=llama, max_new_tokens=1)
    assert line["reference"] == " it is blue"
    rows = weft.rows([{"chosen": "the sky is blue", "rejected": "the sky is red"}])
    assert "no prompt column" in weft.refusal("generate", model=llama, dataset=rows)


def test_only_held_out_rows_are_answered_even_if_all_are_on_one_line(weft, llama):
    rows = weft.folder / "rows.json"
    rows.write_text(json.dumps([{"prompt": f"the {n}", "completion": "cat"} for n in range(20)]))
    job = weft.folder / "job.yaml"
    job.write_text(f"model: {llama}\ndataset: {rows}\neval_split: 4\nmax_new_tokens: 1\n")
    assert len(weft.run("generate", job).stdout.splitlines()) == 4
    other = weft.rows({"prompt": f"a {n}", "completion": "dog"} for n in range(10))
    assert len(weft.run("generate", job, dataset=other).stdout.splitlines()) == 10
    assert "not applied to other data" in weft.run("eval", job, dataset=other).stderr


def test_columns_are_named_as_for_training_and_none_is_lost(weft, llama):
    expected = weft.samples([{"messages": chat("the cat")}], model=llama)[0]["completion_ids"]
    row = {"q": "the cat", "a": "sat", "logprobs": "mine"}
    for settings in [
        {"columns": "instruction=q,output=a"},
        {"columns": "prompt=q,reference=a", "apply_chat_template": True},
    ]:
        (line,) = weft.samples([row], model=llama, **settings)
        assert (line["completion_ids"], line["reference"]) == (expected, "sat")
        assert line["original_logprobs"] == "mine"
    rows = weft.rows([{"question": "the cat"}])
    assert "--columns prompt=question" in weft.refusal("generate", model=llama, dataset=rows)


def test_a_sample_ends_with_its_stop_token_or_at_the_limit(weft, taught, tokenizer):
    rows = [{"instruction": question} for question in ANSWERS]
    for line, answer in zip(weft.samples(rows, model=taught), ANSWERS.values(), strict=True):
        assert (line["completion"], line["finish_reason"]) == (answer, "stop")
        assert tokenizer.decode(line["completion_ids"]) == answer + "<|end|>"
        assert len(line["logprobs"]) == len(line["completion_ids"])
    (line,) = weft.samples(rows[:1], model=taught, max_new_tokens=2)
    assert (line["completion"], line["finish_reason"]) == ("it is", "length")


@pytest.mark.parametrize("nproc", [1, 2])
def test_the_text_ends_before_a_stop_string_that_spans_tokens(weft, taught, tokenizer, nproc):
    assert len(tokenizer("☕").input_ids) == 1 + 3
    rows = [{"instruction": "drink"}] * 3
    settings = {"model": taught, "dataset": weft.rows(rows), "nproc": nproc}
    printed = weft.run("generate", "--stop", "☕ S!", "☕ ST", "here", **settings).stdout
    for line in map(json.loads, printed.splitlines()):
        assert (line["completion"], line["finish_reason"]) == ("a ", "stop")
        assert tokenizer.decode(line["completion_ids"]) == "a ☕ ST"


def test_a_stream_has_whole_characters_and_no_part_of_a_stop_string(weft, taught):
    settings = {"model": taught, "prompt": "drink"}
    assert weft.run("generate", **settings).stdout == COFFEE + "\n"
    assert weft.run("generate", **settings, stop="STOP").stdout == "a ☕ \n"
    assert weft.run("generate", **settings, stop="here, or not").stdout == COFFEE + "\n"


def test_a_newline_can_be_a_stop_string_on_the_command_line(weft, llama, tokenizer):
    settings = {"model": llama, "num_generations": 40, "temperature": 9, "max_new_tokens": 200}
    whole, cut = (
        weft.samples([{"prompt": "a"}], **settings | more) for more in ({}, {"stop": r"\n"})
    )
    assert sum("\n" in line["completion"] for line in whole) > 3
    assert [line["completion"] for line in cut] == [
        line["completion"].split("\n")[0] for line in whole
    ]


def test_a_prompt_that_is_too_long_is_a_bad_row_before_anything_is_generated(weft, tmp_path):
    folder = save_endless(tmp_path / "model", "gpt2", n_positions=20)
    rows = random_prompts([5, 20, 19])
    message = weft.refusal("generate", model=folder, dataset=weft.rows(rows))
    assert "line 2: the prompt has 20 tokens, and the model's context length is 20" in message
    lines = weft.samples(rows, model=folder, on_bad_row="skip")
    assert [len(line["completion_ids"]) for line in lines] == [15, 1]
    assert {(line["completion"], line["finish_reason"]) for line in lines} == {(None, "length")}


def test_a_prompt_does_not_end_in_the_eos_that_its_tokenizer_appends(weft, tmp_path):
    from tokenizers import Tokenizer, processors

    folder = save_letters(save_endless(tmp_path / "model", "llama"))
    tokenizer, end = Tokenizer.from_file(str(folder / "tokenizer.json")), letters([2])
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, 2)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (line,) = weft.samples([{"prompt": letters([5, 6])}], model=folder, max_new_tokens=5)
    expected = oracle.load(folder).generate(torch.tensor([[5, 6]]), max_new_tokens=5)
    assert line["completion"] == letters(expected[0, 2:])


def test_a_training_file_gives_its_model_and_its_held_out_rows(weft, llama, tokenizer):
    rows = [{"instruction": f"the cat {number}", "output": "sat"} for number in range(12)]
    job = weft.folder / "job.yaml"
    settings = {"model": llama, "dataset": weft.rows(rows), "eval_split": 3, "max_steps": 1}
    settings |= {"output_dir": "out", "nproc": 2, "mesh": "1,1,2,1", "max_new_tokens": 2}
    job.write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
    weft.run("train", job)
    trained = weft.run("data", job, "--json").stdout.splitlines()
    trained = "".join(tokenizer.decode(json.loads(line)["input_ids"]) for line in trained)
    held = [row["instruction"] for row in rows if row["instruction"] + "<" not in trained]
    lines = map(json.loads, weft.run("generate", job).stdout.splitlines())
    assert [line["instruction"] for line in lines] == held
    assert len(held) == 3
    assert weft.run("generate", job, dataset=weft.rows(rows)).stdout.count("\n") == 12
    assert "processes" not in weft.run("generate", job, prompt="the cat").stderr


@pytest.mark.parametrize("mesh", [{}, {"nproc": 2, "mesh": "1,1,2,1"}])
def test_a_chat_remembers_until_it_is_cleared(weft, taught, mesh):
    typed = "the sky\nagain\n\n/clear\nagain\n/exit\nthe sky\n"
    command = weft.command("chat", model=taught, **mesh)
    result = subprocess.run(
        command,
        input=typed,
        env=weft.environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert result.stdout == "it is blue\nstill blue\nwhat\n"


def test_in_a_terminal_ctrl_c_ends_the_answer_and_not_the_chat(weft, tmp_path):
    folder = save_letters(save_endless(tmp_path / "model", "llama", max_position_embeddings=10**5))
    template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    command = weft.command("chat", model=folder, chat_template=template, max_new_tokens=90000)
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)

    with subprocess.Popen(command, env=weft.environment, **streams) as process:
        try:
            read_until(b">>> ")
            os.write(ours, f"{letters([5])}\n".encode())
            read_until(b"\n")
            read_until(b"\xe4")
            process.send_signal(signal.SIGINT)
            read_until(b">>> ")
            os.write(ours, b"\x04")
            assert process.wait(30) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
