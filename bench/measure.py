"""What the benchmark suites share: timing commands, and printing rows beside their targets."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import toolbox

ROOT = Path(__file__).resolve().parents[1]
ROOTWARD = ROOT / "build" / "rootward"
TOOLS = ROOT / "build" / "tools"
WORK = toolbox.CACHE / "bench"

Command = Sequence[str | Path | int]


@dataclass
class Cost:
    wall: float
    cpu: float  # User and system seconds, of the command and its children.
    peak_mb: float
    stderr: str
    finished: bool


def measure(command: Command, stdout: Path | None = None, limit: float = 600) -> Cost:
    """Runs a command in WORK. It must succeed, or be stopped after `limit` seconds."""
    with open(stdout or os.devnull, "wb") as out, tempfile.TemporaryFile() as errors:
        with tempfile.NamedTemporaryFile("r") as peak:
            # A forked child starts with its parent's peak memory, so a small parent reports it.
            words = ["timeout", str(limit), "time", "-qf", "%M", "-o", peak.name, *map(str, command)]
            start = time.monotonic()
            child = subprocess.Popen(words, cwd=WORK, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
            _, status, usage = os.wait4(child.pid, 0)
            wall = time.monotonic() - start
            peak_mb = int(peak.read() or 0) / 1000
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        stderr = errors.read().decode(errors="replace")
    if child.returncode not in (0, 124):
        raise RuntimeError(f"{command} gave {child.returncode}:\n{stderr}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, peak_mb, stderr, child.returncode == 0)


def best(command: Command, runs: int = 3) -> Cost:
    """The run that took the least CPU time."""
    return min((measure(command) for _ in range(runs)), key=lambda cost: cost.cpu)


def info(path: Path) -> Any:
    return json.loads(subprocess.check_output([ROOTWARD, "info", "--json", path], stderr=subprocess.DEVNULL))


def whole_percent(facts: Any) -> float:
    return float(100 * facts["whole"] / max(1, facts["samples"] - facts["kernel_only"]))


def row(what: str, ours: str, peers: str = "", target: str = "", met: bool | None = None) -> None:
    """One line of the suite's Markdown table."""
    verdict = {None: "", True: ": met", False: ": **missed**"}[met]
    print(f"| {what} | {ours} | {peers} | {target}{verdict} |", flush=True)
