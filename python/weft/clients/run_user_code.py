"""Runs `user_code` for the command line, in a Python that need not have weft installed."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    # Under a name of its own, so that the user's modules may be called rewards or tools too.
    package = sys.modules["_weft_clients"] = ModuleType("_weft_clients")
    package.__path__ = [str(Path(__file__).parent)]
    importlib.import_module("_weft_clients.user_code").serve()
