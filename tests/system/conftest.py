import os
from pathlib import Path

import pytest
from program import Weft


@pytest.fixture(scope="session")
def build():
    """The folder that holds the program and the probes."""
    return Path(os.environ.get("WEFT_BUILD", Path(__file__).parents[2] / "build"))


@pytest.fixture
def weft(build, tmp_path):
    return Weft(build / "weft", tmp_path)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny Llama with a tokenizer and a chat template. Tests that change it take a copy."""
    from tiny_models import save_model, save_tokenizer

    return save_tokenizer(save_model(tmp_path_factory.mktemp("llama"), "llama_tied"))
