"""What the functions raise."""

from weft._run import Run


class Error(Exception):
    """The program has failed. The message is its own, and says what to do."""


class InputError(Error, ValueError):
    """A setting or a file is wrong."""


class StoppedError(Error):
    """A signal from outside has stopped training, after a checkpoint. The same call goes on."""

    run: Run | None = None


class Interrupt(KeyboardInterrupt):
    """Ctrl-C, or a notebook's stop button. If training had begun, `run` has a checkpoint."""

    run: Run | None = None
