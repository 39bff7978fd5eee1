"""Reading large perf.data files, beside perf and samply, and a long recording of our own.

Each figure is the wall time, CPU time (user and system) and peak resident memory of a whole command, on a
file in the page cache: the quickest of five runs for Rootward, of two for perf script and samply, and one
run for perf report. Targets are on wall time. Nobody expands inline frames unless the row says so.
large_files.py makes the inputs.
"""

import os
from pathlib import Path

import large_files
import toolbox
from measure import ROOTWARD, WORK, Command, Cost, info, measure, row

MOST_MB = 150


def to_folded(path: Path, *options: str) -> Command:
    return [ROOTWARD, "export", path, "--format", "folded", "-o", os.devnull, *options]


def shown(cost: Cost) -> str:
    return f"{cost.wall:.2f} s, {cost.cpu:.2f} s of CPU, {cost.peak_mb:.0f} MB"


def quickest(command: Command, runs: int) -> Cost:
    return min((measure(command) for _ in range(runs)), key=lambda cost: cost.wall)


def peers_of(path: Path, with_report: bool) -> dict[str, Cost]:
    samply = toolbox.conda("samply") / "samply"
    peers = {
        "perf script": quickest(["perf", "script", "--no-inline", "--max-stack", 4096, "-i", path], runs=2),
        "samply import": quickest([samply, "import", "--save-only", "--unstable-presymbolicate",
                                   "-o", WORK / "samply.json", path], runs=2),
    }
    if with_report:
        peers["perf report"] = measure(["perf", "report", "--stdio", "--no-inline", "-i", path])
    return peers


def compare(kind: str, path: Path, targets: dict[str, int]) -> Cost:
    title = f"{info(path)['samples']:,} {kind}, {path.stat().st_size / 1e6:,.0f} MB"
    peers = peers_of(path, "perf report" in targets)
    ours = {"to folded stacks": quickest(to_folded(path, "--no-inline"), runs=5),
            "to a report": quickest([ROOTWARD, "report", "--no-inline", path], runs=5)}
    for task, cost in ours.items():
        for peer, factor in targets.items():
            ratio = peers[peer].wall / cost.wall
            row(f"{title}, {task}", f"{shown(cost)}: {ratio:.1f}x", f"{peer}: {shown(peers[peer])}",
                f"{factor}x", ratio >= factor)
    inlined = quickest(to_folded(path), runs=2)
    row(f"{title}, to folded stacks with inline frames", shown(inlined))
    peak = max(cost.peak_mb for cost in (*ours.values(), inlined))
    row(f"{title}, peak memory", f"{peak:.0f} MB", target=f"under {MOST_MB} MB", met=peak < MOST_MB)
    return ours["to folded stacks"]


def grow(kind: str, path: Path, once: Cost, keep: bool) -> None:
    larger = large_files.repeated(path, 10)
    cost = quickest(to_folded(larger, "--no-inline"), runs=2)
    if not keep:
        larger.unlink()
    row(f"The {kind} ten times over", f"{shown(cost)}: {cost.wall / once.wall:.1f} times as long",
        target=f"linear, under {MOST_MB} MB", met=cost.wall < 11 * once.wall and cost.peak_mb < MOST_MB)


def own_recording() -> None:
    path = large_files.long_recording()
    cost = quickest([ROOTWARD, "report", path], runs=5)
    row(f"Our own recording of {info(path)['samples']:,} samples, to a report", shown(cost),
        target="1 s", met=cost.wall <= 1)


def run() -> None:
    chains = large_files.frame_pointers()
    once = compare("call chains", chains, {"perf script": 10, "perf report": 80, "samply import": 10})
    grow("call chains", chains, once, keep=True)
    own_recording()
    dumps = large_files.stack_dumps()
    once = compare("stack dumps", dumps, {"perf script": 4, "samply import": 2})
    grow("stack dumps", dumps, once, keep=False)
