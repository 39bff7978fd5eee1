"""Recording, tracing and counting calls on Debian's arm64 kernels, of programs whose stacks are known."""

import re
from collections import Counter

import guest
import pytest
from harness import folded, info, rootward, run, weight, whole_share
from known_path import exact_share, expected_path, is_marked
from test_calls import control_flow_paths, paths_of
from tracing import functions, parse_objects

pytestmark = [pytest.mark.guest, pytest.mark.arm64]

RECORD = "rootward record -e cpu-clock -F 199"
TRACE = "rootward trace --json"

# The guest has no symbols for libc's own functions.
LIBC = r"libc\.so\.6\+0x\w+"
MAIN = rf"_start;__libc_start_main;{LIBC};main;outer"
SIGNAL = r"\w+;(nest;){1000}interrupt;.*(raise|gsignal);.*;__kernel_rt_sigreturn;handler;work"
SHAPES = {
    "untouched": MAIN + r";untouched;(nest;){3}work",
    "variable": MAIN + ";variable;work",
    "in_signal": f"{MAIN};{SIGNAL}",
    "on_signal_stack": f"{MAIN};{SIGNAL}",
    "threads": rf"{LIBC};{LIBC};thread_main;(nest;){{2000}}work",
    "forked": MAIN + ";forked;work",
    "never_returns": MAIN + ";never_returns;finish;work",
}
CALLS = {
    "threads": {"t_thread": 4, "t_thread;t_work": 4, "t_thread;t_work;t_leaf": 1000},
    "awkward": {"t_empty": 1, "t_spins": 2, "t_locked": 1, "t_maybe": 2, "t_maybe;t_leaf": 1, "t_leaf": 1},
    "altstack": {"t_raises": 1, "t_raises;t_handler": 1, "t_raises;t_handler;t_work": 1,
                 "t_raises;t_handler;t_work;t_leaf": 1, "t_raises;t_leaf": 1},
    "fibers": {"t_resume": 10, "t_yield": 10, "t_yield;t_leaf": 9},
}
PROGRAMS = {
    "known_path": ("known_path.c",),
    "no_tables": ("known_path.c", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    "shapes": ("shapes.c",),
    "generated": ("generated_frame.c",),
    "threads": ("calls/threads.c", "-Wl,--no-as-needed", "-lgcc_s"),
    "traced": ("trace/traced.c",),
    "traced_O0": ("trace/traced.c", "-O0"),
    "flow": ("calls/control_flow.cc",),
    # Its functions end in retaa, which cannot bear a probe.
    "flow_retaa": ("calls/control_flow.cc", "-march=armv8.3-a"),
}
STEPS = {
    "page_size": "grep -m1 KernelPageSize /proc/self/smaps",
    "known_path": f"{RECORD} -o /out/known_path -- known_path 2000 0.4",
    "no_tables": f"{RECORD} -o /out/no_tables -- no_tables 2000 0.2",
    **{name: f"{RECORD} -o /out/{name} -- {name} 50 0.2" for name in ("musl", "musl_stripped")},
    "dump": f"{RECORD} --call-graph dwarf -o /out/dump -- known_path 200 0.2",
    "joined": f"{RECORD} --call-graph dwarf -o /out/joined -- known_path 2000 0.5",
    **{shape: f"{RECORD} -o /out/{shape} -- shapes {shape}"
       for shape in [*SHAPES, "fiber", "in_vdso", "in_kernel"]},
    "generated": f"{RECORD} -o /out/generated -- generated",
    "files": f"{TRACE} -e openat,write,pipe2,connect -- traced files",
    "failed": f"{TRACE} --failure --stack -e faccessat -- traced files",
    "returns": f"{TRACE} --stack -e uretprobe:traced:descend,uretprobe:traced:caller,uprobe:traced:leaf"
               " -- traced jumps 1 2",
    "typed": f"{TRACE} -e uretprobe:traced:leaf/args=ls,returns=l/ -- traced calls 3",
    "under_returns": f"{RECORD} -e uretprobe:traced:descend -o /out/under_returns -- traced work 200 20",
    "markers": f"{TRACE} -e usdt:traced:traced:tick -- traced markers 2;"
               f" {TRACE} -e usdt:traced_O0:traced:tick -- traced_O0 markers 2",
    "kernel": f"{TRACE} --stack -e kprobe:do_sys_openat2,kretprobe:do_sys_openat2 -- traced files",
    "off_cpu": f"{RECORD} --off-cpu -o /out/off_cpu -- traced naps 5 300",
    **{name: f"rootward calls -f 't_*' -o /out/{name} -- {name} 70 2" for name in ("flow", "flow_retaa")},
    **{f"calls_{mode}": f"rootward calls -f 't_*' -o /out/calls_{mode} -- threads {mode}" for mode in CALLS},
    "default": "rootward record -F 99 -o /out/default -- true",
    # Last, since slow interrupts make the kernel lower its limit on every rate.
    "cycles": "rootward record -e cycles -c 5000000 -o /out/cycles -- known_path 2000 0.4",
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64-programs")
    musl = guest.arm64_root("musl-dev") / "usr"
    libraries = musl / "lib/aarch64-linux-musl"
    with_musl = ("known_path.c", f"-isystem{musl}/include/aarch64-linux-musl", "-static", "-nostdlib",
                 libraries / "crt1.o", libraries / "libc.a", "-lgcc")
    builds = {**PROGRAMS, "musl": with_musl, "musl_stripped": (*with_musl, "-s")}
    return {name: guest.arm64_program(folder, *build, name=name) for name, build in builds.items()}


@pytest.fixture(scope="module", params=[
    name if name == "arm64-6.1" else pytest.param(name, marks=pytest.mark.arm64_long)
    for name in guest.ARM64_KERNELS])
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def ran(kernel, programs, tmp_path_factory):
    return guest.boot(kernel, tmp_path_factory.mktemp("guest"), STEPS, programs.values(), instruction_time=4)


def recording(ran, name):
    assert ran[name].status == 0, ran[name].stderr
    return ran.files / name


def hits(ran, name):
    assert ran[name].status == 0, ran[name].stderr
    return parse_objects(ran[name].stdout)


def callers_of_spin(path):
    stacks = [stack for stack in folded(path, "--no-inline") if "spin" in stack]
    assert stacks
    return {";".join(stack[1:stack.index("spin")]) for stack in stacks}


def test_the_programs_sign_their_return_addresses(programs):
    assert "negate_ra_state" in run("aarch64-linux-gnu-readelf", "-wf", programs["known_path"]).stdout
    assert "retaa" in run("aarch64-linux-gnu-objdump", "-d", programs["flow_retaa"]).stdout


def test_the_size_of_a_page(ran, kernel):
    assert ran["page_size"].stdout.split()[1] == ("16" if kernel == "arm64-16k" else "4")


@pytest.mark.parametrize("name", ["known_path", "no_tables", "cycles"])
def test_2000_frames_in_order(ran, name):
    facts = info(recording(ran, name))
    assert (facts["properties"]["capture"], facts["properties"]["arch"]) == ("bpf", "aarch64")
    assert exact_share(folded(ran.files / name), 2000) == 1
    assert whole_share(facts) > 0.97


def test_musl_has_a_root_though_it_has_no_tables(ran):
    path = ("libc_start_main_stage2", *expected_path(50)[:-1])
    assert callers_of_spin(recording(ran, "musl")) == {";".join(path)}
    deep = [stack for stack in folded(recording(ran, "musl_stripped")) if len(stack) > 50]
    assert deep and not any(is_marked(stack) for stack in deep)


def test_the_default_event_is_none_that_could_lower_the_kernels_limit_on_rates(ran):
    assert [event["name"] for event in info(recording(ran, "default"))["events"]] == ["cpu-clock"]


def test_a_hardware_event_is_sampled(ran):
    assert weight(folded(recording(ran, "cycles"), "--event", "cycles"), lambda stack: "spin" in stack) > 20


def test_the_kernels_dump(ran):
    assert info(recording(ran, "dump"))["properties"]["capture"] == "dump"
    assert exact_share(folded(ran.files / "dump"), 200) == 1
    assert info(recording(ran, "joined"))["joined"] > 0
    for stack in (stack for stack in folded(ran.files / "joined") if stack[-1] == "spin"):
        kept = stack[2:] if is_marked(stack) else stack[stack.index("main"):]
        assert kept == expected_path(2000)[-len(kept) if is_marked(stack) else 0:]


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_frames(ran, shape):
    for callers in callers_of_spin(recording(ran, shape)):
        assert re.fullmatch(SHAPES[shape], callers), callers[:300]


def test_a_fiber_has_a_root(ran):
    """Emulation is slow enough to be sampled on the way down, and the bound on the copy then has to grow."""
    stacks = folded(recording(ran, "fiber"), "--no-inline")
    assert any(re.match(LIBC + ";fiber_main;nest", ";".join(stack[1:])) for stack in stacks)
    whole, marked = LIBC + ";fiber_main;(nest;){5000}", r"\[truncated: unreadable\];(nest;)+"
    for callers in callers_of_spin(ran.files / "fiber"):
        assert re.fullmatch(f"({whole}|{marked})work", callers)


def test_a_frame_record_in_generated_code(ran):
    for callers in callers_of_spin(recording(ran, "generated")):
        assert re.fullmatch(rf"_start;__libc_start_main;{LIBC};main;enter;\[[^;]+;called_back", callers)


def test_the_vdso(ran):
    assert "[vdso]" in rootward("report", recording(ran, "in_vdso")).stdout
    assert whole_share(info(ran.files / "in_vdso")) > 0.97
    stacks = folded(ran.files / "in_vdso", "--no-inline")
    inside = [stack for stack in stacks if "__kernel_clock_gettime" in stack]
    assert inside
    for stack in inside:
        assert re.match(MAIN + ";in_vdso;clock_gettime;__kernel_clock_gettime", ";".join(stack[1:]))


def test_kernel_frames_stand_on_the_user_stack(ran):
    stacks = folded(recording(ran, "in_kernel"), "--annotate", "--no-inline")
    entered = MAIN + r";in_kernel;\w+;el0(t_64)?_sync_\[k\]"
    assert any(re.match(entered, ";".join(stack[1:])) for stack in stacks)


def test_system_calls_have_their_names_and_arguments(ran):
    calls = hits(ran, "files")
    missing = next(hit for hit in calls if hit["args"].get("path") == "/missing")
    assert (missing["event"], missing["args"]["dirfd"], missing["error"]) == ("openat", "AT_FDCWD", "ENOENT")
    # It is read after the call, when x0 holds the result instead.
    assert [hit["args"]["fds"] for hit in calls if hit["event"] == "pipe2"] == [[4, 5]]
    assert [hit["result"] for hit in calls if hit["event"] == "write"] == [300, 5, 11]
    failed = hits(ran, "failed")[-1]
    assert (failed["args"]["dirfd"], failed["args"]["path"]) == ("AT_FDCWD", "/untouched")
    assert functions(failed)[3:-1] == ("main", "descend", "files") and "truncated" not in failed


def test_return_probes_leave_stacks_whole(ran):
    outer = ("main", "descend", "descend", "jumps", "descend", "descend", "descend")
    assert [functions(hit)[3:] for hit in hits(ran, "returns")][:3] == [
        (*outer, "caller", "leaf"), (*outer, "caller"), outer]
    assert not any("truncated" in hit for hit in hits(ran, "returns"))
    stacks = folded(recording(ran, "under_returns"), "--event", "cpu-clock", "--no-inline")
    assert {stack[4:26] for stack in stacks if "spin" in stack} == {("main", *["descend"] * 20, "work")}


def test_probes_and_markers_have_their_arguments(ran):
    assert [(hit["args"], hit["result"]) for hit in hits(ran, "typed")] == [
        ({"arg0": i, "arg1": "hello"}, 2 * i) for i in range(3)]
    assert [list(hit["args"].values())[:3] for hit in hits(ran, "markers")] == [[0, -7, 42], [1, -7, 42]] * 2


def test_kernel_probes(ran, kernel):
    opens = [hit for hit in hits(ran, "kernel") if "files" in functions(hit)]
    entry, end = next(pair for pair in zip(opens[::2], opens[1::2]) if pair[1].get("error") == "ENOENT")
    assert functions(end)[-2] == "__arm64_sys_openat"
    # The BTF of Debian's 5.10 does not describe this function.
    for hit in (entry, end):
        assert hit["args"].get("filename") == (None if kernel == "arm64-5.10" else "/missing")
    for hit in (entry, end):
        assert functions(hit)[3:6] == ("main", "descend", "files") and functions(hit)[-1] == "do_sys_openat2"


def test_waits_have_whole_stacks(ran):
    waits = folded(recording(ran, "off_cpu"), "--event", "off-cpu", "--no-inline")
    naps = [stack for stack in waits if "nap" in stack]
    assert {stack[4:306] for stack in naps} == {("main", *["descend"] * 300, "nap")}
    assert any("do_nanosleep" in stack for stack in naps)


@pytest.mark.parametrize("name", ["flow", "flow_retaa"])
def test_counts_are_exact_however_functions_are_left(ran, name):
    assert paths_of(recording(ran, name)) == control_flow_paths(70, 2)


@pytest.mark.parametrize("mode", CALLS)
def test_counts_are_exact_through(ran, mode):
    assert paths_of(recording(ran, f"calls_{mode}")) == Counter(CALLS[mode])
    assert "could harm their code: t_data." in " ".join(ran[f"calls_{mode}"].stderr.split())
