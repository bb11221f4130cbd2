"""llama.cpp splits text as the model's tokenizer does, or the export is refused."""

import json
import random
import shutil

import pytest
from gguf_files import read_gguf
from servers import chat_ids, llama_server, text_ids
from tiny_models import TEMPLATE, chat, save_model
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as splits
from transformers import PreTrainedTokenizerFast

ROWS = 1200
SPECIAL = ["<unk>", "<s>", "</s>", "<|end|>", "<|system|>", "<|user|>", "<|assistant|>"]
WORDS = [
    "the",
    "The",
    "cat",
    "CAT's",
    "it'll",
    "don't",
    "",
    "sat",
    "1",
    "12",
    "12345",
    "3.5",
    "(x)",
    "a/b",
    "...",
    "$5",
    "né",
    "世界",
    "☕",
    "camelCase",
]
GAPS = [" ", " ", "  ", "\n", "\n\n", " \n", "\t", "", "\r\n"]
CHAT = chat("the cat's 12345", "né 世界", "a  b\n")

ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
QWEN2 = rf"{ENDINGS}|{LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*{SPACES}"
LLAMA3 = QWEN2.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
QWEN35 = QWEN2.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
DEEPSEEK = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?"""
DEEPSEEK += rf"[\p{{L}}\p{{M}}]+| ?[\p{{P}}\p{{S}}]+[\r\n]*{SPACES}"


def by_case(ending, digits):
    words = f"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{SPACES}"


def texts(count, seed):
    draw = random.Random(seed)
    return [
        "".join(draw.choice(WORDS) + draw.choice(GAPS) for _ in range(12)) for _ in range(count)
    ]


def by_patterns(*patterns):
    steps = [splits.Split(Regex(pattern), "isolated") for pattern in patterns]
    return [*steps, splits.ByteLevel(add_prefix_space=False, use_regex=False)]


def byte_level(steps, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = splits.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = splits.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts(300, seed=1), trainer)
    return tokenizer


def like_sentencepiece(normalizer=None, scheme=None, all_merges=True):
    """As transformers converts one: every way to cut a token into two others is a merge."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = splits.Metaspace()
    corpus = [" ".join(text.replace("☕", "").split()) for text in texts(300, seed=1)]
    trained.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=200, show_progress=False))
    learnt = sorted(trained.get_vocab(), key=trained.token_to_id)
    tokens = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *learnt]
    cuts = [(token[:at], token[at:]) for token in learnt for at in range(1, len(token))]
    merges = [pair for pair in cuts if set(pair) <= set(learnt)][: None if all_merges else -1]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True, unk_token="<unk>"))
    tokenizer.add_special_tokens(SPECIAL)
    if normalizer:
        tokenizer.normalizer = normalizers.Sequence(normalizer)
    if scheme:
        tokenizer.pre_tokenizer = splits.Metaspace(prepend_scheme=scheme, split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return tokenizer


def changed(tokenizer, normalizer=None, added=()):
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.add_tokens(list(added))
    return tokenizer


GPT2 = splits.ByteLevel(add_prefix_space=False)
MARK_SPACES = normalizers.Replace(" ", "▁")
FALCON = [
    splits.Punctuation("contiguous"),
    GPT2,
    splits.Digits(),
    splits.Split(Regex("[0-9][0-9][0-9]"), "isolated"),
]
KNOWN = {
    "smollm": lambda: changed(byte_level([splits.Digits(True), GPT2]), added=["camel", "  "]),
    "llama": lambda: like_sentencepiece([normalizers.Prepend("▁"), MARK_SPACES]),
    "gemma": lambda: like_sentencepiece([MARK_SPACES]),
    "gpt-2": lambda: byte_level([GPT2]),
    "falcon": lambda: byte_level(FALCON),
    "llama-bpe": lambda: byte_level(by_patterns(LLAMA3), ignore_merges=True),
    "dbrx": lambda: byte_level(by_patterns(LLAMA3)),
    "qwen2": lambda: changed(byte_level(by_patterns(QWEN2)), normalizers.NFC()),
    "qwen35": lambda: byte_level(by_patterns(QWEN35)),
    "tekken": lambda: byte_level(by_patterns(by_case("", r"\p{N}")), ignore_merges=True),
    "gpt-4o": lambda: byte_level(
        by_patterns(by_case(ENDINGS + "?", r"\p{N}{1,3}")), ignore_merges=True
    ),
    "deepseek-v3": lambda: byte_level(by_patterns(r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", DEEPSEEK)),
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("weights"), "llama", vocab_size=ROWS)


@pytest.fixture
def save(weft, weights):
    def with_tokenizer(tokenizer, template=TEMPLATE):
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
        roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
        wrapped = PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, chat_template=template, **roles
        )
        wrapped.save_pretrained(shutil.copytree(weights, weft.folder / "model"))
        return wrapped

    return with_tokenizer


def rendered(tokenizer):
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True).input_ids


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("name", KNOWN)
def test_llama_cpp_splits_random_texts_alike(weft, save, name):
    tokenizer = save(KNOWN[name]())
    # llama.cpp would change the tokenizer of a model that is called so.
    weft.run("export", "model", "not-phi3.gguf")
    file = weft.folder / "not-phi3.gguf"
    if name not in ("llama", "gemma"):
        assert read_gguf(file).fields["tokenizer.ggml.pre"] == name
    with llama_server(file) as server:
        for text in texts(100, seed=2):
            with_turn = text.replace("sat", "<|user|>")
            assert text_ids(server, with_turn) == tokenizer(with_turn).input_ids, with_turn
        assert chat_ids(server, CHAT) == rendered(tokenizer)


@pytest.mark.slow
def test_gemma_4_gets_llama_cpps_tokenizer_of_its_own(weft):
    folder = save_model(weft.folder / "model", "gemma4_moe", vocab_size=ROWS)
    own = Tokenizer.from_str(KNOWN["gemma"]().to_str().replace("<s>", "<bos>"))
    own.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    roles = {"bos_token": "<bos>", "eos_token": "</s>"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=own, chat_template=TEMPLATE, **roles)
    tokenizer.save_pretrained(folder)
    weft.run("export", "model", "m.gguf")
    assert read_gguf(weft.folder / "m.gguf").fields["tokenizer.ggml.model"] == "gemma4"
    with llama_server(weft.folder / "m.gguf", "-c", "256") as server:
        for text in texts(100, seed=2):
            assert text_ids(server, text) == tokenizer(text).input_ids, text


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("make", "template", "note"),
    [
        (KNOWN["gpt-2"], TEMPLATE.replace("{{ bos_token }}", "{{ unk_token }}"), 'not put "<s>"'),
        (lambda: like_sentencepiece(scheme="first"), TEMPLATE, "Start a plain prompt with a space"),
    ],
)
def test_chats_win_where_llama_cpp_cannot_match_plain_text_too(weft, save, make, template, note):
    tokenizer = save(make(), template)
    assert note in weft.run("export", "model", "m.gguf").stderr
    with llama_server(weft.folder / "m.gguf") as server:
        assert chat_ids(server, CHAT) == rendered(tokenizer)


def with_unreachable_word():
    file = json.loads(byte_level([GPT2], ignore_merges=True).to_str())
    file["model"]["vocab"]["tac"] = len(file["model"]["vocab"])
    return Tokenizer.from_str(json.dumps(file))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: byte_level(by_patterns(r"\p{N}{1,2}|\D+")), "pre-tokenizer"),
        (lambda: byte_level([splits.ByteLevel(add_prefix_space=True)]), "pre-tokenizer"),
        (lambda: changed(byte_level([GPT2]), normalizers.Lowercase()), "Lowercase"),
        (
            lambda: changed(byte_level([GPT2]), added=[AddedToken("<m>", lstrip=True)]),
            "white space",
        ),
        (
            lambda: changed(byte_level([GPT2]), added=[AddedToken("at", single_word=True)]),
            "whole word",
        ),
        (with_unreachable_word, "ignore_merges"),
        (lambda: changed(KNOWN["llama"](), added=["<hue>"]), "only after a space"),
        (lambda: like_sentencepiece([MARK_SPACES], all_merges=False), "does not merge"),
        (lambda: Tokenizer(models.Unigram([(token, 0.0) for token in SPECIAL], 0)), "not BPE"),
    ],
)
def test_a_tokenizer_that_llama_cpp_would_follow_wrongly_is_refused(weft, save, make, cause):
    save(make())
    assert cause in weft.refusal("export", "model", "m.gguf")
    assert not (weft.folder / "m.gguf").exists()
