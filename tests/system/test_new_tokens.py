"""Added tokens grow the embedding, and ChatML makes a chat model of a base model."""

import json

import oracle
import pytest
import torch
from measures import assert_identical_runs, assert_same_run, ids_of, target_text
from tiny_models import chat, save_model, save_tokenizer
from transformers import AutoTokenizer, GenerationConfig

TEXTS = [{"text": "the <a> cat <b> sat"}, {"text": "<e> is <a>"}]
NEW = ["<a>", "<b>", "<c>", "<d>", "<e>"]


def base_model(folder, family, spare_rows):
    size = len(AutoTokenizer.from_pretrained(save_tokenizer(folder, template=None)))
    return save_model(folder, family, vocab_size=size + spare_rows), size


@pytest.mark.parametrize(("count", "growth"), [(0, 0), (2, 0), (5, 2)])
def test_the_embedding_grows_as_needed_and_never_shrinks(weft, tmp_path, count, growth):
    base, size = base_model(tmp_path / "base", "llama_untied", spare_rows=3)
    settings = {"model": base, "dataset": weft.rows(TEXTS), "add_tokens": ",".join(NEW[:count])}
    run = weft.train(**settings, learning_rate=0)
    before, after = oracle.load(base), oracle.load(run.folder, strict=True)
    assert after.config.vocab_size == size + 3 + growth
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        old = before.get_parameter(name)
        expected = torch.cat([old, old.mean(0).expand(growth, -1)])
        torch.testing.assert_close(after.get_parameter(name), expected, rtol=0, atol=1e-7)

    theirs = AutoTokenizer.from_pretrained(base)
    theirs.add_tokens(NEW[:count])
    expected = [[*theirs(row["text"]).input_ids, 2] for row in TEXTS]
    assert ids_of(weft.examples(**settings)) == expected
    assert ids_of(weft.examples(model=run.folder, dataset=settings["dataset"])) == expected
    saved = AutoTokenizer.from_pretrained(run.folder)
    assert [[*saved(row["text"]).input_ids, 2] for row in TEXTS] == expected


def test_a_grown_model_trains_alike_on_a_mesh_and_resumes(weft, tmp_path):
    base, _ = base_model(tmp_path / "base", "gpt2", spare_rows=0)
    settings = {"model": base, "dataset": weft.rows(TEXTS), "add_tokens": ",".join(NEW)}
    settings |= {"total_batch_size": 1, "learning_rate": 1e-2, "save_steps": 1}
    unbroken = weft.train(**settings)
    assert_same_run(weft.train(**settings, nproc=4, mesh="1,2,2,1"), unbroken)
    assert_identical_runs(weft.train(**settings, resume=unbroken.folder / "checkpoint-1"), unbroken)
    oracle.load(unbroken.folder / "checkpoint-1", strict=True)


def test_chatml_teaches_a_base_model_to_answer_and_stop(weft, tmp_path):
    base, size = base_model(tmp_path / "base", "llama_tied", spare_rows=0)
    messages = chat("the sky", "it is blue")
    settings = {"model": base, "dataset": weft.rows([{"messages": messages}])}
    settings["chat_template"] = "chatml"
    run = weft.train(**settings, max_steps=60, learning_rate=1e-2)
    assert "warning" not in run.stderr
    tokenizer = AutoTokenizer.from_pretrained(run.folder)
    assert tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"]) == [size, size + 1]
    [example] = weft.examples(**settings)
    assert example["input_ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert tokenizer.decode(example["input_ids"]) == (
        "<s><|im_start|>user\nthe sky<|im_end|>\n<|im_start|>assistant\nit is blue<|im_end|>\n"
    )
    assert target_text(tokenizer, example) == "it is blue<|im_end|>"

    assert size + 1 in GenerationConfig.from_pretrained(run.folder).eos_token_id
    prompt = tokenizer.apply_chat_template(
        messages[:1], add_generation_prompt=True, return_tensors="pt"
    )
    answer = oracle.load(run.folder).generate(**prompt, max_new_tokens=20)[0]
    assert tokenizer.decode(answer[prompt["input_ids"].shape[1] :]) == "it is blue<|im_end|>"
    assert weft.run("generate", model=run.folder, prompt="the sky").stdout == "it is blue\n"

    exported = weft.run("export", base, "exported", chat_template="chatml")
    assert "not been trained on 2 new tokens" in exported.stderr
    assert json.loads((tmp_path / "exported/config.json").read_text())["vocab_size"] == size + 2
    oracle.load(tmp_path / "exported", strict=True)
