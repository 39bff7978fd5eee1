"""Tracing with stacks: a burst of malloc calls, and the cost of each traced system call.

The program is tests/programs/trace/traced.c, 20 frames deep and without frame pointers. Every tracer is
limited to it. A hit counts if it is in the tracer's output, and is whole if its stack reaches _start.

The slowdown is the wall time that tracing adds for each getppid: a run with many calls less a run with one,
the best of three, so that start-up is left out and the tracer's printing is not. perf and bpftrace need
tracefs, which is mounted for them in a mount namespace of their own.
"""

import re
import shutil
import subprocess
from collections.abc import Callable

from measure import ROOT, ROOTWARD, WORK, Command, info, measure, row, whole_percent

PROGRAM = WORK / "traced"
OUTPUT = WORK / "trace.txt"
DATA = WORK / "trace.data"
BURST = 100_000
DEPTH = 20
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
WITH_TRACEFS = ["unshare", "-m", "sh", "-c",
                'mount -t tracefs t /sys/kernel/tracing 2>/dev/null; exec "$@"', "sh"]

Tracer = Callable[[list[str]], Command]


def workload(mode: str, count: int) -> list[str]:
    return [str(PROGRAM), mode, str(count), str(DEPTH)]


def bpftrace(script: str) -> Tracer:
    return lambda command: [*WITH_TRACEFS, "bpftrace", "-e", script, "-c", " ".join(command)]


def shares(hits: int, whole: int) -> str:
    return f"{max(0, 1 - hits / BURST):.1%} lost, {whole / max(1, hits):.1%} whole"


def perf_burst() -> str:
    """perf's probe outlives it, so it has a name of its own and is removed."""
    event = "rootward_bench:malloc"
    probe = [*WITH_TRACEFS, "perf", "probe", "-q"]
    measure([*probe, "-x", LIBC, "--no-inlines", "-a", f"{event}=malloc"])
    try:
        measure([*WITH_TRACEFS, "perf", "record", "-e", event, "--call-graph", "dwarf", "-o", DATA, "--",
                 *workload("malloc", BURST)])
    finally:
        measure([*probe, "-d", event + "*"])
    measure(["perf", "script", "-i", DATA, "--no-inline", "-F", "comm,ip,sym"], OUTPUT)
    text = OUTPUT.read_text()
    return shares(len(re.findall(r"^traced", text, re.MULTILINE)), text.count(" _start\n"))


def bpftrace_burst() -> str:
    """bpftrace probes every process that maps the file, so the program gets a C library of its own."""
    library = shutil.copy(LIBC, WORK / "libc-for-bpftrace.so")
    tracer = bpftrace(f"uprobe:{library}:malloc /pid == cpid/ {{ @[ustack] = count(); }}")
    measure(tracer(["/usr/bin/env", f"LD_PRELOAD={library}", *workload("malloc", BURST)]), OUTPUT)
    stacks = re.findall(r"@\[(.*?)\]: (\d+)", OUTPUT.read_text(), re.DOTALL)
    return shares(sum(int(count) for _, count in stacks),
                  sum(int(count) for stack, count in stacks if stack.count("\n") > DEPTH))


def burst() -> None:
    measure([ROOTWARD, "trace", "-e", "uprobe:libc:malloc", "-o", DATA, "--", *workload("malloc", BURST)])
    facts = info(DATA)
    peers = f"perf record --call-graph dwarf: {perf_burst()}; bpftrace: {bpftrace_burst()}"
    row(f"{BURST:,} mallocs in a burst", f"{facts['samples']:,} hits, {facts['lost']:,} lost", peers,
        "nothing lost", facts["lost"] == 0 and facts["samples"] >= BURST)
    row("Their stacks", f"{whole_percent(facts):.2f}% whole", "", "99.9%", whole_percent(facts) >= 99.9)


def burst_of_threads() -> None:
    measure([ROOTWARD, "trace", "-e", "getppid", "-o", DATA, "--", *workload("four-threads", 250_000)])
    facts = info(DATA)
    row("A million system calls from four threads", f"{facts['samples']:,} hits, {facts['lost']:,} lost", "",
        "nothing lost", facts["lost"] == 0 and facts["samples"] == 1_000_000)


def microseconds_a_call(tracer: Tracer, calls: int) -> float:
    few, many = (min(measure(tracer(workload("syscalls", count)), OUTPUT).wall for _ in range(3))
                 for count in (1, calls + 1))
    return (many - few) / calls * 1e6


def slowdown() -> None:
    bare = microseconds_a_call(lambda command: command, 1_000_000)

    def added(calls: int, *words: object) -> float:
        return microseconds_a_call(lambda command: [*map(str, words), *command], calls) - bare

    def kept(calls: int) -> str:
        return f"{OUTPUT.read_text().count('getppid(') / (calls + 1):.0%} shown"

    ours = added(50_000, ROOTWARD, "trace", "-e", "getppid", "--stack", "--")
    ours_kept = kept(50_000)
    strace = added(2000, "strace", "-k", "-e", "getppid", "-o", "/dev/stdout")
    perf = added(20_000, *WITH_TRACEFS, "perf", "trace", "-e", "getppid", "--call-graph", "dwarf", "-o",
                 "/dev/stdout", "--")
    perf_kept = kept(20_000)
    # bpftrace aborts if the program exits while it prints stacks, so it only counts them.
    script = "tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @[ustack] = count(); }"
    by_frame_pointers = microseconds_a_call(bpftrace(script), 500_000) - bare
    row("Time added to a system call, with its stack printed", f"{ours:.1f} µs, {ours_kept}",
        f"strace -k: {strace:.0f} µs; perf trace --call-graph dwarf: {perf:.1f} µs, {perf_kept}; "
        f"bpftrace, only counting frame-pointer stacks: {by_frame_pointers:.1f} µs",
        "4 µs", ours <= 4)
    recorded = added(50_000, ROOTWARD, "trace", "-e", "getppid", "-o", DATA, "--")
    row("The same, into a recording", f"{recorded:.1f} µs, {info(DATA)['lost']:,} lost")


def run() -> None:
    source = ROOT / "tests" / "programs" / "trace" / "traced.c"
    subprocess.run(["gcc", "-O2", "-fomit-frame-pointer", "-pthread", source, "-o", PROGRAM], check=True)
    burst()
    burst_of_threads()
    slowdown()
