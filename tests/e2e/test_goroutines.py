"""Parked goroutines and pprof labels, against the runtime's own profile and totals known by construction."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import folded, needs_root, rootward, run, weight
from source_stacks import source_stacks
from test_go import STRIPPED, VERSIONS, go_program, has  # noqa: F401
from test_ptrace import DATA, confined, in_open_folder  # noqa: F401

if os.environ.get("ROOTWARD_MATRIX"):
    VERSIONS += tuple(f"1.{minor}" for minor in range(20, 26))

WAITS = ("--event", "off-cpu")
PARKED = (*WAITS, "--where", "parked=goroutines")


@pytest.fixture
def parked(go_program):  # noqa: F811
    return lambda version="current": go_program(version, "parked", *STRIPPED)


@contextlib.contextmanager
def waiting(program, mode):
    """Gives the process, and what it printed before it was ready."""
    with subprocess.Popen([program, mode, "10m"], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child, list(iter(child.stdout.readline, "ready\n"))
        finally:
            child.kill()


def seconds(path, *filters):
    """By stack."""
    return {stack: time / 1e9 for stack, time in folded(path, *filters, "--weight", "value").items()}


def total(path, *filters):
    return weight(seconds(path, *filters))


def is_wrapper(function):
    """The runtime's own backtraces hide these."""
    return ".gowrap" in function or function == "main.start.func1"


@needs_root
@pytest.mark.parametrize("version", VERSIONS)
def test_parked_goroutines_are_those_of_the_runtimes_profile(parked, record, version):
    with waiting(parked(version), "park") as (child, printed):
        path = record("--off-cpu", "-p", child.pid, "--for", "400ms")
    rootward("export", path, *PARKED, "--format", "pprof", "-o", "parked.pb.gz")
    # That profile has only the 32 innermost frames.
    found = {tuple((name, line) for name, _, line in reversed(stack[1:]) if not is_wrapper(name))[:30]
             for stack in source_stacks("parked.pb.gz")}
    profile = [[frame.split("\t") for frame in stack.split(";")[:-1]] for stack in printed]
    expected = {tuple((name, int(line)) for name, line in stack if name != "runtime.goexit")[:30]
                for stack in profile if stack[0][0] == "runtime.gopark"}
    assert len(expected) == 4
    assert {stack for stack in found if "runtime.main" not in dict(stack)} == expected

    stacks = seconds(path, *PARKED)
    assert {stack[:2] for stack in stacks} == {("[goroutines]", "runtime.goexit")}
    assert {stack.count("main.descend") for stack in stacks} == {0, 1500}
    one = total(path, *PARKED, "--where", "job=deep")
    for label, count in {"job=receive": 7, "job=lock": 3, "go.comm=mine": 3, "job=pipe": 1}.items():
        assert total(path, *WAITS, "--where", label) == pytest.approx(count * one)
    # One that blocks its thread is that thread's wait, and is not counted again.
    (blocked,) = seconds(path, *WAITS, "--where", "job=thread")
    assert blocked[0] == "parked" and "main.blockThread" in blocked
    assert 0.39 < one <= total(path, *WAITS, "--where", "job=thread")
    assert {stack[0] for stack in seconds(path, *WAITS, "--where", "parked=")} == {"parked"}


@needs_root
def test_a_launched_programs_goroutines_add_up_across_rotation(parked):
    rootward("record", "--off-cpu", "--rotate", "1s", "-o", "periods", "--", parked(), "park", "1200ms")
    files = sorted(Path().glob("periods-*"))
    stacks = [seconds(file, *WAITS) for file in files]
    deep = [weight(each, lambda stack: has(stack, "[goroutines]", "main.descend")) for each in stacks]
    assert len(deep) >= 2 and max(deep) < 1.001
    blocked = sum(weight(each, lambda stack: "main.blockThread" in stack) for each in stacks)
    assert sum(deep) == pytest.approx(blocked, abs=0.25)


@needs_root
def test_goroutines_that_wait_for_a_cpu(parked, record):
    with waiting(parked(), "busy") as (child, _):
        path = record("--off-cpu", "-p", child.pid, "--for", "500ms")
    stacks = seconds(path, *PARKED)
    one = weight(stacks, lambda stack: "time.Sleep" in stack)
    ready = weight(stacks, lambda stack: stack[-1] == "[waiting for a CPU]" and "main.labelled" in stack)
    assert 2.5 * one < ready < 4.01 * one


@needs_root
def test_goroutines_that_run_while_they_are_read_get_no_wrong_stack(parked, record):
    with waiting(parked(), "churn") as (child, _):
        path = record("--off-cpu", "-p", child.pid, "--for", "700ms")
    for side, nap in (("left", "main.napLeft"), ("right", "main.napRight")):
        stacks = seconds(path, *PARKED, "--where", f"side={side}")
        asleep = [stack for stack in stacks if "time.Sleep" in stack]
        assert asleep and all(has(stack, "runtime.goexit", f"main.{side}", nap) for stack in asleep)


@needs_root
def test_a_crowd_is_counted_from_a_part_of_it(parked, record):
    with waiting(parked(), "crowd") as (child, _):
        path = record("--off-cpu", "-p", child.pid, "--for", "300ms")
    length = max(seconds(path, *WAITS, "--where", "parked=", "--tid", child.pid).values())
    assert total(path, *PARKED, "--where", "job=crowd") == pytest.approx(30000 * length, rel=0.2)


@needs_root
@pytest.mark.slow
def test_a_goroutine_that_c_has_called_back(go_program, record):  # noqa: F811
    path = record("--off-cpu", "--", go_program("current", "callbacks"), "sleep")
    stacks = [stack for stack in seconds(path, *PARKED) if has(stack, "main.goInner", "time.Sleep")]
    crossing = ("c_outer", "main.goMiddle", "c_inner", "runtime.cgocallback", "main.goInner")
    assert all(has(stack, *crossing) and not stack[1].startswith("[") for stack in stacks)
    origins = {("c_thread" in stack, "main.goMain" in stack) for stack in stacks}
    assert origins == {(True, False), (False, True)}


def assert_labels_are_those_of_the_instant(path):
    def burners(*labels):
        stacks = folded(path, *(word for label in labels for word in ("--where", label)))
        return {stack[stack.index("main.burn") - 1] for stack in stacks if "main.burn" in stack}

    many = [f"key{key}={key * key}" for key in range(20)]
    assert burners("colour=red") == {"main.burnRed"}
    assert burners("colour=blue", f"long={'x' * 256}...") == {"main.burnBlue"}
    assert burners(*many, "labels=") == {"main.burnMany"}
    assert burners("colour=", "key19=") == {"main.burnPlain"}


@needs_root
@pytest.mark.parametrize("version", VERSIONS)
def test_labels_are_those_of_the_samples_instant(parked, record, version):
    assert_labels_are_those_of_the_instant(record("-F", 2000, "--", parked(version), "labels"))


@pytest.mark.parametrize("version", VERSIONS)
def test_labels_through_ptrace(parked, confined, version):  # noqa: F811
    program = shutil.copy(parked(version), os.getcwd())
    run(*confined(), "record", "-F", 2000, "--copy-share", 100, "--", program, "labels")
    assert_labels_are_those_of_the_instant(DATA)


@needs_root
def test_traced_events_have_labels(parked, record):
    stacks = folded(record("-e", "nanosleep", "--", parked(), "park", "1ms"), "--where", "job=thread")
    assert stacks and all("main.blockThread" in stack for stack in stacks)
