"""Eight XLA devices give the CPU's losses."""

import json

import pytest
from measures import assert_same_run
from program import read_rows
from pytest import approx
from stand_in import MESHES, StandIn
from tiny_models import chat, random_examples, save_model, save_tokenizer

VOCABULARY = 1003
# The updates have several micro-batches, then one row, and then the next epoch begins.
TRAINING = {"total_batch_size": 20, "max_steps": 3, "learning_rate": 3e-3, "weight_decay": 0.1}
# Else AdamW turns the rounding error of a gradient near zero into a whole step of that weight.
TRAINING["adam_epsilon"] = 1e-4
EXAMPLES = random_examples(21, vocabulary=VOCABULARY)
PAIRS = [
    {
        "prompt": chat("the cat " * (1 + number % 5)),
        "chosen": chat("", "it is blue " * (1 + number % 3))[1:],
        "rejected": chat("", "red " * (1 + number % 7))[1:],
    }
    for number in range(21)
]
LORA = {"lora_rank": 3, "lora_dropout": 0.2, "learning_rate": 1e-2}


def compare(weft, family, mesh, rows=EXAMPLES, changes=None, variables=None, **settings):
    folder = save_model(weft.folder / "model", family, vocab_size=VOCABULARY, **changes or {})
    settings = TRAINING | {"model": save_tokenizer(folder), "dataset": weft.rows(rows)} | settings
    xla = StandIn(weft, **variables or {})
    run, single = xla.train(**settings, mesh=mesh), weft.train(**settings)
    assert len(single.series("loss")) == settings["max_steps"]
    assert_same_run(run, single)
    assert run.series("loss") == approx(single.series("loss"), abs=1e-4)
    assert xla.seen()[-1]["on_host"] == []
    return run, single


@pytest.mark.parametrize(
    ("family", "mesh"),
    [
        *(("llama", mesh) for mesh in MESHES),
        ("mistral", "1,2,2,2"),
        ("gemma", "2,2,2,1"),
        ("mixtral", "2,2,2,1"),
    ],
)
def test_a_family_gives_the_cpus_losses(weft, family, mesh):
    run, _ = compare(weft, family, mesh, micro_batch_size=2)
    assert "stand-in" in run.stderr
    assert ("2.5 times the experts' FLOPs" in run.stderr) == (family == "mixtral")


@pytest.mark.parametrize("family", ["gemma4", "gpt_oss", "deepseek_v3"])
def test_the_newer_layers_give_the_cpus_losses(weft, family):
    compare(weft, family, "1,2,2,2", rows=random_examples(9), max_steps=2)


def test_recurrent_layers_are_refused(weft):
    model = save_model(weft.folder / "model", "lfm2")
    message = StandIn(weft).refusal("train", model=model, dataset=weft.rows(random_examples(2)))
    assert "does not run on TPUs" in message


@pytest.mark.parametrize("mesh", MESHES[1:])
def test_lora_gives_the_cpus_losses(weft, mesh):
    compare(weft, "llama", mesh, **LORA)


@pytest.mark.parametrize(
    ("mesh", "family", "loss"),
    [
        ("1,8,1,1", "llama", "sigmoid"),
        ("2,2,2,1", "llama", "ipo"),
        ("1,2,2,2", "mixtral", "sigmoid"),
    ],
)
def test_dpo_gives_the_cpus_losses_and_rewards(weft, mesh, family, loss):
    run, single = compare(weft, family, mesh, PAIRS, loss_type=loss, learning_rate=1e-4)
    for metric in ("logps/chosen", "rewards/rejected"):
        assert run.series(metric) == approx(single.series(metric), rel=1e-4, abs=1e-4)


def test_every_update_may_have_one_row(weft):
    compare(weft, "llama", "2,2,2,1", total_batch_size=1, eval_dataset=weft.rows(EXAMPLES))


def test_long_rows_in_a_ring_with_all_that_saves_memory(weft):
    rows = random_examples(4, seed=3, longest=1300, vocabulary=VOCABULARY)
    # Each of its stripes has two blocks of queries.
    ids = [token * 7 % VOCABULARY for token in range(1299)]
    rows.append({"input_ids": ids, "labels": ids})
    run, _ = compare(
        weft,
        "gemma2",
        "1,2,2,2",
        rows,
        {"max_position_embeddings": 1300, "sliding_window": 300},
        max_length=1300,
        max_steps=2,
        attn_mechanism="ring",
        gradient_checkpointing=True,
        loss_chunk=400,
        label_smoothing_factor=0.1,
        z_loss=0.01,
    )
    assert "in a ring of 2" in run.stderr


def test_alibi_in_a_ring_of_four_which_has_a_direction(weft):
    compare(weft, "falcon_alibi", "1,2,1,4")
    (notes,) = weft.folder.glob("spy*.jsonl")
    assert read_rows(notes.read_text())[-1]["compiled"] == 2


@pytest.mark.parametrize(
    ("family", "optimizer"), [("gpt2", "adafactor"), ("gpt_neox", "adamw"), ("qwen3", "adamw")]
)
def test_rules_and_other_kinds_of_weights(weft, family, optimizer):
    rules = [["norm|ln", ["tp"]], ["kernel", ["dp", "tp"]], [".*", [["tp", "fsdp"]]]]
    compare(weft, family, "2,2,2,1", optimizer=optimizer, partition_rules=json.dumps(rules))


@pytest.mark.parametrize("pallas", ["right", "wrong", ""])
def test_flash_is_used_only_if_it_passes_its_check(weft, pallas):
    variables = {"SPY_PALLAS": pallas}
    run, _ = compare(weft, "llama", "1,4,2,1", variables=variables, attn_mechanism="flash")
    assert ("replaced by the blockwise reference" in run.stderr) == (pallas != "right")
    assert ("differs from its reference" in run.stderr) == (pallas == "wrong")
