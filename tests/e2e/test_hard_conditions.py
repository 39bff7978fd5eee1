"""Stalled mounts, files that change, and little memory cost some names at worst, and never the recording."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight
from known_path import exact_share
from processes import eventually, running

pytestmark = needs_root


def with_fuse(compiled, served, *command):
    """Runs a command in a mount namespace where mount/served is a FUSE copy of a file."""
    os.mkdir("mount")
    return run("unshare", "--mount", compiled("stalling_fuse.c"), "mount", served, *command, timeout=40)


def test_a_program_on_a_fuse_mount_has_whole_stacks(compiled):
    with_fuse(compiled, compiled("known_path.c"), ROOTWARD, "record", "--", "mount/served", 20, 0.2)
    assert exact_share(folded("rootward.data"), 20) == 1


def test_a_stalled_mount_costs_only_its_own_files(compiled):
    Path("stall").touch()
    script = f"mount/served 20 0.1; {compiled('known_path.c')} 20 0.1"
    done = with_fuse(compiled, compiled("known_path.c"), ROOTWARD, "record", "--", "sh", "-c", script)
    assert "served lies on a mount that does not answer" in done.stderr
    assert info("rootward.data")["lost"] == 0 and weight(folded("rootward.data", "--comm", "served")) > 0
    assert exact_share(folded("rootward.data", "--comm", "known_path"), 20) == 1


def test_memory_that_a_stalled_mount_backs_does_not_hang_the_recorder(compiled):
    Path("stall").touch()
    Path("zeros").write_bytes(bytes(1 << 20))
    script = f"mkfifo ready; {compiled('file_stack.c')} mount/served >ready & read line <ready;" \
             f" {ROOTWARD} record --off-cpu -p $! --for 100ms; status=$?; kill $!; exit $status"
    with_fuse(compiled, "zeros", "sh", "-c", script)
    assert any("pause" in ";".join(stack) for stack in folded("rootward.data", "--event", "off-cpu"))


def reloading(compiled):
    versions = [compiled("reloaded.c", "-shared", "-fPIC", "-Wl,--build-id=none", f"-DNAME={name}")
                for name in ("version_1", "version_2")]
    return [compiled("reloaded.c"), Path("library.so").resolve(), *versions]


def versions_by_caller():
    stacks = folded("rootward.data", "--comm", "reloaded")
    return [{frame for stack in stacks if caller in stack for frame in stack if frame.startswith("version_")}
            for caller in ("run_first", "run_second")]


def test_each_version_of_a_library_without_a_build_id_has_its_own_names(compiled):
    rootward("record", "--", *reloading(compiled))
    assert versions_by_caller() == [{"version_1"}, {"version_2"}]


def test_a_version_that_was_gone_before_the_recorder_looked_has_no_names(compiled):
    # The recorder may know the library already, from another program that loaded the second version.
    script = 'cp "$1" earlier; ./earlier "$2" "$4"; echo ready; read line; "$@"; touch finished'
    command = [ROOTWARD, "record", "--", "sh", "-c", script, "sh", *reloading(compiled)]
    with running(*command, stdin=subprocess.PIPE) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        recorder.stdin.close()
        eventually(Path("finished").exists)
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait(60) == 0
    assert versions_by_caller() == [set(), {"version_2"}]
    assert any("library.so was rewritten" in note for note in info("rootward.data")["notes"])


@pytest.mark.starves_sanitizers
def test_short_of_memory_a_recording_goes_on_without_dwarf(compiled):
    # A line table of six million rows, for which libdw needs some hundred megabytes.
    Path("rows.s").write_text('.file 1 "rows.c"\n.globl main\n.type main, @function\nmain: .cfi_startproc\n'
                              '.loc 1 1\nmov $300000000, %eax\n1: dec %eax\njnz 1b\nret\n.cfi_endproc\n'
                              '.size main, .-main\n.section .note.GNU-stack, "", @progbits\n')
    run("gcc", "-g", "rows.s", "-o", "rows")
    run("objcopy", "--dump-section", ".debug_line=lines", "rows")
    lines = Path("lines").read_bytes()
    body = lines[4:-3] + b"\x01" * 6_000_000 + lines[-3:]
    Path("lines").write_bytes(len(body).to_bytes(4, "little") + body)
    run("objcopy", "--update-section", ".debug_line=lines", "rows")

    done = run("prlimit", f"--as={300 << 20}", ROOTWARD, "record", "--", "./rows")
    assert re.search("not enough memory to read the DWARF of .*rows", done.stderr)
    assert weight(folded("rootward.data"), lambda stack: stack[1] == "_start" and stack[-1] == "main") > 10


def test_an_argument_on_a_stalled_mount_does_not_hold_up_the_launch(compiled):
    Path("stall").touch()
    with_fuse(compiled, compiled("known_path.c"), ROOTWARD, "record", "--", "true", "mount/served")
    assert info("rootward.data")["lost"] == 0


def test_a_stalled_mount_below_an_overlay_costs_only_its_own_files(compiled):
    script = ("mkdir empty merged; mount -t overlay none -o lowerdir=$PWD/mount:$PWD/empty merged;"
              f" touch stall; {ROOTWARD} record -- sh -c 'merged/served 20 0.1'")
    done = with_fuse(compiled, compiled("known_path.c"), "sh", "-ec", script)
    assert "served lies on a mount that does not answer" in done.stderr
