"""Reading `perf script` text, beside a plain read of the same file.

The text is perf's for the large frame-pointer recording, and is in the page cache. Speeds are
its size over the CPU time (user and system) of the best of three runs, which use one core.
"""

import shlex
from pathlib import Path

import large_files
from measure import ROOTWARD, Command, best, measure, row

TARGET_MB_PER_SECOND = 500
TARGET_PEAK_MB = 150


def through_a_pipe(text: Path, times: int) -> tuple[float, float]:
    """The reader's CPU seconds, and its peak in MB."""
    reader = ["time", "-f", "%U %S %M", str(ROOTWARD), "report", "-"]
    feed = f"{shlex.join(['cat'] + [str(text)] * times)} | {shlex.join(reader)}"
    user, system, kilobytes = map(float, measure(["sh", "-c", feed]).stderr.split()[-3:])
    return user + system, kilobytes / 1000


def run() -> None:
    text = large_files.script_text()
    megabytes = text.stat().st_size / 1e6
    plain = best(["dd", f"if={text}", "of=/dev/null", "bs=128K"])
    commands: dict[str, Command] = {"folded stacks": ["export", "--format", "folded"], "a report": ["report"]}
    costs = {name: best([ROOTWARD, *words, text]) for name, words in commands.items()}
    for name, cost in costs.items():
        speed = megabytes / cost.cpu
        row(f"{megabytes:,.0f} MB of perf script text to {name}", f"{speed:,.0f} MB/s",
            f"plain read: {megabytes / plain.cpu:,.0f} MB/s", f"{TARGET_MB_PER_SECOND} MB/s",
            speed >= TARGET_MB_PER_SECOND)
    peak = max(cost.peak_mb for cost in costs.values())
    row("Memory for that text", f"{peak:.0f} MB", "", f"under {TARGET_PEAK_MB} MB", peak < TARGET_PEAK_MB)

    (once, _), (tenfold, peak) = through_a_pipe(text, 1), through_a_pipe(text, 10)
    row("Ten times that text, through a pipe", f"{tenfold / once:.1f} times as long as once, {peak:.0f} MB",
        "", "linear", tenfold < 11 * once)
