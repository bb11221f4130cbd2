import oracle
import pytest
import torch
from tiny_models import (
    VOCABULARY,
    chat,
    letters,
    make_model,
    save_letters,
    save_model,
    save_tokenizer,
)
from transformers import AutoTokenizer


def generate(weft, **settings):
    return weft.run("generate", dtype="float32", **settings).stdout.removesuffix("\n")


@pytest.mark.parametrize(("name", "as_chat"), [("llama_biased", True), ("gpt2_untied", False)])
def test_greedy_text_is_transformers(weft, tmp_path, name, as_chat):
    folder = save_tokenizer(save_model(tmp_path / name, name))
    tokenizer, prompt = AutoTokenizer.from_pretrained(folder), "the cat sat on the mat"
    ids = tokenizer(prompt).input_ids
    if as_chat:
        ids = tokenizer.apply_chat_template(chat(prompt), add_generation_prompt=True)["input_ids"]
    options = {"max_new_tokens": 40, "eos_token_id": [2, 3], "pad_token_id": 0}
    options["suppress_tokens"] = list(range(len(tokenizer), VOCABULARY))  # no token has those rows
    output = oracle.load(folder).generate(torch.tensor([ids]), **options)[0, len(ids) :]
    assert len(output) == 40
    assert len(set(output.tolist())) > 5
    text = generate(
        weft, model=folder, prompt=prompt, max_new_tokens=40, apply_chat_template=as_chat
    )
    assert text == tokenizer.decode(output).replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize("device", ["weft", "gpus"])
def test_bfloat16_tells_apart_logits_as_large_as_pythias(request, tmp_path, device):
    model = make_model("gpt2_untied", eos_token_id=None)
    # Whatever the text, logit i is 1024 + i / 128. In bfloat16 all would be 1024.
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.zero_()[:3] = 1
        model.lm_head.weight[:, 0] = 1024
        model.lm_head.weight[:, 1] = torch.arange(VOCABULARY) // 128
        model.lm_head.weight[:, 2] = torch.arange(VOCABULARY) % 128 / 128
    model.save_pretrained(tmp_path / "model")
    settings = {"model": save_letters(tmp_path / "model"), "prompt": letters([5])}
    result = request.getfixturevalue(device).run(
        "generate", **settings, dtype="bfloat16", max_new_tokens=2
    )
    assert result.stdout == letters([VOCABULARY - 1] * 2) + "\n"


def test_a_model_gives_the_answers_that_it_has_learnt_and_stops(weft, llama):
    answers = {"the sky": "it is blue é", "the cat": "sat on the mat"}
    dataset = weft.rows({"messages": chat(*pair)} for pair in answers.items())
    run = weft.train(model=llama, dataset=dataset, max_steps=60, learning_rate=1e-2)
    model, tokenizer = oracle.load(run.folder), AutoTokenizer.from_pretrained(run.folder)
    for question, answer in answers.items():
        assert generate(weft, model=run.folder, prompt=question) == answer
        ids = tokenizer.apply_chat_template(chat(question), add_generation_prompt=True)["input_ids"]
        output = model.generate(torch.tensor([ids]), max_new_tokens=30)[0, len(ids) :]
        assert tokenizer.decode(output) == answer + "<|end|>"


def test_sampling_follows_the_seed(weft, llama):
    settings = {"model": llama, "prompt": "the", "max_new_tokens": 12}
    sampled = generate(weft, **settings, temperature=1.5)
    assert generate(weft, **settings, temperature=1.5) == sampled
    assert generate(weft, **settings, temperature=1.5, seed=1) != sampled
    assert generate(weft, **settings, temperature=1.5, top_p=1e-6) == generate(weft, **settings)


def test_generation_stays_within_the_positions(weft, tmp_path):
    folder = save_tokenizer(save_model(tmp_path / "model", "gpt2", n_positions=8), template=None)
    result = weft.run("generate", model=folder, prompt="the cat", dtype="float32")
    assert "model's context length of 8" in result.stderr
    assert "Shorten" in weft.refusal("generate", model=folder, prompt="the cat " * 9)
