"""What is private stays on the machine, text stays text, and strangers stay out of a job."""

import shutil
import socket

import pytest
from hosts import Hosts
from hub_uploads import WritableHub
from processes import listening_addresses, wait_until
from test_dashboards import wandb_records
from tiny_models import chat, random_examples


@pytest.fixture
def job(weft, llama):
    return {"model": llama, "dataset": weft.rows(random_examples(4)), "total_batch_size": 2}


def test_what_is_shared_has_no_row_no_folder_and_no_password(weft, llama):
    (private := weft.folder / "Ann Private").mkdir()
    rows = [{"messages": chat("the cat", "sat")}, {"messages": "a diagnosis"}]
    job = {
        "model": shutil.copytree(llama, private / "base"),
        "dataset": shutil.move(weft.rows(rows), private / "chats.jsonl"),
        "output_dir": private / "out",
        "on_bad_row": "skip",
        "lora_rank": 2,
        "push_to_hub": True,
        "hub_strategy": "checkpoint",
    }
    with WritableHub() as hub:
        weft.environment = hub.environment(weft.folder / "hf", WANDB_MODE="offline")
        run = weft.train(**job, report_to="wandb")
        assert "a diagnosis" in run.stderr
        (part,) = run.folder.glob("wandb/offline-run-*/*.wandb")
        shared = hub.files("me/out") | {
            "report": (run.folder / "report.html").read_bytes(),
            "wandb": "".join(str(record.config) for record in wandb_records(part)).encode(),
        }
        for name in ("report", "wandb", "last-checkpoint/checkpoint.json"):
            assert b"chats.jsonl" in shared[name]
        assert b"skipped 1 bad row" in shared["report"]
        for secret in (b"a diagnosis", b"Private", weft.folder.name.encode()):
            assert [name for name, data in shared.items() if secret in data] == []
        shutil.rmtree(run.folder)
        assert weft.train(**job, resume="me/out", max_steps=2).series("step") == [1, 2]


@pytest.mark.parametrize(
    "endpoint", ["http://ann:sesame@{}", "ann:sesame@{}", "http://a:sesame/@{}"]
)
def test_a_password_in_the_endpoint_is_never_shown(weft, endpoint):
    with WritableHub() as hub:
        endpoint = endpoint.format(hub.url.removeprefix("http://"))
        weft.environment = hub.environment(weft.folder / "hf", HF_ENDPOINT=endpoint)
        assert "sesame" not in weft.refusal("plan", model="owner/absent")


def test_escape_codes_in_names_stay_text(weft, llama):
    rows = weft.rows([{"text": "the cat", "\x1b]0;title\x07\u009b2J": 1}])
    log = weft.run("data", model=llama, dataset=rows.rename(weft.folder / "\x1b[2J.jsonl")).stderr
    assert r"\x1b[2J.jsonl" in log
    assert not set(log) & set("\x1b\x07\u009b")


def test_strangers_are_turned_away_and_the_job_goes_on(weft, job):
    strangers = [
        ({"output_dir": "other", "learning_rate": 1}, 1, "turned this process away"),
        ({"num_processes": 3}, 1, "turned this process away"),
        ({"lerning_rate": 1}, 2, "--lerning_rate is not a setting"),
    ]
    with Hosts(weft, 2, **job) as hosts:
        hosts.start(0)
        wait_until(lambda: "Waiting for process 1" in hosts.log(0))
        for changes, status, message in strangers:
            assert hosts.start(1, **changes).wait(60) == status
            assert message in hosts.log(1)
        with socket.create_connection(("127.0.0.1", hosts.port)) as nested:
            nested.sendall(b"weft" + (10**6).to_bytes(4, "big") + b"\x81" * 1000)
            assert nested.recv(1) == b""
        hosts.start(1)
        assert hosts.finish().series("step") == [1, 2]


def test_rank_0_listens_only_where_the_coordinators_name_points(weft, job):
    """To the resolver, 127.1 is a name of 127.0.0.1 that every machine has."""
    with Hosts(weft, 2, **job) as hosts:
        hosts.settings["coordinator_address"] = f"127.1:{hosts.port}"
        first = hosts.start(0)
        wait_until(lambda: "Waiting for process 1" in hosts.log(0))
        assert listening_addresses([first.pid]) == {"0100007F"}
        hosts.start(1)
        assert hosts.finish().series("step") == [1, 2]


def test_the_cache_is_bounded_and_cleared_but_for_what_a_run_is_using(weft, job, cache):
    def tokenize(seed, **settings):
        rows = weft.rows(random_examples(4, seed))
        return weft.run("data", model=job["model"], dataset=rows, **settings).stderr

    running = weft.start("train", **job, max_steps=10**6)
    try:
        next(line for line in running.stderr if line.startswith("step "))
        (in_use,) = cache.iterdir()
        tokenize(1)
        (older,) = set(cache.iterdir()) - {in_use}
        tokenize(2)
        assert "(cached)" in tokenize(1)
        (cache / "notes.txt").write_text("mine")
        room = sum(path.stat().st_size for path in cache.glob("*.tokens")) - 1
        tokenize(0, cache_limit=room)
        assert set(cache.glob("*.tokens")) == {in_use, older}
        assert "a run is using it" in weft.run("doctor", "--clear_cache").stdout
        assert set(cache.iterdir()) == {in_use, cache / "notes.txt"}
    finally:
        running.kill()
        running.communicate()
