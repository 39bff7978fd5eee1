"""Which processes -p takes."""

import contextlib
import os
import shutil
import signal
import subprocess
import uuid

import pytest
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight

each_path = pytest.mark.parametrize("mode", ["auto", "dwarf"])


@pytest.fixture
def server(compiled):
    """A shell of a name of its own, whose grandchild works while it waits."""
    name = f"rw-{uuid.uuid4().hex[:8]}"
    shutil.copy(shutil.which("dash"), name)
    script = f"sh -c '{compiled('shapes.c')} endless; true'; true"
    with subprocess.Popen([f"./{name}", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as top:
        top.stdout.readline()
        top.name = name
        yield top
        with contextlib.suppress(ProcessLookupError):
            os.killpg(top.pid, signal.SIGKILL)


def at_work(path):
    return weight(folded(path), lambda stack: stack[:2] == ("shapes", "_start") and "endless" in stack)


@each_path
def test_descendants_that_exist_already_are_recorded(server, record, mode):
    assert at_work(record("-p", server.pid, "--call-graph", mode, "--for", "500ms")) > 0


def test_a_process_by_its_name(server, record):
    assert at_work(record("-p", server.name, "--for", "500ms")) > 0


def test_a_name_that_no_process_has():
    assert "no process is named 'no-such-name'" in rootward("record", "-p", "no-such-name", status=1).stderr


@each_path
def test_no_inherit_keeps_to_one_process_and_a_waiting_one_gets_fitting_advice(server, mode):
    said = rootward("record", "-p", server.pid, "--no-inherit", "--call-graph", mode, "--for", "300ms").stderr
    assert info("rootward.data")["samples"] == 0
    assert "--off-cpu" in said and "-F" not in said


@each_path
def test_no_inherit_follows_the_threads_of_a_command_and_not_its_children(compiled, record, mode):
    def in_tasks(kind):
        path = record("--no-inherit", "--call-graph", mode, "--", compiled("shares.c"), kind, 10, 10000)
        return weight(folded(path), lambda stack: "in_task" in stack)

    assert in_tasks("processes") == 0 < in_tasks("threads")


@needs_root
def test_tracing_takes_the_descendants_too(server):
    waits = ("record", "--off-cpu", "-p", server.pid, "--for", "200ms")
    rootward(*waits)
    assert {server.name, "sh"} <= {stack[0] for stack in folded("rootward.data", "--event", "off-cpu")}
    rootward(*waits, "--no-inherit")
    assert {stack[0] for stack in folded("rootward.data", "--event", "off-cpu")} == {server.name}


def test_the_recorder_is_no_part_of_its_parent(compiled):
    run("sh", "-c", f"{ROOTWARD} record -p $$ -- {compiled('known_path.c')} 5 0.2; true")
    assert info("rootward.data")["samples"] == 0


@needs_root
def test_root_with_a_small_dump_is_not_told_to_be_root(compiled):
    said = rootward("record", "--call-graph", "dwarf,512", "--stack-budget", "4K", "--",
                    compiled("known_path.c"), 3000, 0.1).stderr
    for text in (said, rootward("info").stdout):
        assert "Leave out --call-graph" in text and "as root" not in text
