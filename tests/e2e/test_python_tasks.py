"""Greenlets and asyncio tasks, against the stacks that Python itself gives for them."""

import pytest
import toolbox
from harness import PROGRAMS, folded, info, installed, needs_root, rootward, weight, whole_share
from source_stacks import source_stacks
from test_python import SCRIPT, callers_of_bottom, every_version, printed_callers, python

pytestmark = needs_root

TASKS = PROGRAMS / "python" / "tasks.py"
PTRACE = ("--call-graph", "ptrace", "-F", 500, "--copy-share", 100)
SAMPLERS = pytest.mark.parametrize("sampler", [(), pytest.param(PTRACE, marks=pytest.mark.slow)],
                                   ids=["bpf", "ptrace"])


def use_package(monkeypatch, package, version):
    monkeypatch.setenv("PYTHONPATH", str(installed(lambda name: toolbox.pypi(name, version), package)))


@SAMPLERS
@every_version("3.11")
def test_a_greenlet_is_whole_to_its_start(monkeypatch, version, sampler):
    use_package(monkeypatch, "greenlet", version)
    done = rootward("record", *sampler, "--", python(version), SCRIPT, "greenlets")
    expected = printed_callers(done.stdout.splitlines())
    assert sorted(map(len, expected)) == [2, 3, 1501]
    assert callers_of_bottom("rootward.data") == expected
    roots = {(stack[1].rpartition("::")[2], "<module>" in stack) for stack in folded("rootward.data")
             if "busy" in stack and not stack[1].startswith("[truncated")}
    assert roots == {("_start", True), ("inner_bootstrap", False)}


@every_version("3.11")
def test_switching_never_mixes_two_greenlets(record, monkeypatch, version):
    use_package(monkeypatch, "greenlet", version)
    path = record("-F", 5000, "--", python(version), SCRIPT, "switches")
    ours = {"switches", "ping", "pong"}
    stacks = [[name.split("::")[-1].split(".")[-1] for name in stack] for stack in folded(path)
              if not stack[1].startswith("[truncated")]
    seen = {(stack[1], *filter(ours.__contains__, stack)) for stack in stacks if ours.intersection(stack)}
    assert seen == {("_start", "switches"), ("inner_bootstrap", "ping"), ("inner_bootstrap", "pong")}
    assert whole_share(info(path)) > 0.9


def assert_tasks_stand_on_their_awaiters(*arguments):
    expected = printed_callers(rootward("record", *arguments).stdout.splitlines())
    assert len(expected) >= 9
    assert [name for name, _, _ in max(expected, key=len)].count("recurse") == 1500
    assert {stack for stack in callers_of_bottom("rootward.data") if stack[0][0] == "<module>"} == expected
    stacks = folded("rootward.data")
    whole = [stack for stack in stacks if "busy" in stack and stack[1] == "_start"]
    assert weight(stacks, whole.__contains__) > 0.8 * weight(stacks, lambda stack: "busy" in stack)
    # The C frames of sorted() are in their place.
    assert all(stack.index("bottom") - stack.index("leaf") > 3 for stack in whole)


@SAMPLERS
@every_version("3.11", "3.14")
def test_a_task_stands_on_those_that_await_it(version, sampler):
    assert_tasks_stand_on_their_awaiters(*sampler, "--", python(version), TASKS, "running")


def test_so_it_does_under_uvloop_in_a_forked_worker(monkeypatch):
    use_package(monkeypatch, "uvloop", "3.11")
    assert_tasks_stand_on_their_awaiters("--", python("3.11"), TASKS, "running", "uvloop", "forked")


@every_version("3.11", "3.14")
def test_waiting_tasks_are_in_the_wait_profile(version):
    done = rootward("record", "--off-cpu", "--", python(version), TASKS, "waiting")
    expected = printed_callers(done.stdout.splitlines())
    assert sorted(map(len, expected)) == [2, 1501]
    assert expected <= source_stacks("rootward.data", "--event", "off-cpu")
    waits = folded("rootward.data", "--event", "off-cpu", "--weight", "value")
    sleeping = weight(waits, lambda stack: stack == ("[asyncio tasks]", "sleeper", "sleep"))
    nested = weight(waits, lambda stack: stack[0] == "[asyncio tasks]" and stack.count("nest") == 1500)
    assert nested > 0.2e9 and 10 * nested < sleeping < 40 * nested
    assert nested < 1.5 * max(time for stack, time in waits.items() if "run_forever" in " ".join(stack))
    assert weight(waits, lambda stack: "abandoned" in stack) < nested / 4
