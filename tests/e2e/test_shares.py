"""Shares of time are true, and time that was not seen is admitted. shares.c knows the right answers."""

import os
import re
from pathlib import Path

import pytest
from harness import PARANOID, folded, info, needs_root, rootward, weight
from processes import stolen_seconds


@pytest.fixture(scope="module")
def shares(compiled):
    return compiled("shares.c")


def said(done):
    return {name: float(seconds) for name, seconds in re.findall(r"^(\w+) ([\d.]+)$", done.stdout, re.M)}


def times(*options, path="rootward.data"):
    return folded(path, "--weight", "value", *options)


def seconds_in(stacks, name):
    return weight(stacks, lambda stack: name in stack) / 1e9


def share_of_first(stacks, first, second):
    return seconds_in(stacks, first) / (seconds_in(stacks, first) + seconds_in(stacks, second))


def not_sampled(stacks):
    return {stack: value / 1e9 for stack, value in stacks.items() if stack[-1].startswith("[not sampled: ")}


# A tick meets one of many brief tasks by chance, so these take enough ticks to leave 3 points to no chance.
@needs_root
@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_brief_tasks_get_their_share(shares, kind):
    rootward("record", "-F", 3999, "--", shares, kind, 5000, 200)
    assert share_of_first(times(), "in_task", "in_parent") == pytest.approx(0.5, abs=0.03)


@needs_root
def test_tasks_far_briefer_than_a_period_are_seen(shares):
    rootward("record", "-F", 99, "--", shares, "threads", 3000, 300)
    assert share_of_first(times(), "in_task", "in_parent") == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("mode", ["auto", "dwarf"])
@pytest.mark.parametrize("round_ns", [250_000, 125_000])
def test_a_loop_in_step_with_the_rate(shares, mode, round_ns):
    rootward("record", "-F", 4000, "--call-graph", mode, "--", shares, "loop", round_ns, 1.5)
    assert share_of_first(times(), "tick", "tock") == pytest.approx(0.5, abs=0.03)


@needs_root
def test_a_plain_program_lacks_no_time(shares):
    stolen = stolen_seconds()
    cpu = said(rootward("record", "--", shares, "kernel", 1))["cpu"]
    assert not_sampled(times()) == {}
    assert 0.9 * cpu < weight(times()) / 1e9 < 1.1 * cpu + stolen_seconds() - stolen


@pytest.mark.skipif(PARANOID < 2, reason="an ordinary user may sample the kernel")
def test_kernel_time_that_an_ordinary_user_cannot_see_is_one_entry(record_as_user, shares):
    """The timer runs on while a guest's host takes the CPU away, and the time used does not."""
    before = stolen_seconds()
    done = record_as_user("--", "sh", "-c", f"{shares} kernel 1; true")
    stolen = stolen_seconds() - before
    stacks = times("--comm", "shares")
    assert list(not_sampled(stacks)) == [("shares", "[not sampled: kernel time]")]
    assert 0.45 < seconds_in(stacks, "in_user_space") / (weight(stacks) / 1e9) < 0.55 + stolen / 2
    assert 40 - 50 * stolen < float(re.search(r"([\d.]+)% of the time not sampled", done.stderr)[1]) < 60


def test_brief_threads_that_an_ordinary_user_cannot_see_are_admitted(record_as_user, shares):
    stolen = stolen_seconds()
    cpu = said(record_as_user("--", shares, "threads", 1500, 300))["cpu"]
    stacks = times()
    assert 0.9 * cpu < weight(stacks) / 1e9 < 1.1 * cpu + stolen_seconds() - stolen
    assert sum(not_sampled(stacks).values()) > 0.4
    assert all("brief threads" in stack[-1] for stack in not_sampled(stacks))


@needs_root
def test_a_set_user_id_program_is_admitted(shares):
    program = shares.with_name("as_root")
    program.write_bytes(shares.read_bytes())
    program.chmod(0o4755)
    cpu = said(rootward("record", "--user", "nobody", "--", program, "kernel", 0.5))["cpu"]
    missing = not_sampled(times())
    assert {stack[-1] for stack in missing} == {"[not sampled: set-user-id program]"}
    assert sum(missing.values()) > 0.8 * cpu


def assert_halves_are_true(done, marked=0):
    """Neither half has more than its share, so each lacks at most the seconds that are `marked`."""
    truth, stacks = said(done), times()
    total = seconds_in(stacks, "early") + seconds_in(stacks, "late") + marked
    for half in ("early", "late"):
        assert seconds_in(stacks, half) / total <= truth[half] / (truth["early"] + truth["late"]) + 0.03
    assert marked < total / 2


@needs_root
@pytest.mark.slow
def test_a_crowded_machine_loses_nothing(shares):
    assert_halves_are_true(rootward("record", "--", shares, "crowd", 200, 1000, 3))
    facts = info("rootward.data")
    assert facts["lost"] == 0 and facts["samples"] > 0.9 * facts["events"][0]["count"]


@pytest.mark.slow
def test_a_crowded_machine_leaves_an_ordinary_user_true_shares(record_as_user, shares):
    """As the crowd starts, the scheduler may keep the recorder waiting for too long to bridge the gap."""
    done = record_as_user("--", shares, "crowd", 200, 300, 4)
    assert_halves_are_true(done, marked=sum(not_sampled(times()).values()))


@needs_root
# A deep stack that was not copied is read while its wait lasts, and the sanitizers make that too late.
@pytest.mark.parametrize("depth", [0, pytest.param(3000, marks=pytest.mark.slow)])
def test_running_and_waiting_add_up_to_a_threads_life(shares, depth):
    done = rootward("record", "--off-cpu", "-F", 3999, "--", shares, "rally", depth, 20000)
    running, waiting = times("--comm", "player"), times("--comm", "player", "--event", "off-cpu")
    assert (weight(running) + weight(waiting)) / 1e9 == pytest.approx(said(done)["lives"], rel=0.03)
    assert seconds_in(waiting, "doze") == pytest.approx(said(done)["dozing"], rel=0.03)
    assert weight(waiting, lambda stack: stack.count("descend") == depth + 1) > 0.97 * weight(waiting)


@needs_root
def test_the_stacks_of_waits_are_copied_within_their_share(shares):
    def copies(*options):
        rootward("record", "--off-cpu", *options, "--", shares, "rally", 3000, 2000)
        return info("rootward.data")["events"][1]["samples"]

    assert copies() < copies("--copy-share", 100, "--buffer", "1G") / 4


@needs_root
@pytest.mark.parametrize("options, depth", [((), 30000), (("--call-graph", "dwarf", "--buffer", "8M"), 30)])
def test_a_stall_is_booked_to_the_periods_that_it_spans(compiled, options, depth):
    """The program keeps to one CPU, since each ring's losses are spread evenly while it is full."""
    pinned = ("taskset", "-c", min(os.sched_getaffinity(0)))
    script = '"$@" & sleep 0.3; kill -STOP $PPID; sleep 1.5; kill -CONT $PPID; wait'
    rootward("record", "--rotate", "300ms", *options, "--copy-share", 100, "--",
             "sh", "-c", script, "sh", *pinned, compiled("known_path.c"), depth, 2.1)
    periods = sorted(Path().glob("rootward-*.data"))
    stamps = [int(re.search(r"(\d\d)\.(\d{3})Z", path.name).expand(r"\1\2")) for path in periods]
    assert all((later - earlier) % 60000 in (299, 300, 301) for earlier, later in zip(stamps, stamps[1:]))
    lost = [info(path)["lost"] for path in periods]
    assert sum(count > 0 for count in lost) >= 2 and max(lost) <= 330
    assert all(0 < weight(times(path=path)) <= 0.33e9 for path in periods[2:6])
