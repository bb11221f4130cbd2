"""The same command goes on where the run stopped, and says so where it cannot."""

import os
import shutil

import oracle
import pytest
from hosts import Hosts
from measures import assert_identical_runs, assert_same_run
from program import checkpoint_steps, contents, read_rows, status_of, write_rows
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import edit_config, random_examples, save_model

# So short a limit ends each launch after its first update.
ONE_UPDATE = {"training_time": "1s"}


@pytest.fixture
def stopped(weft, three_epochs):
    """A run that has the checkpoints 2 and 4 and no more, and the run that it was cut from."""
    unbroken = weft.train(**three_epochs, save_steps=2, save_total_limit=0)
    for step in (2, 4):
        name = f"checkpoint-{step}"
        shutil.copytree(unbroken.folder / name, weft.folder / "out" / name)
    return three_epochs | {"output_dir": "out"}, unbroken


@pytest.mark.parametrize(
    "layout", [{}, {"nproc": 2, "mesh": "2,1,1,1", "dtype": "bfloat16"}], ids=["alone", "dp"]
)
@pytest.mark.slow_after(1)
def test_a_run_that_stops_at_every_step_is_the_unbroken_one(weft, three_epochs, layout):
    settings = three_epochs | layout
    for step in range(1, 10):
        run = weft.train(**settings, **ONE_UPDATE, output_dir="out")
        assert run.series("step")[-1] == step
        assert status_of(run.folder) == ("stopped" if step < 9 else "finished")
    assert_identical_runs(run, weft.train(**settings))
    assert checkpoint_steps(run.folder) == [8, 9]


def test_a_checkpoint_goes_on_on_another_mesh_and_in_one_process(weft, three_epochs):
    del three_epochs["total_batch_size"]
    settings = three_epochs | {"per_device_train_batch_size": 1}
    saved = weft.train(**settings, nproc=4, mesh="1,2,2,1", save_steps=5, save_total_limit=0)
    assert len(saved.series("step")) == 12
    for layout in ({"nproc": 3, "mesh": "1,3,1,1"}, {}):
        run = weft.train(**settings, **layout, resume=saved.folder / "checkpoint-5")
        assert "step  6/12" in run.stderr
        assert_same_run(run, saved)


def test_the_default_folder_is_found_again_on_another_number_of_ranks(weft, llama):
    settings = {"model": llama, "dataset": weft.rows(random_examples(8))}
    weft.run("train", **settings, **ONE_UPDATE, per_device_train_batch_size=2, nproc=2)
    assert "step 2/2" in weft.run("train", **settings, per_device_train_batch_size=2).stderr


@pytest.mark.slow
def test_hosts_without_a_shared_disk_save_and_resume(weft, three_epochs):
    settings = three_epochs | {"mesh": "1,2,2,1", "nproc": 2}
    with Hosts(weft, 2, **settings, **ONE_UPDATE) as hosts:
        hosts.start_all()
        hosts.finish()
    assert not (hosts.folders[1] / "out").exists()

    with Hosts(weft, 2, **settings) as swapped:
        swapped.start(0, process_id=1)
        swapped.start(1, process_id=0)
        assert "this host has out/checkpoint-1, which rank 0" in swapped.error(2)

    with Hosts(weft, 2, **settings) as hosts:
        hosts.start_all()
        run = hosts.finish()
    assert "after step 1 of 9" in run.stderr
    assert_same_run(run, weft.train(**three_epochs))


def test_a_finished_run_changes_nothing_until_it_is_extended(weft, llama):
    examples = random_examples(6)
    dataset = weft.rows(examples)
    settings = {"model": llama, "dataset": dataset, "eval_dataset": dataset, "output_dir": "out"}
    settings |= {"total_batch_size": 2, "scheduler": "constant", "learning_rate": 1e-3}
    folder = weft.train(**settings, max_steps=2).folder
    before = contents(folder)
    assert "has finished its 2 steps" in weft.train(**settings, max_steps=2, nproc=2).stderr
    assert "past the end" in weft.refusal("train", folder / "run.yaml", max_steps=1)
    assert contents(folder) == before

    run = weft.train(**settings, max_steps=5)
    assert run.series("step") == [1, 2, 2, 3, 4, 5, 5]
    model = oracle.load(llama)
    theirs = oracle.train(model, examples, 2, 5, 1e-3, schedule="constant")
    assert run.series("loss") == approx(theirs["loss"], rel=1e-4)
    assert oracle.mean_loss(oracle.load(folder), examples) == approx(
        oracle.mean_loss(model, examples), rel=1e-4
    )


def test_each_change_to_the_maths_is_named_and_nothing_is_touched(weft, stopped, tmp_path):
    settings, _ = stopped
    rows = read_rows(settings["dataset"].read_text())
    rows[3]["labels"][-1] = 5
    model = shutil.copytree(settings["model"], tmp_path / "model")
    edit_config(model, rms_norm_eps=0.01)
    weights = load_file(model / "model.safetensors")
    weights["model.norm.weight"][7] += 1
    save_file(weights, model / "model.safetensors")
    before = contents(tmp_path / "out")
    changes = {"dataset": weft.rows(rows), "model": model, "learning_rate": 1, "seed": 1}
    changes |= {"total_batch_size": 4, "max_steps": 7, "dtype": "bfloat16"}
    message = weft.refusal("train", **settings | changes)
    for part in [
        "the tokenized dataset was 8 rows",
        "learning_rate was 0.003, and is 1",
        "seed was 42, and is 1",
        "dtype was float32, and is bfloat16",
        "gradient_accumulation_steps was 3, and is 4",
        "max_steps was 9 steps, and is 7",
        "rms_norm_eps in the model's config.json was 1e-06, and is 0.01",
        "has other weights",
        "--resume_with_changes",
        "--resume never",
    ]:
        assert part in message
    assert contents(tmp_path / "out") == before


def test_moved_inputs_and_other_layouts_are_no_change(weft, stopped, tmp_path):
    settings, unbroken = stopped
    same = {
        "model": shutil.copytree(settings["model"], tmp_path / "moved"),
        "dataset": shutil.copy(settings["dataset"], tmp_path / "moved.jsonl"),
        "total_batch_size": 1,
        "gradient_accumulation_steps": 3,
        "gradient_checkpointing": True,
    }
    run = weft.train(**settings | same)
    assert "warning" not in run.stderr
    assert_identical_runs(run, unbroken)


def test_going_on_with_other_updates_still_sees_each_row_once(weft, llama):
    rows = [{"input_ids": [5] * 2**power} for power in range(1, 8)]
    settings = {"model": llama, "dataset": weft.rows(rows), "output_dir": "out"}
    weft.train(**settings, **ONE_UPDATE, total_batch_size=2)
    changed = settings | {"total_batch_size": 4}
    run = weft.train(**changed, **ONE_UPDATE, resume_with_changes=True)
    assert "resuming with changes" in run.stderr
    assert weft.train(**changed).series("tokens") == [2 + 4, 8 + 16 + 32 + 64, 128]


def test_data_that_has_shrunk_goes_on_with_the_next_epoch(weft, llama, tmp_path):
    rows = [{"input_ids": [5] * length} for length in range(2, 10)]
    settings = {"model": llama, "dataset": weft.rows(rows), "output_dir": "out", "max_steps": 2}
    weft.train(**settings, **ONE_UPDATE, total_batch_size=6)
    write_rows(settings["dataset"], rows[:2])
    run = weft.train(**settings, total_batch_size=6, resume_with_changes=True)
    assert run.series("tokens") == [27, 5]


def test_a_model_of_another_shape_cannot_go_on(weft, stopped, tmp_path):
    settings = stopped[0] | {"model": save_model(tmp_path / "m", "llama_tied", hidden_size=36)}
    before = contents(tmp_path / "out")
    assert "has the shape" in weft.refusal("train", **settings, resume_with_changes=True)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(("resume", "kept"), [("never", ()), ("out/checkpoint-4", (2, 4))])
def test_starting_earlier_moves_aside_what_it_supersedes(weft, three_epochs, resume, kept):
    settings = three_epochs | {"output_dir": "out", "save_steps": 2, "save_total_limit": 0}
    folder = weft.train(**settings).folder
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    run = weft.train(**settings, **ONE_UPDATE, resume=resume)
    assert run.series("step") == list(range(1, 2 + max(kept, default=0)))
    stay = ("notes.txt", "status.json", *(f"checkpoint-{step}/" for step in kept))
    moved = {name: data for name, data in before.items() if not name.startswith(stay)}
    assert contents(folder / "superseded-1") == moved
    assert (folder / "notes.txt").exists()


def test_a_run_from_a_path_elsewhere_then_goes_on_from_its_own(weft, stopped):
    settings, unbroken = stopped
    settings |= {"resume": "out", "output_dir": "elsewhere"}
    weft.train(**settings, **ONE_UPDATE)
    run = weft.train(**settings)
    assert "elsewhere/checkpoint-5, after step 5" in run.stderr
    assert_identical_runs(run, unbroken)
    assert "is not a weft checkpoint" in weft.refusal("train", **settings | {"resume": "typo"})


def test_going_back_acts_once_unless_the_maths_differ_again(weft, three_epochs):
    settings = three_epochs | {"output_dir": "out", "save_steps": 6}
    weft.train(**settings)
    settings |= {"resume": "out/checkpoint-6", "resume_with_changes": True, **ONE_UPDATE}
    for rate, step in [(1e-3, 7), (1e-3, 8), (1e-4, 7)]:
        run = weft.train(**settings | {"learning_rate": rate})
        assert run.series("step")[-1] == step
    assert len(list(run.folder.glob("superseded-*"))) == 2


def test_a_finished_run_is_known_without_its_last_checkpoint(weft, three_epochs):
    del three_epochs["num_train_epochs"]
    settings = three_epochs | {"output_dir": "out", "save_strategy": "no"}
    weft.train(**settings, max_steps=8, **ONE_UPDATE)
    run = weft.train(**settings, max_steps=8)
    before = contents(run.folder)
    assert "has finished" in weft.train(**settings, max_steps=8).stderr
    assert "past the end" in weft.refusal("train", **settings, max_steps=6)
    message = weft.refusal("train", **settings, max_steps=8, seed=1, resume_with_changes=True)
    assert "That run has finished" in message
    assert contents(run.folder) == before

    weft.train(**settings, max_steps=9)
    assert contents(run.folder / "superseded-1")["model.safetensors"] == before["model.safetensors"]
    shutil.rmtree(run.folder / "checkpoint-1")
    assert "has finished" in weft.train(**settings, max_steps=9).stderr
    assert "no checkpoint to extend" in weft.refusal("train", **settings, max_steps=10)


def test_a_run_that_was_killed_while_it_evaluated_only_evaluates(weft, three_epochs):
    settings = three_epochs | {"save_strategy": "no", "eval_dataset": three_epochs["dataset"]}
    unbroken = weft.train(**settings)
    folder = shutil.copytree(unbroken.folder, weft.folder / "out")
    (folder / "status.json").write_text('{"status": "running"}')
    os.truncate(folder / "metrics.jsonl", (folder / "metrics.jsonl").stat().st_size - 20)
    run = weft.train(**settings, output_dir="out")
    assert "warning" not in run.stderr
    assert_identical_runs(run, unbroken)


def test_going_on_deletes_no_file_that_the_run_did_not_write(weft, three_epochs):
    folder = weft.train(**three_epochs, **ONE_UPDATE, output_dir="out").folder
    (folder / "adapter_model.safetensors").write_text("mine")
    weft.train(**three_epochs, output_dir="out")
    assert contents(folder / "superseded-1") == {"adapter_model.safetensors": b"mine"}


def test_overwrite_output_dir_does_not_throw_an_unfinished_run_away(weft, stopped):
    assert "after step 4" in weft.train(**stopped[0], overwrite_output_dir=True).stderr


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


@pytest.mark.parametrize(
    ("damage", "name", "fault"),
    [
        (empty, "", "has no checkpoint.json"),
        (os.remove, "checkpoint.json", "checkpoint.json is missing"),
        (os.remove, "optimizer/exp_avg/model.safetensors", "exp_avg/model.safetensors is missing"),
        (lambda path: os.truncate(path, 1000), "model.safetensors", "has 1,000 bytes"),
        (flip_a_bit, "optimizer/exp_avg_sq/model.safetensors", "does not match its checksum"),
        (flip_a_bit, "checkpoint.json", "cut short or altered"),
    ],
)
@pytest.mark.slow_after(2)
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(weft, stopped, damage, name, fault):
    settings, unbroken = stopped
    damage(weft.folder / "out/checkpoint-4" / name)
    run = weft.train(**settings, save_steps=2)
    (warning,) = [line for line in run.stderr.splitlines() if fault in line]
    assert warning.startswith("warning: out/checkpoint-4")
    assert "after step 2" in run.stderr
    assert_identical_runs(run, unbroken)
    assert (run.folder / "superseded-1/checkpoint-4").exists()


def test_without_a_whole_checkpoint_the_run_does_not_start_afresh_by_itself(weft, stopped):
    for path in weft.folder.glob("out/*/model.safetensors"):
        flip_a_bit(path)
    assert "no intact checkpoint" in weft.refusal("train", **stopped[0], nproc=2)


def test_weights_alone_go_on_with_a_fresh_optimizer(weft, llama):
    examples = random_examples(4)
    settings = {"model": llama, "dataset": weft.rows(examples), "output_dir": "out"}
    settings |= {"scheduler": "constant", "learning_rate": 1e-3, "save_optimizer_state": False}
    checkpoint = weft.train(**settings, max_steps=2).folder / "checkpoint-2"
    assert not (checkpoint / "optimizer").exists()
    theirs = oracle.train(oracle.load(checkpoint), examples, 4, 3, 1e-3, schedule="constant")
    run = weft.train(**settings, max_steps=5)
    assert "the optimizer starts from scratch" in run.stderr
    assert run.series("loss")[2:] == approx(theirs["loss"], rel=1e-4)
