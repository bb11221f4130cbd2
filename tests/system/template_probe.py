"""Drives tests/probes/template_probe.cpp and rows_probe.cpp."""

import json
from contextlib import contextmanager
from subprocess import PIPE, Popen


@contextmanager
def running_probe(build, name="template_probe"):
    """A function from request to response. One process serves all, as it is slow to start."""
    with Popen([build / name], stdin=PIPE, stdout=PIPE) as process:

        def ask(request):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            response = process.stdout.readline()
            assert response, f"the probe ended with status {process.wait()}"
            return json.loads(response)

        yield ask
    assert process.returncode == 0
