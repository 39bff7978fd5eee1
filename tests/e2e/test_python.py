"""CPython programs, against what traceback and py-spy say of their stacks."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, conda, folded, info, needs_root, rootward, run, weight, whole_share
from source_stacks import source_stacks

pytestmark = needs_root

SCRIPT = PROGRAMS / "python" / "stacks.py"
PLACES = ("deep", "generators", "coroutines", "callbacks", "classes", "threads", "forked")
VERSIONS = ("3.11", "3.12", "3.13", "3.14")


def python(version):
    return Path("/usr/bin/python3.11") if version == "3.11" else conda(f"python{version}") / f"python{version}"


def callers_of_bottom(path):
    """The Python frames above bottom(), in the samples in which it keeps busy."""
    found = set()
    for stack in source_stacks(path):
        frames = [frame for frame in stack if frame[1].endswith(".py") and frame[2] or frame[0].startswith("[truncated")]
        names = [name for name, _, _ in frames]
        if "busy" in names and "bottom" in names:
            found.add(tuple(frames[:names.index("bottom")]))
    return found


def printed_callers(lines):
    return {tuple(tuple(frame) for frame in reversed(json.loads(line))) for line in lines}


@pytest.mark.parametrize("version, options", [*((version, ()) for version in VERSIONS), ("3.12", ("-Xperf",)),
                                              ("3.14", ("-Xperf",))])
def test_stacks_are_those_of_traceback(version, options):
    done = rootward("record", "--", python(version), *options, SCRIPT, *PLACES)
    expected = printed_callers(done.stdout.splitlines())
    assert len(expected) == len(PLACES) + 1
    assert [name for name, _, _ in max(expected, key=len)].count("recurse") == 1500
    assert callers_of_bottom("rootward.data") == expected
    assert whole_share(info("rootward.data")) > 0.9

    # C frames stand between the Python frames that they connect.
    stacks = folded("rootward.data")
    for stack in (stack for stack in stacks if "callbacks.<locals>.compare" in stack and "busy" in stack):
        between = stack[stack.index("callbacks.<locals>.key"):stack.index("callbacks.<locals>.compare")]
        assert any("qsort" in name for name in between) and not any("EvalFrameDefault" in name for name in stack)
    assert weight(stacks, lambda stack: "without_gil" in stack and "deflate" in stack[stack.index("without_gil"):]) > 0


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_frames_that_take_no_c_stack_may_be_deep(record, version):
    stacks = folded(record("-F", 100, "--", python(version), SCRIPT, "deeper"))
    assert {(stack[1], stack.count("recurse")) for stack in stacks if "busy" in stack} == {("_start", 30000)}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_freed_code_keeps_its_name(record, version):
    calls = set()
    for stack in folded(record("--", python(version), SCRIPT, "reuse")):
        if "busy" in stack:
            calls.add(stack[stack.index("reuse") + 1:stack.index("busy")])
    assert len(calls) > 20
    assert calls <= {(f"made_{count:03}", "odd" if count % 2 else "even") for count in range(100)}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_attaching_agrees_with_py_spy(record, version):
    spy = conda("py-spy") / "py-spy"
    with subprocess.Popen([python(version), SCRIPT, "wait"], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            path = record("-p", child.pid, "--for", "500ms")
            [thread] = json.loads(run(spy, "dump", "--json", "--pid", child.pid).stdout)
        finally:
            child.kill()
    theirs = [(frame["name"], frame["filename"], frame["line"]) for frame in reversed(thread["frames"])]
    [ours] = callers_of_bottom(path)
    assert len(ours) == 23
    assert [(name.rpartition(".")[2], file, line) for name, file, line in ours] == theirs[:23]


def test_a_stack_without_its_python_frames_is_not_whole(record):
    """The first samples come before the kernel knows that the process is Python."""
    stacks = folded(record("-F", 10000, "--", python("3.13"), "-c", "pass"))
    for stack in stacks:
        if not stack[1].startswith("[truncated"):
            assert stack.count("_PyEval_EvalFrameDefault") <= 1
