"""record --off-cpu: where threads wait, and for how long."""

import re
import time
from pathlib import Path

import pytest
from harness import conda, folded, info, needs_root, weight
from tracing import START, attached, server, started

pytestmark = needs_root

RUNNABLE = "[waiting for a CPU]"


@pytest.fixture
def traced(compiled):
    return compiled("trace/traced.c")


def waits(recording, *options):
    return folded(recording, "--event", "off-cpu", "--weight", "value", *options)


def seconds(stacks, *names):
    return weight(stacks, lambda stack: all(name in stack for name in names)) / 1e9


def test_thirty_sleeps_of_20_ms(traced, record):
    began = time.monotonic()
    recording = record("--off-cpu", "--", traced, "naps", 30, 50)
    elapsed = time.monotonic() - began
    stacks = waits(recording, "--no-inline")
    path = ("traced", *START, *["descend"] * 50, "nap")
    assert 0.58 <= weight(stacks, lambda stack: stack[:len(path)] == path) / 1e9 <= elapsed
    assert all(stack[stack.index("do_nanosleep"):][:3] == ("do_nanosleep", "schedule", "__schedule")
               for stack in stacks if "schedule" in stack and "do_nanosleep" in stack)
    assert [event["name"] for event in info(recording)["events"]] == ["cpu-clock", "off-cpu"]


def test_waiting_for_a_cpu_is_told_from_sleeping(traced, record):
    recording = record("--off-cpu", "--", traced, "contend", 150)
    stacks = waits(recording)
    assert seconds(stacks, "work") >= 0.1
    assert seconds(stacks, "work", RUNNABLE) >= 0.9 * seconds(stacks, "work")


def waits_of_blocked(pid):
    tasks = list(Path(f"/proc/{pid}/task").glob("*/status"))
    while any(re.search(r"State:\s+R", task.read_text()) for task in tasks):
        time.sleep(0.01)
    with attached("record", "--off-cpu", "-o", "waits", "-p", pid) as recorder:
        time.sleep(0.3)
        recorder.communicate()
    return waits("waits", "--no-inline")


def test_threads_blocked_before_and_after_the_recording_count(traced):
    with server(traced) as target:
        stacks = waits_of_blocked(target.pid)
    assert seconds(stacks, *START, "serve", "await_input") >= 0.3
    assert seconds(stacks, "start_thread", "in_thread", "wait_for_ever") >= 0.3
    assert info("waits")["truncated"] == {}


def test_python_keeps_its_names(record):
    script = "import time\ndef doze(): time.sleep(0.02)\nfor _ in range(20): doze()"
    assert seconds(waits(record("--off-cpu", "--", "/usr/bin/python3", "-c", script)), "doze") >= 0.2


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_python_that_was_blocked_before_keeps_its_names(version):
    python = "/usr/bin/python3" if version == "3.11" else conda(f"python{version}") / "python3"
    script = "def doze(): print(flush=True); input()\nsorted([0], key=lambda _: doze())"
    with started(python, "-c", script) as target:
        target.stdout.readline()
        stacks = waits_of_blocked(target.pid)
    assert seconds(stacks, "_start", "<module>", "<lambda>", "doze") >= 0.3
