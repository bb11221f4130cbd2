"""The tokenizer against Python's `tokenizers`, and its special tokens against transformers."""

import copy
import functools
import itertools
import json
import random
import subprocess

import pytest
import tokenizer_shapes as shapes
from tokenizer_shapes import random_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre


@functools.cache
def saved(shape):
    return shape().to_str()


def make(shape, **components):
    tokenizer = Tokenizer.from_str(saved(shape))
    for name, component in components.items():
        setattr(tokenizer, name, component)
    return tokenizer


class Probe:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def write(self, content, name="tokenizer.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / name).write_text(text, encoding="utf-8")

    def run(self, requests=()):
        job = {"folder": str(self.folder), "requests": list(requests)}
        print(json.dumps(job), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, f"the probe ended with status {self.process.wait()}"
        return json.loads(reply)

    def ask(self, requests):
        reply = self.run(requests)
        assert "refusal" not in reply
        return reply["results"]

    def refusal(self, requests=()):
        return self.run(requests)["refusal"]

    def agrees(self, tokenizer, texts=None, offsets=True):
        """Takes a Tokenizer, or the contents of a tokenizer.json."""
        text = tokenizer.to_str() if isinstance(tokenizer, Tokenizer) else json.dumps(tokenizer)
        self.write(text)
        oracle = Tokenizer.from_str(text)
        cases = list(zip(texts or random_texts(1, 100), itertools.cycle([True, False])))
        results = self.ask({"encode": text, "add_special_tokens": add} for text, add in cases)
        for (text, add), result in zip(cases, results, strict=True):
            expected = oracle.encode(text, add_special_tokens=add)
            assert result["ids"] == expected.ids, ascii(text)
            if offsets:
                check_offsets(text, result, expected)

        rng = random.Random(2)
        lists = [result["ids"] for result in results]
        lists += [rng.choices(range(oracle.get_vocab_size() + 9), k=8) for _ in range(50)]
        cases = list(zip(lists, itertools.cycle([True, False, False])))
        decoded = self.ask({"decode": ids, "skip_special": skip} for ids, skip in cases)
        assert decoded == [oracle.decode(ids, skip) for ids, skip in cases]


def check_offsets(text, result, expected):
    byte_at = [0, *itertools.accumulate(len(character.encode()) for character in text)]
    found = zip(result["begins"], result["ends"], strict=True)
    for ours, (begin, end), source in zip(
        found, expected.offsets, expected.sequence_ids, strict=True
    ):
        if source is None:
            assert ours[0] == ours[1]
        else:
            assert ours == (byte_at[begin], byte_at[end]), ascii(text)


@pytest.fixture(scope="module")
def process(build):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([build / "tokenizer_probe"], encoding="utf-8", **pipes) as process:
        yield process


@pytest.fixture
def probe(process, tmp_path):
    return Probe(process, tmp_path)


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_known_shapes_agree_on_random_unicode(probe, shape):
    probe.agrees(make(shape), ["", " ", "<s>", *random_texts(3, 500)])


def test_normalizers_agree(probe):
    n = normalizers
    for normalizer in [
        *(n.NFC(), n.NFD(), n.NFKC(), n.NFKD(), n.Lowercase(), n.Prepend("é ")),
        *(n.Strip(True, True), n.Strip(True, False), n.Strip(False, True)),
        *(n.Replace("a", ""), n.Replace(Regex(r" {2,}"), "漢字"), n.Replace(Regex(r"\s+"), " ")),
        n.Sequence([n.Strip(), n.Sequence([n.NFKD(), n.Lowercase()]), n.Prepend("x"), n.NFC()]),
    ]:
        probe.agrees(make(shapes.gpt2, normalizer=normalizer))


def cut_by(step):
    return make(shapes.gpt2, pre_tokenizer=pre.Sequence([step, shapes.bytes_only()]))


@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors_agree(probe, behavior):
    for pattern, invert in itertools.product([" ", Regex(r"\s|a*")], [False, True]):
        probe.agrees(cut_by(pre.Split(pattern, behavior, invert)))
    probe.agrees(cut_by(pre.Punctuation(behavior)))


def test_other_pre_tokenizers_agree(probe):
    for step in [pre.Whitespace(), pre.WhitespaceSplit(), pre.Digits(), pre.ByteLevel()]:
        probe.agrees(cut_by(step))


def test_expressions_mean_what_they_do_in_oniguruma(probe):
    for expression in [
        *(r"\s+", r"\S+", r"[^\S\n]", r"\w+", r"[^\w]+", r"\W", r"\b.", r"\B.", r"\h+", r"\v"),
        *(r"^.|.$", r"(?m)a.", r"\p{N}{1,3}+", r"(ab){2}?a", r"\p{Han}+", r"[\u4e00-\u9fa5]+"),
        *(r" ?[^(\s|[.,!?…。，])]+", r"[\p{L}&&[^\p{Han}]]+", r"[||~~+--]+", r"[]\[]"),
    ]:
        probe.agrees(cut_by(pre.Split(Regex(expression), "removed")))


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace_agrees(probe, scheme):
    decoder = decoders.Metaspace(prepend_scheme=scheme)
    for split in [False, True]:
        step = pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme=scheme, split=split)])
        probe.agrees(make(shapes.mistral, pre_tokenizer=step, decoder=decoder))


def test_old_files_agree(probe):
    file = json.loads(saved(shapes.mistral))
    metaspace = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    file["pre_tokenizer"] = file["decoder"] = metaspace
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    del file["model"]["type"]
    probe.agrees(file)

    metaspace["add_prefix_space"] = False
    probe.write(file)
    never = make(shapes.mistral, pre_tokenizer=pre.Metaspace(prepend_scheme="never"))
    assert probe.ask([{"encode": "the cat"}])[0]["ids"] == never.encode("the cat").ids[1:]


@pytest.mark.parametrize("shape", [shapes.qwen2, shapes.llama2, shapes.mistral])
@pytest.mark.parametrize("normalized", [False, True])
def test_added_tokens_agree(probe, shape, normalized):
    flags = {"<l>": {"lstrip": True}, "<r>": {"rstrip": True}, "<r>>": {}, "e\u0301x": {}}
    flags |= {"cat": {"single_word": True}, "<b>": {"lstrip": True, "rstrip": True}, "a b": {}}
    tokenizer = make(shape)
    tokenizer.add_tokens([AddedToken(t, normalized=normalized, **f) for t, f in flags.items()])
    probe.agrees(tokenizer, random_texts(4, 300, [*flags, "éx"]))


def test_bpe_options_agree(probe):
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    for options, fuse in itertools.product([{}, affixes], [False, True]):
        tables = shapes.train(None, pre.Whitespace(), special_tokens=["<unk>"], **options)
        model = models.BPE(*tables, unk_token="<unk>", fuse_unk=fuse, **options)
        probe.agrees(shapes.assemble(model, pre_tokenizer=pre.Whitespace()))


@pytest.mark.parametrize(("ignore_merges", "ids"), [(False, [0, 1]), (True, [2])])
def test_ignore_merges_takes_a_known_word_whole(probe, ignore_merges, ids):
    model = models.BPE({"a": 0, "b": 1, "ab": 2}, [], ignore_merges=ignore_merges)
    probe.write(Tokenizer(model).to_str())
    assert probe.ask([{"encode": "ab"}])[0]["ids"] == ids


def test_missing_characters_are_dropped_and_later_offsets_stay_true(probe):
    # `tokenizers` shifts the offsets after a dropped character, so only its ids are the oracle.
    probe.agrees(Tokenizer(models.BPE(*shapes.train())), offsets=False)
    probe.write(Tokenizer(models.BPE({"a": 0, "b": 1}, [])).to_str())
    [result] = probe.ask([{"encode": "aéb"}])
    assert (result["begins"], result["ends"]) == ([0, 3], [1, 4])


def test_missing_byte_tokens_fall_back_to_the_unknown_token(probe):
    file = json.loads(saved(shapes.llama2))
    file["model"]["vocab"]["<gone>"] = file["model"]["vocab"].pop("<0xE1>")
    probe.agrees(file, offsets=False)


def test_post_processors_and_decoders_agree(probe):
    roberta = processors.RobertaProcessing(("</s>", 2), ("<s>", 1), trim_offsets=False)
    marker = {"id": "M", "ids": [5, 6], "tokens": ["a", "b"]}
    template = processors.TemplateProcessing(single="M $A M", special_tokens=[marker])
    probe.agrees(make(shapes.gpt2, post_processor=roberta, decoder=None))
    decoder = decoders.Sequence(
        [decoders.Replace(Regex("[a-e]*"), "__"), decoders.Strip("_", 1, 1)]
    )
    probe.agrees(make(shapes.llama2, post_processor=template, decoder=decoder))


def test_truncation_and_padding_are_not_applied(probe):
    tokenizer = make(shapes.gpt2)
    expected = tokenizer.encode("the cat, the cats").ids
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=50, pad_token="</s>")
    probe.write(tokenizer.to_str())
    assert probe.ask([{"encode": "the cat, the cats"}])[0]["ids"] == expected


@pytest.mark.parametrize("shape", [shapes.llama2, shapes.llama3])
def test_very_long_words_take_near_linear_time(probe, shape):
    tokenizer = make(shape)
    probe.write(tokenizer.to_str())
    text = "a" * 50_000 + " " * 50_000 + "".join(random_texts(5, 500)).replace("<", "")
    short, long = probe.ask([{"encode": text}, {"encode": "ab" * 500_000}])
    assert short["ids"] == tokenizer.encode(text, add_special_tokens=False).ids
    assert long["seconds"] < 10  # quadratic time would take an hour


def test_a_repeated_group_matches_long_text_and_a_runaway_one_is_stopped(probe):
    probe.write(cut_by(pre.Split(Regex("(?:a|bc)+"), "removed")).to_str())
    assert probe.ask([{"encode": "abc" * 200_000}])[0]["ids"] == []
    probe.write(cut_by(pre.Split(Regex("(a|aa)+$"), "removed")).to_str())
    assert "gave up on the text" in probe.refusal([{"encode": "a" * 80 + "b"}])


@pytest.mark.parametrize("shape", [shapes.gpt2, shapes.llama2, shapes.gemma])
def test_streamed_pieces_add_up_to_the_whole_decoding(probe, shape):
    tokenizer = make(shape)
    probe.write(tokenizer.to_str())
    texts = random_texts(6, 300)
    lists = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    cases = list(zip([[], *lists[:-1]], lists, strict=True))
    results = probe.ask({"context": context, "stream": ids} for context, ids in cases)
    for (context, ids), pieces in zip(cases, results, strict=True):
        whole = tokenizer.decode(context + ids, False)
        assert tokenizer.decode(context, False) + "".join(pieces) == whole


def test_a_stream_holds_back_only_unfinished_characters(probe):
    tokenizer = make(shapes.llama2)
    probe.write(tokenizer.to_str())
    a, space, *euro = map(tokenizer.token_to_id, ["a", "▁", "<0xE2>", "<0x82>", "<0xAC>"])
    [pieces] = probe.ask([{"context": [a], "stream": [space, 99_999, *euro, a, euro[0]]}])
    assert pieces == [" ", "", "", "", "€", "a", "", "\ufffd"]


CONFIG, MAP = "tokenizer_config.json", "special_tokens_map.json"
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


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["model"], {"type": "Unigram", "vocab": [["a", 0.0]]}, '"Unigram", and weft supports'),
        (["normalizer", "type"], "Precompiled", 'normalizer.type is "Precompiled"'),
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
)
def test_a_bad_component_is_named(probe, path, value, message):
    probe.write(with_value(small_file(), path, value))
    refusal = probe.refusal([{"encode": "abc"}])
    assert "tokenizer.json" in refusal
    assert message in refusal


def test_bad_and_missing_files_are_named(probe):
    assert "Pass --tokenizer" in probe.refusal()
    probe.write("", "tokenizer.model")
    assert "has tokenizer.model but no tokenizer.json" in probe.refusal()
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
