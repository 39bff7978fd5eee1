"""Recorded stacks of programs whose stack is known by construction."""

import random
import re
import shutil
import struct

import pytest
from harness import folded, info, needs_root, rootward, run, weight, whole_share
from known_path import exact_share, expected_path, is_marked
from processes import record_cpu_clock

pytestmark = needs_root

SIGNAL = r"(nest;){1000}interrupt;.*raise;.*;__restore_rt;handler;work"
SHAPES = {
    "untouched": r"_start;.*;main;outer;untouched;(nest;){3}work",
    "variable": r"_start;.*;main;outer;variable;work",
    "in_signal": r"_start;.*;main;outer;\w+;" + SIGNAL,
    "on_signal_stack": r"_start;.*;main;outer;\w+;" + SIGNAL,
    "fiber": r"__start_context;fiber_main;(nest;){5000}work",
    "threads": r"\w*clone3?;start_thread;thread_main;(nest;){2000}work",
    "forked": r"_start;.*;main;outer;forked;work",
    "never_returns": r"_start;.*;main;outer;never_returns;finish;work",
}


def callers_of_spin(path):
    stacks = [stack for stack in folded(path, "--no-inline") if "spin" in stack]
    assert stacks
    return {";".join(stack[1:stack.index("spin")]) for stack in stacks}


# The buffer holds the whole run. Whether the default one keeps up is a matter of speed, for the benchmark.
@pytest.mark.parametrize("depth, buffer", [(100, "32M"), (2000, "256M"), (20000, "512M")])
def test_every_frame_in_order_and_the_weights_add_up(compiled, depth, buffer):
    _, seconds = record_cpu_clock("--buffer", buffer, "--", compiled("known_path.c"), depth, 1)
    facts = info("rootward.data")
    assert (facts["properties"]["capture"], facts["lost"], facts["joined"]) == ("bpf", 0, 0)
    assert exact_share(folded("rootward.data"), depth) >= 0.999
    assert weight(folded("rootward.data", "--weight", "value")) / 1e9 == seconds
    assert weight(folded("rootward.data")) / 999 == seconds
    assert any("rate was lowered" in note for note in facts["notes"]) == (depth == 20000)


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_frames(compiled, record, shape):
    for callers in callers_of_spin(record("--", compiled("shapes.c"), shape)):
        assert re.fullmatch(SHAPES[shape], callers), callers[:300]


def test_a_page_that_cannot_be_read_is_taken_from_an_earlier_sample(compiled, record):
    path = record("--", compiled("shapes.c"), "hidden_page")
    facts = info(path)
    assert facts["whole"] + facts["joined"] > 0.85 * facts["samples"]  # Half are taken while it is hidden.
    right_or_marked = r"(_start;.*;hidden_page;(nest;){2000}|\[truncated: unreadable\];(nest;)+)hide_page"
    assert all(re.fullmatch(right_or_marked, callers) for callers in callers_of_spin(path))


def test_an_absent_page_is_brought_back(compiled, record):
    path = record("--", compiled("shapes.c"), "dropped_page")
    (after,) = (callers for callers in callers_of_spin(path) if callers.endswith(";work"))
    assert after.endswith(";start_thread;dropping_thread;" + "nest;" * 2000 + "drop_page;work")
    assert info(path)["whole"] < info(path)["samples"] - info(path)["kernel_only"]


@pytest.mark.parametrize("flags", [
    "-static", "-static-pie", "-no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-Wl,--no-eh-frame-hdr",
    "-Wl,-z,noseparate-code", "-g -fno-asynchronous-unwind-tables",
    "-fno-asynchronous-unwind-tables -fno-omit-frame-pointer"])
def test_linker_layouts(compiled, record, flags):
    path = record("--", compiled("known_path.c", *flags.split()), 50, 0.06)
    assert exact_share(folded(path, "--no-inline"), 50) == 1


def test_the_vdso(compiled, record):
    path = record("--", compiled("shapes.c"), "in_vdso")
    assert "[vdso]" in rootward("report", path).stdout
    inside = [stack for stack in folded(path, "--no-inline") if "clock_gettime" in stack]
    assert inside
    for stack in inside:
        assert re.match(r"shapes;_start;.*;main;outer;in_vdso;clock_gettime", ";".join(stack))


def test_kernel_frames_stand_on_the_user_stack(compiled, record):
    stacks = folded(record("--", compiled("shapes.c"), "in_kernel"), "--annotate", "--no-inline")
    path = r"shapes;_start;.*;in_kernel;\w+;entry_SYSCALL\w+_\[k\];do_syscall_64_\[k\]"
    assert any(re.match(path, ";".join(stack)) for stack in stacks)


def test_the_return_from_a_signal_handler(compiled, record):
    stacks = folded(record("-F", 3999, "--", compiled("shapes.c"), "many_signals"), "--no-inline")
    returning = {stack: count for stack, count in stacks.items()
                 if "__restore_rt;entry_SYSCALL" in ";".join(stack)}
    whole = weight(returning, lambda stack: stack[1] == "_start" and "interrupt" in stack)
    # For an instant the kernel has put back the stack pointer, and not yet the program counter.
    assert whole >= 0.9 * weight(returning) > 0


def test_a_library_loaded_where_another_was(compiled):
    first = compiled("plugin.c", "-shared", "-fPIC", "-DNAME=first_one", "-DROOM=16")
    second = compiled("plugin.c", "-shared", "-fPIC", "-DNAME=other_one", "-DROOM=96")
    addresses = rootward("record", "--", compiled("shapes.c"), "libraries", first, second).stdout.split()
    assert addresses[0] == addresses[1]
    assert {callers.partition(";main;")[2] for callers in callers_of_spin("rootward.data")} == {
        "outer;libraries;enter;first_one;work", "outer;libraries;enter;other_one;work"}


def test_processes_that_live_for_10_ms(compiled, record):
    path = record("--", "sh", "-c", f"for i in $(seq 40); do {compiled('known_path.c')} 200 0.008; done")
    assert exact_share(folded(path), 200) == 1
    assert whole_share(info(path)) > 0.99


def test_an_exec_is_not_taken_for_a_deep_stack(record):
    facts = info(record("--", *["env"] * 600, "true"))
    assert facts["kernel_only"] > 0 and "skipped_ticks" not in facts["counters"]


def test_a_stack_over_the_budget_is_marked_and_right_as_far_as_it_goes(compiled, record):
    path = record("--stack-budget", "64K", "--", compiled("known_path.c"), 2000, 0.06)
    for stack in (stack for stack in folded(path) if stack[-1] == "spin"):
        assert stack[1] == "[truncated: budget]" and 570 < len(stack) < 600
        assert stack[2:] == expected_path(2000)[2 - len(stack):]
    assert info(path)["truncated"]["budget"] > 0


def test_a_larger_budget_takes_a_larger_stack(compiled, record):
    command = f"ulimit -s 32768; exec {compiled('known_path.c')} 170000 0.3"
    assert exact_share(folded(record("--stack-budget", "20M", "--", "sh", "-c", command)), 170000) == 1


def test_max_stack_only_trims_and_marks(compiled, record):
    stacks = folded(record("--max-stack", 200, "--", compiled("known_path.c"), 1000, 0.06))
    assert {stack for stack in stacks if stack[-1] == "spin"} == {
        ("known_path", "[truncated: max-stack]", *expected_path(1000)[-200:])}


def section_range(program, name):
    fields = re.search(rf"\] {re.escape(name)} +\S+ +\S+ (\S+) (\S+)", run("readelf", "-SW", program).stdout)
    return int(fields[1], 16), int(fields[2], 16)


@pytest.mark.parametrize("seed", range(4))
def test_broken_tables_never_crash_the_recorder(compiled, record, tmp_path, seed):
    program = tmp_path / "broken"
    shutil.copy(compiled("known_path.c"), program)
    image = bytearray(program.read_bytes())
    start, size = section_range(program, ".eh_frame_hdr" if seed == 0 else ".eh_frame")
    chance = random.Random(seed)
    for _ in range(size // 4):
        image[start + chance.randrange(size)] = chance.randrange(256)
    program.write_bytes(image)
    stacks = folded(record("--", program, 30, 0.06))
    in_spin = [stack for stack in stacks if "spin" in stack]
    assert in_spin and all(is_marked(stack) or "enter_0" in stack for stack in in_spin)


def test_a_binary_with_broken_section_headers_still_unwinds(compiled, record, tmp_path):
    program = tmp_path / "headless"
    shutil.copy(compiled("known_path.c"), program)
    image = bytearray(program.read_bytes())
    struct.pack_into("<Q", image, 0x28, 1 << 62)
    program.write_bytes(image)
    facts = info(record("--", program, 300, 0.1))
    assert whole_share(facts) > 0.95 and facts["max_depth"] > 300
