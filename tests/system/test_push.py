"""huggingface_hub uploads a model's own files to a stand-in Hub, and weft gets them back."""

import json
import shutil
import signal

import pytest
from hub_uploads import WritableHub
from huggingface_hub import ModelCard
from measures import assert_identical_runs
from processes import wait_for_step, wait_until
from program import checkpoint_steps, contents, status_of
from safetensors.torch import load_file
from tiny_models import random_examples

MODEL = {"config.json", "generation_config.json", "model.safetensors", "README.md"}
MODEL |= {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}


@pytest.fixture
def hub(weft, tmp_path):
    with WritableHub() as server:
        weft.environment = server.environment(tmp_path / "hf")
        yield server


@pytest.fixture
def job(weft, llama):
    rows = weft.rows(random_examples(8))
    return {"model": llama, "dataset": rows, "total_batch_size": 2, "learning_rate": 1e-3}


def test_push_sends_the_model_and_its_card_and_weft_loads_them(weft, hub, job):
    run = weft.train(**job)
    for stray in ("notes.txt", ".env", "model-backup.safetensors", "pytorch_model_old.bin"):
        (run.folder / stray).write_text("mine")
    theirs = ["LICENSE", "model-q4.safetensors", *(f"{'long/' * 20}{n}" for n in range(3000))]
    earlier = dict.fromkeys(["model-00001-of-00002.safetensors", *theirs], b"old")
    hub.page_size = 5000
    hub.publish("me/tiny", earlier, access="private")
    assert weft.run("push", run.folder, "tiny").stdout == f"{hub.url}/me/tiny\n"

    files = hub.files("me/tiny")
    assert set(files) == MODEL | set(theirs)
    card = ModelCard(files["README.md"].decode())
    assert card.data.library_name == "transformers"
    assert 'from_pretrained("me/tiny")' in card.text
    assert str(weft.folder) not in card.text
    scores = [weft.eval(model=name, dataset=job["dataset"]) for name in ("me/tiny", run.folder)]
    assert scores[0] == scores[1]
    to_storage = [request for request in hub.requests if request.to_storage]
    assert "PUT" in {request.method for request in to_storage}
    assert hub.token not in repr(to_storage)


def test_push_sends_a_gguf_with_its_modelfile_and_keeps_the_rest(weft, hub, llama):
    weft.run("export", llama, "out/first.gguf")
    weft.run("push", "out/first.gguf", "tiny")
    assert ModelCard(hub.files("me/tiny")["README.md"].decode()).data.library_name == "gguf"
    hub.publish("me/both", {"README.md": b"mine", "model.safetensors": b"old"}, access="private")
    weft.run("export", llama, "out/second.gguf", quantization="q8_0")
    weft.run("push", "out", "both")
    local = contents(weft.folder / "out")
    assert set(local) == {"first.gguf", "Modelfile", "second.gguf", "second.Modelfile"}
    assert set(hub.files("me/tiny")) == {"first.gguf", "Modelfile", "README.md"}
    assert hub.files("me/both") == local | {"README.md": b"mine", "model.safetensors": b"old"}
    (weft.folder / "cut.gguf").write_bytes(local["first.gguf"][:-100])
    assert "cut short" in weft.refusal("push", "cut.gguf", "tiny")


def test_push_sends_the_shards_that_the_index_names_and_the_folders_own_card(weft, hub, llama):
    folder = shutil.copytree(llama, weft.folder / "odd")
    shard, card = "weights.1.safetensors", "mine " * 100_000
    index = {"weight_map": dict.fromkeys(load_file(folder / "model.safetensors"), shard)}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "README.md").write_text(card)
    (folder / "model.safetensors").rename(weft.folder / shard)
    assert f'lacks "{shard}"' in weft.refusal("push", folder, "me/odd")
    assert not hub.repos
    (weft.folder / shard).rename(folder / shard)
    weft.run("push", folder, "me/odd")
    assert hub.files("me/odd") == contents(folder)


def test_uploads_never_replace_the_model_that_the_run_needs(weft, hub, job):
    commit = hub.publish_folder("me/base", job["model"], access="private")
    job |= {"model": "me/base", "push_to_hub": True, "hub_model_id": "me/base"}
    assert "holds the base model" in weft.refusal("train", **job, lora_rank=2)
    assert f"--model_revision {commit}" in weft.refusal("train", **job, hub_strategy="every_save")
    assert not hub.messages


def test_a_token_in_the_wrong_place_is_not_shown(weft):
    assert "secret" not in weft.refusal("push", "a", "b", "hf_" + "secret" * 6)


def test_a_public_repository_must_be_asked_for(weft, hub, llama):
    hub.publish("me/open", {"README.md": b"theirs"})
    assert "--hub_private_repo false" in weft.refusal("push", llama, "me/open")
    assert not hub.messages
    weft.run("push", llama, "me/open", hub_private_repo=False, hub_revision="trial")
    assert set(hub.files("me/open", "trial")) == MODEL
    assert hub.files("me/open") == {"README.md": b"theirs"}
    assert "not a folder with a model" in weft.refusal("push", weft.folder, "me/none")


@pytest.mark.parametrize(
    ("variables", "repo", "cause"),
    [
        ({"HF_TOKEN": None}, "me/a", "no token"),
        ({"HF_TOKEN": "hf_wrong"}, "me/a", "does not accept the token"),
        ({}, "them/a", "does not let the token write"),
        ({"WEFT_PYTHON": "no-such-python"}, "me/a", "cannot start no-such-python"),
        ({"HF_HUB_OFFLINE": "1"}, "me/a", "HF_HUB_OFFLINE forbids"),
    ],
)
def test_access_is_checked_before_training(weft, hub, job, variables, repo, cause):
    hub.publish("them/a", {"README.md": b""}, access="private")
    weft.environment = hub.environment(weft.folder / "hf", **variables)
    message = weft.refusal("train", **job, output_dir="out", push_to_hub=True, hub_model_id=repo)
    assert cause in message
    assert "hf_wrong" not in message
    assert not (weft.folder / "out").exists()


def test_a_failed_push_loses_nothing_and_shows_no_token(weft, hub, job):
    del weft.environment["HF_TOKEN"]
    job |= {"output_dir": "mine", "push_to_hub": True, "hub_token": hub.token, "lora_rank": 2}
    hub.faults["commit"] = [400]
    log = weft.run("train", **job, nproc=2, status=1).stderr
    assert "the same command pushes again" in log
    assert status_of(weft.folder / "mine") == "finished"
    log += weft.run("train", **job, nproc=2).stderr
    assert "which other machines lack" in log
    assert hub.repos["me/mine"].access == "private"
    assert {"adapter_config.json", "adapter_model.safetensors"} < set(hub.files("me/mine"))
    assert hub.token not in log + repr(contents(weft.folder)) + repr(hub.files("me/mine"))


def test_the_last_push_takes_a_token_that_has_changed_during_the_run(weft, hub, job):
    del weft.environment["HF_TOKEN"]
    (weft.folder / "hf").mkdir()
    (weft.folder / "hf/token").write_text(hub.token)
    job |= {"push_to_hub": True, "hub_strategy": "every_save", "output_dir": "out"}
    process = weft.start("train", **job, max_steps=10**6)
    wait_for_step(weft.folder / "out", 1, process)
    hub.token = "hf_renewed"
    (weft.folder / "hf/token").write_text(hub.token)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert set(hub.files("me/out")) == MODEL


def test_a_stalled_upload_does_not_hold_training_up(weft, hub, job):
    hub.faults["commit"] = ["stall"]
    job |= {"push_to_hub": True, "hub_strategy": "every_save", "save_steps": 1}
    process = weft.start("train", **job, output_dir="out", save_total_limit=1)
    folder = weft.folder / "out"
    wait_for_step(folder, 4, process)
    wait_until(lambda: status_of(folder) == "finished" and hub.stalled.is_set())
    assert checkpoint_steps(folder) == [1, 4]
    hub.release.set()
    assert "Pushed the model" in process.communicate(timeout=60)[1]
    assert hub.messages == ["Training in progress, step 1", "Upload the model"]
    assert set(hub.files("me/out")) == MODEL
    assert hub.files("me/out")["model.safetensors"] == (folder / "model.safetensors").read_bytes()
    assert checkpoint_steps(folder) == [4]


@pytest.mark.slow
def test_a_run_goes_on_from_the_hub_after_its_disk_is_lost(weft, hub, job):
    job |= {"max_steps": 150, "dtype": "float32", "shuffle": False}
    unbroken = weft.train(**job)
    job |= {"push_to_hub": True, "hub_strategy": "checkpoint", "hub_model_id": "me/long"}
    process = weft.start("train", **job, output_dir="out", resume="me/long")
    wait_for_step(weft.folder / "out", 2, process)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert process.returncode == 75
    assert "last-checkpoint/checkpoint.json" in hub.files("me/long")
    (weft.folder / "out").rename(weft.folder / "lost")

    assert "--resume me/long" in weft.refusal("train", **job, output_dir="out")
    other = job | {"output_dir": unbroken.folder, "resume": "me/long"}
    assert "holds another run" in weft.refusal("train", **other)
    assert "of another run" in weft.refusal("train", **job, output_dir=unbroken.folder)
    resumed = weft.train(**job, output_dir="out", resume="me/long")
    assert "Fetched checkpoint-" in resumed.stderr
    assert_identical_runs(resumed, unbroken)
    assert {name for name in hub.files("me/long") if "/" not in name} == MODEL
    assert "holds checkpoint-150 of this run" in weft.refusal("train", **job, output_dir="lost")

    branch = job | {"max_steps": 1, "hub_revision": "trial", "resume": "me/long"}
    assert weft.train(**branch).series("step") == [1]


def test_resuming_from_a_repository_that_would_get_no_checkpoint_is_refused(weft, hub, job):
    job |= {"push_to_hub": True, "hub_model_id": "me/job", "resume": "me/job"}
    assert "Pass --hub_strategy checkpoint" in weft.refusal("train", **job)
    assert not hub.repos


def test_the_best_checkpoint_outlasts_the_disk_too(weft, hub, job):
    job |= {"push_to_hub": True, "hub_strategy": "checkpoint", "hub_model_id": "best"}
    job |= {"eval_dataset": job["dataset"], "eval_steps": 1, "load_best_model_at_end": True}
    job |= {"greater_is_better": True, "resume": "best"}  # so that the first is the best
    first = weft.train(**job)
    damaged = shutil.copytree(first.folder / "checkpoint-4", weft.folder / "new/checkpoint-4")
    (damaged / "model.safetensors").write_bytes(b"cut")
    again = weft.train(**job, output_dir="new")
    assert "checkpoint-4 is not intact here" in again.stderr
    assert "Fetched checkpoint-1" in again.stderr
    assert "does not count as the best" not in again.stderr
    assert again.weights == first.weights
    assert hub.files("me/best")["model.safetensors"] == first.weights["model.safetensors"]


def test_a_run_that_is_out_of_time_fails_if_its_upload_does(weft, hub, job):
    hub.faults["commit"] = [400]
    job |= {"push_to_hub": True, "output_dir": "out", "training_time": "1s"}
    assert "the push failed" in weft.run("train", **job, status=1).stderr
    weft.run("train", **job)
    assert hub.messages == ["Stopped at step 2 of 4"]
