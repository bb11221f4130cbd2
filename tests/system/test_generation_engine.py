"""What the engine generates, against transformers, in any batch and on any mesh."""

import json
import re
import subprocess
import sys
from collections import Counter

import oracle
import pytest
import torch
import transformers
from adapters import load_adapter, save_adapter
from current_families import CURRENT_FAMILIES
from pytest import approx
from test_qlora import save_rounded
from tiny_models import FAMILIES, VOCABULARY, random_prompts, save_endless, save_model

PROMPTS = random_prompts([13, 1, 70, 16, 150, 49, 17])
FIRST = ["qwen3_5", "gemma4", "longrope", "gpt_oss", "falcon_alibi", "granite4"]
ALL_FAMILIES = FIRST + [name for name in FAMILIES | CURRENT_FAMILIES if name not in FIRST]


def assert_greedy_like(model, lines, tokens):
    assert [line["input_ids"] for line in lines] == [row["input_ids"] for row in PROMPTS]
    assert {len(line["completion_ids"]) for line in lines} == {tokens}
    error, others = oracle.generation_errors(model, lines)
    assert (others, error) == (0, approx(0, abs=1e-4))


def tokens_of(lines):
    return [line["completion_ids"] for line in lines]


@pytest.mark.parametrize("name", ALL_FAMILIES)
@pytest.mark.slow_after(len(FIRST))
def test_greedy_tokens_and_log_probabilities_are_transformers(weft, tmp_path, name):
    # That context of 4 × 60 tokens has room for every prompt, and some sequences pass the 60.
    changes = {"max_position_embeddings": 60} if name == "dynamic" else {}
    folder = save_endless(tmp_path / name, name, **changes)
    model = oracle.load(folder)
    settings = {"model": folder, "max_new_tokens": 20}
    lines = weft.samples(PROMPTS, **settings, max_num_seqs=3)
    assert len({token for tokens in tokens_of(lines) for token in tokens}) > 10
    assert_greedy_like(model, lines, 20)
    assert_greedy_like(model, weft.samples(PROMPTS, **settings, nproc=2, mesh="1,1,2,1"), 20)


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        ("llama", "1,2,2,1"),
        ("qwen3_5", "1,1,1,2"),
        ("mixtral", "3,1,1,1"),
        ("falcon_h1", "1,1,4,1"),
        ("gemma4", "1,1,2,2"),
        ("gpt2", "1,1,4,1"),
    ],
)
@pytest.mark.slow_after(2)
def test_samples_do_not_depend_on_the_mesh(weft, tmp_path, name, mesh):
    settings = {"model": save_endless(tmp_path / name, name), "max_new_tokens": 12}
    settings |= {"num_generations": 3, "top_p": 0.9, "repetition_penalty": 1.2}
    alone = weft.samples(PROMPTS, **settings, max_num_seqs=2)
    nproc = torch.tensor(json.loads(f"[{mesh}]")).prod().item()
    lines = weft.samples(PROMPTS, **settings, nproc=nproc, mesh=mesh)
    assert len(set(map(tuple, tokens_of(lines)))) == 3 * len(PROMPTS)
    assert tokens_of(lines) == tokens_of(alone)
    assert oracle.generation_errors(oracle.load(settings["model"]), lines)[0] < 1e-4


@pytest.mark.parametrize("name", ["llama", "mixtral", "mistral"])
@pytest.mark.slow_after(1)
def test_in_bfloat16_a_sample_has_the_same_bits_in_any_batch(weft, tmp_path, name):
    settings = {"model": save_endless(tmp_path / name, name), "dtype": "bfloat16"}
    settings |= {"num_generations": 4, "max_new_tokens": 25}
    lines = weft.samples(PROMPTS, **settings)
    assert weft.samples(PROMPTS, **settings, max_num_seqs=1) == lines
    assert weft.samples(PROMPTS[:3], **settings, max_num_seqs=5, nproc=2) == lines[:12]
    assert tokens_of(weft.samples(PROMPTS, **settings, seed=1)) != tokens_of(lines)


@pytest.mark.parametrize("name", ["llama", "mixtral"])
@pytest.mark.slow_after(1)
def test_an_adapter_over_nf4_generates_as_peft_does(weft, tmp_path, name):
    base = save_endless(tmp_path / "base", name)
    targets = "all-linear" if name == "llama" else ["q_proj", "o_proj"]
    adapter = save_adapter(tmp_path / "adapter", base, targets)
    rounded = save_rounded(tmp_path / "rounded", name, tie_word_embeddings=False)
    settings = {"model": adapter, "max_new_tokens": 10}
    assert_greedy_like(load_adapter(adapter, base), weft.samples(PROMPTS, **settings), 10)
    lines = weft.samples(PROMPTS, **settings, load_in_4bit=True, nproc=2, mesh="1,1,2,1")
    assert_greedy_like(load_adapter(adapter, rounded), lines, 10)


@pytest.mark.parametrize(
    "cuts",
    [
        {"temperature": 0.7},
        {"temperature": 1.3, "top_k": 20, "top_p": 0.8, "repetition_penalty": 3.0},
        {"temperature": 1.0, "min_p": 0.3},
    ],
)
def test_samples_follow_transformers_distribution(weft, tmp_path, cuts):
    folder = save_endless(tmp_path / "model", "llama")
    prompt, count = PROMPTS[4], 6000
    lines = weft.samples([prompt], model=folder, num_generations=count, max_new_tokens=2, **cuts)
    ids = torch.tensor([prompt["input_ids"]])
    scores = logits = oracle.load(folder)(ids).logits[:, -1].detach()
    for key, processor in [
        ("repetition_penalty", transformers.RepetitionPenaltyLogitsProcessor),
        ("temperature", transformers.TemperatureLogitsWarper),
        ("top_k", transformers.TopKLogitsWarper),
        ("top_p", transformers.TopPLogitsWarper),
        ("min_p", transformers.MinPLogitsWarper),
    ]:
        scores = processor(cuts[key])(ids, scores) if key in cuts else scores
    expected = count * scores[0].softmax(0)
    drawn = torch.tensor([tokens[0] for tokens in tokens_of(lines)])
    found = drawn.bincount(minlength=VOCABULARY)
    assert found[expected == 0].sum() == 0
    is_common = expected >= 5
    pooled = [torch.cat([x[is_common], x[~is_common].sum()[None]]) for x in (found, expected)]
    chi_squared = ((pooled[0] - pooled[1]) ** 2 / pooled[1]).nansum()
    assert is_common.sum() >= 5
    assert torch.special.gammaincc(is_common.sum() / 2, chi_squared / 2) > 1e-3
    # At the temperature, and before any cut or penalty, as a trainer computes them.
    uncut = (logits[0] / cuts["temperature"]).log_softmax(0)
    assert [line["logprobs"][0] for line in lines] == approx(uncut[drawn].tolist(), abs=1e-4)
    # Each token has random numbers of its own.
    assert sum(first == second for first, second in tokens_of(lines)) < count / 4


def test_a_repetition_penalty_covers_the_text_so_far_as_in_transformers(weft, tmp_path):
    folder = save_endless(tmp_path / "model", "llama")
    settings = {"max_new_tokens": 40, "repetition_penalty": 1.7}
    for line in weft.samples(PROMPTS[:3], model=folder, **settings):
        ids = torch.tensor([line["input_ids"]])
        expected = oracle.load(folder).generate(ids, attention_mask=ids >= 0, **settings)
        assert line["completion_ids"] == expected[0, ids.size(1) :].tolist()


def test_a_row_of_the_embedding_that_no_token_has_is_never_sampled(weft, tmp_path, tokenizer):
    folder = save_model(tmp_path / "model", "llama", vocab_size=1003)
    tokenizer.save_pretrained(folder)
    lines = weft.samples(PROMPTS, model=folder, num_generations=20, max_new_tokens=20)
    drawn = Counter(token for tokens in tokens_of(lines) for token in tokens)
    assert max(drawn) == len(tokenizer) - 1
    assert oracle.generation_errors(oracle.load(folder), lines[::20])[0] < 1e-4


@pytest.mark.parametrize("name", ["gemma2", "qwen3_5", "mixtral", "longrope", "falcon_alibi"])
@pytest.mark.slow_after(2)
def test_a_gpu_replays_a_graph_for_each_step(gpus, tmp_path, name):
    folder = save_endless(tmp_path / name, name)
    lines = gpus.samples(PROMPTS, model=folder, max_new_tokens=20, max_num_seqs=3)
    assert_greedy_like(oracle.load(folder), lines, 20)
    kinds = Counter(words[0] for words in gpus.trace())
    # Experts may make the host wait.
    assert kinds["replay"] == 0 if name == "mixtral" else kinds["replay"] >= 60
    assert kinds["capture"] <= 3


def test_a_graph_that_gives_another_result_is_not_used(gpus, tmp_path):
    folder = save_endless(tmp_path / "model", "llama")
    gpus.install(WEFT_SIMULATED_GRAPH_FAULT="1")
    settings = {"model": folder, "dataset": gpus.rows(PROMPTS), "dtype": "float32"}
    result = gpus.run("generate", **settings, max_new_tokens=4)
    assert result.stderr.count("without CUDA graphs") == 1
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert_greedy_like(oracle.load(folder), lines, 4)


def test_gpus_on_a_mesh_draw_the_cpus_samples(weft, gpus, tmp_path):
    settings = {"model": save_endless(tmp_path / "model", "llama"), "max_new_tokens": 6}
    settings |= {"num_generations": 2, "top_k": 30, "min_p": 0.05, "repetition_penalty": 1.1}
    lines = gpus.install(count=4).samples(PROMPTS, **settings, mesh="1,2,2,1")
    assert tokens_of(lines) == tokens_of(weft.samples(PROMPTS, **settings))


def peak_bytes(weft, *arguments, **settings):
    """The peak resident memory, and what the program has said."""
    command = weft.command(*arguments, **settings)
    result = subprocess.run(
        [sys.executable, "-c", MEASURE, *command],
        env=weft.environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(result.stdout), result.stderr


MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.measures
def test_memory_does_not_grow_with_the_number_of_prompts(weft, llama):
    def peak(count):
        rows = ({"prompt": f"the cat {number}", "notes": "x" * 3000} for number in range(count))
        return peak_bytes(weft, "generate", model=llama, dataset=weft.rows(rows), max_new_tokens=4)[
            0
        ]

    assert peak(10_000) < peak(1000) + 6e6  # The rows alone are 27 MB more.


@pytest.mark.measures
@pytest.mark.slow
def test_the_cache_stays_within_the_memory_limit_and_changes_no_sample(weft, tmp_path):
    wide = {"num_key_value_heads": 6, "head_dim": 128, "num_hidden_layers": 4}
    settings = {"model": save_endless(tmp_path / "model", "llama", **wide), "max_new_tokens": 60}
    settings |= {"num_generations": 2, "dtype": "float32"}
    rows = [row for seed in range(32) for row in random_prompts([150], seed)]
    free, said = peak_bytes(weft, "generate", **settings, dataset=weft.rows(rows))
    limit = free - 130_000_000
    peak, said = peak_bytes(
        weft, "generate", **settings, dataset=weft.rows(rows), memory_limit=limit
    )
    assert peak <= limit, said
    assert re.search(r"with a cache of [\d,]+ tokens", said)
    assert weft.samples(rows[:9], **settings, memory_limit=limit) == weft.samples(
        rows[:9], **settings
    )
    message = weft.refusal("generate", **settings, dataset=weft.rows(rows), memory_limit="50MB")
    assert "memory_limit is 50" in message
