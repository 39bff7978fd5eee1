"""Recording a process in namespaces of its own."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness import ROOTWARD


def files_held_by(pid):
    folder = Path(f"/proc/{pid}")
    names = (folder / "maps").read_text()
    for link in (folder / "fd").iterdir():
        with contextlib.suppress(OSError):
            names += os.readlink(link)
    return names


def record_in_container(script, *arguments, until_open):
    """The script must wait for its input to end, which it does once the recorder holds `until_open`."""
    container = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script, *arguments]
    with subprocess.Popen([ROOTWARD, "record", "--", *container], stdin=subprocess.PIPE) as recorder:
        deadline = time.monotonic() + 120
        while recorder.poll() is None and until_open not in files_held_by(recorder.pid):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert recorder.returncode == 0
    return "rootward.data"
