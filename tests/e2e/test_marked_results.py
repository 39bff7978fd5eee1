"""Where an answer could be wrong under the default options, it is right, marked or left out."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight
from processes import eventually, running
from texts import exported, report, sample, saved

PERF_RECORD = ["perf", "record", "-o", "perf.data", "-g", "-N", "--no-bpf-event"]


def source_shown(*arguments):
    return any(row["text"] for row in report("rootward.data", "--lines", *arguments)["lines"])


@needs_root
def test_source_that_was_edited_after_the_build_is_not_shown():
    source = Path("spin.c").resolve()
    source.write_text("int main(void) {\n  for (volatile int i = 0; i < 100000000; i++);\n}\n")
    run("gcc", "-g", source, "-o", "spin")
    rootward("record", "--", "./spin")
    assert source_shown("main")
    source.write_text("// A new line.\n" + source.read_text())
    assert not source_shown("main")
    assert "modified after the build" in " ".join(rootward("report", "--lines", "main").stdout.split())
    assert source_shown("main", "--source", ".")


@needs_root
def test_two_lambdas_are_two_functions_and_an_edited_script_is_not_shown():
    script = Path("two.py").resolve()
    script.write_text("first = lambda: sum(range(5000000))\nsecond = lambda: sum(range(5000000))\n"
                      "first(), second()\n")
    rootward("record", "--", sys.executable, script)
    rows = [row for row in report("rootward.data")["functions"] if row["file"] == str(script)]
    assert {row["variant"] for row in rows if row["name"] == "<lambda>"} == {"(line 1)", "(line 2)"}
    assert source_shown("two.py")
    script.write_text("\n" + script.read_text())
    assert not source_shown("two.py")


@needs_root
def test_a_lambda_that_moved_is_still_the_same_in_a_diff():
    for name, blank_lines in (("before", 0), ("after", 3)):
        Path("one.py").write_text("\n" * blank_lines + "(lambda: sum(range(5000000)))()\n")
        rootward("record", "-o", name, "--", sys.executable, "one.py")
    rows = json.loads(rootward("diff", "before", "after", "--json").stdout)["functions"]
    assert len([row for row in rows if row["name"] == "<lambda>" and row["file"].endswith("one.py")]) == 1


def test_the_heading_counts_only_real_samples():
    path = saved(sample("_start;main") * 10 + sample("[not sampled: kernel time]", period=30 * 10**6, time=2))
    assert ": 10 samples" in rootward("report", path).stdout


@pytest.mark.parametrize("headers, comms", [
    (["Worker 1    12.500000: cycles: "], ["Worker 1"]),
    (["Worker 12345 98765.500000: cycles: ", "main 98765.600000: cycles: "], ["Worker 12345", "main"]),
    (["Worker     1    12.500000: cycles: "], ["Worker"]),
    (["Worker 12345 98765.500000: cycles: "], ["Worker"]),
])
def test_a_number_is_a_thread_id_only_if_perf_would_print_one_so(headers, comms):
    path = saved("".join(f"{header}\n\t1000 work (/bin/app)\n\n" for header in headers))
    assert sorted(exported(path)) == [f"{comm};work 1" for comm in comms]


@needs_root
def test_a_wait_that_ends_while_we_attach_is_counted():
    # Each thread sleeps nearly always, so nearly each is found in a wait.
    Path("nap.c").write_text("#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\n"
                             "void* nap(void* unused) { for (;;) usleep(20000); }\n"
                             "int main(void) { pthread_t thread;\n"
                             "  for (int i = 200; i--; usleep(100)) pthread_create(&thread, 0, nap, 0);\n"
                             '  puts("ready"); fflush(stdout); pause(); }\n')
    run("gcc", "-pthread", "nap.c", "-o", "nap")
    with running("./nap") as napper:
        rootward("record", "--off-cpu", "-p", napper.pid, "--for", "100ms")
    waits = folded("rootward.data", "--event", "off-cpu")
    assert weight(waits, lambda stack: "[truncated: not-copied]" in stack) > 0


@needs_root
def test_a_name_from_a_map_without_times_is_right_or_marked(compiled):
    path = Path(run(*PERF_RECORD, compiled("tiny_jit.c", "-fno-omit-frame-pointer"), "map").stdout.strip())
    try:
        pairs = {pair for stack in folded("perf.data") for pair in zip(stack, stack[1:])}
        assert ("before", "old_one [uncertain]") in pairs
        assert not pairs & {("after", "old_one"), ("before", "new_one")}
        path.write_text(path.read_text().replace("old_one", "Interpreter").replace("new_one", "Interpreter"))
        interpreted = [stack for stack in folded("perf.data") if "Interpreter" in stack]
        assert interpreted and all("[Java: frames not read]" in stack for stack in interpreted)
    finally:
        path.unlink()


@needs_root
def test_a_library_that_was_rewritten_gives_no_names_to_perfs_samples(compiled):
    first, second = (compiled("reloaded.c", "-shared", "-fPIC", "-Wl,--build-id=none", f"-DNAME={name}")
                     for name in ("version_1", "version_2"))
    run(*PERF_RECORD, compiled("reloaded.c"), Path("library.so").resolve(), first)
    assert any("version_1" in stack for stack in folded("perf.data"))
    shutil.copyfile(second, "library.so")
    assert not any("version_2" in stack for stack in folded("perf.data"))
    assert any("library.so was rewritten" in note for note in info("perf.data")["notes"])


@needs_root
def test_generated_code_keeps_its_caller_outside_its_frame(compiled):
    rootward("record", "--", compiled("frame_edges.c", "-fno-omit-frame-pointer"))
    callers = {}
    for stack, count in folded("rootward.data").items():
        if "anon" in stack[-1] or "unknown" in stack[-1]:
            callers[stack[-2]] = callers.get(stack[-2], 0) + count
    assert callers["caller"] > 50 and "main" not in callers


@needs_root
def test_a_command_outlasts_the_reader_of_its_trace():
    script = "for i in 1 2 3 4 5 6 7 8; do sleep 0.1; done; touch finished"
    run("sh", "-c", f"{ROOTWARD} trace -- sh -c '{script}' | head -1", timeout=60)
    assert Path("finished").exists()


@needs_root
def test_keep_spares_the_files_of_a_recorder_that_still_runs():
    def periods():
        return set(Path().glob("rootward-*.data"))

    brief = ["record", "--rotate", "100ms", "--keep", 1, "--", "sleep", 0.25]
    with running(ROOTWARD, "record", "--rotate", "100ms", "--", "sh", "-c", "echo ready; cat",
                 stdin=subprocess.PIPE) as other:
        theirs = eventually(periods)
        rootward(*brief)
        assert theirs <= periods()
        other.stdin.close()
        assert other.wait(60) == 0
    rootward(*brief)
    assert len(periods()) == 1


@needs_root
def test_a_program_that_is_overwritten_as_soon_as_it_ends_keeps_its_names():
    Path("late.c").write_text("#include <time.h>\n#include <unistd.h>\n"
                              "void late(void) { for (volatile int i = 0; i < 100000; i++); }\n"
                              "int main(void) { usleep(500000);\n"
                              "  for (clock_t end = clock() + 4000; clock() < end;) late(); }\n")
    run("gcc", "late.c", "-o", "program")
    rootward("record", "-F", 4999, "--", "sh", "-c", "./program; : >program")
    stacks = folded("rootward.data", "--comm", "program")
    assert weight(stacks, lambda stack: "late" in stack) > 5
    assert not any("no-binary" in stack[1] or "program" in ";".join(stack[1:]) for stack in stacks)
