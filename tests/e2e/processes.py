"""Programs and recorders that run while a test watches."""

import contextlib
import json
import subprocess
import time

from harness import rootward


@contextlib.contextmanager
def running(*command, **options):
    """A process, once it has printed a line."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def eventually(holds):
    for _ in range(1200):
        if found := holds():
            return found
        time.sleep(0.05)
    raise AssertionError("it did not come about in a minute")


def await_samples(path):
    """Waits until the recording that is being written has samples."""
    def has_samples():
        done = rootward("info", path, "--json", status=None)
        return done.stdout and json.loads(done.stdout)["samples"] > 50

    eventually(has_samples)


def printed_cpu(output):
    """The CPU seconds that a program of tests/programs printed last."""
    return float(output.split()[-1])
