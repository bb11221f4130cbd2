"""Finding and downloading models. huggingface_hub is the oracle for the cache."""

import fcntl
import json
import random
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import huggingface_hub
import program
import pytest
from hub_server import Hub, etag
from hub_uploads import WritableHub

REPO = "owner/tiny"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
HALF = 100_000
FILES = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"model": {}}',
    "added_tokens.json": b"",
    WEIGHTS: random.Random(0).randbytes(2 * HALF),
}
UNWANTED = {name: b"x" for name in ["pytorch_model.bin", "onnx/model.onnx", "onnx/config.json"]}


class Weft:
    """Runs the probe against one Hub, with a cache of its own."""

    def __init__(self, build, hub, folder):
        self.probe, self.hub, self.folder = build / "store_probe", hub, folder
        self.home = folder / "hf"
        self.cache = self.home / "hub"
        self.blobs = self.cache / "models--owner--tiny" / "blobs"

    def start(self, command="fetch", model=REPO, revision="", **variables):
        return self.spawn([command, model, revision], variables)

    def spawn(self, words, variables):
        return subprocess.Popen(
            [self.probe, *words],
            env=self.hub.environment(self.home, **variables),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status=0):
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == status, self.log
        assert Hub.token not in self.log
        return json.loads(output) if output else None

    def run(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def files(self, **options):
        folder = Path(self.run(**options)["folder"])
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def error(self, *args, status=2, **options):
        self.finish(self.start(*args, **options), status)
        assert self.log.count("error:") == 1
        return self.log

    def refusals(self, models, **variables):
        """The error for each model, from one process, since each start loads libtorch."""
        return self.finish(self.spawn(["refuse-models", *models], variables))

    def start_stalled(self):
        """A process that has the first half of the weights, and waits for the rest."""
        self.hub.faults[WEIGHTS] = ["stall"]
        process = self.start()
        assert self.hub.stalled.wait(30)
        deadline = time.monotonic() + 30
        while [path.stat().st_size for path in self.blobs.glob("*.incomplete")] != [HALF]:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return process


@pytest.fixture
def hub():
    with Hub() as server:
        server.commit = server.publish(REPO, FILES | UNWANTED)
        yield server


@pytest.fixture
def weft(build, hub, tmp_path):
    return Weft(build, hub, tmp_path)


@pytest.fixture
def oracle(hub, monkeypatch):
    """Arguments that keep huggingface_hub to the stand-in."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    return {"endpoint": hub.url, "token": False}


def starts(hub):
    """The first byte of each download of the weights."""
    return [first for name, first in hub.downloads if name == WEIGHTS]


def layout(cache):
    paths = [p for part in ["blobs", "refs", "snapshots"] for p in cache.glob(f"*/{part}/**/*")]
    return {
        path.relative_to(cache): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_file()
    }


def test_the_cache_is_the_one_that_huggingface_hub_would_make(weft, hub, oracle, tmp_path):
    assert weft.run()["commit"] == hub.commit
    hub.downloads.clear()
    for name in FILES:
        for offline in [True, False]:
            path = huggingface_hub.hf_hub_download(
                REPO, name, cache_dir=weft.cache, local_files_only=offline, **oracle
            )
            assert Path(path).read_bytes() == FILES[name]
    assert hub.downloads == []
    absent = huggingface_hub.try_to_load_from_cache(REPO, "vocab.json", cache_dir=weft.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    assert huggingface_hub.scan_cache_dir(weft.cache).warnings == []

    for name in FILES:
        huggingface_hub.hf_hub_download(REPO, name, cache_dir=tmp_path / "theirs", **oracle)
    assert layout(weft.cache) == layout(tmp_path / "theirs")
    signature = (weft.cache / "CACHEDIR.TAG").read_text()
    assert (tmp_path / "theirs" / "CACHEDIR.TAG").read_text().startswith(signature)


def test_what_huggingface_hub_downloaded_is_used(weft, hub, oracle):
    folder = huggingface_hub.snapshot_download(REPO, cache_dir=weft.cache, **oracle)
    hub.requests.clear()
    assert weft.run(HF_HUB_OFFLINE="1")["folder"] == folder
    assert weft.run(revision=hub.commit)["folder"] == folder
    assert hub.requests == []
    assert weft.run()["folder"] == folder
    assert len(hub.requests) == 1


def test_weights_wait_until_asked_for_and_a_pinned_commit_then_needs_no_network(weft, hub):
    assert weft.run("open")["has_weights"]
    assert starts(hub) == []
    assert f"{WEIGHTS} of {REPO} is not in the cache" in weft.error(TRANSFORMERS_OFFLINE="yes")
    assert weft.files() == FILES
    hub.requests.clear()
    assert weft.files(revision=hub.commit) == FILES
    assert hub.requests == []


def test_only_the_shards_that_the_index_names_are_fetched(weft, hub):
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two #2.safetensors"}})
    wanted = {"config.json": b"{}", INDEX: index.encode()}
    wanted |= {"one.safetensors": bytes(10_000_000), "two #2.safetensors": b"2"}
    hub.publish(REPO, wanted | {"consolidated.safetensors": b"3"}, revision="refs/pr/1")
    assert weft.files(revision="refs/pr/1") == wanted
    assert weft.log == f"downloading one.safetensors of {REPO} (10 MB)\n"
    assert weft.files(revision="refs/pr/1", HF_HUB_OFFLINE="1") == wanted


PICKLED_INDEX = {"pytorch_model.bin.index.json": b'{"weight_map": {"a": "1.bin", "b": "2.bin"}}'}
PICKLES = [{"pytorch_model.bin": b"0"}, PICKLED_INDEX | {"1.bin": b"1", "2.bin": b"2"}]


@pytest.mark.parametrize("pickles", PICKLES)
def test_pickles_are_fetched_where_there_are_no_safetensors(weft, hub, oracle, pickles):
    wanted = {"config.json": b"{}"} | pickles
    commit = hub.publish(REPO, wanted | {"training_args.bin": b"x", "tf_model.h5": b"x"})
    weft.run("open")
    assert not any(name.endswith(".bin") for name, _ in hub.downloads)
    assert weft.files() == wanted
    hub.requests.clear()
    assert weft.files(revision=commit) == wanted
    assert hub.requests == []

    shutil.rmtree(weft.cache)
    huggingface_hub.snapshot_download(
        REPO, cache_dir=weft.cache, allow_patterns=[*wanted], **oracle
    )
    hub.stop()
    assert weft.files() == wanted


def test_a_cached_index_of_pickles_does_not_win_over_safetensors(weft, hub, oracle):
    commit = hub.publish(REPO, FILES | PICKLES[1])
    huggingface_hub.snapshot_download(REPO, cache_dir=weft.cache, allow_patterns="*.json", **oracle)
    assert weft.files(revision=commit) == FILES | PICKLED_INDEX


@pytest.mark.parametrize("names", [["tokenizer.model"], ["vocab.json", "merges.txt"]])
def test_older_forms_of_tokenizer_are_fetched_and_then_need_no_network(weft, hub, names):
    hub.publish("owner/old", {name: name.encode() for name in names})
    folder = weft.run("tokenizer", "owner/old")
    assert sorted(path.read_text() for path in Path(folder).iterdir()) == sorted(names)
    assert weft.run("tokenizer", "owner/old", HF_HUB_OFFLINE="1") == folder


def test_a_new_commit_fetches_only_what_changed(weft, hub):
    weft.run()
    changed = FILES | {"config.json": b"{}"}
    commit = hub.publish(REPO, changed)
    hub.downloads.clear()
    assert weft.files() == changed
    assert hub.downloads == [("config.json", 0)]
    assert (weft.blobs.parent / "refs" / "main").read_text() == commit


def test_deleting_the_file_that_an_error_names_repairs_the_cache(weft):
    folder = weft.run()["folder"]
    blob = weft.blobs / etag(WEIGHTS, FILES[WEIGHTS])
    blob.write_bytes(b"cut")
    assert f"Delete {blob}," in weft.error("list", folder)
    blob.unlink()
    assert weft.files() == FILES


def test_without_symlinks_the_snapshot_holds_the_bytes_once(weft, hub):
    hub.redirects = False
    assert weft.files(HF_HUB_DISABLE_SYMLINKS="1", HF_HUB_ETAG_TIMEOUT="9" * 30) == FILES
    assert not any(path.is_symlink() for path in weft.cache.rglob("*"))
    assert list(weft.blobs.iterdir()) == []


def test_variables_place_the_cache(weft, tmp_path):
    cases = {
        "a": {"HF_HUB_CACHE": "~/a", "HUGGINGFACE_HUB_CACHE": "~/b"},
        "b/c": {"HUGGINGFACE_HUB_CACHE": "${HOME}/b/$PART", "PART": "c"},
        "xdg/huggingface/hub": {"HF_HOME": None, "XDG_CACHE_HOME": "xdg"},
        ".cache/huggingface/hub": {"HF_HOME": None, "XDG_CACHE_HOME": None},
    }
    runs = {cache: weft.start(HOME=tmp_path, **variables) for cache, variables in cases.items()}
    for cache, process in runs.items():
        assert Path(weft.finish(process)["folder"]).parents[2] == tmp_path / cache


def test_a_download_goes_on_from_where_each_fault_left_it(weft, hub):
    hub.faults.update({"api": [500], WEIGHTS: [503, "drop", 429, "stall"]})
    assert weft.files(HF_HUB_DOWNLOAD_TIMEOUT="0.5") == FILES
    assert starts(hub) == [0, HALF, HALF * 3 // 2]
    for said in ["500", "503", "429", "nothing arrived for 0.5s"]:
        assert f"{said}. Trying again" in weft.log


def test_a_download_that_cannot_go_on_starts_again(weft, hub):
    hub.faults[WEIGHTS] = ["corrupt", "drop", 416]
    assert weft.files() == FILES
    assert starts(hub) == [0, 0, 0]
    assert "wrong checksum" in weft.log
    assert "refused to resume" in weft.log


@pytest.mark.parametrize(
    ("name", "fault", "said"),
    [
        (WEIGHTS, "corrupt", "checksum"),
        ("config.json", "corrupt", "checksum"),
        (WEIGHTS, 502, "502"),
    ],
)
def test_a_lasting_fault_leaves_nothing_in_the_cache(weft, hub, name, fault, said):
    hub.faults[name] = [fault] * 100
    assert said in weft.error(status=1).partition("error:")[2]
    assert list(weft.blobs.glob(etag(name, FILES[name]) + "*")) == []


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_killed_download_is_resumed(weft, hub, honours_ranges):
    hub.honours_ranges = honours_ranges
    with weft.start_stalled() as process:
        process.kill()
    assert weft.files() == FILES
    assert hub.requests[-1].headers["Range"] == f"bytes={HALF}-"
    assert list(weft.blobs.glob("*.incomplete")) == []


def test_a_second_process_waits_for_the_first(weft, hub):
    first = weft.start_stalled()
    lock = weft.cache / ".locks" / "models--owner--tiny" / f"{etag(WEIGHTS, FILES[WEIGHTS])}.lock"
    with lock.open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    second = weft.start()
    assert "waiting for another process" in second.stderr.readline()
    hub.release.set()
    assert weft.finish(first) == weft.finish(second)
    assert starts(hub) == [0]


def test_two_processes_agree_where_locks_do_not_hold(weft, hub):
    first = weft.start_stalled()
    shutil.rmtree(weft.cache / ".locks")
    assert weft.files() == FILES
    hub.release.set()
    assert (Path(weft.finish(first)["folder"]) / WEIGHTS).read_bytes() == FILES[WEIGHTS]
    assert len(list(weft.blobs.iterdir())) == len(FILES)


def test_a_cached_model_opens_at_once_when_the_hub_fails(weft, hub):
    weft.run()
    hub.faults["api"] = ["stall"]
    for cause in ["nothing arrived", "connect"]:
        if cause == "connect":
            hub.stop()
        assert weft.files(HF_HUB_ETAG_TIMEOUT="0.2") == FILES
        assert weft.log.startswith("warning: using the cached copy")
        assert cause in weft.log
        assert "Trying again" not in weft.log
    assert "Check the network" in weft.error(model="owner/other", status=1)


def test_the_token_goes_to_the_endpoint_alone(weft, hub, tmp_path):
    hub.publish(REPO, FILES, access="private")
    weft.home.mkdir()
    (weft.home / "token").write_text(Hub.token + "\n")
    assert "HF_TOKEN" in weft.error(HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    assert "does not accept the token in HF_TOKEN" in weft.error(HF_TOKEN="hf_wrong")
    assert "hf_wrong" not in weft.log
    hub.requests.clear()
    assert weft.files() == FILES
    sent = {(request.to_storage, request.headers.get("Authorization")) for request in hub.requests}
    assert sent == {(False, f"Bearer {Hub.token}"), (True, None)}
    assert weft.files(HF_HOME=tmp_path / "other", HF_TOKEN_PATH=weft.home / "token") == FILES


def log_in_by_oauth(home, token, refresh_token, seconds_left):
    """As `hf auth login` leaves it."""
    home.mkdir(exist_ok=True)
    (home / "token").write_text(token)
    fields = f"refresh_token = {refresh_token}\nexpires_at = {int(time.time()) + seconds_left}"
    (home / "stored_tokens").write_text(f"[oauth-me]\nhf_token = {token}\n{fields}\n")


def test_an_expired_login_is_renewed_and_never_bars_a_public_model(build, tmp_path):
    with WritableHub() as hub:
        weft = Weft(build, hub, tmp_path)
        hub.publish(REPO, FILES)
        log_in_by_oauth(weft.home, "hf_oauth_expired", "renewable", -1)
        no_python = {"HF_TOKEN": None, "WEFT_PYTHON": "no-such-python"}
        assert weft.files(**no_python) == FILES
        hub.publish("owner/private", FILES, access="private")
        assert "hf auth login" in weft.error(model="owner/private", **no_python)
        assert weft.files(model="owner/private", HF_TOKEN=None) == FILES
        assert (weft.home / "token").read_text() == hub.token


def test_the_hubs_reason_for_a_refusal_is_shown(weft, hub):
    hub.publish(REPO, FILES, access="forbidden")
    message = weft.error(HF_TOKEN=Hub.token)
    assert "Enable this in your fine-grained token." in message
    assert "spelling" not in message


def test_a_gated_model_says_where_to_ask(weft, hub):
    hub.publish(REPO, FILES, access="gated")
    assert f"Ask for access at {hub.url}/{REPO}, then set HF_TOKEN" in weft.error()
    assert weft.files(HF_TOKEN=Hub.token) == FILES


def test_certificates_are_checked(build, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hub"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    unset = dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
    with Hub(tls) as hub:
        hub.publish(REPO, FILES)
        weft = Weft(build, hub, tmp_path)
        assert "Set SSL_CERT_FILE" in weft.error(status=1, **unset)
        runs = [weft.start(HF_HOME=name, **unset | {name: certificate}) for name in unset]
        for process in runs:
            assert (Path(weft.finish(process)["folder"]) / WEIGHTS).read_bytes() == FILES[WEIGHTS]


def test_a_wrong_request_says_what_to_do(weft):
    cases = {
        "Check the spelling. If the model is private, set HF_TOKEN": {"model": "owner/absent"},
        'has no revision "v9"': {"revision": "v9"},
        "expected a branch": {"revision": "../main"},
        "HF_HUB_OFFLINE forbids downloads": {"HF_HUB_OFFLINE": "true"},
        "expected a number of seconds": {"HF_HUB_DOWNLOAD_TIMEOUT": "soon"},
    }
    runs = {said: weft.start(**options) for said, options in cases.items()}
    for said, process in runs.items():
        weft.finish(process, status=2)
        assert said in weft.log


def test_other_weights_are_never_a_start_from_scratch(weft, hub, tmp_path):
    advice = {
        "pytorch_model-00001-of-00002.bin": "without pytorch_model.bin.index.json",
        "tiny.easy": "--base_model",
        "tiny.Q4_K_M.gguf": "GGUF",
        "adapter_model.safetensors": "PEFT adapter",
        "model-00001-of-00002.safetensors": "shards without",
        "flax_model.msgpack": "Convert them",
    }
    expected = {}
    for index, (name, said) in enumerate(advice.items()):
        folder = tmp_path / str(index)
        folder.mkdir()
        (folder / "config.json").write_text("{}")
        (folder / name).touch()
        hub.publish_folder(f"owner/{index}", folder)
        expected |= {folder: said, f"owner/{index}": said}
    hub.publish("owner/empty", {"config.json": b"{}"})
    expected["owner/empty"] = "holds no weights"
    for said, message in zip(expected.values(), weft.refusals(expected), strict=True):
        assert said in message


def test_names_from_the_server_stay_inside_the_cache(weft, hub, tmp_path):
    repo = hub.repos[REPO]
    repo.refs["odd"] = "../../../../outside"
    repo.commits["../../../../outside"] = FILES
    assert "not a commit hash" in weft.error(revision="odd", status=1)
    hub.etags[WEIGHTS] = "../../../../outside"
    assert "unusable etag" in weft.error(status=1)
    index = json.dumps({"weight_map": {"a": "../../../../../outside"}}).encode()
    hub.publish(REPO, {"config.json": b"{}", INDEX: index})
    assert "not a file inside" in weft.error()
    assert list(tmp_path.iterdir()) == [weft.home]


def test_local_models_and_mistyped_paths_stay_off_the_network(weft, hub, tmp_path):
    folder = tmp_path / "owner" / "tiny"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "training_args.bin").touch()
    local = {"folder": REPO, "config_file": f"{REPO}/config.json", "commit": ""}
    assert weft.run() == local | {"has_weights": False}
    (folder / WEIGHTS).touch()
    assert weft.run(revision="v1") == local | {"has_weights": True}
    assert "revision v1 has no effect" in weft.log
    assert weft.run(model=f"{REPO}/config.json") == local | {"has_weights": False}

    expected = {
        f"{REPO}/{WEIGHTS}": "Name the folder",
        "owner": "no config.json",
        f"{folder.parent}/tinny/": f"the nearest is {folder}",
        f"{hub.url}/{REPO}": "Name it by its Hub id",
    }
    for model in ["./tiny", "/no/such", "a/b/c", "my model", "confg.json", ""]:
        expected[model] = "Check the path"
    for said, message in zip(
        expected.values(), weft.refusals(expected, HOME=tmp_path), strict=True
    ):
        assert said in message
    assert hub.requests == []


def test_hf_datasets_offline_forbids_data_sets_but_not_models(build, hub, llama, tmp_path):
    hub.publish_folder("owner/llama", llama)
    hub.publish("datasets/owner/rows", {"train.jsonl": b'{"text": "the cat"}\n'})
    weft = program.Weft(build / "weft", tmp_path)
    weft.environment = hub.environment(tmp_path / "hf", HF_DATASETS_OFFLINE=1)
    message = weft.refusal("data", model="owner/llama", dataset="owner/rows")
    assert "HF_DATASETS_OFFLINE forbids downloads" in message
    assert not [request for request in hub.requests if "datasets" in request.path]
