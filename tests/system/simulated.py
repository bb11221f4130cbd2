"""The program on simulated GPUs, which end it at any race between streams. See tests/gpu."""

from program import Weft


class Simulated(Weft):
    def __init__(self, build, folder, cache):
        super().__init__(build / "weft_simulated", folder)
        del self.environment["CUDA_VISIBLE_DEVICES"]
        self.environment |= {
            "XDG_CACHE_HOME": str(cache),
            "TMPDIR": str(folder),
            "WEFT_SIMULATED_TRACE": str(folder / "trace"),
        }
        self.install()

    def install(
        self, count=1, capability=90, memory=8e9, name="NVIDIA H100 80GB HBM3", **variables
    ):
        self.environment["WEFT_SIMULATED_CARDS"] = f"{count} {capability} {memory} {name}"
        self.environment |= variables
        return self

    def train(self, *arguments, **settings):
        """A run that fell back to the CPU would pass every comparison with it."""
        run = super().train(*arguments, **settings)
        assert "on the CPU" not in run.stderr
        return run

    def trace(self, gpu=0):
        """What that GPU was asked to do in the last run, each as a list of words."""
        return [line.split() for line in (self.folder / f"trace.{gpu}").read_text().splitlines()]
