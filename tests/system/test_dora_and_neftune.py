"""What test_lora.py's comparison with PEFT leaves open: DoRA's start and dropout, and NEFTune."""

import oracle
import pytest
import torch
from adapters import save_adapter, tensors_of
from measures import assert_same_run
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import random_examples, save_model
from transformers.integrations.neftune import neftune_post_forward_hook

EXAMPLES = random_examples(6, longest=30)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("gpt2", {"nproc": 2}), ("llama", {"load_in_4bit": True, "nproc": 2, "mesh": "1,1,2,1"})],
)
@pytest.mark.slow_after(1)
def test_a_new_dora_adapter_changes_nothing_and_merges(weft, tmp_path, name, settings):
    base = save_model(tmp_path / name, name)
    job = {"model": base, "dataset": weft.rows(EXAMPLES), "lora_rank": 2, "max_steps": 3}
    run = weft.train(**job | settings, use_dora=True, learning_rate=1e-2)
    plain = weft.train(**job | settings | {"max_steps": 1})
    assert run.series("loss")[0] == approx(plain.series("loss")[0], rel=1e-6)
    weft.run("export", run.folder, "merged", "--merge")
    loss = weft.eval(model=run.folder, dataset=job["dataset"])["loss"]
    assert oracle.mean_loss(oracle.load(tmp_path / "merged"), EXAMPLES) == approx(loss, rel=1e-5)


def test_doras_gradient_with_dropout_is_that_of_its_loss(weft, tmp_path):
    """With one seed the masks repeat, so a small move of a magnitude gives the slope."""
    base = save_model(tmp_path / "base", "llama")
    adapter = save_adapter(tmp_path / "adapter", base, use_dora=True, lora_dropout=0.3)
    start = {name: tensor.clone() for name, tensor in tensors_of(adapter).items()}
    name = next(key for key in start if "layers.0" in key and "v_proj.lora_magnitude" in key)
    job = {"model": adapter, "dataset": weft.rows(EXAMPLES), "max_steps": 1, "max_grad_norm": 0}
    frozen = f"^(?!{name.removeprefix('base_model.model.')})"
    # With so large an epsilon, AdamW takes a step of plain gradient descent.
    run = weft.train(**job, frozen_weights=frozen, learning_rate=1e3, adam_epsilon=1e3)
    gradient = start[name] - tensors_of(run.folder)[name]
    losses = []
    for step in (0.02, -0.02):
        moved = start | {name: start[name] + step * gradient / gradient.norm()}
        save_file(moved, adapter / "adapter_model.safetensors")
        losses += weft.train(**job).series("loss")
    assert (losses[0] - losses[1]) / 0.04 == approx(run.series("grad_norm")[0], rel=0.01)


def test_neftunes_noise_has_its_size_on_any_mesh(weft, tmp_path):
    base = save_model(tmp_path / "base", "llama")
    model = oracle.load(base)
    # The model learns the examples first, so that noise raises the loss.
    oracle.train(model, EXAMPLES, 6, 30, 1e-2)
    model.eval().save_pretrained(base)
    job = {"model": base, "dataset": weft.rows(EXAMPLES * 40), "total_batch_size": 240}
    job |= {"max_steps": 1, "neftune_noise_alpha": 30}
    run = weft.train(**job)
    assert_same_run(weft.train(**job, nproc=2, mesh="1,1,1,2", micro_batch_size=50), run)

    clean = oracle.mean_loss(model, EXAMPLES)
    embedding = model.get_input_embeddings()
    embedding.neftune_noise_alpha = 30
    embedding.register_forward_hook(neftune_post_forward_hook)
    embedding.train()
    torch.manual_seed(0)
    noisy = oracle.mean_loss(model, EXAMPLES * 40)
    assert noisy > clean + 0.1
    assert run.series("loss")[0] - clean == approx(noisy - clean, rel=0.15)


def test_trainable_layers_are_the_last_blocks(weft, llama):
    run = weft.train(model=llama, dataset=weft.rows(EXAMPLES), trainable_layers=1)
    before, after = (load_file(each / "model.safetensors") for each in (llama, run.folder))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if ".layers.1." in name}
