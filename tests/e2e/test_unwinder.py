"""The unwinder against independent answers: a single-stepper's true stack, and libdw's tables."""

import re

import pytest
from harness import BUILD, run

DEBUG_FRAME_ONLY = ("-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
NO_TABLES = ["-O2", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"]
BUILDS = [
    ("gcc", "-O2"),
    ("gcc", "-O0", "-fno-omit-frame-pointer", "-no-pie"),
    ("gcc", "-O2", "-static"),
    ("gcc", "-O2", "-fuse-ld=gold", *DEBUG_FRAME_ONLY),
    ("gcc", *NO_TABLES),
    ("clang", "-O2", "-fuse-ld=lld"),
    ("clang", "-O0", "-fcf-protection"),
    ("g++", "-O2"),
    ("g++", "-O0", "-fno-omit-frame-pointer"),
    ("clang++", "-O2", "-fuse-ld=lld"),
    ("clang++", "-O0", "-fno-omit-frame-pointer"),
]


def figures(output):
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", output, re.MULTILINE)}


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_the_stack_is_right_at_every_instruction(compiled, build):
    compiler, *flags = build
    is_cxx = compiler.endswith("++")
    program = compiled("stepped.cc" if is_cxx else "stepped.c", *flags, compiler=compiler)
    # The dynamic loader is the same for all, so only the first build steps through it.
    output = run(BUILD / "tools" / "step_oracle", "first" if build == BUILDS[0] else "entry", program).stdout
    counts = figures(output)
    assert (counts["wrong"], counts["status"]) == (0, 0), output[:6000]
    # Two things are beyond any unwinder: libgcc overwrites its return address on the way to a handler,
    # and nothing but tables says where gcc keeps the old stack pointer while it realigns a frame.
    short = re.findall(r"^short (\S+)\n +found +(\S+)\+", output, re.MULTILINE)
    assert len(short) == counts["truncated"] < counts["steps"] / 50
    for reason, outermost in short:
        assert (reason == "exception" and outermost.startswith("_Unwind_")) or (
            flags == NO_TABLES and outermost == "realigned"), output[:6000]
    assert counts["steps"] > 5000 and counts["signals"] > 5
    leaves = re.findall(r"^leaf (.*)", output, re.MULTILINE)
    for name in ["realigned", "bare_assembly", "on_signal", "clock_gettime", "never_returns"]:
        assert any(name in leaf for leaf in leaves), name
    assert ("_Unwind_RaiseException" in leaves) == is_cxx


@pytest.mark.parametrize("option, least_rows", [
    ("-print-file-name=libc.so.6", 20000),
    ("-print-file-name=libstdc++.so.6", 20000),
    pytest.param("-print-prog-name=cc1plus", 200000, marks=pytest.mark.slow)])
def test_every_row_equals_libdws(option, least_rows):
    output = run(BUILD / "tools" / "compare_rules", run("g++", option).stdout.strip()).stdout
    assert figures(output)["differences"] == 0, output
    assert figures(output)["rows"] > least_rows
