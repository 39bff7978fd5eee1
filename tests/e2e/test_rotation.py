"""Long runs: one file for each period, and merging them."""

import gzip
import os
import re
import shutil
import subprocess
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOTWARD, folded, info, needs_root, rootward, run, weight, whole_share
from known_path import exact_share, is_marked
from processes import await_samples, eventually, record_cpu_clock, running
from source_stacks import fields

STAMP = r"\d{8}T\d{6}\.\d{3}Z"
DEBIAN_GO = "/usr/lib/go-1.19/bin/go"


def files(pattern="rootward-*.data"):
    return sorted(Path().glob(pattern))


def with_spin(paths):
    """The stacks of each of the files that the program spun in."""
    return [stacks for stacks in map(folded, paths) if any("spin" in stack for stack in stacks)]


@pytest.mark.parametrize("mode", ["auto", "dwarf"])
def test_each_period_has_a_file_of_its_own(compiled, mode):
    done, seconds = record_cpu_clock("--rotate", "200ms", "--call-graph", mode, "--",
                                     compiled("known_path.c"), 300, 1)
    paths = files("*")
    assert len(paths) >= 5 and all(re.fullmatch(rf"rootward-{STAMP}\.data", path.name) for path in paths)
    assert [Path(name) for name in re.findall(r"wrote (\S+):", done.stderr)] == paths
    assert len(with_spin(paths)) >= 5 and all(exact_share(each, 300) == 1 for each in with_spin(paths))

    facts = [each for each in map(info, paths) if each["samples"]]
    assert not any("unfinished" in note for each in facts for note in each["notes"])
    assert all(each["duration_ns"] <= 200e6 for each in facts)
    assert all(a["start_ns"] + a["duration_ns"] < b["start_ns"] for a, b in zip(facts, facts[1:]))

    rootward("merge", *paths, "-o", "all.data")
    assert folded("all.data") == sum(map(folded, paths), start=Counter())
    assert info("all.data")["events"][0]["value"] / 1e9 == seconds


def test_a_recorder_that_is_periods_behind_still_knows_its_processes(compiled):
    script = f"sleep 0.1; kill -STOP $PPID; {compiled('known_path.c')} 10 0.6; kill -CONT $PPID"
    rootward("record", "--rotate", "100ms", "-F", 49, "--", "sh", "-c", script)
    rootward("merge", *files(), "-o", "all.data")
    stacks = folded("all.data", "--comm", "known_path")
    assert len(with_spin(files())) >= 4 and not any(map(is_marked, stacks)) and exact_share(stacks, 10) == 1


def test_idle_periods_have_files_and_for_makes_no_extra_one():
    rootward("record", "--rotate", "1s", "--for", "3s", "-o", "idle", "--", "sleep", 60)
    assert len(files("idle-*")) == 3 and [info(path)["samples"] for path in files("idle-*")[1:]] == [0, 0]


def test_keep_removes_only_the_oldest_of_its_own(compiled):
    os.mkdir("out")
    earlier = ["rootward-20200101T000000.000Z.data", "rootward-20200101T000100.000Z.data.partial"]
    others = ["notes.txt", "other-20200101T000000.000Z.data", "rootward-20200101T000000.000Z.data.kept",
              "rootward-20200101T000000.000Z.incident.data", "rootward-old.data"]
    for name in earlier + others:
        Path("out", name).touch()
    done = rootward("record", "--rotate", "100ms", "--keep", 3, "-o", "out", "--", "sleep", 1)
    written = re.findall(r"wrote out/(\S+):", done.stderr)
    assert len(written) > 3 and sorted(os.listdir("out")) == sorted(others + written[-3:])


def test_a_killed_recorder_leaves_its_last_period_readable(compiled):
    with running(compiled("overload.c"), "steady", stdin=subprocess.PIPE) as target:
        command = [ROOTWARD, "record", "--rotate", "3s", "-o", "cpu.pb.gz", "-p", str(target.pid)]
        with subprocess.Popen(command) as recorder:
            finished, *_ = eventually(lambda: files("cpu-*.pb.gz"))
            under_way, *_ = eventually(lambda: set(files("*.partial")) - {Path(f"{finished}.partial")})
            await_samples(under_way)
            recorder.kill()
    assert all(any("steady" in stack for stack in folded(path)) for path in (finished, under_way))


def test_labels(compiled):
    labels = {"service": "api", "zone_1": 'a=b; "<é>"\t'}
    options = [word for key, value in labels.items() for word in ("--label", f"{key}={value}")]
    rootward("record", *options, "--", compiled("known_path.c"), 5, 0.05)
    assert info("rootward.data")["labels"] == labels
    assert re.search(r"Label +service=api", rootward("info").stdout)
    rootward("export", "--format", "pprof", "-o", "cpu.pb.gz")
    assert info("cpu.pb.gz")["labels"] == labels
    rootward("record", "--label", "service=db", "-o", "other.data", "--", "true")
    rootward("merge", "rootward.data", "other.data", "-o", "both.data")
    assert info("both.data")["labels"] == {**labels, "service": "api; db"}


def test_pprof_files_are_what_continuous_profilers_take(compiled):
    began = datetime.now().timestamp()
    rootward("record", "--rotate", "300ms", "--format", "pprof", "--label", "service=api",
             "-e", "cpu-clock:u", "--", compiled("known_path.c"), 300, 0.7)
    paths = files("*")
    assert len(paths) >= 3 and all(re.fullmatch(rf"rootward-{STAMP}\.pb\.gz", path.name) for path in paths)
    assert all(exact_share(each, 300) == 1 for each in with_spin(paths))
    profiles = [fields(gzip.decompress(path.read_bytes())) for path in paths]
    for profile, following in zip(profiles, profiles[1:]):
        assert profile[9][0] + profile[10][0] == pytest.approx(following[9][0], abs=5e6)
        assert profile[10][0] % 300_000_000 == 0 and began < profile[9][0] / 1e9 < datetime.now().timestamp()
        for table in (3, 4, 5):
            ids = [fields(entry)[1][0] for entry in profile[table]]
            assert ids == list(range(1, len(ids) + 1))

    if not os.path.exists(DEBIAN_GO):
        pytest.skip(f"{DEBIAN_GO} is missing")
    raw = run(DEBIAN_GO, "tool", "pprof", "-raw", *paths).stdout
    assert "PeriodType: cpu-clock_u nanoseconds" in raw and "service:[api]" in raw


@needs_root
def test_a_wait_is_shared_among_its_periods():
    rootward("record", "--rotate", "300ms", "--off-cpu", "-e", "cpu-clock,clock_nanosleep", "--",
             "sleep", 1.3)
    waits = [weight(folded(path, "--event", "off-cpu", "--weight", "value"),
                    lambda stack: any("nanosleep" in frame for frame in stack) and not is_marked(stack))
             for path in files()]
    assert sum(waits) == pytest.approx(1.3e9, rel=0.2) and len(waits) >= 4
    assert all(wait % 300e6 == 0 for wait in waits[2:-2])

    # A call is told once, when it returns, with the stack from its start.
    rootward("merge", *files(), "-o", "all.data")
    (stack, count), = folded("all.data", "--event", "clock_nanosleep").items()
    assert count == 1 and stack[0] == "sleep" and "__libc_start_main" in stack


@needs_root
def test_each_further_event_has_its_own_pprof_file():
    Path("p-20200101T000000.000Z.incident.pprof").touch()
    rootward("record", "--rotate", "300ms", "--for", "1.5s", "--keep", 2, "--off-cpu", "-o", "p.pprof", "--",
             "sleep", 60)
    assert [re.sub(STAMP, "", path.name) for path in files("*")] == [
        "p-.incident.pprof", *["p-.off-cpu.pprof", "p-.pprof"] * 2]
    assert info(files("*")[1])["events"][0]["name"] == "off-cpu"


@needs_root
@pytest.mark.parametrize("runtime", ["java", "python", "node"])
def test_managed_frames_have_names_in_every_period(runtime):
    if runtime == "java":
        Path("Deep.java").write_text("""class Deep {
            static long end = System.nanoTime() + 2_000_000_000L;
            static int descend(int n) { if (n > 0) return descend(n - 1) + 1;
                                        while (System.nanoTime() < end) {} return 0; }
            public static void main(String[] words) { descend(299); } }""")
        run("javac", "-J-XX:TieredStopAtLevel=1", "Deep.java")
    script = "import time\ndef descend(n):\n  if n: return descend(n - 1)\n  end = time.time() + 2\n" \
             "  while time.time() < end: pass\ndescend(299)"
    command = {"java": ["java", "Deep"], "python": ["/usr/bin/python3", "-c", script],
               "node": ["node", "--no-opt", PROGRAMS / "calls.js", 300, 2]}[runtime]
    rootward("record", "--rotate", "300ms", "--", *command)
    # A host that pauses the program can leave a period empty.
    busy = [path for path in files() if info(path)["samples"]]
    assert len(files()) >= 6 and len(busy) >= 5
    for path in busy[-4:-2]:
        stacks = folded(path)
        exact = weight(stacks, lambda stack: sum(name.endswith("descend") for name in stack) == 300)
        assert exact > 0.8 * weight(stacks) and whole_share(info(path)) > 0.97


@needs_root
def test_a_runtime_does_not_notice_the_boundaries():
    # Each function is freed at once, so only the copy made when it was first met has its name.
    script = "import time\nfor n in range(12):\n" \
             "  exec(f'def job_{n}():\\n  end = time.time() + 0.1\\n  while time.time() < end: pass\\n'\n" \
             "       f'job_{n}()', {'time': time})"
    rootward("record", "--rotate", "100ms", "--", "/usr/bin/python3", "-c", script)
    rootward("merge", *files(), "-o", "all.data")
    stacks = folded("all.data")
    assert {f"job_{n}" for n in range(12)} <= {frame for stack in stacks for frame in stack}
    assert weight(stacks, lambda stack: "[unknown]" in stack) == 0 and whole_share(info("all.data")) > 0.995


@needs_root
def test_the_binaries_of_ended_processes_are_let_go(compiled):
    for number in range(30):
        shutil.copy(compiled("known_path.c"), f"once_{number}")
    script = "for program in once_*; do ./$program 5 0.01; done >/dev/null; echo ran; exec cat"
    with running(ROOTWARD, "record", "--rotate", "200ms", "--", "sh", "-c", script,
                 stdin=subprocess.PIPE) as recorder:
        eventually(lambda: "/once_" not in Path(f"/proc/{recorder.pid}/maps").read_text())
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    assert all(exact_share(each, 5) == 1 for each in with_spin(files()))


def test_merge_tells_a_note_once_for_all_the_files_that_have_it():
    for number in range(5):
        Path(f"host{number}").write_text("main;work 1\nnot a stack\n")
    notes = re.findall(r"note: (.*)", rootward("merge", *files("host*"), "-o", "all.data").stderr)
    assert len(notes) == 1 and notes[0].startswith("host0 and 4 more: ")


@pytest.mark.parametrize("arguments, message", [
    ("--rotate 1ms", "100ms or more"), ("--keep 3", "needs --rotate"), ("--rotate 1s --keep 0", "above 0"),
    ("--format pprof", "needs --rotate"), ("--rotate 1s -o -", "standard output"), ("--label a", "KEY=VALUE"),
    ("--label a=", "KEY=VALUE"), ("--label 1a=b", "letters, digits"), ("--label =b", "letters, digits"),
    ("--label pid=1", "already"), ("--label a=b --label a=c", "twice")])
def test_wrong_usage(arguments, message):
    assert message in rootward("record", *arguments.split(), "--", "true", status=2).stderr
    assert not os.listdir()
