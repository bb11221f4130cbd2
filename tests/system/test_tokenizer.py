"""Each component of tokenizer.json against Python's `tokenizers`."""

import base64
import itertools
import json
import unicodedata

import pytest
import tokenizer_shapes as shapes
from tokenizer_shapes import cut_by, make, random_texts, saved
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

pytest_plugins = ["tokenizer_probe"]


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_known_shapes_agree_on_random_unicode(probe, shape):
    probe.agrees(make(shape), ["", " ", "<s>", *random_texts(3, 500)])


def test_normalizers_agree(probe):
    n = normalizers
    for normalizer in [
        *(n.NFC(), n.NFD(), n.NFKC(), n.NFKD(), n.Lowercase(), n.Prepend("é ")),
        *(n.Strip(True, True), n.Strip(True, False), n.Strip(False, True)),
        *(n.Replace("a", ""), n.Replace(Regex(r" {2,}"), "漢字"), n.Replace(Regex(r"\s+"), " ")),
        *(n.StripAccents(), n.Nmt(), n.ByteLevel(), n.BertNormalizer()),
        n.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=False),
        n.Sequence([n.Strip(), n.Sequence([n.NFKD(), n.Lowercase()]), n.Prepend("x"), n.NFC()]),
    ]:
        probe.agrees(make(shapes.gpt2, normalizer=normalizer))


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
    for step in [pre.BertPreTokenizer(), pre.CharDelimiterSplit("a"), pre.FixedLength(3)]:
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


def test_a_space_that_strips_spaces_takes_linear_time(probe):
    tokenizer = make(shapes.gpt2)
    tokenizer.add_tokens([AddedToken("\n", rstrip=True)])
    probe.agrees(tokenizer)
    assert probe.ask([{"time": ["\n" * 500_000]}])[0] < 10


def test_bpe_options_agree(probe):
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    for options, fuse in itertools.product([{}, affixes], [False, True]):
        tables = shapes.train(None, pre.Whitespace(), special_tokens=["<unk>"], **options)
        model = models.BPE(*tables, unk_token="<unk>", fuse_unk=fuse, **options)
        decoder = decoders.BPEDecoder() if fuse else decoders.WordPiece()
        tokenizer = shapes.assemble(model, pre_tokenizer=pre.Whitespace(), decoder=decoder)
        # `tokenizers` cannot decode an empty list with BPEDecoder.
        probe.agrees(tokenizer, [f"a {text}" for text in random_texts(1, 100)])


def test_unigram_settles_ties_as_tokenizers_does(probe):
    # Two orders of the same pieces differ only by rounding, which depends on how scores are read.
    runs = ["".join(random_texts(n, 1)) + letter * n for n in range(40) for letter in "a ."]
    probe.agrees(shapes.unigram(normalizer=normalizers.Replace(" ", "▁")), runs)


def test_unigram_without_an_unknown_token_refuses_what_it_cannot_spell(probe):
    file = json.dumps({"model": {"vocab": [["a", -1], ["b", -1.5], ["ab", -2]]}})
    assert probe.ids(["abba"], json=file) == [[2, 1, 0]]
    assert 'no token for "c", and no unk_id' in probe.refusal([{"encode": "ac"}], json=file)


@pytest.mark.parametrize("scheme", ["always", "first"])
def test_precompiled_agrees(probe, sentencepiece, scheme):
    sentencepiece("--normalization_rule_name=nmt_nfkc_cf")
    [facts] = probe.ask([{}], plain=["<new>"], special=[])
    steps = json.loads(facts["changed_files"]["tokenizer.json"])["normalizer"]["normalizers"]
    precompiled = normalizers.Precompiled(base64.b64decode(steps[0]["precompiled_charsmap"]))
    metaspace = pre.Metaspace(prepend_scheme=scheme)
    tokenizer = make(shapes.t5, normalizer=precompiled, pre_tokenizer=metaspace)
    probe.agrees(tokenizer, random_texts(8, 300, ["\u0600"]), offsets=False)
    # `tokenizers` shifts the offsets around a character that the table drops.
    kept = [filter(precompiled.normalize_str, text) for text in random_texts(9, 300)]
    probe.agrees(tokenizer, ["".join(characters) for characters in kept])


def test_characters_newer_than_the_tables_of_tokenizers_agree(probe):
    codes = [*range(0x80, 0x3400), *range(0xA640, 0xAC00), *range(0xF900, 0x1FC00)]
    kinds = ("M", "P", "N", "Cf", "Lu", "Lm", "So")
    characters = [c for c in map(chr, codes) if unicodedata.category(c).startswith(kinds)]
    text = "".join(f"a{character}\u0334" for character in characters)
    n = normalizers
    for tokenizer in [
        *(cut_by(step) for step in [pre.Punctuation("removed"), pre.Digits()]),
        *(make(shapes.gpt2, normalizer=step) for step in [n.NFKC(), n.BertNormalizer()]),
    ]:
        expected = tokenizer.encode_batch_fast([text])[0].ids
        assert probe.ids([text], json=tokenizer.to_str()) == [expected]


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
    # Quadratic time would take an hour on the second text.
    short, _ = probe.ask([{"encode": text}, {"time": ["ab" * 500_000]}])
    assert short["ids"] == tokenizer.encode(text, add_special_tokens=False).ids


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


def test_more_words_than_the_cache_holds_agree(probe):
    tokenizer = make(shapes.gpt2)
    words = itertools.islice(itertools.product("abcdefghijklmnopq", repeat=4), 70_000)
    text = "".join(" " + "".join(word) for word in words)
    [result] = probe.ask([{"encode_in_parts": text * 2, "size": 10**7}], json=tokenizer.to_str())
    assert result["ids"] == tokenizer.encode_batch_fast([text])[0].ids * 2
