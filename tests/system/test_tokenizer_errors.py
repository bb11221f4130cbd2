"""Damaged and unsupported tokenizers are refused by name."""

import copy
import functools
import itertools
import json
import random

import pytest
import tokenizer_shapes as shapes
from tokenizer_probe import CONFIG
from tokenizer_shapes import saved
from tokenizers import Regex, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre

pytest_plugins = ["tokenizer_probe"]


@pytest.mark.parametrize(
    "bad", [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2"]
)
def test_text_that_is_not_utf8_is_refused(probe, bad):
    probe.write(saved(shapes.gpt2))
    (probe.folder / "text").write_bytes(b"ab" + bad)
    assert "not UTF-8: byte 3" in probe.refusal([{"encode_file": str(probe.folder / "text")}])


def with_value(file, path, value):
    file = copy.deepcopy(file)
    functools.reduce(lambda node, key: node[key], path[:-1], file)[path[-1]] = value
    return file


def small_file():
    model = models.BPE({"a": 0, "b": 1, "ab": 2, "<unk>": 3}, [("a", "b")], unk_token="<unk>")
    tokenizer = shapes.assemble(
        model,
        normalizer=normalizers.Sequence([normalizers.Replace(Regex(" +"), " ")]),
        pre_tokenizer=pre.Sequence([pre.Split("-", "removed"), pre.Metaspace()]),
        decoder=decoders.Strip(" ", 1, 0),
    )
    tokenizer.post_processor = shapes.bos_first(tokenizer)
    return json.loads(tokenizer.to_str())


def precompiled(table):
    return {"type": "Precompiled", "precompiled_charsmap": table}


LONG = "a" * 70_000
DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["model", "type"], "WordPiece", '"WordPiece", and weft supports'),
        (["model"], {"type": "Unigram", "vocab": []}, "model.vocab is empty"),
        (["model"], {"type": "Unigram", "vocab": [["a"]]}, "expected a piece and its score"),
        (["model"], {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}, "the ids end at 0"),
        (["model"], {"type": "Unigram", "vocab": [["a" * 5000, 0]]}, "over 4096 bytes"),
        (["added_tokens", 0, "content"], LONG, "over 4096 bytes"),
        (["normalizer", "normalizers", 0, "pattern", "Regex"], LONG, "over 65536 bytes"),
        (["normalizer", "type"], "New", 'normalizer.type is "New"'),
        (["normalizer"], precompiled("*"), "is not base64"),
        (["normalizer"], precompiled("/////w=="), "is cut short"),
        (["normalizer"], precompiled("BAAAAAAAAAD/"), "is not UTF-8"),
        (["normalizer", "normalizers"], [DOUBLING] * 99, "more than 32 times as long"),
        (["decoder"], {"type": "Sequence", "decoders": [DOUBLING] * 99}, "more than 32 times"),
        (["pre_tokenizer", "pretokenizers"], [{"type": "ByteLevel"}] * 99, "more than 6 times"),
        (["pre_tokenizer"], {"type": "FixedLength", "length": 0}, "expected at least 1"),
        (["model", "vocab", "b"], 9_000_000, 'gives "b" the id'),
        (["model", "end_of_word_suffix"], "x" * 33, "has over 32 bytes"),
        (["post_processor", "special_tokens", "<s>", "ids"], [0] * 101, "more than 100 tokens"),
        (["pre_tokenizer", "pretokenizers", 1, "type"], "New", "pretokenizers[1].type is"),
        (["decoder", "type"], "CTC", 'decoder.type is "CTC"'),
        (["post_processor", "type"], "New", 'post_processor.type is "New"'),
        (["model", "dropout"], 0.1, "makes the ids random"),
        (["model", "vocab", "b"], 2**31, 'gives "b" the id'),
        (["model", "merges", 0], "b a", 'the vocabulary lacks "ba"'),
        (["model", "merges", 0], "a b c", "expected a pair of tokens"),
        (["model", "unk_token"], "?", 'lacks its unk_token "?"'),
        (["normalizer", "normalizers", 0, "pattern", "Regex"], "(a", "not a regular expression"),
        (["normalizer", "normalizers"], [{"type": "NFC"}] * 101, "more than 100 steps"),
        (["post_processor", "special_tokens", "<s>", "ids", 0], 6, "the ids end at 5"),
        (["post_processor", "single"], [], "holds the text 0 times"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_component_is_named(probe, path, value, message):
    probe.write(with_value(small_file(), path, value))
    refusal = probe.refusal([{"encode": "abc"}, {"decode": [0]}])
    assert "tokenizer.json" in refusal
    assert message in refusal


def test_bad_and_missing_files_are_named(probe):
    assert "Pass --tokenizer" in probe.refusal()
    probe.write('{"a": 0', "vocab.json")
    assert "no vocab.json with merges.txt" in probe.refusal()
    probe.write("#version: 0.2\na a a", "merges.txt")
    assert 'Set "tokenizer_class"' in probe.refusal()
    probe.write({"tokenizer_class": "GPT2Tokenizer"}, "tokenizer_config.json")
    assert "vocab.json is not valid JSON" in probe.refusal()
    probe.write({"a": 0}, "vocab.json")
    assert "merges.txt, line 2" in probe.refusal()
    probe.write("a a", "merges.txt")
    assert 'merges.txt: model.merges joins "a" and "a", but the vocabulary lacks' in probe.refusal()
    probe.write({"tokenizer_class": "BartTokenizer"}, CONFIG)
    assert 'for the class "BartTokenizer"' in probe.refusal()
    for text in ["", "IQ== 0\nIg== 1\n", "version https://git-lfs.github.com/spec/v1\n"]:
        probe.write(text, "tokenizer.model")
        assert "tokenizer.model is not a whole SentencePiece model" in probe.refusal()
    for text in ["", "[]", "{}", saved(shapes.gpt2)[:999], "[" * 9999 + "]" * 9999, "version 1"]:
        probe.write(text)
        assert "tokenizer.json" in probe.refusal()
    probe.write(small_file())
    probe.write({"eos_token": 2}, CONFIG)
    assert "tokenizer_config.json: eos_token is 2" in probe.refusal()


def paths_in(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from paths_in(node[key], (*path, key))


def test_no_wrong_value_crashes_the_reader(probe):
    file = small_file()
    values = [None, -1, "", [], {}, 1e99, True, "[\\", [[]]]
    requests = [{"encode": "<s>ab -c", "add_special_tokens": True}, {"decode": [2, 4]}]
    for path, value in itertools.product(paths_in(file), values):
        probe.write(with_value(file, path, value))
        reply = probe.run(requests)
        assert "results" in reply or "tokenizer.json" in reply["refusal"], (path, value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model_type=char", "single characters"),
        ("--model_type=bpe --treat_whitespace_as_suffix=true", "puts spaces after words"),
    ],
)
def test_other_kinds_of_sentencepiece_are_refused(probe, sentencepiece, flags, message):
    sentencepiece(flags)
    assert message in probe.refusal()


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_no_damage_to_tokenizer_model_crashes_the_reader(probe, sentencepiece, kind):
    sentencepiece(f"--model_type={kind} --normalization_rule_name=identity")
    path = probe.folder / "tokenizer.model"
    whole = path.read_bytes()
    rng = random.Random(1)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        path.write_bytes(damaged)
        reply = probe.run([{"encode": "the cat é"}, {"decode": [0, 5, 300]}])
        assert "results" in reply or "tokenizer.model" in reply["refusal"]
        path.write_bytes(whole[: rng.randrange(len(whole))])
        assert "tokenizer.model is not a whole" in probe.refusal()


def test_tokens_that_cannot_be_added_are_refused(probe):
    probe.write({"model": {"vocab": {"a": 0, "b": 2}, "merges": []}})
    assert "not empty" in probe.refusal(plain=[""], special=[])
    assert "the id 2 and not 3" in probe.refusal(plain=[], special=["<end>"])
