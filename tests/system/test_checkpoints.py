"""What a checkpoint holds, when one is saved and removed, and what a failed save leaves."""

import json
import resource
import shutil
import threading
from pathlib import Path

import oracle
import pytest
import torch
import xxhash
from measures import assert_identical_runs, manifest_entry
from program import checkpoint_steps, contents, read_rows, status_of
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples, save_model
from transformers import AutoTokenizer

FORMATS = Path(__file__).parents[1] / "checkpoints"


def sign(manifest):
    """The text of a manifest, as the docs describe it."""
    text = json.dumps(manifest, indent=2)
    head = text[: text.rindex('"checksum"')]
    return f'{head}"checksum": "{xxhash.xxh3_64_hexdigest(head)}"\n}}\n'


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("llama_untied", {}),
        ("gpt2", {"nproc": 4, "mesh": "2,1,2,1", "max_shard_size": "50KB"}),
    ],
)
def test_a_checkpoint_is_a_model_with_pytorchs_optimizer_state(weft, tmp_path, name, layout):
    examples = random_examples(4)
    source = save_model(tmp_path / name, name)
    run = weft.train(model=source, dataset=weft.rows(examples), max_steps=3, save_steps=1, **layout)
    folder = run.folder / "checkpoint-2"
    loss = oracle.mean_loss(oracle.load(folder, strict=True), examples)
    assert loss == approx(run.series("loss")[2], rel=1e-5)

    model = oracle.load(source)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    for rate in run.series("learning_rate")[:2]:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        oracle.backward(model, examples)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    for moment in ("exp_avg", "exp_avg_sq"):
        files = (folder / "optimizer" / moment).glob("*.safetensors")
        ours = {key: value for file in files for key, value in load_file(file).items()}
        for key, weight in model.named_parameters():
            theirs = optimizer.state[weight][moment]
            assert (ours[key] - theirs).norm() <= 1e-4 * theirs.norm(), key

    files = contents(folder)
    manifest = json.loads(text := files.pop("checkpoint.json").decode())
    assert text == sign(manifest)
    assert manifest["files"] == {
        name: manifest_entry(data, in_parallel=bool(layout) and name.endswith(".safetensors"))
        for name, data in files.items()
    }


def test_a_checkpoint_has_the_tokenizer_and_unrounded_weights(weft, three_epochs):
    folder = weft.train(**three_epochs).folder / "checkpoint-9"
    assert AutoTokenizer.from_pretrained(folder).chat_template
    assert json.loads((folder / "config.json").read_text())["dtype"] == "float32"
    weight = load_file(folder / "model.safetensors")["model.norm.weight"]
    assert not weight.equal(weight.bfloat16().float())
    assert weft.run("generate", model=folder, prompt="the cat", max_new_tokens=2).stdout


@pytest.mark.parametrize("version", sorted(FORMATS.glob("version-*")), ids=lambda path: path.name)
def test_every_version_of_the_format_goes_on_as_transformers_would(weft, version):
    shutil.copytree(version, weft.folder, dirs_exist_ok=True)
    result = weft.run("train", "job.yaml")
    assert "after step 2 of 6" in result.stderr
    assert "warning" not in result.stderr
    examples = read_rows((version / "rows.jsonl").read_text())
    # The order is a part of the format, and the rows' lengths tell it.
    lengths = [
        line["tokens"] for line in read_rows((weft.folder / "run/metrics.jsonl").read_text())
    ]
    assert lengths == json.loads((version / "lengths.json").read_text())
    order = [next(row for row in examples if len(row["input_ids"]) == n) for n in lengths]
    model = oracle.load(version / "model")
    oracle.train(model, order, 1, 6, 0.01, warmup=1)
    final = oracle.mean_loss(oracle.load(weft.folder / "run", strict=True), examples)
    assert final == approx(oracle.mean_loss(model, examples), rel=1e-4)


def test_a_later_version_of_the_format_is_not_taken_for_damage(weft, three_epochs):
    path = weft.train(**three_epochs, output_dir="out").folder / "checkpoint-9/checkpoint.json"
    path.write_text(sign(json.loads(path.read_text()) | {"version": 1000}))
    assert "Use a newer weft" in weft.refusal("train", **three_epochs, output_dir="out")


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, [9]),
        ({"save_steps": 2}, [8, 9]),
        ({"save_steps": 0.4, "save_total_limit": 0, "save_in_background": False}, [4, 8, 9]),
        ({"save_strategy": "epoch", "save_total_limit": 5}, [3, 6, 9]),
        ({"save_strategy": "no"}, []),
    ],
)
def test_the_settings_say_which_checkpoints_are_left(weft, three_epochs, settings, steps):
    assert checkpoint_steps(weft.train(**three_epochs, **settings).folder) == steps


def test_checkpoints_come_by_time_on_all_ranks(weft, three_epochs):
    process = weft.start("train", **three_epochs, max_steps=10**6, save_interval="1s", nproc=2)
    try:
        saves = (line for line in process.stderr if line.startswith("Saved"))
        assert next(saves) != next(saves)
    finally:
        process.kill()
        process.communicate()


def test_the_best_an_input_and_the_users_files_are_never_removed(weft, three_epochs):
    settings = three_epochs | {"output_dir": "out", "save_steps": 1, "scheduler": "constant"}
    first = settings | {"max_steps": 4, "save_total_limit": 0, "eval_dataset": settings["dataset"]}
    folder = weft.train(**first).folder
    (folder / "checkpoint-2/notes.txt").write_text("mine")
    (folder / "checkpoint-0").mkdir()
    (folder / "checkpoint-0/trainer_state.json").write_text("{}")
    weft.train(**settings, save_total_limit=1, tokenizer="out/checkpoint-1")
    assert checkpoint_steps(folder) == [0, 1, 2, 4, 9]
    assert contents(folder / "checkpoint-2") == {"notes.txt": b"mine"}
    assert (folder / "checkpoint-1/model.safetensors").exists()
    message = weft.refusal("train", **settings | {"model": "out/checkpoint-4"}, resume="never")
    assert "out/checkpoint-4 is an input" in message


def test_too_little_room_is_reported_before_training(weft, three_epochs):
    settings = three_epochs | {"max_steps": 10**11, "save_steps": 1, "save_total_limit": 0}
    assert "the checkpoints will take" in weft.refusal("train", **settings)


@pytest.mark.parametrize("nproc", [1, 2])
@pytest.mark.slow
def test_a_failed_save_is_an_error_and_leaves_the_last_checkpoint_whole(weft, three_epochs, nproc):
    settings = three_epochs | {"nproc": nproc, "save_steps": 5, "max_steps": 60}
    process = weft.start("train", **settings, output_dir="out")
    next(line for line in process.stderr if line.startswith("Saved"))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    message = process.stderr.read()
    assert process.wait() == 1
    folder = weft.folder / "out"
    last = checkpoint_steps(folder)[-1]
    assert message.count("error:") == 1
    for part in (
        f"checkpoint-{last + 5} was not saved",
        "Make room",
        f"checkpoint-{last} is intact",
    ):
        assert part in message
    assert status_of(folder) == "failed"
    assert not list(folder.glob(".checkpoint*"))
    run = weft.train(**settings, output_dir="out")
    assert f"after step {last} of" in run.stderr
    assert_identical_runs(run, weft.train(**settings))


def test_a_run_on_another_host_holds_the_folder_only_while_it_lives(weft, three_epochs):
    """Where flock does not reach, as between the hosts of a cluster."""
    lease = weft.folder / "out/.lock"
    lease.parent.mkdir()
    dead = threading.Event()

    def renew():
        for count in range(10**6):
            with lease.open("r+" if count else "w") as file:
                json.dump({"machine": "other", "seconds": 1.5, "renewals": count}, file)
            if dead.wait(0.1):
                return

    (holder := threading.Thread(target=renew)).start()
    try:
        assert "another run is using" in weft.refusal("train", **three_epochs, output_dir="out")
    finally:
        dead.set()
        holder.join()
    assert status_of(weft.train(**three_epochs, output_dir="out").folder) == "finished"


def test_a_run_whose_folder_was_taken_over_writes_no_more(weft, three_epochs):
    process = weft.start("train", **three_epochs, max_steps=10**6, output_dir="out")
    next(line for line in process.stderr if line.startswith("step "))
    (weft.folder / "theirs").write_text('{"token": "theirs"}')
    (weft.folder / "theirs").rename(weft.folder / "out/.lock")
    assert "another run has taken it over" in process.communicate(timeout=30)[1]
    assert process.returncode == 1
    assert "theirs" in (weft.folder / "out/.lock").read_text()
