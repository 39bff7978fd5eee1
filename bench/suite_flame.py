"""The flame graph of a large file: writing it, its size, and drawing it in Chromium.

Writing is CPU time, the least of three runs, from the perf.data file. The peer, the copy of
flamegraph.pl in Debian's libdevel-nytprof-perl, is given stacks that are folded already.

The first drawing is the wall time from navigation to the first frame with a labelled box, at 1440 by
900 and without a GPU. speedscope opens our export of the same samples in its own format, as its
command does. A redrawing is the CPU time of one animation frame, with the canvas's rasterising, while
viewer/test/timings.js scrolls, hovers, zooms and searches. The same is done on a million nodes that
are up to 100,000 frames deep.
"""

import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

import large_files
import toolbox
from measure import ROOT, ROOTWARD, WORK, best, info, measure, row

FRAME_MS = 1000 / 60
FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6


def flamegraph_pl(data: Path) -> str:
    folded, picture = WORK / "flame.folded", WORK / "flame.svg"
    measure([ROOTWARD, "export", data, "--format", "folded", "-o", folded])
    cost = measure(["perl", FLAMEGRAPH_PL, folded], stdout=picture)
    folded.unlink()
    return f"flamegraph.pl, from folded stacks: {cost.cpu:.1f} s, {cost.peak_mb:.0f} MB"


def timings(*pages: Path) -> Any:
    command: list[str | Path] = ["npm", "--prefix", ROOT / "viewer", "run", "-s", "timings", "--", *pages]
    return json.loads(subprocess.check_output(command))


def redrawing_row(what: str, frames: list[float]) -> None:
    slow = statistics.quantiles(frames, n=20)[-1]
    ours = f"median {statistics.median(frames):.1f} ms, 95th percentile {slow:.1f}, worst {max(frames):.1f}"
    row(what, ours, "", f"{FRAME_MS:.1f} ms", slow < FRAME_MS)


def write_extreme(path: Path) -> None:
    tail = ";".join(f"step{i}" for i in range(17))
    with open(path, "w") as out:
        out.writelines(f"main;group{i % 10};item{i};{tail} {1 + i % 7}\n" for i in range(50_000))
        out.write(f"main;{';'.join(f'level{i}' for i in range(100_000))} 50000\n")


def run() -> None:
    data = large_files.frame_pointers()
    page, export = WORK / "flame.html", WORK / "flame.speedscope.json"
    cost = best([ROOTWARD, "flame", data, "-o", page])
    row(f"Writing the page of {info(data)['samples']:,} samples, CPU",
        f"{cost.cpu:.2f} s, {cost.peak_mb:.0f} MB", flamegraph_pl(data), "under 1 s", cost.cpu < 1)

    measure([ROOTWARD, "export", data, "--format", "speedscope", "-o", export])
    row("Its size", f"{megabytes(page):.1f} MB", f"speedscope's input: {megabytes(export):.1f} MB",
        "under 5 MB", megabytes(page) < 5)

    speedscope = toolbox.npm("speedscope@1.25.0") / "dist" / "release" / "index.html"
    times = timings(page, speedscope, export)
    row("First drawn", f"{times['first_ms']:.0f} ms", f"speedscope: {times['speedscope_first_ms']:.0f} ms",
        "before speedscope", times["first_ms"] < times["speedscope_first_ms"])
    redrawing_row("Redrawn", times["frames_ms"])

    measure([ROOTWARD, "flame", large_files.cached("extreme.folded", write_extreme), "-o", page])
    times = timings(page)
    row("A million nodes, 100,000 deep: first drawn", f"{times['first_ms']:.0f} ms")
    redrawing_row("The same, redrawn", times["frames_ms"])
