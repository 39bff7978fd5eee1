"""Programs that are hard on the recorder. Whatever is dropped is counted, and nothing is wrong."""

import os
import resource
import subprocess

import pytest
from harness import folded, info, needs_root, rootward, whole_share
from known_path import exact_share, is_marked
from processes import record_cpu_clock, running

pytestmark = needs_root
each_path = pytest.mark.parametrize("mode", ["auto", "dwarf"])


@pytest.fixture(scope="module")
def overload(compiled):
    return compiled("overload.c")


@pytest.fixture(scope="module")
def plugins(compiled):
    return [compiled("plugin.c", "-shared", "-fPIC", f"-DNAME=inside_{name}", f"-DROOM={room}")
            for name, room in (("a", 24), ("b", 88))]


def assert_accounted_for(seconds, rate):
    """Every tick of the clock is in a sample's weight, or in the time that was not sampled."""
    facts = info("rootward.data")
    not_sampled = sum(facts["not_sampled_ns"].values()) / 1e9
    assert facts["events"][0]["count"] / rate + not_sampled == seconds
    assert facts["not_sampled_ns"].get("lost samples", 0) * rate / 1e9 == pytest.approx(facts["lost"], abs=5)
    return facts


def assert_plugins_are_right(stacks):
    for name in "ab":
        path = ("main", "plugins", "enter", f"inside_{name}", f"called_by_{name}")
        called = [stack for stack in stacks if path[-1] in stack]
        assert called
        for stack in called:
            end = stack.index(path[-1]) + 1
            assert stack[end - len(path):end] == path and stack[1] == "_start"


def test_2000_threads(overload):
    rootward("record", "-F", 3999, "--", overload, "threads", 2000)
    facts = info("rootward.data")
    assert facts["lost"] == 0 and facts["threads"] >= 2000 and whole_share(facts) > 0.999
    in_spin = [stack for stack in folded("rootward.data") if "spin" in stack]
    assert in_spin and all("one_of_many" in stack and not is_marked(stack) for stack in in_spin)


@pytest.mark.slow
def test_10000_short_processes(overload):
    rootward("record", "-F", 3999, "--", overload, "processes", 10000)
    facts = info("rootward.data")
    assert facts["lost"] == 0 and "lost_mapping_records" not in facts["counters"]
    assert facts["processes"] > 5000 and whole_share(facts) > 0.995
    in_spin = [stack for stack in folded("rootward.data") if "spin" in stack]
    assert in_spin and all("short_process" in stack and stack[1] == "_start" for stack in in_spin)


@each_path
def test_a_storm_of_dlopen(overload, plugins, mode):
    rootward("record", "--call-graph", mode, "--", overload, "plugins", 10000, *plugins)
    assert_plugins_are_right(folded("rootward.data"))


def while_stopped(*command):
    return ["sh", "-c", 'kill -STOP $PPID; "$@"; kill -CONT $PPID', "sh", *command]


def test_a_stopped_recorder_sheds_samples_before_it_loses_any(compiled):
    done, seconds = record_cpu_clock("-c", 500_000, "--", *while_stopped(compiled("known_path.c"), 500, 1))
    facts = assert_accounted_for(seconds, 2000)
    assert facts["lost"] == 0 < facts["counters"]["shed_samples"] and "weigh more" in done.stderr


# What does not change is not sent again, so only a stack that is larger than the mirror's 2 MiB fills a ring.
@pytest.mark.parametrize("mode, depth", [("auto", 25000), ("dwarf", 500)])
def test_a_stopped_recorder_counts_what_it_missed(compiled, mode, depth):
    command = while_stopped(compiled("known_path.c"), depth, 1)
    done, seconds = record_cpu_clock("-c", 500_000, "--copy-share", 100, "--call-graph", mode, "--", *command)
    facts = assert_accounted_for(seconds, 2000)
    assert facts["lost"] > 0 and facts["samples"] > 0 and "Samples were lost" in done.stderr


@pytest.mark.parametrize("mode, depth, buffer, seconds",
                         [("auto", 21500, "512M", 1), ("dwarf", 3000, "256M", 0.5)])
def test_a_larger_buffer_outlasts_a_stopped_recorder(compiled, mode, depth, buffer, seconds):
    command = while_stopped(compiled("known_path.c"), depth, seconds)
    _, clocked = record_cpu_clock("--call-graph", mode, "--copy-share", 100, "--buffer", buffer, "--",
                                  *command)
    assert assert_accounted_for(clocked, 999)["lost"] == 0


def test_a_stopped_recorder_loses_samples_before_mappings(compiled, overload):
    script = f"{compiled('known_path.c')} 25000 0.6; {overload} processes 1000"
    rootward("record", "-F", 1999, "--copy-share", 100, "--", *while_stopped("sh", "-c", script))
    facts = info("rootward.data")
    assert facts["lost"] > 0 and "lost_mapping_records" not in facts["counters"]
    assert exact_share(folded("rootward.data", "--comm", "known_path"), 25000) == 1


@pytest.mark.slow
def test_lost_mappings_make_no_wrong_stack(overload, plugins):
    # The storm goes on after the ring has overflowed and the recorder is back.
    script = 'kill -STOP $PPID; "$@" & until [ $(cut -d" " -f14 /proc/$!/stat) -gt 400 ];' \
             " do sleep 0.1; done; kill -CONT $PPID; sleep 2; kill $!"
    done = rootward("record", "-F", 199, "--", "taskset", "-c", 0, "sh", "-c", script, "sh",
                    overload, "plugins", 10**9, *plugins)
    facts = info("rootward.data")
    assert facts["counters"]["lost_mapping_records"] > 0 and facts["lost"] > 0
    assert "dropped records of mappings" in done.stderr
    assert_plugins_are_right(folded("rootward.data"))
    after = f"{(facts['start_ns'] + facts['duration_ns']) / 1e9 - 1:.6f},"
    assert_plugins_are_right(folded("rootward.data", "--time", after))


def test_the_ticks_that_a_copy_outlasts_are_in_its_weight(compiled):
    _, seconds = record_cpu_clock("-F", 5000, "--copy-share", 50, "--buffer", "512M", "--",
                                  compiled("known_path.c"), 40_000, 0.4)
    assert_accounted_for(seconds, 5000)


def test_so_they_are_where_every_tick_is_copied(compiled):
    """Each copy takes several periods, so most ticks never come."""
    rootward("record", "-e", "cpu-clock", "-F", 5000, "--copy-share", 100, "--buffer", "512M", "--",
             compiled("known_path.c"), 40_000, 0.4)
    facts = info("rootward.data")
    assert facts["events"][0]["value"] > 0.2e9 > facts["not_sampled_ns"].get("missed ticks", 0)


@each_path
def test_20_kilohertz(compiled, overload, mode):
    options = ("-c", 50_000, "--call-graph", mode, "--")
    # The reference is the program's CPU time, which falls short of the kernel's cpu-clock by up to a sixth
    # when the recorder preempts it thousands of times a second. So each gets a CPU.
    cpus = sorted(os.sched_getaffinity(0))
    _, seconds = record_cpu_clock(*options, "taskset", "-c", cpus[-1], overload, "interrupted", 50,
                                  preexec_fn=lambda: os.sched_setaffinity(0, cpus[:1]))
    assert_accounted_for(seconds, 20000)
    record_cpu_clock(*options, compiled("known_path.c"), 200, 0.5)
    assert exact_share(folded("rootward.data"), 200) == 1


def test_threads_that_exit_during_an_attach(overload, record):
    with running(overload, "turnover", stdin=subprocess.PIPE) as target:
        recordings = [record("-F", 9999, "-p", target.pid, "--for", "200ms") for _ in range(5)]
        target.stdin.close()
        assert target.wait(60) == 0
    in_spin = [stack for recording in recordings for stack in folded(recording) if "spin" in stack]
    assert in_spin and all("passing" in stack and not is_marked(stack) for stack in in_spin)


def with_8_mib_of_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))


def test_a_stack_near_its_limit(compiled):
    rootward("record", "-F", 99, "--", compiled("known_path.c"), 74000, 0.3, preexec_fn=with_8_mib_of_stack)
    assert exact_share(folded("rootward.data"), 74000) == 1


def test_a_stack_that_has_overflowed(overload):
    rootward("record", "-F", 99, "--", overload, "overflow", preexec_fn=with_8_mib_of_stack)
    handling = [stack for stack in folded("rootward.data") if "on_overflow" in stack]
    assert handling
    for stack in handling:
        assert stack[1] == "_start" and stack.count("endless_descent") > 30000
