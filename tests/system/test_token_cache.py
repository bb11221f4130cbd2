"""Tokens are made once, and the cache never gives stale ones."""

import datetime
import os
import random
import shutil
import subprocess
import time

import pytest
from measures import assert_identical_runs, ids_of
from program import read_rows
from tiny_models import CORPUS, TEMPLATE, chat, random_examples, save_tokenizer

EOS = 2
CHATS = [{"messages": chat("the sky", "blue")}, {"messages": chat("the cat", "sat on the mat")}]
DATED = "{{ strftime_now('%d %B %Y') }}" + TEMPLATE


def look(weft, **settings):
    """The examples, and whether the cache had them."""
    result = weft.run("data", "--json", **settings)
    return read_rows(result.stdout), "(cached)" in result.stderr


def long_text(size):
    draw = random.Random(0)
    return "".join(
        draw.choice(CORPUS) + draw.choice(["\n", " é ", "\n\n"]) for _ in range(size // 18)
    )


def test_a_second_run_finds_the_tokens_by_content_and_reports_the_same(weft, llama, tmp_path):
    rows = weft.rows([{"note": 1} | CHATS[0], {"messages": 3}, *CHATS])
    settings = {"model": llama, "on_bad_row": "skip", "max_length": 14}
    first = weft.run("data", **settings, dataset=rows.name)
    shutil.copy(rows, tmp_path / "moved.jsonl")
    second = weft.run("data", **settings, dataset="moved.jsonl")
    assert "(cached)" in second.stderr
    for stream in ("stdout", "stderr"):
        again = getattr(second, stream).replace(" (cached)", "").replace("moved.jsonl", rows.name)
        assert again == getattr(first, stream)
    assert "line 2" in weft.refusal("data", model=llama, dataset=rows, max_length=14)
    assert not look(weft, **settings, dataset=rows, overwrite_cache=True)[1]


@pytest.mark.parametrize(
    "change",
    [
        {"max_length": 14},
        {"assistant_only_loss": False},
        {"max_train_samples": 1},
        {"chat_template": "t.jinja"},
        {"tokenizer": "other"},
        {"add_tokens": "sky"},
        {"columns": "messages=again"},
    ],
)
def test_whatever_changes_the_tokens_misses_the_cache(weft, llama, tmp_path, change):
    (tmp_path / "t.jinja").write_text("the" + TEMPLATE)
    save_tokenizer(tmp_path / "other", template="cat" + TEMPLATE)
    rows = weft.rows(row | {"again": chat("a", "b")} for row in CHATS)
    usual, _ = look(weft, model=llama, dataset=rows)
    changed, was_cached = look(weft, model=llama, dataset=rows, **change)
    assert not was_cached
    assert changed != usual


def test_a_readers_warning_comes_from_the_cache_too(weft, llama, tmp_path):
    (tmp_path / "rows.csv").write_text("Our rows\n\nid,text\n1,the cat\n")
    for _ in range(2):
        assert "taken for a title" in weft.run("data", model=llama, dataset="rows.csv").stderr


def test_a_large_file_that_changes_under_the_same_size_and_time_is_read_again(weft, llama, cache):
    rows = weft.rows([{"input_ids": [5, 6], "filler": "x" * 2**21}])
    time.sleep(3.1)
    assert not look(weft, model=llama, dataset=rows)[1]
    assert len(list(cache.glob("*.checksum"))) == 1
    before = rows.stat()
    rows.write_text(rows.read_text().replace("5", "7"))
    os.utime(rows, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ids_of(look(weft, model=llama, dataset=rows)[0]) == [[7, 6]]


@pytest.mark.parametrize("place", [0, 200, -30, -1, None])
def test_a_damaged_token_file_is_made_again(weft, llama, cache, place):
    examples = random_examples(5)
    settings = {"model": llama, "dataset": weft.rows(examples)}
    look(weft, **settings)
    [file] = cache.iterdir()
    content = bytearray(file.read_bytes())
    content[place or 0] ^= 1
    file.write_bytes(content[:100] if place is None else content)
    assert look(weft, **settings) == (examples, False)
    assert look(weft, **settings) == (examples, True)


def test_runs_that_start_together_leave_one_file(weft, llama, cache):
    settings = {"model": llama, "dataset": weft.rows(random_examples(300)), "prepare_only": True}
    for process in [weft.start("train", **settings) for _ in range(3)]:
        assert "Prepared" in process.communicate()[1]
    assert len(list(cache.iterdir())) == 1
    assert look(weft, model=llama, dataset=settings["dataset"])[1]


def test_all_ranks_get_tokens_that_cannot_be_cached(weft, llama, cache, tmp_path):
    rows = weft.rows(random_examples(5))
    settings = {"model": llama, "nproc": 2, "dtype": "float32"}
    command = weft.command("eval", **settings, dataset="/dev/stdin")
    piped = subprocess.run(command, input=rows.read_bytes(), capture_output=True, check=True)
    assert not list(cache.iterdir())
    (tmp_path / "file").touch()
    unwritable = weft.run("eval", **settings, dataset=rows, cache_dir="file")
    assert "not kept for the next run" in unwritable.stderr
    assert (
        piped.stdout.decode()
        == unwritable.stdout
        == weft.run("eval", **settings, dataset=rows).stdout
    )


def test_a_text_of_many_megabytes_has_the_tokens_of_the_whole(weft, llama, tokenizer, tmp_path):
    text = long_text(2_300_000)
    (tmp_path / "long.txt").write_text(text)
    (tmp_path / "bad.txt").write_bytes(text.encode() + b"\xff")
    ids = [*tokenizer(text).input_ids, EOS]
    pieces = [ids[start : start + 199] for start in range(0, len(ids) - 1, 199)]
    settings = {"model": llama, "max_length": 199}
    result = weft.run("data", "--json", **settings, dataset="long.txt")
    assert ids_of(read_rows(result.stdout)) == pieces
    assert (
        f"1 row split, 0 truncated, {(len(ids) - 1) // 199:,} target tokens lost" in result.stderr
    )
    examples = weft.examples(**settings, dataset="bad.txt,long.txt", on_bad_row="skip")
    assert ids_of(examples) == pieces


def test_a_templates_date_is_todays_and_then_stays_with_the_run(weft, llama, tokenizer, tmp_path):
    (tmp_path / "t.jinja").write_text(DATED)
    settings = {"model": llama, "dataset": weft.rows(CHATS), "chat_template": "t.jinja"}
    days = [datetime.date.today()]
    shown = tokenizer.decode(weft.examples(**settings)[0]["input_ids"])
    days.append(datetime.date.today())
    assert shown.startswith(tuple(day.strftime("%d %B %Y") for day in days))
    [example, _] = weft.examples(**settings, chat_template_time="2024-02-29")
    assert tokenizer.decode(example["input_ids"]).startswith("29 February 2024")
    assert "expected a date" in weft.refusal("data", **settings, chat_template_time="2023-02-29")

    settings |= {"total_batch_size": 1, "save_steps": 1}
    unbroken = weft.train(**settings, chat_template_time="2024-02-29")
    resumed = weft.train(**settings, resume=unbroken.folder / "checkpoint-1")
    assert_identical_runs(resumed, unbroken)
    assert "2024-02-29" in (resumed.folder / "run.yaml").read_text()
