"""The single file beside the packaged program, which loads shared libraries.

Each figure is the least CPU time of several runs, which take turns. The packaged program is measured twice,
and the difference between those two is the noise. Recording counts the recorded program too.
"""

import os
import subprocess

import large_files
from measure import ROOT, WORK, Command, measure, row

PROGRAMS = [ROOT / f"build/rootward-{os.uname().machine}", *[ROOT / "build/installed/rootward"] * 2]


def compare(what: str, arguments: Command, runs: int) -> None:
    rounds = [[measure([program, *arguments]).cpu * 1000 for program in PROGRAMS] for _ in range(runs)]
    single, packaged, control = (min(times) for times in zip(*rounds))
    row(what, f"{single:,.1f} ms", f"packaged: {packaged:,.1f} ms, and again {control:,.1f} ms", "no slower",
        single <= max(packaged, control) + abs(packaged - control))


def run() -> None:
    subprocess.run([ROOT / "dev", "build", "single_file", "installed_program"], check=True)
    size = PROGRAMS[0].stat().st_size / 1e6
    row("Size of the single file", f"{size:.1f} MB", "", "under 15 MB", size < 15)
    compare("Starting", ["--version"], 30)
    compare("Call chains from perf.data to a report", ["report", large_files.frame_pointers()], 5)
    compare("A long recording to a report", ["report", large_files.long_recording()], 5)
    program = WORK / "known_path"
    subprocess.run(["gcc", "-O2", ROOT / "tests/programs/known_path.c", "-o", program], check=True)
    compare("Recording one second, 10,000 frames deep", ["record", "--", program, 10_000, 1], 5)
