"""Recording as an ordinary user, where stacks come from the kernel's dump and are joined."""

import bisect
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, rootward, run, weight
from known_path import exact_share, expected_path, is_marked

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
pytestmark = pytest.mark.skipif(PARANOID > 2, reason="perf_event_paranoid allows an ordinary user nothing")


@pytest.fixture
def record_as_user(monkeypatch):
    """Records into rootward.data, as nobody if we are root."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        shutil.copy(ROOTWARD, folder)
        drop = "setpriv --reuid 65534 --regid 65534 --clear-groups".split() if os.geteuid() == 0 else []
        yield lambda *arguments: run(*drop, "./rootward", "record", *arguments)


def timed_stacks(path):
    """Each sample's time and frames, outermost first."""
    for sample in rootward("export", path, "--format", "script").stdout.strip().split("\n\n"):
        header, *lines = sample.splitlines()
        frames = [re.sub(r"\+0x\w+$", "", line.split()[1]) for line in reversed(lines)]
        yield float(re.search(r"(\d+\.\d+):", header)[1]), tuple(frames)


def test_no_flags_are_needed(record_as_user, compiled):
    summary = record_as_user("--", compiled("known_path.c"), 300, 0.1).stderr
    assert summary.count("Kernel time is missing") == (PARANOID == 2)
    assert "the kernel's 64 KiB dump" in summary
    assert exact_share(folded("rootward.data"), 300) == 1
    assert info("rootward.data")["properties"]["capture"] == "dump"


@pytest.mark.parametrize("alike", [[], ["alike"]], ids=["different", "alike"])
def test_3000_frames_are_joined_and_never_wrongly(record_as_user, compiled, alike):
    output = record_as_user("--", compiled("known_path.c"), 3000, 0.3, 5, *alike).stdout
    starts = [float(time) for time in re.findall(r"start (\S+)", output)]
    paths = [expected_path(3000, number, bool(alike)) for number in range(5)]
    right = wrong = marked = 0
    for time, frames in timed_stacks("rootward.data"):
        if "spin" not in frames:
            continue
        if frames[0] != "_start":
            marked += 1
        elif frames[frames.index("main"):frames.index("spin") + 1] == paths[bisect.bisect(starts, time) - 1]:
            right += 1
        else:
            wrong += 1
    total = right + wrong + marked
    assert right >= 0.9 * total > 0 and wrong <= 0.001 * total
    assert weight(folded("rootward.data"), lambda stack: "spin" in stack and is_marked(stack)) == marked
    facts = info("rootward.data")
    assert facts["joined"] >= right > facts["whole"]


def test_a_dump_that_ends_at_an_untouched_page_is_joined(record_as_user, compiled):
    record_as_user("--", compiled("shapes.c"), "untouched")
    stacks = folded("rootward.data")
    path = r"shapes;_start;.*;outer;untouched;(nest;){3}work;"
    whole = weight(stacks, lambda stack: re.match(path, ";".join(stack)))
    assert whole >= 0.9 * weight(stacks, lambda stack: "spin" in stack) > 0
    assert info("rootward.data")["joined"] > 0
