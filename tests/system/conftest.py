import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    """The folder that holds the program and the probes."""
    return Path(os.environ.get("WEFT_BUILD", Path(__file__).parents[2] / "build"))
