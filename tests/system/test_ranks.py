"""Several processes along fsdp give the result of one."""

import random

import pytest
from measures import assert_same_run
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples, save_model


@pytest.mark.parametrize("name", ["llama_tied", "gpt2"])
@pytest.mark.slow
def test_two_and_three_processes_train_as_one(weft, tmp_path, name):
    # The last update of an epoch has one row, so ranks run empty micro-batches.
    dataset = weft.rows(random_examples(13))
    settings = {
        "model": save_model(tmp_path / name, name),
        "dataset": dataset,
        "eval_dataset": dataset,
        "total_batch_size": 6,
        "num_train_epochs": 2,
        "learning_rate": 1e-3,
        "shuffle": True,
    }
    single = weft.train(**settings)
    for nproc, micro in [(2, 1), (3, "auto")]:
        run = weft.train(**settings, nproc=nproc, micro_batch_size=micro)
        assert_same_run(run, single)
        assert run.stderr.count("Done in") == 1
        assert "[W" not in run.stderr
        assert weft.eval(model=run.folder, dataset=dataset)["loss"] == approx(
            single.series("eval_loss")[0], rel=1e-4
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow_after(1)
def test_random_shapes_train_from_scratch_alike_on_any_number_of_ranks(weft, tmp_path, seed):
    draw = random.Random(seed)
    kv_heads = draw.randint(1, 2)
    heads = kv_heads * draw.randint(1, 3)
    folder = save_model(
        tmp_path / "model",
        "llama_tied",
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        hidden_size=heads * draw.randint(3, 9),
        head_dim=2,  # fewer rows than ranks leave some pieces empty
        intermediate_size=draw.randint(1, 7),
        tie_word_embeddings=seed != 1,
    )
    settings = {
        "model": folder / "config.json",
        "dataset": weft.rows(random_examples(7, seed)),
        "total_batch_size": draw.randint(1, 5),
        "max_steps": 3,
    }
    single, run = weft.train(**settings), weft.train(**settings, nproc=3 + seed)
    assert_same_run(run, single)
    ours, theirs = (load_file(each.folder / "model.safetensors") for each in (run, single))
    assert ours.keys() == theirs.keys()
    for name, weight in theirs.items():
        assert (ours[name] - weight).norm() <= 1e-3 * weight.norm(), name


def test_a_large_data_set_reaches_the_other_ranks_whole(weft, llama):
    dataset = weft.rows(random_examples(6000, longest=250))
    settings = {"model": llama, "dataset": dataset, "max_steps": 2, "shuffle": True}
    assert_same_run(weft.train(**settings, nproc=3), weft.train(**settings))
