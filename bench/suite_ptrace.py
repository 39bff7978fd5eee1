"""Sampling through ptrace, at its default of 99 Hz.

A stopped thread uses no CPU time, so the slowdown here is in wall time. Copies of the program take turns,
so that all meet the same drift. Each waits for a line between its turns.
"""

import contextlib
import os
import random
import signal
import statistics
import subprocess
import time

import toolbox
import workloads
from measure import ROOT, ROOTWARD, WORK, Command, info, measure, row, whole_percent

DATA = WORK / "ptrace.data"
OURS: Command = [ROOTWARD, "record", "--call-graph", "ptrace", "-o", DATA, "--"]

# For each line of input, these do a tenth of a second of fixed work and say "done".
NATIVE = """#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void descend(int depth) {
  volatile char room[32];
  room[0] = 0;
  if (depth > 0) descend(depth - 1);
  for (long i = 0; depth == 0 && i < 100000000; ++i) __asm__ volatile("");
  room[1] = room[0];
}
int main(int count, char** words) {
  setlinebuf(stdout);
  for (; getchar() != EOF; puts("done")) descend(atoi(words[count - 1]));
}
"""

PYTHON = """import argparse, ast, copy, sys
with open(argparse.__file__) as module:
    source = module.read()
def level0():
    ast.dump(copy.deepcopy(ast.parse(source)))
for level in range(1, 21):
    exec(f"def level{level}(): level{level - 1}()")
for _ in sys.stdin:
    level20()
    print("done", flush=True)
"""


def compiled(source: str) -> str:
    program = str(WORK / f"ptrace-{os.path.basename(source).removesuffix('.c')}")
    subprocess.run(["gcc", "-O2", "-pthread", source, "-o", program], cwd=WORK, check=True)
    return program


def abandon(copy: subprocess.Popen[str]) -> None:
    if copy.poll() is None:
        os.killpg(copy.pid, signal.SIGKILL)


def time_turn(copy: subprocess.Popen[str]) -> float:
    assert copy.stdin and copy.stdout
    start = time.monotonic()
    print(file=copy.stdin, flush=True)
    # py-spy prints lines of its own.
    if "done\n" not in copy.stdout:
        raise RuntimeError(f"{copy.args!r} failed")
    return time.monotonic() - start


def seconds_of_turns(commands: list[Command], turns: int) -> list[list[float]]:
    with contextlib.ExitStack() as cleanup:
        seconds: dict[subprocess.Popen[str], list[float]] = {}
        for command in commands:
            copy = subprocess.Popen(list(map(str, command)), cwd=WORK, text=True, process_group=0,
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            cleanup.callback(abandon, cleanup.enter_context(copy))
            time_turn(copy)
            seconds[copy] = []
        for _ in range(turns):
            for copy in random.sample(list(seconds), len(seconds)):
                seconds[copy].append(time_turn(copy))
    return list(seconds.values())


def slowdown_row(title: str, command: Command, peers: dict[str, Command], turns: int = 100) -> None:
    profilers: list[Command] = [[], [], OURS, *peers.values()]
    alone, *others = seconds_of_turns([[*profiler, *command] for profiler in profilers], turns)
    again, ours, *theirs = (100 * statistics.median(each / base - 1 for each, base in zip(seconds, alone))
                            for seconds in others)
    beside = [*zip(peers, theirs), ("no profiler", again)]
    is_result = abs(again) < abs(3 - ours)
    row(f"{title}: slowdown", f"{ours:.1f}%", ", ".join(f"{name} {added:.1f}%" for name, added in beside),
        "under 3%" + ("" if is_result else ": inconclusive"), ours < 3 if is_result else None)


def depth_row() -> None:
    measure([*OURS, compiled(str(ROOT / "tests/programs/known_path.c")), 10000, 12])
    facts = info(DATA)
    whole = whole_percent(facts)
    row(f"Whole stacks at 10,000 frames ({facts['samples']:,} samples)", f"{whole:.2f}%", "", "99.9%",
        whole >= 99.9)


def shares_row(threads: int) -> None:
    printed = WORK / "ptrace-phases.txt"
    measure([*OURS, compiled(str(ROOT / "tests/programs/phases.c")), 20, threads], stdout=printed)
    used = {name: float(value) for name, value in map(str.split, printed.read_text().splitlines())}
    lines = subprocess.check_output([ROOTWARD, "export", DATA, "--format", "folded"], text=True,
                                    stderr=subprocess.DEVNULL).splitlines()
    stacks = [(line.rpartition(" ")[0].split(";"), float(line.split()[-1])) for line in lines]
    total = sum(count for _, count in stacks)
    shares = {name: sum(count for stack, count in stacks if name in stack) / total for name in used}
    error = max(abs(shares[name] - value / sum(used.values())) for name, value in used.items())
    row(f"Steady work, bursts, system calls and naps in {threads} of its threads: worst error of a share",
        f"{100 * error:.1f} points", "", "3 points", error <= 0.03)


def slowdown_rows() -> None:
    native = compiled(workloads.source("fixed_descent.c", NATIVE))
    for depth in (30, 10000):
        slowdown_row(f"C, {depth:,} frames deep", [native, depth], {})
    # py-spy works even while its copy waits, so no run has two of it.
    spy: Command = [toolbox.conda("py-spy") / "py-spy", "record", "-r", 99, "-o", WORK / "py-spy.svg"]
    python = ["/usr/bin/python3", workloads.source("gated_work.py", PYTHON)]
    slowdown_row("Python 3.11", python, {"py-spy": [*spy, "--"]})
    slowdown_row("Python 3.11, with C frames", python, {"py-spy --native": [*spy, "--native", "--"]})


def run() -> None:
    depth_row()
    for threads in (1, 8):
        shares_row(threads)
    slowdown_rows()
