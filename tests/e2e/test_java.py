"""Stacks through HotSpot, against what the JVM says of itself and what the programs are known to do."""

import contextlib
import functools
import itertools
import os
import struct
import subprocess
from pathlib import Path

import pytest
from harness import (BUILD, PROGRAMS, folded, info, installed, needs_root, parse_folded, rootward, run,
                     weight, whole_share)
from java_tools import VERSIONS, java_home, javac_command
from processes import eventually
from source_stacks import source_stacks

pytestmark = needs_root

# Java 8 differs most from the others. ROOTWARD_MATRIX=1 runs these tests on every release that we can get.
MATRIX = (8, 9, 10, 11, 17, *range(20, 26)) if os.environ.get("ROOTWARD_MATRIX") == "1" else ()
RELEASES = MATRIX or (8, *VERSIONS)
each_version = pytest.mark.parametrize("version", MATRIX or VERSIONS)
each_release = pytest.mark.parametrize("version", RELEASES)

UNKNOWN = "[unknown Java method]"
DEOPTIMISING = ("DeoptimizationBlob", "UncommonTrapBlob")
SCENES = ("inlining", "handles", "jni", "deoptimisation", "osr")
MIXED_TIERS = {17: ["-XX:CompileCommand=exclude,*.second"],
               21: ["-XX:-TieredCompilation", "-XX:-Inline"],
               25: ["-XX:CompileCommand=exclude,*.third"]}
# This changes only what getStackTrace leaves out.
SHOW_ALL = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+ShowHiddenFrames")


@pytest.fixture(scope="module")
def java(tmp_path_factory, compiled):
    """java(21, "-Xint", "Stacks", ...) is a command that runs one of tests/programs/java."""
    home = functools.partial(installed, java_home)
    classes = tmp_path_factory.mktemp("classes")
    run(home(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "--release", 8, "-d", classes,
        *PROGRAMS.glob("java/*.java"))
    headers = [f"-I{home(17) / folder}" for folder in ("include", "include/linux")]
    library = compiled("java/callback.c", "-shared", "-fPIC", *headers)
    options = ["-cp", classes, f"-Dlibrary={library}"]
    return lambda version, *words: [home(version) / "bin/java", *options, *words]


@contextlib.contextmanager
def running(command):
    with subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        try:
            assert jvm.stdout.readline() == "ready\n"
            yield jvm
        finally:
            jvm.kill()


def methods(stack):
    """The Java methods of a stack from `export --annotate`."""
    return tuple(frame[:-4] for frame in stack if frame.endswith(("_[j]", "_[i]")) and "." in frame)


def is_whole(stack):
    return not stack[1].startswith("[truncated")


def share(stacks, holds):
    return weight(stacks, holds) / weight(stacks)


def only(stacks, holds):
    return {stack: count for stack, count in stacks.items() if holds(stack)}


def through(method, path):
    return only(folded(path, "--annotate"), lambda stack: method in methods(stack))


def callers_of_spin(frames):
    """Of (method, line) pairs."""
    return tuple(itertools.takewhile(lambda frame: frame[0] != "Stacks.spin", frames))


def check_against_the_jvm(command, scenes):
    return check_against_printed("rootward.data", rootward("record", "--", *command, *scenes).stdout, scenes)


def check_against_printed(path, printed, scenes):
    expected = {callers_of_spin(tuple(frame.split(":")) for frame in line.split())
                for line in printed.splitlines()}
    whole = [stack for stack in source_stacks(path) if "JavaMain" in next(zip(*stack), ())]
    java_stacks = [[(name, str(line)) for name, _, line in stack if name.startswith(("Stacks", "java.lang."))]
                   for stack in whole]
    found = {callers_of_spin(stack) for stack in java_stacks if "Stacks.spin" in dict(stack)}
    assert found == expected and len(expected) == len(scenes)
    stacks = through("Stacks.spin", path)
    assert share(stacks, is_whole) >= 0.95
    return only(stacks, is_whole)


def libjvm(pid):
    """Its path, and the address at which it is loaded."""
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "libjvm" in line)
    return line.split()[-1], int(line.split("-")[0], 16)


def assert_inlining_and_jni_show(stacks):
    assert any("Stacks.middle_[i]" in stack for stack in stacks), "nothing was inlined"
    for stack in only(stacks, lambda stack: "Stacks.fromC" in methods(stack)):
        turns = [frame[:-4] if frame.endswith("_[j]") else frame for frame in stack
                 if "intoC" in frame or "fromC" in frame]
        assert turns == ["Stacks.intoC", "Java_Stacks_intoC", "Stacks.fromC"] * 4


@each_release
def test_stacks_are_those_of_get_stack_trace(java, version):
    assert_inlining_and_jni_show(check_against_the_jvm(java(version, *SHOW_ALL, "Stacks", 2_000_000), SCENES))


@each_version
@pytest.mark.parametrize("flag, work", [("-Xint", 100_000), ("-XX:TieredStopAtLevel=1", 1_000_000)])
def test_one_tier_alone(java, version, flag, work):
    check_against_the_jvm(java(version, flag, "Stacks", work), ("inlining", "jni", "deoptimisation"))


def assert_the_recursion_has_every_frame(path):
    bottom = through("Stacks.spin", path)
    assert weight(bottom) > 50
    exact = only(bottom, lambda stack: methods(stack).count("Stacks.down") == 1500)
    assert weight(exact, is_whole) >= 0.99 * weight(bottom)


@each_release
def test_a_recursion_has_every_frame(java, record, version):
    assert_the_recursion_has_every_frame(record("--", *java(version, "Stacks", 15_000_000, "recursion")))


@each_release
def test_attaching(java, record, version):
    with running(java(version, "Stacks", 2_000_000_000, "ready", "osr", "inlining")) as jvm:
        stacks = through("Stacks.main", record("-p", jvm.pid, "--for", "0.5s"))
    assert share(stacks, is_whole) >= 0.99


@pytest.mark.parametrize("holding_up", [
    "", "for i in $(seq 30); do kill -STOP $PPID; sleep 0.03; kill -CONT $PPID; sleep 0.01; done"],
    ids=["prompt", "late"])
@pytest.mark.parametrize("version, counters", [(8, "-XX:+UsePerfData"), (17, "-XX:+UsePerfData"),
                                               (17, "-XX:-UsePerfData")])
def test_a_class_never_lends_its_name_to_the_next(java, record, holding_up, version, counters):
    path = record("--", "sh", "-c", f'"$@" & {holding_up}\nwait', "sh",
                  *java(version, "-Xint", "-XX:+UseSerialGC", counters, "Unloading", 40, 250_000))
    calls = {pair for stack in folded(path) for pair in zip(stack, stack[1:])
             if pair[0].startswith("Unloading.call") and pair[1].endswith("applyAsInt")}
    first = ("Unloading.callFirst", "Unloading$Tick.applyAsInt")
    assert {first} <= calls <= {first, ("Unloading.callSecond", "Unloading$Tock.applyAsInt")}


@each_version
def test_a_jvm_that_shares_no_counters_is_read(java, record, version):
    path = record("--", *java(version, "-XX:-UsePerfData", "Stacks", 10_000_000, "inlining"))
    stacks = through("Stacks.spin", path)
    assert share(stacks, lambda stack: is_whole(stack) and "Stacks.main" in methods(stack)) >= 0.95


def test_the_kernels_dumps_serve_too(java, record):
    path = record("--call-graph", "dwarf,65528", "--", *java(17, "Stacks", 10_000_000, "inlining"))
    stacks = through("Stacks.spin", path)
    assert share(stacks, lambda stack: is_whole(stack) and "Stacks.main" in methods(stack)) >= 0.95


@contextlib.contextmanager
def memory_of(jvm):
    """The JVM's memory as a file, and a function that gives the address of one of libjvm's symbols."""
    path, base = libjvm(jvm.pid)
    symbols = run("nm", path).stdout.splitlines()

    def address_of(name):
        return base + next(int(line.split()[0], 16) for line in symbols if line.endswith(name))

    with open(f"/proc/{jvm.pid}/mem", "r+b", buffering=0) as memory:
        yield memory.fileno(), address_of


def test_a_future_version_is_read_by_its_tables(java, record):
    with running(java(21, "Stacks", 2_000_000_000, "ready", "inlining")) as jvm:
        with memory_of(jvm) as (memory, address_of):
            os.pwrite(memory, bytes([99]), address_of("_vm_major_versionE"))
        stacks = through("Stacks.spin", record("-p", jvm.pid, "--for", "0.3s"))
    assert share(stacks, lambda stack: is_whole(stack) and "Stacks.main" in methods(stack)) >= 0.99


def test_a_version_with_other_tables_has_native_frames_and_a_note(java):
    with running(java(17, "Stacks", 2_000_000_000, "ready", "inlining")) as jvm:
        with memory_of(jvm) as (memory, address_of):
            def word(address):
                return struct.unpack("Q", os.pread(memory, 8, address))[0]

            # A row has six words, and the second is the field's name. This one loses its first letter.
            row = next(row for row in itertools.count(word(address_of(" gHotSpotVMStructs")), 48)
                       if os.pread(memory, 16, word(row + 8)) == b"_orig_pc_offset\0")
            os.pwrite(memory, struct.pack("Q", word(row + 8) + 1), row + 8)
        said = rootward("record", "-p", jvm.pid, "--for", "0.3s").stderr
    assert said.count("HotSpot 17.") == 1
    assert "is not a version that Rootward can read (its tables lack nmethod::_orig_pc_offset)" in said
    stacks = folded("rootward.data")
    assert not any("Stacks" in frame for stack in stacks for frame in stack)
    assert share(stacks, lambda stack: stack[1] == "[truncated: unread-runtime]" and
                 "[Java: frames not read]" in stack) > 0.5


def stepped(command, burst=2000):
    """The program gets a line of input once the steps have begun."""
    with running(command) as jvm:
        thread = int(jvm.stdout.readline())
        path, address = libjvm(jvm.pid)
        words = [BUILD / "tools/step_java", jvm.pid, thread, path, f"{address:x}", 15_000, burst]
        with subprocess.Popen(map(str, words), stdout=subprocess.PIPE, text=True) as stepper:
            status = Path(f"/proc/{thread}/status")
            eventually(lambda: "TracerPid:\t0\n" not in status.read_text() or stepper.poll() is not None)
            print(file=jvm.stdin, flush=True)
            steps = stepper.stdout.read()
        assert stepper.returncode == 0
        return steps


@pytest.mark.parametrize("version, flags", [*itertools.product(MATRIX, MIXED_TIERS.values())] or
                         [(8, MIXED_TIERS[17]), *MIXED_TIERS.items()])
def test_every_instruction_between_methods(java, version, flags):
    assert_every_step_is_right(stepped(java(version, "-XX:CompileCommand=quiet", *flags, "Transitions")))


@pytest.mark.slow
@each_version
def test_every_instruction_of_the_stubs_that_call_the_jvm(java, version):
    steps = stepped(java(version, "-Xbatch", "-XX:TieredStopAtLevel=3", "-XX:Tier3InvokeNotifyFreqLog=2",
                         "-XX:-StackTraceInThrowable", "Faults"))
    assert_every_step_is_right(steps)
    for stub in ("counter_overflow", "throw_", "forward_exception"):
        assert any(stub in stack[-1] and "Faults.third" in stack for stack in parse_folded(steps)), stub


@each_release
def test_every_instruction_while_a_running_loop_is_compiled(java, version):
    steps = stepped(java(version, "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:Tier3BackEdgeThreshold=10",
                         "-XX:Tier0BackedgeNotifyFreqLog=2", "-XX:-Inline", "-XX:CompileCommand=quiet",
                         "-XX:CompileCommand=compileonly,Loops.first", "Loops"), burst=10**9)
    assert_every_step_is_right(steps)
    assert "Loops.first;I2C/C2I adapters" in steps, "only compiled code calls the interpreter through these"


def assert_every_step_is_right(steps):
    # While a frame is being deoptimised, it is in pieces.
    stacks = only(parse_folded(steps), lambda stack: stack[-1] not in DEOPTIMISING)
    # A poll's handler is entered by a signal, and at first has its return address in the thread's object.
    stacks = only(stacks, lambda stack: stack[0] == "whole" or stack[1:] != ("SafepointBlob",))
    assert weight(stacks) > 10_000
    for stack in stacks:
        assert stack[0] == "whole", stack
        own = [frame.rpartition(".")[2] for frame in stack
               if frame.startswith(("Transitions", "Faults", "Loops"))]
        assert own == ["main", "first", "second", "third"][:len(own)] and UNKNOWN not in stack


@pytest.mark.slow
@each_version
def test_javac(record, version, tmp_path):
    javac = installed(lambda version: javac_command(version, "util/BCELFactory", tmp_path), version)
    path = record("--", *javac)
    stacks = folded(path, "--annotate")
    assert whole_share(info(path)) >= 0.95
    for thread, root in [("C1 CompilerThre", "CompileBroker::compiler_thread_loop"),
                         ("javac", "com.sun.tools.javac.comp.Attr.attribClassBody_[j]")]:
        assert any(stack[0] == thread and is_whole(stack) and root in stack for stack in stacks)
    in_main = only(stacks, lambda stack: stack[0] == "javac" and is_whole(stack) and methods(stack))
    assert share(in_main, lambda stack: f"{UNKNOWN}_[j]" not in stack) >= 0.95
