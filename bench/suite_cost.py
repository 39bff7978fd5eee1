"""What recording costs the program and the machine, beside perf. Run it as root.

slowdown.py has its own method. The recorder's CPU while the program runs is its process's clock, read just
before and after the program; that in all is the run's less the program's. Each is the median of five runs.
The deep stack is tests/programs/known_path.c, 112 bytes a frame, copied at every tick.
bench/micro/ring_replay.cc describes the replay.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import workloads
from measure import ROOTWARD, TOOLS, WORK, Command, info, measure, row
from slowdown import slowdown_row

OURS = WORK / "cost.data"
RECORD: Command = [ROOTWARD, "record", "-o", OURS]
PERF: Command = ["perf", "record", "-N", "-g", "-F", 999, "-o", WORK / "cost-perf.data"]
CPU_SECONDS = [*workloads.TIMED[:-1], "/dev/stdout"]
LARGE_MACHINE = 192

# Around a program: leaves its parent's CPU seconds meanwhile in a file.
MEANWHILE = """import os, subprocess, sys, time
clock = (~os.getppid() << 3) | 2
before = time.clock_gettime(clock)
subprocess.run(sys.argv[1:], check=True)
open("meanwhile.time", "w").write(str(time.clock_gettime(clock) - before))
"""

# Runs for a second without interruption, and prints how long that took. A step of the clock of over half a
# microsecond is an interruption. The figure does not depend on the machine's speed, which drifts.
SHALLOW = """#include <stdio.h>
#include <time.h>
static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}
int main(void) {
  const long start = now();
  for (long last = start, ran = 0, next; ran < 1000000000; last = next)
    if ((next = now()) - last < 500) ran += next - last;
  printf("%f\\n", (now() - start) / 1e9);
}
"""

SHORT_COMMANDS = "i=0; while [ $i -lt 2000 ]; do /bin/true; i=$((i + 1)); done"


def median_of_five(figure: Callable[[], float]) -> float:
    return statistics.median(figure() for _ in range(5))


def microseconds_a_sample(command: Command, *options: str) -> float:
    def once() -> float:
        measure([*RECORD, "--no-inline", *options, "--", sys.executable, "-S", "-c", MEANWHILE, *command])
        return float((WORK / "meanwhile.time").read_text()) * 1e6 / int(info(OURS)["samples"])

    return median_of_five(once)


def share_in_all(profiler: Command) -> float:
    total = measure(workloads.command("gxx", *profiler, "--", *workloads.TIMED)).cpu
    return 100 * (total / sum(map(float, (WORK / "program.time").read_text().split())) - 1)


def peak_mb() -> float:
    """From /proc, since the peak that wait gives is the compiler's."""
    peak = 0
    command = workloads.command("gxx", *RECORD, "--")
    with subprocess.Popen(command, cwd=WORK, stderr=subprocess.DEVNULL) as recorder:
        while recorder.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{recorder.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.002)
    return peak * 1024 / 1e6


def recorder_rows() -> None:
    each = microseconds_a_sample(workloads.command("gxx"))
    row("gxx: the recorder's CPU a sample, with --no-inline", f"{each:.1f} µs", "", "7 µs", each <= 7)
    ours, perf = (median_of_five(lambda: share_in_all(profiler)) for profiler in (RECORD, PERF))
    row("gxx: the recorder's CPU from its start to its exit", f"{ours:.1f}%", f"perf -g {perf:.1f}%",
        "2%, and under half of perf's", ours <= 2 and ours < perf / 2)
    peak = peak_mb()
    row("gxx: the recorder's peak memory", f"{peak:.0f} MB", "", "80 MB", peak <= 80)
    program = workloads.known_path()
    shallow, deep = (microseconds_a_sample([program, depth, 2], "--copy-share", "100")
                     for depth in (30, 10_000))
    row("The recorder's CPU a sample at depth 10,000", f"{deep:.1f} µs, against {shallow:.1f} at depth 30",
        "", "at most 3 times as much", deep <= 3 * shallow)


def slowdown_rows() -> None:
    subprocess.run(["gcc", "-O2", workloads.source("shallow.c", SHALLOW), "-o", "shallow"], cwd=WORK,
                   check=True)
    slowdown_row("A shallow loop", [WORK / "shallow"], 10_000)
    slowdown_row("gxx", workloads.command("gxx", *CPU_SECONDS), 10_000, runs=3)
    slowdown_row("2,000 short commands, wall time",
                 ["time", "-f", "%e", "-o", "/dev/stdout", "sh", "-c", SHORT_COMMANDS], runs=9)


def replay_rows() -> None:
    command = workloads.command("gxx", TOOLS / "ring_replay", LARGE_MACHINE)
    runs = [json.loads(line) for line in subprocess.check_output(command, cwd=WORK).splitlines()]

    def a_second(part: str, threads: int) -> float:
        return float(max(run["samples"] * 1e9 / run[part] for run in runs if run["threads"] == threads))

    draining, one, two = a_second("draining_ns", 1), a_second("walking_ns", 1), a_second("walking_ns", 2)
    rate = LARGE_MACHINE * 999
    whole = min(run["whole"] / run["samples"] for run in runs)
    row(f"{LARGE_MACHINE} CPUs of gxx, replayed: samples a second",
        f"{draining:,.0f} drained; {one:,.0f} walked and stored on one thread, {whole:.2%} whole")
    row("The same on two walking threads", f"{two:,.0f}: {two / one:.2f} times as many", "", "1.7 times",
        two >= 1.7 * one)
    row(f"Cores that {rate:,} samples a second need",
        f"{rate / draining:.2f} to drain and {rate / one:.2f} to walk")


def small_rings_row() -> None:
    """The user may lock as much for each CPU as on the large machine with the usual limit of 8 MiB."""
    limit = (8 << 20) * (os.cpu_count() or 1) // LARGE_MACHINE
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for file in (ROOTWARD, workloads.known_path()):
            shutil.copy(file, folder)
        subprocess.run(["prlimit", f"--memlock={limit}", *"setpriv --reuid 65534 --regid 65534".split(),
                        *"--clear-groups ./rootward record -- ./known_path 300 10".split()],
                       cwd=folder, check=True, capture_output=True)
        facts = info(Path(folder) / "rootward.data")
    shed = facts["counters"].get("shed_samples", 0)
    row(f"A busy thread without BPF, with the rings of {LARGE_MACHINE} CPUs",
        f"{facts['lost']} lost and {shed} shed, of {facts['samples']:,}", "", "none",
        facts["lost"] + shed == 0)


def run() -> None:
    recorder_rows()
    slowdown_rows()
    replay_rows()
    small_rings_row()
