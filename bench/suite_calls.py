"""Stacks from calls and returns: the engine, Intel PT decoding, and the software source.

The engine's rows come from bench/micro/call_replay.cc, in CPU time on one core. The PT file is
encoded from a single-stepped program, repeated; both tools read all of it, and the least CPU time
of three runs counts. The cost of a traced call is the CPU time that the traced thread spends on a
million calls of a small function, beside the same with an empty BPF program on the same two
instructions. The recorder's own CPU time is shown apart, as it runs on another core.
"""

import json
import os
import subprocess

from measure import ROOT, ROOTWARD, TOOLS, WORK, Command, best, info, measure, row

CALLS = 1_000_000


def engine() -> None:
    options = ["--benchmark_format=json", "--benchmark_filter=replay", "--benchmark_repetitions=3"]
    results = json.loads(subprocess.check_output([str(TOOLS / "call_replay"), *options]))
    for name, what in (("loops", "nested loops"), ("random", "an unpredictable random walk")):
        rate = max(result["items_per_second"] for result in results["benchmarks"]
                   if result["name"] == f"replay_events/{name}") / 1e6
        row(f"Events replayed a second: {what}", f"{rate:.0f} million", target="100 million", met=rate >= 100)
    peak = measure([TOOLS / "call_replay", "--benchmark_filter=distinct"]).peak_mb
    row("Memory for 10 million distinct calls", f"{peak:.0f} MB", target="under 500 MB", met=peak < 500)


def intel_pt() -> None:
    folder = WORK / "calls"
    trace = folder / "pt.data"
    if not trace.exists():
        folder.mkdir(exist_ok=True)
        subprocess.run([ROOT / "dev", "build", "encode_trace"], check=True)
        program = folder / "control_flow"
        source = ROOT / "tests" / "programs" / "calls" / "control_flow.cc"
        measure(["g++", "-O2", "-static-libstdc++", source, "-o", program])
        measure([TOOLS / "encode_trace", folder, 300, program, 70, 5])
    ours = best([ROOTWARD, "export", trace, "--format", "folded"]).cpu
    perf = best(["perf", "script", "-i", trace, "--itrace=cr"]).cpu
    row(f"Decoding {trace.stat().st_size / 1e6:.1f} MB of Intel PT to calls", f"{ours:.2f} s",
        f"perf script --itrace=cr {perf:.2f} s", "twice as fast", ours * 2 <= perf)


def cost_of_a_call(command: Command) -> tuple[float, float]:
    """Nanoseconds in the calling thread, and in everything else."""
    printed = WORK / "calls-cost.txt"
    cost = measure(command, stdout=printed)
    own = float(printed.read_text())
    return own, cost.cpu * 1e9 / CALLS - own


def software() -> None:
    if os.geteuid() != 0:
        row("Cost of a traced call", "needs root")
        return
    program: Command = [TOOLS / "probed_calls", CALLS]
    recording = WORK / "calls.data"
    traced: Command = [ROOTWARD, "calls", "-f", "probed_function", "-o", recording, "--", *program]
    rounds = [(cost_of_a_call([*program, "bare"])[0], cost_of_a_call(traced)) for _ in range(2)]
    bare = min(cost for cost, _ in rounds)
    ours, recorder = min(costs for _, costs in rounds)
    uftrace, _ = cost_of_a_call(["uftrace", "record", "--no-libcall", "-P", "probed_function", *program])
    row("Cost of a traced call",
        f"{ours:.0f} ns ({ours / bare:.2f} x), and {recorder:.0f} ns in the recorder",
        f"two bare uprobe hits {bare:.0f} ns; uftrace, which patches the code, {uftrace:.0f} ns",
        "1.3 x the bare hits", ours <= 1.3 * bare)
    facts = info(recording)
    row("Calls recorded, of a million", f"{facts['samples']:,} ({facts['lost']} lost)", target="nothing lost",
        met=facts["samples"] == CALLS and facts["lost"] == 0)


def run() -> None:
    engine()
    intel_pt()
    software()
