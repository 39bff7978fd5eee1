"""Recording native programs at 999 Hz, beside perf and samply. Run it as root.

perf records with its largest stack dump, and samply imports that file.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import peers
import workloads
from measure import ROOTWARD, TOOLS, WORK, Command, info, measure, row, whole_percent

OURS = WORK / "record.data"
THEIRS = WORK / "record-perf.data"
RECORD: Command = [ROOTWARD, "record", "-o", OURS]
PERF: Command = ["perf", "record", "-N", "-F", 999, "-o", THEIRS]
DUMPS: Command = ["--call-graph", "dwarf,65528"]
COMPILERS = ("gxx", "clang", "rustc")
PERF_SCRIPT_LIMIT = 10


def since_exit() -> float:
    return time.time() - (WORK / "program.time").stat().st_mtime


def stack_rows(name: str) -> None:
    measure(workloads.command(name, *RECORD, "--", *workloads.TIMED))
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


def loss_row() -> None:
    measure(workloads.command("clang", *RECORD, "-F", 4000, "--"))
    measure(workloads.command("clang", *PERF, *DUMPS, "-F", 4000, "--"))
    ours, theirs = info(OURS), info(THEIRS)
    row("clang at 4 kHz: samples lost", f"{ours['lost']} of {ours['samples']:,}",
        f"perf {theirs['lost']:,} of {theirs['samples'] + theirs['lost']:,}", "0", ours["lost"] == 0)


def depth_rows() -> None:
    program = workloads.known_path()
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
