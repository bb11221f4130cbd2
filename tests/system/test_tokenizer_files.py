"""The forms that tokenizers come in, and their special and new tokens, against transformers and
libsentencepiece."""

import json
import re

import pytest
import tokenizer_shapes as shapes
from tokenizer_probe import CONFIG
from tokenizer_shapes import make, random_texts

pytest_plugins = ["tokenizer_probe"]

MAP = "special_tokens_map.json"
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
PAD = {"content": "<pad>", "lstrip": True, "normalized": False}
DECLARATIONS = {
    "new tokens": {
        CONFIG: GENERIC
        | {"pad_token": PAD | {"__type": "AddedToken"}, "image_token": "<image>"}
        | {"eos_token": "<end>", "bos_token": "<s>", "unk_token": None, "mask_token": "a"}
        | {"additional_special_tokens": ["<tool>"], "add_bos_token": True, "add_eos_token": True}
    },
    "the map overrules": {
        CONFIG: GENERIC | {"eos_token": "<s>"},
        MAP: {"eos_token": "</s>", "pad_token": PAD, "additional_special_tokens": ["<tool>"]},
    },
    "listed tokens silence the map": {
        CONFIG: GENERIC
        | {"eos_token": "<end>", "extra_special_tokens": {"image_token": "<image>"}}
        | {"added_tokens_decoder": {"1000": {"content": "<end>"}, "703": PAD}},
        MAP: {"eos_token": "</s>", "bos_token": "<s>"},
    },
    "added_tokens.json": {CONFIG: GENERIC, "added_tokens.json": {"<end>": 704, "<tool>": 703}},
    "defaults of the model type": {CONFIG: {}, "config.json": {"model_type": "gpt2"}},
    "defaults of the class": {CONFIG: {"tokenizer_class": "GPT2Tokenizer", "bos_token": None}},
}


@pytest.mark.parametrize("name", DECLARATIONS)
def test_special_tokens_are_those_of_transformers(probe, name):
    from transformers import AutoTokenizer

    tokenizer = make(shapes.gpt2)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    probe.write(tokenizer.to_str())
    for file, content in DECLARATIONS[name].items():
        probe.write(content, file)
    oracle = AutoTokenizer.from_pretrained(probe.folder)
    text = "<s>the cat  <pad> <end><tool> <image></s><|endoftext|>"
    facts, encoded, end, absent = probe.ask(
        [{}, {"encode": text, "add_special_tokens": True}, {"id_of": "</s>"}, {"id_of": "<none>"}]
    )
    assert facts["named"] == oracle.special_tokens_map
    assert facts["size"] == len(oracle)
    added = oracle.added_tokens_decoder.values()
    assert sorted(facts["special"]) == sorted(token.content for token in added if token.special)
    assert encoded["ids"] == oracle(text).input_ids
    assert (end, absent) == (oracle.convert_tokens_to_ids("</s>"), None)


def write_vocab_and_merges(probe, config):
    model = json.loads(shapes.saved(shapes.gpt2))["model"]
    probe.write(model["vocab"] | {"<|endoftext|>": 700, "<|padding|>": 701}, "vocab.json")
    probe.write("\n".join(["#version: 0.2", *map(" ".join, model["merges"])]), "merges.txt")
    probe.write(config, CONFIG)


@pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # transformers' own use of tokenizers
@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_class": "GPT2Tokenizer"},
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True, "add_bos_token": True},
        {"tokenizer_class": "GPTNeoXTokenizerFast", "add_eos_token": True},
        {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "</s>"},
    ],
)
def test_vocab_and_merges_give_the_ids_of_transformers(probe, config):
    from transformers import AutoTokenizer

    write_vocab_and_merges(probe, config)
    probe.write({"</s>": 702, "<tool>": 703}, "added_tokens.json")
    oracle = AutoTokenizer.from_pretrained(probe.folder)
    texts = random_texts(1, 200, ["<tool>", "<|endoftext|>"])
    expected = oracle(texts).input_ids
    assert probe.ids(texts) == expected
    assert probe.ask({"decode": ids} for ids in expected) == oracle.batch_decode(expected)
    [facts] = probe.ask([{}])
    assert facts["named"] == oracle.special_tokens_map
    assert facts["frame"][0] + facts["frame"][1] == oracle("").input_ids

    for name in ["vocab.json", "merges.txt"]:
        text = (probe.folder / name).read_text(encoding="utf-8")
        probe.write("\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n", name)
    assert probe.ids(texts) == expected


AS_IS = "--normalization_rule_name=identity"
LLAMA = f"--model_type=bpe --byte_fallback=true {AS_IS} --remove_extra_whitespaces=false"
MODELS = {
    "llama": f"{LLAMA} --allow_whitespace_only_pieces=true",
    "gemma": f"{LLAMA} --add_dummy_prefix=false --user_defined_symbols=cats,▁▁,▁▁▁",
    "pieces across words": f"--model_type=bpe {AS_IS} --split_by_whitespace=false",
    "t5": "--model_type=unigram",
    "unigram with bytes": f"--byte_fallback=true {AS_IS} --remove_extra_whitespaces=false",
}


@pytest.mark.parametrize("name", MODELS)
def test_tokenizer_model_gives_the_ids_of_sentencepiece(probe, sentencepiece, name):
    # Left out are the spellings of special pieces and of spaces, and for the table of replacements
    # marks and jamo, which `tokenizers` takes by graphemes.
    left_out = "<▁" + "\u0300-\u036f\u0900-\u097f\u1100-\u11ff\u200c\u200d\u3099" * (name == "t5")
    texts = [re.sub(f"[{left_out}]", "", text) for text in random_texts(1, 300)]
    expected = sentencepiece(MODELS[name], texts)
    assert probe.ids(texts) == [[1, *ids] for ids in expected]
    probe.streams(texts, expected)
    if name in ["llama", "gemma"]:
        assert probe.ask({"decode": ids} for ids in expected) == texts


def test_the_config_beside_tokenizer_model_counts(probe, sentencepiece):
    [cat, spaced] = sentencepiece(f"{LLAMA} --control_symbols=<spare>", ["cat", " cat"])
    [facts] = probe.ask([{}])
    assert facts["named"] == {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    assert probe.ids(["cat</s>cat"]) == [[1, *cat, 2, *cat]]

    listed = {"3": {"content": "<end>", "special": True}, str(facts["size"]): {"content": "<x>"}}
    config = {"add_bos_token": False, "add_eos_token": True, "eos_token": "<end>", "legacy": False}
    probe.write(config | {"added_tokens_decoder": listed}, CONFIG)
    assert probe.ids(["cat</s> cat<x>"]) == [[*cat, 2, *cat, facts["size"], 3]]

    probe.write({"add_prefix_space": False}, CONFIG)
    assert probe.ids([" cat", "  cat"]) == [[1, *cat], [1, *spaced]]


def write_source(name, probe, sentencepiece):
    if name == "vocab.json":
        write_vocab_and_merges(probe, {"tokenizer_class": "Qwen2Tokenizer"})
        probe.write({"<tool>": 702}, "added_tokens.json")
    elif name in MODELS:
        sentencepiece(MODELS[name])
        probe.write({"tokenizer_class": "LlamaTokenizer", "add_eos_token": True}, CONFIG)
    else:
        probe.write("\ufeff" + shapes.saved(getattr(shapes, name)))
        probe.write({"tokenizer_class": "LlamaTokenizer"}, CONFIG)
        probe.write({"pad_token": PAD, "additional_special_tokens": ["<tool>"]}, MAP)
    probe.write({"model_type": "llama"}, "config.json")


@pytest.mark.parametrize("source", ["smollm2", "llama2", "xglm", "vocab.json", "llama", "t5"])
def test_new_tokens_are_saved_so_that_transformers_gives_the_same_ids(probe, sentencepiece, source):
    from transformers import AutoTokenizer

    write_source(source, probe, sentencepiece)
    new = {"plain": ["<new>", "a", "<new>", "漢 字"], "special": ["<|im_end|>", "<new>", "b"]}
    texts = random_texts(2, 200, [*new["plain"], *new["special"], "<tool>", "<pad>"])
    [before] = probe.ask([{}])
    [after] = probe.ask([{}], **new)
    ids = probe.ids(texts, **new)
    assert set(before["changed_files"]) <= {CONFIG}
    assert after["size"] == before["size"] + 3
    assert set(after["special"]) == {*before["special"], *new["special"]}

    for name, content in after["changed_files"].items():
        probe.write(content, name)
    oracle = AutoTokenizer.from_pretrained(probe.folder)
    assert oracle(texts).input_ids == ids == probe.ids(texts)
    assert oracle.batch_decode(ids, skip_special_tokens=True) == probe.ask(
        {"decode": row, "skip_special": True} for row in ids
    )
    assert max(oracle.get_vocab().values()) + 1 == after["size"]
    assert oracle.special_tokens_map == before["named"]
    [again] = probe.ask([{}], **new)
    assert (again["changed_files"], again["named"]) == ({}, before["named"])


@pytest.mark.parametrize("shape", [shapes.qwen2, shapes.llama2, shapes.t5])
def test_new_tokens_are_found_as_in_tokenizers(probe, shape):
    tokenizer = make(shape)
    probe.write(tokenizer.to_str())
    new = {"plain": ["<new>", "a", "e\u0301x"], "special": ["<end>", "<s>", "b"]}
    tokenizer.add_tokens(new["plain"])
    tokenizer.add_special_tokens(new["special"])
    texts = random_texts(3, 200, ["<new>", "éx", "<end>"])
    assert probe.ids(texts, **new) == [encoding.ids for encoding in tokenizer.encode_batch(texts)]
