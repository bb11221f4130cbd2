"""Published weights, tokenizer and chat template against transformers. It downloads the model."""

from pathlib import Path

import oracle
import pytest
from huggingface_hub import constants
from program import read_rows
from pytest import approx
from servers import llama_server
from transformers import AutoTokenizer

pytestmark = pytest.mark.real_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = read_rows((Path(__file__).parents[2] / "examples/chats.jsonl").read_text())[:4]


@pytest.fixture(autouse=True)
def online(weft):
    """The Hub's cache is the user's, so the model is downloaded once."""
    del weft.environment["HF_HUB_OFFLINE"]
    weft.environment["HF_HUB_CACHE"] = constants.HF_HUB_CACHE


def test_sft_has_transformers_tokens_losses_and_weights(weft):
    data = {"model": MODEL, "dataset": weft.rows(CHATS)}
    examples, tokenizer = weft.examples(**data), AutoTokenizer.from_pretrained(MODEL)
    for example, row in zip(examples, CHATS, strict=True):
        theirs = tokenizer.apply_chat_template(row["messages"])["input_ids"]
        # The template ends with a newline after the stop token, which nothing has to predict.
        assert example["input_ids"] in (theirs, theirs[:-1])
    model = oracle.load(MODEL)
    expected = oracle.train(model, examples, 2, 2, 1e-4)
    run = weft.train(**data, total_batch_size=2, learning_rate=1e-4, save_dtype="float32")
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-3), metric
    saved = oracle.mean_loss(oracle.load(run.folder), examples)
    assert saved == approx(oracle.mean_loss(model, examples), rel=1e-3)


def test_granite_4_has_transformers_loss(weft):
    data = {"model": "ibm-granite/granite-4.0-350m", "dataset": weft.rows(CHATS)}
    expected = oracle.mean_loss(oracle.load(data["model"]), weft.examples(**data))
    assert weft.eval(**data)["loss"] == approx(expected, rel=1e-4)


def test_greedy_text_is_transformers(weft):
    prompt, tokenizer = "Name three colours.", AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": prompt}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    ids = oracle.load(MODEL).generate(**inputs, max_new_tokens=20, do_sample=False)
    expected = tokenizer.decode(ids[0, inputs["input_ids"].size(1) :], skip_special_tokens=True)
    settings = {"prompt": prompt, "max_new_tokens": 20, "temperature": 0, "dtype": "float32"}
    assert weft.run("generate", model=MODEL, **settings).stdout == expected + "\n"


def test_llama_cpp_gives_a_fine_tunes_taught_answer_and_stops(weft):
    settings = {"max_steps": 14, "learning_rate": 3e-4, "warmup_steps": 2, "save_strategy": "no"}
    run = weft.train(model=MODEL, dataset=weft.rows(CHATS[:2]), **settings)
    *prompt, taught = CHATS[0]["messages"]
    for quantization in ("q8_0", "q4_k_m"):
        weft.run("export", run.folder, f"{quantization}.gguf", quantization=quantization)
        with llama_server(weft.folder / f"{quantization}.gguf", "-c", "256") as server:
            (choice,) = server.post("/v1/chat/completions", messages=prompt, temperature=0)[
                "choices"
            ]
        assert (choice["message"]["content"], choice["finish_reason"]) == (
            taught["content"],
            "stop",
        )
