import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from program import Weft
from simulated import Simulated

# The tests use no real GPU, even in a build that could.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# bitsandbytes would compile its quantizer for each shape.
os.environ["TORCHDYNAMO_DISABLE"] = "1"
# No test reaches the real Weights & Biases.
for variable in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[variable]
os.environ |= {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}


def pytest_configure():
    """Under nohup or in a script's background these are ignored, and the program would inherit
    that. It does not inherit a handler."""
    for stop in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_IGN:
            signal.signal(stop, lambda *_: None)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    cases = Counter()
    for item in items:
        if marker := item.get_closest_marker("slow_after"):
            cases[item.function] += 1
            if cases[item.function] > marker.args[0]:
                item.add_marker(pytest.mark.slow)


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a time-out or a signal."""
    return len(os.sched_getaffinity(0)) + 1


@pytest.fixture(scope="session")
def build():
    """The folder that holds the program and the probes."""
    return Path(os.environ.get("WEFT_BUILD", Path(__file__).parents[2] / "build"))


@pytest.fixture(autouse=True)
def skip_measurements_under_sanitizers(request, build):
    if request.node.get_closest_marker("measures") and build.name == "build-sanitizers":
        pytest.skip("the sanitizers multiply the memory and the time that it measures")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The folder of a test's tokens, which is never the user's."""
    home = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    return home / "weft/tokens"


@pytest.fixture(scope="session")
def has_cuda(build):
    return "WEFT_CUDA:BOOL=ON" in (build / "CMakeCache.txt").read_text()


@pytest.fixture
def weft(build, tmp_path):
    return Weft(build / "weft", tmp_path)


@pytest.fixture(scope="session")
def narrow_llama(tmp_path_factory):
    """The same in bfloat16, so that the final model is rounded and checkpoints are not."""
    from tiny_models import make_model, save_tokenizer

    folder = tmp_path_factory.mktemp("narrow")
    make_model("llama_tied").bfloat16().save_pretrained(folder)
    return save_tokenizer(folder)


@pytest.fixture
def three_epochs(weft, narrow_llama):
    """Settings for nine shuffled updates, of which each third is short."""
    from tiny_models import random_examples

    return {
        "model": narrow_llama,
        "dataset": weft.rows(random_examples(8)),
        "dtype": "float32",
        "shuffle": True,
        "total_batch_size": 3,
        "num_train_epochs": 3,
        "learning_rate": 3e-3,
        "warmup_steps": 2,
        "weight_decay": 0.1,
    }


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny Llama with a tokenizer and a chat template. Tests that change it take a copy."""
    from tiny_models import save_model, save_tokenizer

    return save_tokenizer(save_model(tmp_path_factory.mktemp("llama"), "llama_tied"))


@pytest.fixture(scope="session")
def tokenizer(llama):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(llama)


@pytest.fixture
def gpus(build, tmp_path_factory):
    """Their kernels are checked once for all tests."""
    cache = tmp_path_factory.getbasetemp() / "gpu-cache"
    return Simulated(build, tmp_path_factory.mktemp("gpus"), cache)
