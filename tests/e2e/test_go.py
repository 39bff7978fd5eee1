"""Go programs, against what the runtime itself says of their stacks."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import toolbox
from harness import PROGRAMS, conda, folded, info, needs_root, run, weight, whole_share
from source_stacks import source_stacks

DEBIAN_GO = Path("/usr/lib/go-1.19/bin/go")
VERSIONS = ("current", "1.19")
STRIPPED = ("-ldflags=-s -w",)
ROOTS = {f"runtime.{name}" for name in ("goexit", "mstart", "rt0_go", "mcall", "morestack", "clone")}
SWITCHES = ("allocate", "grow", "clock", "signal", "fault", "yield")
MAIN = ("runtime.goexit", "runtime.main", "main.main")


def build_go(folder, version, name, *flags, **variables):
    go = DEBIAN_GO if version == "1.19" else conda("go" if version == "current" else f"go{version}") / "go"
    if not go.exists():
        pytest.skip(f"{go} is missing")
    for source in [PROGRAMS / "go" / "work.go", *(PROGRAMS / "go").glob(f"{name}.*")]:
        shutil.copy(source, folder)
    (folder / "go.mod").write_text(f"module {name}\ngo 1.18\n")
    environment = {"PATH": os.environ["PATH"], "GOCACHE": toolbox.CACHE / "go", "GOPATH": folder / "path",
                   "GOTOOLCHAIN": "local", "CC": "gcc", "CGO_ENABLED": str(int(name == "callbacks"))}
    run(go, "build", *flags, "-o", name, cwd=folder, env=environment | variables)
    return folder / name


@pytest.fixture(scope="session")
def go_program(tmp_path_factory):
    return functools.cache(lambda *arguments: build_go(tmp_path_factory.mktemp("go"), *arguments))


def has(stack, *names):
    """Whether the stack has these functions, in this order."""
    rest = iter(stack)
    return all(name in rest for name in names)


def assert_nearly_all(stacks, among, holds):
    total = weight(stacks, among)
    assert total > 0
    odd = {stack[-12:]: count for stack, count in stacks.items() if among(stack) and not holds(stack)}
    assert sum(odd.values()) <= 1 + total / 50, odd


def assert_stacks_are_the_printed_callers(path, callers):
    printed = [[frame.split("\t") for frame in stack.split(";")[:-1]] for stack in callers.splitlines()]
    expected = {tuple((name, file, int(line)) for name, file, line in reversed(stack)) for stack in printed}
    assert [name for name, _, _ in min(expected, key=len)] == [
        *MAIN, "main.inlining", "main.inlinedOuter", "main.inlinedInner"]
    assert [name for name, _, _ in max(expected, key=len)].count("main.recurse") == 1500
    assert {stack[:-3] for stack in source_stacks(path) if stack[-1][0] == "main.spin"} == expected


@needs_root
@pytest.mark.parametrize("version, flags", [("current", ()), ("current", STRIPPED), ("1.19", STRIPPED)])
def test_stacks_are_those_of_runtime_callers(go_program, record, version, flags):
    path = record("--", "sh", "-c", '"$0" deep inlining 2>callers', go_program(version, "stacks", *flags))
    assert_stacks_are_the_printed_callers(path, Path("callers").read_text())


@needs_root
def test_a_goroutine_may_be_any_depth(go_program, record):
    stacks = folded(record("-F", 200, "--", go_program("current", "stacks"), "deeper"))
    depths = {(stack[1], stack.count("main.recurse")) for stack in stacks if stack[-1] == "main.spin"}
    assert depths == {("runtime.goexit", 100000)}


def assert_stacks_cross_the_switches(path):
    stacks = folded(path)
    assert whole_share(info(path)) > 0.97
    whole = {stack: count for stack, count in stacks.items() if not stack[1].startswith("[truncated")}
    assert {stack[1] for stack in whole if "runtime.schedule" in stack} <= ROOTS

    def expect(inner, *outer):
        assert_nearly_all(stacks, lambda stack: has(stack, *inner), lambda stack: has(stack, *outer, *inner))

    expect(["runtime.systemstack", "runtime.(*mheap).alloc.func1"], "runtime.goexit")
    expect(["runtime.morestack", "runtime.newstack", "runtime.copystack"], "runtime.goexit")
    expect(["time.now"], *MAIN, "main.readClock")
    expect(["runtime.sigpanic", "main.spin"], *MAIN, "main.fault")
    expect(["runtime.gosched_m"], "runtime.mcall")
    assert weight(stacks, lambda stack: has(stack, "main.allocate", "runtime.systemstack")) > 0
    assert weight(stacks, lambda stack: has(stack, "main.growOnce", "main.recurse", "runtime.copystack")) > 0
    expect(["syscall.Tgkill", "runtime.sigtramp"], *MAIN, "main.signalSelf")
    return stacks


@needs_root
@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_cross_the_runtimes_switches(go_program, record, version):
    program = go_program(version, "stacks", *STRIPPED)
    path = record("-F", 3000, "--", program, *SWITCHES)
    stacks = assert_stacks_cross_the_switches(path)
    handler = ("runtime.sigtramp", "runtime.sigtrampgo")
    assert_nearly_all(stacks, lambda stack: has(stack, *handler),
                      lambda stack: has(stack, "runtime.goexit", *handler))
    assert weight(stacks, lambda stack: has(stack, "main.signalSelf", "runtime.sigtramp")) > 0


@needs_root
def test_the_first_samples_cross_stacks_too(go_program, record):
    """The recorder is stopped for the program's whole life, so it cannot have told BPF anything meanwhile."""
    script = 'kill -STOP $PPID; "$0" allocate; kill -CONT $PPID'
    stacks = folded(record("--", "sh", "-c", script, go_program("current", "stacks")))
    assert_nearly_all(stacks, lambda stack: has(stack, "runtime.systemstack", "runtime.(*mheap).alloc.func1"),
                      lambda stack: stack[1] == "runtime.goexit")


def assert_go_and_c_interleave(stacks):
    crossing = ("main.goMiddle", "runtime.asmcgocall", "c_inner", "crosscall2", "runtime.cgocallback",
                "main.goInner")
    for leaf in ("main.spin", "c_spin"):
        found = [stack for stack in stacks if stack[-1] == leaf]
        assert all(has(stack, "c_outer", *crossing) and not stack[1].startswith("[") for stack in found)
        origins = {("c_thread" in stack, has(stack, "main.goMain", "c_outer")) for stack in found}
        assert origins == {(True, False), (False, True)}


@needs_root
@pytest.mark.parametrize("version", VERSIONS)
def test_go_and_c_call_each_other(go_program, record, version):
    assert_go_and_c_interleave(folded(record("--", go_program(version, "callbacks"))))


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_go_in_a_shared_library(go_program, record, version):
    library = go_program(version, "callbacks", "-buildmode=c-shared")
    Path("host.c").write_text("void goMain(void); int main(void) { goMain(); }")
    run("gcc", "host.c", library, "-o", "host")
    assert_go_and_c_interleave(folded(record("--", "./host")))


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("version, linking", [("current", ""),
                                              ("1.19", "-linkmode=external -extldflags=-fuse-ld=lld")])
def test_stripped_position_independent_programs(go_program, record, version, linking):
    program = go_program(version, "stacks", "-buildmode=pie", f"-ldflags=-s -w {linking}")
    stacks = folded(record("--", program, "allocate", "inlining"))
    inlined = ("main.inlining", "main.inlinedOuter", "main.inlinedInner", "main.bottom", "main.repeat")
    assert {stack[1:-1] for stack in stacks if stack[-1] == "main.spin"} == {MAIN + inlined}
    assert weight(stacks, lambda stack: has(stack, *MAIN, "main.allocate", "runtime.systemstack")) > 0


@needs_root
def test_attaching(go_program, record):
    program = go_program("current", "stacks", *STRIPPED)
    with subprocess.Popen([program, "wait"], stderr=subprocess.PIPE) as child:
        try:
            child.stderr.readline()
            stacks = folded(record("-p", child.pid, "--for", "500ms"))
        finally:
            child.kill()
    assert_nearly_all(stacks, lambda stack: stack[-1] == "main.spin",
                      lambda stack: stack[1:4] == MAIN and stack.count("main.recurse") == 1500)


@needs_root
@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_perf_data_of_a_stripped_program(go_program, call_graph):
    program = go_program("current", "stacks", *STRIPPED)
    run("perf", "record", "-N", "-F", 999, "--call-graph", call_graph, "-o", "perf.data", program, "inlining")
    stacks = [stack for stack in folded("perf.data") if stack[-1] == "main.spin"]
    inlined = ("main.inlining", "main.inlinedOuter", "main.inlinedInner", "main.bottom")
    assert {stack[1:8] for stack in stacks} == {MAIN + inlined}
