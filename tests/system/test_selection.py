"""Packing, mixing sources, and holding examples out."""

import collections
import json

import oracle
import pytest
from hub_server import Hub
from measures import assert_identical_runs, ids_of
from pytest import approx
from tiny_models import random_examples

EXAMPLES = random_examples(24, longest=30)


def numbered(first, count):
    return [{"input_ids": [number, 5]} for number in range(first, first + count)]


def numbers_in(examples):
    return [ids[0] for ids in ids_of(examples)]


@pytest.mark.parametrize("mesh", ["1,1,1,1", "1,1,1,2"])
def test_packed_rows_have_the_loss_of_their_examples_one_at_a_time(weft, llama, mesh):
    settings = {"model": llama, "dataset": weft.rows(EXAMPLES), "max_length": 64}
    packed = weft.eval(**settings, packing=True, micro_batch_size=1, mesh=mesh, nproc=mesh[-1])
    assert packed == approx(weft.eval(**settings), rel=1e-6)
    assert packed["loss"] == approx(oracle.mean_loss(oracle.load(llama), EXAMPLES), rel=1e-5)


def test_an_update_takes_packed_rows_and_their_fullness_is_reported(weft, llama):
    examples = [{"input_ids": list(range(9, 9 + n)), "labels": [7] * n} for n in (6, 5, 4, 3)]
    settings = {"model": llama, "dataset": weft.rows(examples), "max_length": 10, "packing": True}
    run = weft.train(**settings, total_batch_size=1, learning_rate=0, nproc=2)
    assert "packed into 2 rows of 10 tokens, 90.0% full" in run.stderr
    assert run.series("tokens") == [10, 8]
    expected = [oracle.mean_loss(oracle.load(llama), examples[first::2]) for first in (0, 1)]
    assert run.series("loss") == approx(expected, rel=1e-5)
    assert weft.examples(**settings) == examples


def test_a_packed_mix_resumes_as_if_unbroken_and_not_unpacked(weft, llama):
    files = f"{weft.rows(EXAMPLES[:20])},{weft.rows(EXAMPLES[20:])}"
    settings = {"model": llama, "dataset": files, "dataset_weights": "2,1", "eval_split": 3}
    settings |= {"packing": True, "max_length": 50, "total_batch_size": 2, "shuffle": True}
    unbroken = weft.train(**settings, save_steps=2, save_total_limit=0)
    checkpoint = unbroken.folder / "checkpoint-2"
    assert_identical_runs(weft.train(**settings, resume=checkpoint), unbroken)
    settings |= {"packing": False, "dtype": "float32", "resume": checkpoint}
    assert "packing was true" in weft.refusal("train", **settings)


def test_sources_mix_by_weight_and_the_smaller_repeats(weft, llama):
    files = f"{weft.rows(numbered(100, 12))},{weft.rows(numbered(200, 2))}"
    settings = {"model": llama, "dataset": files, "dataset_weights": "0.75,0.25"}
    numbers = numbers_in(weft.examples(**settings))
    assert [number for number in numbers if number < 200] == list(range(100, 112))
    assert [number for number in numbers if number >= 200] == [200, 201] * 2
    assert all(max(numbers[start : start + 4]) >= 200 for start in range(0, 16, 4))
    assert "which is seen 2 times" in weft.run("data", **settings).stderr
    assert sorted(numbers_in(weft.examples(**settings, max_train_samples=4))) == [
        100,
        101,
        102,
        200,
    ]


@pytest.mark.parametrize(("split", "count"), [(0.07, 7), (0.001, 1), (1, 1), (30, 30)])
def test_eval_split_evaluates_on_exactly_what_is_not_trained_on(weft, llama, split, count):
    examples = [{"input_ids": [9, n], "labels": [9, n]} for n in range(100)]
    settings = {"model": llama, "dataset": weft.rows(examples), "eval_split": split}
    kept = weft.examples(**settings)
    held = [example for example in examples if example not in kept]
    assert (len(kept), len(held)) == (100 - count, count)
    expected = oracle.mean_loss(oracle.load(llama), held)
    assert weft.eval(**settings)["loss"] == approx(expected, rel=1e-5)
    if count == 30:
        run = weft.train(**settings, learning_rate=0, seed=3, total_batch_size=100)
        assert run.series("tokens") == [140]
        assert run.series("eval_loss") == approx([expected], rel=1e-5)


def test_examples_keep_their_side_when_rows_are_added_or_copied(weft, llama):
    def kept(rows, count):
        return set(
            numbers_in(weft.examples(model=llama, dataset=weft.rows(rows), eval_split=count))
        )

    before = kept(numbered(100, 100), 10)
    assert len(before ^ (kept(numbered(99, 101), 10) - {99})) <= 1
    assert kept(numbered(100, 100) * 2, 20) == before


def test_an_example_that_is_held_out_is_in_no_repeat(weft, llama):
    files = f"{weft.rows(numbered(100, 60))},{weft.rows(numbered(200, 10))}"
    examples = weft.examples(model=llama, dataset=files, dataset_weights="1,1", eval_split=20)
    times = collections.Counter(numbers_in(examples))
    assert len(times) == 50
    assert sum(times[number] for number in times if number >= 200) == len(examples) / 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"eval_split": 4}, "leaves none of the 4 examples"),
        ({"eval_split": 1.5}, "a whole number"),
        ({"eval_split": 0.5, "eval_dataset": "rows0.jsonl"}, "Give one of the two"),
        ({"dataset_weights": "1,2"}, "one weight for each"),
        ({"dataset_weights": "0"}, "dataset_weights"),
        ({"dataset_test_split": "test"}, "has no splits"),
        ({"dataset_train_split": "other"}, "has no splits"),
    ],
)
def test_a_selection_that_cannot_be_made_is_refused(weft, llama, settings, cause):
    assert cause in weft.refusal(
        "train", model=llama, dataset=weft.rows(numbered(9, 4)), **settings
    )


def test_a_hub_data_set_gives_its_splits_and_run_yaml_pins_it(weft, llama, tmp_path):
    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows).encode()

    files = {
        "train-0.jsonl": EXAMPLES[:4],
        "train-1.jsonl": EXAMPLES[4:8],
        "test.jsonl": EXAMPLES[8:],
    }
    settings = {
        "model": llama,
        "dataset": "owner/rows",
        "max_train_samples": 4,
        "cache_dir": "kept",
    }
    with Hub() as hub:
        hub.publish("datasets/owner/rows", {name: lines(rows) for name, rows in files.items()})
        weft.environment = hub.environment(tmp_path / "hf", OMP_WAIT_POLICY="passive")
        run = weft.train(**settings, dataset_test_split="test", learning_rate=0)
        assert [name for name, _ in hub.downloads] == ["train-0.jsonl", "test.jsonl"]
        assert "It has train, test" in weft.refusal("eval", **settings, dataset_test_split="dev")
        hub.publish("datasets/owner/rows", {"train.jsonl": lines(EXAMPLES[20:])})
        assert weft.examples(**settings) == EXAMPLES[20:]
        again = weft.train(run.folder / "run.yaml")
    model = oracle.load(llama)
    assert run.series("loss") == approx([oracle.mean_loss(model, EXAMPLES[:4])], rel=1e-5)
    assert run.series("eval_loss") == approx([oracle.mean_loss(model, EXAMPLES[8:])], rel=1e-5)
    assert_identical_runs(again, run)
    assert (tmp_path / "kept/datasets--owner--rows").exists()
    assert not (tmp_path / "hf").exists()
