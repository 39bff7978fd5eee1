"""Java's virtual threads, whose frames are partly or wholly on the heap."""

import os
import random
import signal
import subprocess
from pathlib import Path

import pytest
import test_arm64_runtimes as arm64
from harness import PROGRAMS, ROOTWARD, folded, info, installed, needs_root, rootward, run, weight
from java_tools import java_home
from processes import await_samples
from source_stacks import source_stacks
from test_java import SHOW_ALL, is_whole, only, running

pytestmark = needs_root

MATRIX = os.environ.get("ROOTWARD_MATRIX") == "1"
each_version = pytest.mark.parametrize("version", range(21, 26) if MATRIX else [25])

CARRIER = ("jdk.internal.vm.Continuation.run", "jdk.internal.vm.Continuation.enterSpecial")
OLDEST = "jdk.internal.vm.Continuation.enter"
YIELD = "jdk.internal.vm.Continuation.yield0"

# What is inlined at a stack's leaf is approximate, and these methods tell how deep a stack must be.
FLAGS = ["--add-opens=java.base/java.util.concurrent=ALL-UNNAMED", "-XX:CompileCommand=quiet",
         "-XX:CompileCommand=dontinline,Virtual::on*", "-XX:CompileCommand=dontinline,Virtual::atBottom"]

# The first three have the ways to follow a reference that the default lacks.
HEAPS = [(21, "+UseZGC"), (25, "+UseZGC"), (25, "+UseShenandoahGC +UseCompactObjectHeaders")]
if MATRIX:
    HEAPS += [(21, "+UseZGC +ZGenerational"), (21, "+UseShenandoahGC"), (23, "+UseZGC"),
              (25, "+UseZGC +UseCompactObjectHeaders"), (25, "+UseG1GC +UseCompactObjectHeaders"),
              (21, "+UseParallelGC -UseCompressedOops -UseCompressedClassPointers"), (21, "+UseG1GC"),
              (25, "+UseSerialGC"), (25, "+UseParallelGC HeapBaseMinAddress=64g")]
each_heap = pytest.mark.parametrize("version, heap", HEAPS)


def heap_flags(heap):
    return ["-Xmx256m", *(f"-XX:{flag}" for flag in heap.split())]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    run(installed(java_home, 21) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", folder,
        *PROGRAMS.glob("java21/*.java"))
    return folder


@pytest.fixture(scope="module")
def java(classes):
    """java(25, "-Xint", "Virtual", ...) is a command that runs tests/programs/java21."""
    options = ["-cp", classes, *FLAGS]
    return lambda version, *words: [installed(java_home, version) / "bin/java", *options, *words]


def inside(method, stacks):
    return only(stacks, lambda stack: f"Virtual.{method}" in stack)


def assert_depth(stacks, bottom, method, depth):
    """Each whole stack through `bottom` stands on its carrier with all its frames, and most are whole.

    Those taken before the recorder has read the JVM are truncated, and a busy machine draws that out.
    """
    found = inside(bottom, stacks)
    whole = only(found, is_whole)
    assert weight(whole) > weight(found) / 2
    for stack in whole:
        oldest = stack.index(OLDEST)
        assert stack[oldest - 2:oldest] == CARRIER and stack.count(OLDEST) == 1 and stack.count(YIELD) <= 1
        assert stack.count(f"Virtual.{method}") == depth


def callers_of_spin(frames):
    names = [name for name, _ in frames]
    return tuple(frames[names.index(OLDEST):names.index("Virtual.spin")])


@each_version
@pytest.mark.parametrize("tiers", ["-Xmixed", "-Xint"])
def test_stacks_after_a_wait_are_those_of_get_stack_trace(java, version, tiers):
    flags = (*SHOW_ALL, "-XX:MaxJavaStackTraceDepth=2000", tiers)
    done = rootward("record", "--", *java(version, *flags, "Virtual", 400, "idle", "chunk", "chain"))
    told = {callers_of_spin([tuple(frame.split(":")) for frame in line.split()])
            for line in done.stdout.splitlines()}
    stacks = [[(name, str(line)) for name, _, line in stack] for stack in source_stacks("rootward.data")]
    found = {callers_of_spin(stack) for stack in stacks if {OLDEST, "Virtual.spin"} <= dict(stack).keys()}
    assert found == told and len(told) == 2
    assert sorted(sum(name == f"Virtual.{method}" for name, _ in stack)
                  for stack in found for method in ("down", "stairs")) == [0, 0, 1500, 1500]
    assert "virtual threads" not in done.stderr


@each_version
def test_samples_in_freezing_and_thawing_are_right_or_marked(java, record, version):
    command = java(version, "Virtual", 400, "idle", "yields", "monitors")
    stacks = folded(record("-F", 10_000, "--copy-share", 100, "--", *command))
    assert_depth(stacks, "onLastRung", "rung", 100)
    assert any("freeze" in frame for stack in inside("rung", only(stacks, is_whole)) for frame in stack)
    thawing = only(inside("rung", stacks), lambda stack: "[frames being thawed]" in stack)
    assert thawing and not any(map(is_whole, thawing))
    assert all(stack.count("Virtual.rung") <= 100 for stack in stacks)


@each_heap
def test_chunks_are_followed_while_the_collector_moves_them(java, record, version, heap):
    command = java(version, *heap_flags(heap), "Virtual", 500, "garbage", "idle", "sides")
    stacks = folded(record("--", *command))
    assert_depth(stacks, "onLeft", "left", 300)
    assert_depth(stacks, "onRight", "right", 200)


def attached(command, rounds, *options):
    """Records a running JVM for so many of its rounds of work, however little CPU time it gets."""
    path = Path("rootward.data")
    with (running(command) as jvm,
          subprocess.Popen([ROOTWARD, "record", *options, "-p", str(jvm.pid)]) as recorder):
        try:
            await_samples(path)
            print(rounds, file=jvm.stdin, flush=True)
            assert jvm.stdout.readline() == "done\n"
        finally:
            recorder.send_signal(signal.SIGINT)
        assert recorder.wait(60) == 0
    return path


@pytest.mark.parametrize("path", [(), ("--call-graph", "ptrace")], ids=["bpf", "ptrace"])
def test_attaching(java, path):
    stacks = folded(attached(java(21, "Virtual", 600_000, "ready", "sides"), 200, *path))
    assert_depth(stacks, "onLeft", "left", 300)


def test_the_budget_counts_frozen_frames(java, record):
    stacks = folded(record("--stack-budget", "64K", "--", *java(25, "Virtual", 400, "idle", "chain")))
    ends = {stack[1] for stack in inside("atBottom", stacks)}
    assert {"[truncated: budget]"} <= ends <= {"[truncated: budget]", "[truncated: runtime]"}


def test_without_a_copy_of_the_chunks_a_stack_is_marked(java):
    done = rootward("record", "--call-graph", "dwarf,65528", "--", *java(25, "Virtual", 300, "chunk"))
    stacks = inside("spin", folded("rootward.data"))
    assert stacks and not any(map(is_whole, stacks))
    assert "virtual threads" in done.stderr and "--call-graph ptrace" in done.stderr


def parked(path):
    """The time of each parked stack, in units of that of the one thread in inNoContainer."""
    stacks = only(folded(path, "--event", "off-cpu", "--weight", "value"),
                  lambda stack: stack[0] == "[virtual threads]")
    unit = weight(inside("inNoContainer", stacks))
    return {stack: time / unit for stack, time in stacks.items()}


@pytest.mark.parametrize("version, heap", [(21, "+UseG1GC"), (25, "+UseSerialGC"), *HEAPS[not MATRIX:]])
def test_each_parked_thread_waits_under_its_own_stack(java, version, heap):
    scenes = ("park", "garbage", "ready", "idle")
    stacks = parked(attached(java(version, *heap_flags(heap), "Virtual", 600_000, *scenes), 3, "--off-cpu"))
    counts = {"inExecutor": 20, "inPool": 3, "inScope": 5}
    if version >= 24:
        counts |= {"atMonitor": 1, "inWait": 1}
    assert {name: weight(inside(name, stacks)) for name in counts} == pytest.approx(counts, rel=0.2)
    assert {stack[1] for stack in stacks} == {OLDEST}
    assert {stack.count("Virtual.nest") for stack in inside("inNoContainer", stacks)} == {1500}


def test_a_part_of_many_parked_threads_stands_for_all(java, record):
    with running(java(25, "Virtual", 600_000, "crowd", "ready", "idle")) as jvm:
        stacks = parked(record("--off-cpu", "-p", jvm.pid, "--for", "1.5s"))
    # Each of several looks reads over 100 of them, so the standard error is below 5%.
    assert weight(inside("inExecutor", stacks)) == pytest.approx(20_000, rel=0.3)


@pytest.mark.slow
def test_threads_that_keep_running_are_never_read_in_pieces(java):
    """Under the sanitizers a look is so slow that every thread may run during it."""
    path = attached(java(25, "Virtual", 600_000, "garbage", "ready", "sides"), 200, "--off-cpu")
    stacks = only(folded(path, "--event", "off-cpu"), lambda stack: stack[0] == "[virtual threads]")
    depths = {(stack.count("Virtual.left"), stack.count("Virtual.right"))
              for stack in only(stacks, is_whole)}
    assert depths and depths <= {(depth, 0) for depth in range(1, 300, 50)} | {
        (0, depth) for depth in range(1, 200, 50)}


@pytest.mark.parametrize("damage", [0.002, 0.1])
def test_a_damaged_heap_does_no_harm(java, record, damage):
    size, chance = 16 << 20, random.Random(1)
    with running(java(25, "-Xmx16m", "-XX:+UseSerialGC", "Virtual", 600_000, "park", "ready", "idle")) as jvm:
        jvm.send_signal(signal.SIGSTOP)
        with open(f"/proc/{jvm.pid}/mem", "r+b", buffering=0) as memory:
            start = (1 << 32) - size  # A small heap ends there.
            heap = memoryview(bytearray(os.pread(memory.fileno(), size, start))).cast("I")
            used = [index for index, word in enumerate(heap) if word]
            for _ in range(int(damage * len(used))):
                heap[chance.choice(used)] = heap[chance.choice(used)]
            os.pwrite(memory.fileno(), heap, start)
        assert info(record("--off-cpu", "-p", jvm.pid, "--for", "0.3s", timeout=60))["samples"] > 0


@pytest.mark.arm64
@pytest.mark.arm64_long
@pytest.mark.parametrize("version", [21, 25])
def test_on_aarch64(tmp_path, classes, version):
    java = " ".join([arm64.java_command(version), "-cp /work", *FLAGS])
    steps = {name: arm64.recording(name, f"{java} {words} Virtual 6000 park chain sides", "-F 99 --off-cpu")
             for name, words in {"serial": "", "z": "-Xmx256m -XX:+UseZGC"}.items()}
    outcome = arm64.boot_with_java(tmp_path, version, steps, files=classes.glob("*.class"))
    for name in steps:
        stacks = folded(outcome.files / f"{name}.data", "--event", "cpu-clock")
        assert_depth(stacks, "atBottom", "stairs", 1500)
        assert_depth(stacks, "onLeft", "left", 300)
        assert any("freeze" in frame for stack in only(stacks, is_whole) for frame in stack)
        waits = parked(outcome.files / f"{name}.data")
        assert {stack.count("Virtual.nest") for stack in inside("fetch", inside("nest", waits))} == {1500}
