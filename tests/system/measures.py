"""What the tests compare between runs, and with transformers."""

import zlib

import oracle
import torch
import xxhash
from pytest import approx


def first_gradients(weft, model, examples, **settings):
    """Reads the first gradient off the saved weights. With an epsilon far above any gradient,
    AdamW's first update is the gradient times learning_rate / epsilon."""
    gain = 2**14
    run = weft.train(
        model=model,
        dataset=weft.rows(examples),
        total_batch_size=len(examples),
        max_grad_norm=0,
        adam_epsilon=2.0**30,
        learning_rate=2.0**30 * gain,
        **settings,
    )
    before, after = (dict(oracle.load(folder).named_parameters()) for folder in (model, run.folder))
    return {name: (before[name] - after[name]).detach() / gain for name in before}


def their_gradients(folder, examples):
    model = oracle.load(folder)
    oracle.backward(model, examples)
    return {  # A tower gets none.
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad
        for name, weight in model.named_parameters()
    }


def assert_gradients_agree(found, expected):
    assert found.keys() == expected.keys()
    for name, gradient in expected.items():
        assert (found[name] - gradient).norm() <= 1e-4 * gradient.norm(), name


def assert_identical_runs(run, unbroken):
    for metric in ("step", "epoch", "loss", "grad_norm", "learning_rate", "tokens", "eval_loss"):
        assert run.series(metric) == unbroken.series(metric), metric
    assert run.weights
    assert run.weights == unbroken.weights


def assert_same_run(run, single):
    for metric in ("loss", "accuracy", "grad_norm", "tokens", "eval_loss"):
        assert run.series(metric) == approx(single.series(metric), rel=1e-4), metric


def manifest_entry(data, in_parallel):
    """What a checkpoint's manifest should say of a file."""
    if not in_parallel:
        return {"bytes": len(data), "xxh3": xxhash.xxh3_64_hexdigest(data)}
    header = data[: 8 + int.from_bytes(data[:8], "little")]
    sums = {"header_xxh3": xxhash.xxh3_64_hexdigest(header), "crc32": f"{zlib.crc32(data):08x}"}
    return {"bytes": len(data)} | sums


def target_text(tokenizer, example):
    return tokenizer.decode([label for label in example["labels"][1:] if label != -100])


def ids_of(examples):
    return [example["input_ids"] for example in examples]
