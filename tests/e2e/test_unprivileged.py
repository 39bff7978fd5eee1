"""Recording as an ordinary user with perf events, where stacks come from the kernel's dump and are joined."""

import bisect
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import test_python
from harness import PARANOID, folded, info, rootward, weight
from known_path import exact_share, expected_path, is_marked


@functools.cache
def function_in(line):
    return re.sub(r"\+0x\w+$", "", line.split()[1])


def timed_stacks(path):
    """Each sample's time and frames, outermost first."""
    for sample in rootward("export", path, "--format", "script").stdout.strip().split("\n\n"):
        header, *lines = sample.splitlines()
        yield float(re.search(r"(\d+\.\d+):", header)[1]), tuple(map(function_in, reversed(lines)))


def test_no_flags_are_needed(record_as_user, compiled):
    summary = record_as_user("--", compiled("known_path.c"), 300, 0.1).stderr
    assert summary.count("Kernel time is missing") == (PARANOID == 2)
    assert "the kernel's 64 KiB dump" in summary
    assert exact_share(folded("rootward.data"), 300) == 1
    assert info("rootward.data")["properties"]["capture"] == "dump"


def judge_paths(output, alike):
    """How many samples of known_path, 3,000 frames deep, are right, wrong and marked."""
    starts = [float(time) for time in re.findall(r"start (\S+)", output)]
    paths = [expected_path(3000, number, alike) for number in range(len(starts))]
    right = wrong = marked = 0
    for time, frames in timed_stacks("rootward.data"):
        if "spin" not in frames:
            continue
        if frames[0] != "_start":
            marked += 1
        elif frames[frames.index("main"):frames.index("spin") + 1] == paths[bisect.bisect(starts, time) - 1]:
            right += 1
        else:
            wrong += 1
    return right, wrong, marked


@pytest.mark.parametrize("alike", [[], ["alike"]], ids=["different", "alike"])
def test_3000_frames_are_joined_and_never_wrongly(record_as_user, compiled, alike):
    output = record_as_user("--", compiled("known_path.c"), 3000, 0.3, 10, *alike).stdout
    right, wrong, marked = judge_paths(output, bool(alike))
    total = right + wrong + marked
    assert right >= 0.9 * total > 0 and wrong <= 0.001 * total
    # A sample weighs more than one where others were shed, so times are compared and not counts.
    periods = re.findall(r"\d: +(\d+) cpu-clock", rootward("export", "--format", "script").stdout)
    cut = sum(int(period) for period, (_, frames) in zip(periods, timed_stacks("rootward.data"), strict=True)
              if "spin" in frames and frames[0] != "_start")
    stacks = folded("rootward.data", "--weight", "value")
    assert weight(stacks, lambda stack: "spin" in stack and is_marked(stack)) == cut
    facts = info("rootward.data")
    assert facts["joined"] >= right > facts["whole"]


def test_a_recorder_that_is_held_up_while_the_path_changes_joins_nothing_wrongly(record_as_user, compiled):
    hold_up = "sleep 0.288; kill -STOP $PPID; read -r line; echo $line; sleep 0.15; kill -CONT $PPID"
    script = f'stdbuf -oL "$@" | while read -r line; do echo $line; {hold_up}; done'
    program = [compiled("known_path.c"), 3000, 0.3, 5, "alike"]
    output = record_as_user("--", "sh", "-c", script, "sh", *program).stdout
    right, wrong, marked = judge_paths(output, True)
    assert wrong == 0 < min(right, marked)


def test_a_buffer_that_cannot_be_locked_is_smaller(record_as_user):
    summary = record_as_user("--buffer", "1G", "true", under=["prlimit", "--memlock=1048576"]).stderr
    assert "not 1 GiB: no more memory could be locked" in summary


def test_a_dump_that_ends_at_an_untouched_page_is_joined(record_as_user, compiled):
    record_as_user("--", "sh", "-c", f"for i in $(seq 20); do {compiled('shapes.c')} untouched; done")
    stacks = folded("rootward.data")
    path = r"shapes;_start;.*;outer;untouched;(nest;){3}work;"
    whole = weight(stacks, lambda stack: re.match(path, ";".join(stack)))
    assert whole >= 0.9 * weight(stacks, lambda stack: "spin" in stack) > 0
    assert info("rootward.data")["joined"] > 0


@pytest.mark.slow
def test_python_has_its_functions_by_default(record_as_user):
    script = shutil.copy(test_python.SCRIPT, os.getcwd())
    command = [test_python.python("3.11"), script, *test_python.PLACES]
    done = record_as_user("-F", 500, "--copy-share", 100, "--", *command)
    test_python.assert_stacks_are_the_printed_callers("rootward.data", done.stdout)
    assert "without BPF, nothing else can read Python's functions" in done.stderr


@pytest.mark.parametrize("line, capture", [("exec /usr/bin/python3 -c pass", "ptrace"),
                                           ("true # python3", "dump")])
def test_a_wrapper_script_counts_if_it_names_python(record_as_user, line, capture):
    Path("wrapper").write_text(f"#!/bin/sh\n{line}\n")
    Path("wrapper").chmod(0o755)
    record_as_user("--", "./wrapper")
    assert info("rootward.data")["properties"]["capture"] == capture


def test_attaching_to_python_needs_no_flag(record_as_user):
    script = shutil.copy(test_python.SCRIPT, os.getcwd())
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    command = [test_python.python("3.11"), script, "wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **user) as child:
        try:
            printed = test_python.printed_callers([child.stdout.readline()])
            record_as_user("-p", child.pid, "--for", "500ms")
        finally:
            child.kill()
    assert test_python.callers_of_bottom("rootward.data") == printed
