"""weft trains and fine-tunes Hugging Face language models. Each command is a function here.

>>> run = weft.train(model="HuggingFaceTB/SmolLM2-135M-Instruct", dataset=chats, max_steps=20)
>>> weft.generate(model=run, prompt="What is weft?")
"""

from weft._call import ask as _ask_program
from weft._commands import data, doctor, eval, export, generate, plan, push, report, train
from weft._errors import Error, InputError, Interrupt, StoppedError
from weft._run import Run

__all__ = [
    "Error",
    "InputError",
    "Interrupt",
    "Run",
    "StoppedError",
    "data",
    "doctor",
    "eval",
    "export",
    "generate",
    "plan",
    "push",
    "report",
    "train",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # for help() and tracebacks


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module 'weft' has no attribute {name!r}")
    return _ask_program("--version").split()[-1]
