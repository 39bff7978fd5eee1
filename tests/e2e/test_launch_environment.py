"""The perf map that a launched Python writes because we asked for it."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import ROOTWARD, conda, needs_root, rootward

pytestmark = needs_root


def record_python(script):
    return ["record", "--call-graph", "dwarf", "--", conda("python3.13") / "python3", "-uc",
            f"import os; print(os.getpid())\n{script}"]


def map_of(printed):
    return Path(f"/tmp/perf-{int(printed)}.map")


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_for_samples(count):
    wait_until(lambda: '"samples"' in (said := rootward("info", "--json", status=None).stdout)
               and json.loads(said)["samples"] > count)


def test_the_map_is_removed():
    assert not map_of(rootward(*record_python("")).stdout).exists()


def test_a_map_of_another_user_is_kept():
    map_of(rootward(*record_python("os.chown(f'/tmp/perf-{os.getpid()}.map', 12345, 12345)")).stdout).unlink()


def test_the_map_is_removed_after_a_killed_recorder():
    with subprocess.Popen([ROOTWARD, *record_python("while True: pass")], stdout=subprocess.PIPE) as recorder:
        pid = int(recorder.stdout.readline())
        try:
            wait_for_samples(500)
            assert map_of(pid).exists()
            recorder.kill()
            wait_until(lambda: not map_of(pid).exists())
        finally:
            recorder.kill()
            os.kill(pid, 9)
