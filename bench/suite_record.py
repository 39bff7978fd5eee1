"""Recording native programs at 999 Hz, beside perf and samply. Run it as root.

perf records with its largest stack dump, and samply imports that file. slowdown.py has its own method.
The recorder's CPU while the program runs is the scheduler's count for its threads; that in all is the
run's less the program's. Each is the median of three runs.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import peers
import workloads
from measure import ROOT, ROOTWARD, TOOLS, WORK, Command, info, measure, row, whole_percent
from slowdown import slowdown_row

OURS = WORK / "record.data"
THEIRS = WORK / "record-perf.data"
RECORD: Command = [ROOTWARD, "record", "-o", OURS]
PERF: Command = ["perf", "record", "-N", "-F", 999, "-o", THEIRS]
DUMPS: Command = ["--call-graph", "dwarf,65528"]
COMPILERS = ("gxx", "clang", "rustc")
PERF_SCRIPT_LIMIT = 10

# Around a workload: leaves its CPU seconds in a file, whose time is then that of the exit.
TIMED: Command = ["time", "-f", "%U %S", "-o", "program.time"]


def program_cpu() -> float:
    return sum(map(float, (WORK / "program.time").read_text().split()))


def since_exit() -> float:
    return time.time() - (WORK / "program.time").stat().st_mtime


def stack_rows(name: str) -> None:
    measure(workloads.command(name, *RECORD, "--", *TIMED))
    measure([ROOTWARD, "export", OURS, "--format", "folded"])
    delay = since_exit()
    facts = info(OURS)
    measure(workloads.command(name, *PERF, *DUMPS, "--"))
    whole = whole_percent(facts)
    row(f"{name}: whole stacks", f"{whole:.2f}% of {facts['samples']:,}",
        f"perf {peers.whole_percent(peers.perf_stacks(THEIRS)):.1f}%, "
        f"samply {peers.whole_percent(peers.samply_stacks(THEIRS)):.1f}%", "99.9%", whole >= 99.9)
    if name in COMPILERS:
        script = measure(["perf", "script", "-i", THEIRS, "--max-stack", 4096], limit=PERF_SCRIPT_LIMIT)
        row(f"{name}: from exit to folded stacks with inline frames", f"{delay:.2f} s",
            f"perf script {'' if script.finished else 'unfinished after '}{script.wall:.0f} s",
            "2 s", delay < 2)
    if name == "gxx":
        size = OURS.stat().st_size / facts["samples"]
        row("gxx: bytes a sample, with names", f"{size:.0f}",
            f"perf {THEIRS.stat().st_size / info(THEIRS)['samples']:,.0f}", "200", size <= 200)


def recorder_share_in_all(profiler: Command) -> float:
    total = measure(workloads.command("gxx", *profiler, *TIMED)).cpu
    return 100 * (total / program_cpu() - 1)


def recorder_share_meanwhile(profiler: Command) -> float:
    count = "cat /proc/$PPID/task/*/schedstat"
    script = f'{count} >before.time; "$@"; {count} >after.time'
    measure(workloads.command("gxx", *profiler, "sh", "-c", script, "sh", *TIMED))
    before, after = (sum(int(line.split()[0]) for line in (WORK / name).read_text().splitlines())
                     for name in ("before.time", "after.time"))
    return 100 * (after - before) / 1e9 / program_cpu()


def overhead_rows(runs: int = 3) -> None:
    slowdown_row("gxx", workloads.command("gxx", *TIMED[:-1], "/dev/stdout"), margin=2)
    for when, share_of in (("while it runs, naming included", recorder_share_meanwhile),
                           ("in all, from its start to its exit", recorder_share_in_all)):
        share, perf_share = (statistics.median(share_of([*profiler, "--"]) for _ in range(runs))
                             for profiler in (RECORD, [*PERF, "-g"]))
        row(f"gxx: the recorder's CPU {when}", f"{share:.1f}%", f"perf -g {perf_share:.1f}%", "3%",
            share <= 3)
    share = statistics.median(recorder_share_meanwhile([*RECORD, "--no-inline", "--"]) for _ in range(runs))
    row("gxx: the recorder's CPU while it runs, with --no-inline, which reads no DWARF", f"{share:.1f}%")


def recorder_peak_mb(profiler: Command) -> float:
    """From /proc, since the peak that wait gives is the compiler's."""
    peak = 0
    command = workloads.command("gxx", *profiler)
    with subprocess.Popen(command, cwd=WORK, stderr=subprocess.DEVNULL) as recorder:
        while recorder.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{recorder.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.005)
    return peak * 1024 / 1e6


def loss_row() -> None:
    measure(workloads.command("clang", *RECORD, "-F", 4000, "--"))
    measure(workloads.command("clang", *PERF, *DUMPS, "-F", 4000, "--"))
    ours, theirs = info(OURS), info(THEIRS)
    row("clang at 4 kHz: samples lost", f"{ours['lost']} of {ours['samples']:,}",
        f"perf {theirs['lost']:,} of {theirs['samples'] + theirs['lost']:,}", "0", ours["lost"] == 0)


def depth_rows() -> None:
    program = WORK / "known_path"
    subprocess.run(["gcc", "-O2", ROOT / "tests/programs/known_path.c", "-o", program], check=True)
    for depth in (2000, 20000):
        measure([*RECORD, "--", program, depth, 3])
        facts = info(OURS)
        row(f"a path of {depth:,} frames: samples lost", f"{facts['lost']} of {facts['samples']:,}", "", "0",
            facts["lost"] == 0)


def unprivileged_row(name: str) -> None:
    """As nobody, where nobody may run the workload; else the same dumps and joins as root."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        words = workloads.command(name)
        for file in (ROOTWARD, *(WORK / word for word in words[1:] if (WORK / word).is_file())):
            shutil.copy(file, folder)
        user = "setpriv --reuid 65534 --regid 65534 --clear-groups".split()
        if subprocess.run([*user, words[0], "--version"], capture_output=True).returncode != 0:
            user = []
        subprocess.run([*user, "./rootward", "record", "--call-graph", "dwarf", "-e", "cpu-clock:u", *words],
                       cwd=folder, check=True, capture_output=True)
        facts = info(Path(folder) / "rootward.data")
    reached = whole_percent(facts) + 100 * facts["joined"] / facts["samples"]
    row(f"{name} without BPF: stacks that reach the root", f"{reached:.2f}% ({facts['joined']} joined)", "",
        "99.5%", reached >= 99.5)


def run() -> None:
    for name in (*COMPILERS, "sqlite", "redis", "make", "py311"):
        stack_rows(name)
    overhead_rows()
    peak = recorder_peak_mb([*RECORD, "--"])
    row("gxx: the recorder's peak memory", f"{peak:.0f} MB", "", "200 MB", peak < 200)
    printed = subprocess.check_output([TOOLS / "walk_speed", "--benchmark_format=json"])
    walk = json.loads(printed)["benchmarks"][0]
    nanoseconds = walk["cpu_time"] / walk["frames"]
    row("walking, warm cache", f"{nanoseconds:.1f} ns a frame", "", "8 ns", nanoseconds <= 8)
    loss_row()
    depth_rows()
    ours, perf = (min(measure([*tool, "--", "true"]).wall for _ in range(5)) for tool in (RECORD, PERF))
    row("record -- true", f"{ours:.3f} s", f"perf {perf:.3f} s", "a fifth of perf's", ours <= perf / 5)
    for name in ("clang", "rustc"):
        unprivileged_row(name)
    for path in (THEIRS, THEIRS.with_suffix(".data.old")):
        path.unlink(missing_ok=True)
