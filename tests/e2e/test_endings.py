"""However a command ends, what it wrote can be read, nothing is half written, and the target goes on."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight
from known_path import exact_share
from processes import await_samples, eventually, running


def newest_sample():
    facts = info("rootward.data")
    return facts["start_ns"] + facts["duration_ns"]


def test_a_killed_recorder_leaves_all_but_the_last_second(compiled):
    with running(compiled("overload.c"), "steady", stdin=subprocess.PIPE) as target:
        with subprocess.Popen([ROOTWARD, "record", "-p", str(target.pid)]) as recorder:
            await_samples("rootward.data")
            # A kill leaves what is in the file at that moment. A busy machine may hold up a few.
            ages = []
            for _ in range(12):
                time.sleep(0.23)
                looked_at = time.monotonic_ns()
                newest = newest_sample()
                ages.append(looked_at - newest)
            recorder.kill()
        target.stdin.close()
        assert target.wait(60) == 0
    assert sorted(ages)[-3] < 10**9 and newest_sample() >= newest
    assert any("unfinished" in note for note in info("rootward.data")["notes"])
    stacks = folded("rootward.data")
    assert weight(stacks, lambda stack: stack[1] == "_start" and "steady" in stack) == weight(stacks)


@needs_root
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_nothing_stays_in_the_kernel_and_a_launched_command_goes_on(compiled, number):
    command = [ROOTWARD, "record", "--off-cpu", "-e", "cpu-clock,poll,uprobe:libc:poll", "--",
               compiled("overload.c"), "steady"]
    with running(*command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
        await_samples("rootward.data")
        held = "".join(path.read_text() for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir())
        programs, maps = (set(re.findall(rf"^{kind}_id:\s+(\d+)", held, re.M)) for kind in ("prog", "map"))
        assert programs and maps
        recorder.send_signal(number)
        recorder.wait(60)

        def exists(kind, ids):
            return any(run("/usr/sbin/bpftool", kind, "show", "id", each, status=None).returncode == 0
                       for each in ids)

        eventually(lambda: not exists("prog", programs) and not exists("map", maps))
        recorder.stdin.close()
        assert recorder.stdout.read().startswith(b"cpu ")


@needs_root
@pytest.mark.parametrize("options", ["", "--rotate 1h"])
def test_a_full_disk_ends_the_recording_and_not_the_command(compiled, options):
    os.mkdir("disk")
    # The command ends only once it has been told of the failure.
    work = f"{compiled('known_path.c')} 20 0.1"
    command = f"until ./rootward export --format folded disk/root* | grep -q spin; do {work}; done;" \
              f" cat /dev/zero >disk/filler; until grep -q stopped log; do {work}; done; touch finished"
    os.symlink(ROOTWARD, "rootward")
    script = f'mount -t tmpfs -o size=1m t disk; ./rootward record {options} -o disk/rootward.data --' \
             ' sh -c "$0" 2>log; echo $? >status; cp disk/root* saved'
    run("unshare", "--mount", "sh", "-c", script, command)
    assert Path("status").read_text() == "1\n" and Path("finished").exists()
    log = Path("log").read_text()
    assert re.search(r"error: cannot write disk/rootward.*: No space left on device\n.*Free some space", log)
    assert exact_share(folded("saved", "--comm", "known_path"), 20) == 1


@pytest.mark.parametrize("command", ["export --format folded", "flame", "merge", "diff input"])
def test_an_output_appears_whole_or_not_at_all(command):
    Path("input").write_text("main;work 1\n")
    Path("output.html").write_text("precious")
    words = [ROOTWARD, *command.split(), "-", "-o", "output.html"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as writer:
        # More than a pipe holds, so it is reading by now.
        writer.stdin.write(b"main;work 1\n" * 100_000)
        writer.stdin.flush()
        writer.kill()
    assert sorted(os.listdir()) == ["input", "output.html"] and Path("output.html").read_text() == "precious"

    done = run("prlimit", "--fsize=5", "env", "--ignore-signal=XFSZ", *words,
               input="a;b 1\nb;c 1\n", status=1)
    assert re.search("cannot write .*output.html: File too large", done.stderr)
    assert sorted(os.listdir()) == ["input", "output.html"] and Path("output.html").read_text() == "precious"


def test_a_private_output_stays_private():
    Path("out").touch(0o600)
    rootward("export", "-", "--format", "folded", "-o", "out", input="a;b 1\n")
    assert os.stat("out").st_mode & 0o777 == 0o600 and Path("out").read_text() == "a;b 1\n"


@pytest.mark.parametrize("command", [
    "export input --format folded -o link", "flame input -o ./input", "merge other input -o hard",
    "diff other input -o input", "export - --format folded -o input <input",
    "export input --format folded >>input", "record -o input -- cat input", "record -o program -- ./program",
    "record -o earlier -- cat earlier.old", "trace -e read -o input -- cat link",
    "calls -f main -o input -- cat input"])
def test_an_output_that_is_an_input_is_refused(command):
    for name in ("input", "other", "earlier.old"):
        Path(name).write_text("main;work 1\n")
    os.symlink("input", "link")
    os.link("input", "hard")
    shutil.copy("/bin/true", "program")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert "both an input and the output" in run("sh", "-c", f"{ROOTWARD} {command}", status=2).stderr
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


@needs_root
def test_a_file_that_fails_leaves_the_lines_going():
    script = "for i in $(seq 30); do cat /dev/null; sleep 0.05; done; cat /last; true"
    done = run("prlimit", "--fsize=200", ROOTWARD, "trace", "-e", "openat", "--stack", "-o", "x.data", "--",
               "sh", "-c", script, status=1)
    assert "the other output goes on" in done.stderr and '"/last"' in done.stdout
