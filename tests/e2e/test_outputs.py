"""No command costs a recording that the user did not name, and a failed one changes no file."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOTWARD, info, needs_root, rootward
from processes import running

WAITING = ["--", "sh", "-c", "echo ready; cat"]


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir()}


@pytest.fixture
def earlier():
    Path("rootward.data").write_text("last")
    Path("rootward.data.old").write_text("last but one")
    return contents()


def test_flame_records_beside_earlier_recordings(earlier):
    for name in ("rootward.data.1", "rootward.data.2"):
        done = rootward("flame", "--", "true")
        assert f"wrote {name} " in done.stderr and info(name)["properties"]["command"] == "true"
    assert f"open {Path('flame.html').resolve()} in a browser" in done.stderr
    assert earlier.items() <= contents().items()


@needs_root
@pytest.mark.parametrize("command", ["calls -f nothing_at_all -- true", "flame -- ./missing",
                                     "trace -e read -o rootward.data -- ./missing"])
def test_a_failed_command_changes_no_file(earlier, command):
    rootward(*command.split(), status=1)
    assert contents() == earlier


@needs_root
def test_calls_that_match_keep_the_last_recording(earlier):
    rootward("calls", "-f", "libc:exit", "--", "true")
    assert info("rootward.data")["samples"] == 1 and Path("rootward.data.old").read_text() == "last"


@pytest.mark.parametrize("command", ["record -- touch ran", "merge - -o rootward.data",
                                     "export - --format folded -o rootward.data"])
def test_a_recording_under_way_is_not_replaced(command):
    with running(ROOTWARD, "record", *WAITING, stdin=subprocess.PIPE) as first:
        for _ in range(2):
            done = rootward(*command.split(), input="a;b 1\n", status=1)
            assert re.search("another recorder is writing .*rootward.data", done.stderr)
        first.stdin.close()
        assert first.wait(60) == 0
    assert os.listdir() == ["rootward.data"] and "ready" in info("rootward.data")["properties"]["command"]


def test_of_recorders_that_start_together_one_gets_the_path():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    recorders = [subprocess.Popen([ROOTWARD, "record", *WAITING, f"number{n}"], **pipes) for n in range(3)]
    started = [n for n, recorder in enumerate(recorders) if recorder.stdout.readline()]
    for recorder in recorders:
        recorder.communicate(timeout=60)
    assert sorted(recorder.returncode for recorder in recorders) == [0, 1, 1]
    assert info("rootward.data")["properties"]["command"].endswith(f"number{started[0]}")


def test_what_a_recorder_left_as_it_started_is_no_obstacle():
    Path("rootward.data.starting").write_text("left")
    rootward("record", "--", "true")
    assert os.listdir() == ["rootward.data"] and info("rootward.data")["lost"] == 0


def test_a_command_that_cleans_its_folder_does_not_cost_its_recording():
    rootward("record", "--", "sh", "-c", "until rm rootward.data 2>/dev/null; do :; done")
    assert os.listdir() == ["rootward.data"]
    assert not any("unfinished" in note or "damaged" in note for note in info("rootward.data")["notes"])
