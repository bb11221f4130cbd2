"""What is compiled, how often, and what a device holds for it."""

import random
import re

import pytest
from pytest import approx
from safetensors.torch import load_file
from stand_in import DEVICES, MESHES, StandIn, argument_bytes, reused_bytes
from tiny_models import CORPUS, chat, random_examples, save_model


def varied_chats(count):
    draw = random.Random(0)

    def text():
        return " ".join(draw.choices(CORPUS, k=draw.choice([1, 1, 2, 6])))

    return [{"messages": chat(*(text() for _ in range(draw.choice([2, 4]))))} for _ in range(count)]


@pytest.mark.parametrize(
    "more",
    [
        {"mesh": "2,2,2,1"},
        {"mesh": "1,2,2,2", "packing": True, "lora_rank": 4, "dtype": "bfloat16"},
    ],
    ids=["full", "packed lora"],
)
def test_twenty_updates_compile_nothing_after_the_third(weft, llama, more):
    xla = StandIn(weft, SPY_METRICS="out/metrics.jsonl")
    run = xla.train(
        model=llama,
        dataset=weft.rows(varied_chats(83)),
        output_dir="out",
        shuffle=True,
        total_batch_size=9,
        max_steps=20,
        save_steps=7,
        scheduler="cosine",
        warmup_steps=2,
        learning_rate=3e-3,
        weight_decay=0.1,
        micro_batch_size=2,
        **more,
    )
    assert len(set(run.series("learning_rate"))) >= 19
    assert len(set(run.series("tokens"))) >= 10
    assert run.series("loss")[-1] < run.series("loss")[0]
    seen = xla.seen()
    assert seen[-1]["updates"] >= 19
    after_three = [note for note in seen if note["updates"] < 3][-1]
    assert 0 < after_three["compiled"] == seen[-1]["compiled"]
    assert seen[-1]["on_host"] == []


@pytest.mark.parametrize("optimizer", ["adamw", "adafactor"])
def test_two_programs_are_kept_under_names_that_recur(weft, llama, cache, optimizer):
    """The CPU plugin writes them, but cannot read them back."""
    settings = {"model": llama, "dataset": weft.rows(random_examples(32)), "total_batch_size": 16}
    kept = []
    for rate in (1e-3, 2e-3):
        StandIn(weft).train(**settings, learning_rate=rate, micro_batch_size=1, optimizer=optimizer)
        kept.append(set(cache.with_name("xla").glob("host-0/*")))
    assert len(kept[0]) == 2
    assert kept[1] == kept[0]


@pytest.mark.parametrize(("mesh", "copies"), list(zip(MESHES, [1, 2, 1], strict=True)))
def test_a_device_holds_only_its_share(weft, mesh, copies):
    """`copies` is dp, along which the weights are repeated, but not their gradients and moments."""
    model = save_model(weft.folder / "model", "llama", vocab_size=1003)
    whole = sum(tensor.nbytes for tensor in load_file(model / "model.safetensors").values())
    xla = StandIn(weft, dumps=True)
    xla.train(model=model, dataset=weft.rows(random_examples(8)), total_batch_size=8, mesh=mesh)
    update = max(xla.programs(), key=argument_bytes)
    # Tiles are equal, so 60 columns take the room of 64.
    assert argument_bytes(update) == approx(1.04 * whole * (copies + 3) / DEVICES, rel=0.04)
    assert reused_bytes(update) > 0.99 * argument_bytes(update), "the results need no more room"


@pytest.mark.parametrize(
    ("family", "mesh"), [("llama", "1,8,1,1"), ("llama", "1,2,2,2"), ("mixtral", "2,2,2,1")]
)
def test_no_device_is_sent_the_rows_of_others(weft, family, mesh):
    dp, fsdp, _, sp = map(int, mesh.split(","))
    model = save_model(weft.folder / "model", family, max_position_embeddings=1024)
    length = 384 * sp
    rows = weft.rows([{"input_ids": [5] * length}] * dp * fsdp)
    xla = StandIn(weft, dumps=True)
    xla.train(model=model, dataset=rows, max_length=length, mesh=mesh)
    shapes = set(re.findall(r"f32\[([\d,]+)\]", "".join(xla.programs())))
    assert any("384," in shape for shape in shapes)
    shapes.discard("2,384,10")  # the two heads of one row's keys
    assert not [shape for shape in shapes if re.match(r"(768|1536|3072|[248],384),", shape)]


def test_the_cpu_plugin_splits_no_operation_among_threads(weft):
    """With that pass, it miscompiles SmolLM2-135M with LoRA, which takes minutes to show."""
    model = save_model(weft.folder / "model", "llama", vocab_size=32768, num_hidden_layers=1)
    xla = StandIn(weft, dumps=True)
    xla.run("eval", model=model, dataset=weft.rows(random_examples(8)), mesh="8,1,1,1")
    programs = "".join(xla.programs())
    assert "32768" in programs
    assert not re.search(r'"outer_dimension_partitions":\["', programs)


def test_recomputation_is_not_optimized_away(weft):
    """The CPU plugin does not order its work to save memory, so this counts products."""
    layers = 3
    model = save_model(weft.folder / "model", "llama", num_hidden_layers=layers)

    def products(**settings):
        xla = StandIn(weft, dumps=True)
        xla.train(model=model, dataset=weft.rows(random_examples(8)), **settings)
        return "".join(xla.programs()).count(" dot(")

    again = products(gradient_checkpointing=True) - products(gradient_checkpointing=False)
    # Attention's two and a block's four, but for the last, whose result nothing needs again.
    assert again == 5 * layers
