"""How much a profiler adds to a program's CPU time, on a guest whose speed drifts from second to second.

Four copies of the program exist at once: one under Rootward, one under perf -g, and two alone. They
take turns of 50 ms, in which the others are stopped, recorders included. So all meet the same drift,
and each has the machine to itself. What the second lone copy differs by is the method's own error.
"""

import contextlib
import os
import random
import signal
import statistics
import subprocess

from measure import ROOTWARD, WORK, Command, row

TURN = 0.05
OURS: Command = [ROOTWARD, "record", "-F", 999, "-o", WORK / "slowdown.data", "--"]
PERF: Command = ["perf", "record", "-qN", "-F", 999, "-g", "-o", WORK / "slowdown-perf.data", "--"]

# Holds the program until every recorder has started.
GATE: Command = ["sh", "-c", 'echo; read go; exec "$@"', "sh"]


def abandon(copy: subprocess.Popen[str]) -> None:
    if copy.poll() is None:
        os.killpg(copy.pid, signal.SIGKILL)


def start_stopped(command: Command, cleanup: contextlib.ExitStack) -> subprocess.Popen[str]:
    copy = cleanup.enter_context(subprocess.Popen(
        list(map(str, command)), cwd=WORK, text=True, process_group=0,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    cleanup.callback(abandon, copy)
    assert copy.stdin and copy.stdout
    copy.stdout.readline()
    os.killpg(copy.pid, signal.SIGSTOP)
    print(file=copy.stdin, flush=True)
    return copy


def take_turn(copy: subprocess.Popen[str]) -> None:
    os.killpg(copy.pid, signal.SIGCONT)
    try:
        copy.wait(TURN)
    except subprocess.TimeoutExpired:
        os.killpg(copy.pid, signal.SIGSTOP)


def seconds_in_turns(profilers: list[Command], command: Command) -> list[float]:
    with contextlib.ExitStack() as cleanup:
        copies = [start_stopped([*profiler, *GATE, *command], cleanup) for profiler in profilers]
        while running := [copy for copy in copies if copy.poll() is None]:
            for copy in random.sample(running, len(running)):
                take_turn(copy)
        if failed := [copy.args for copy in copies if copy.returncode != 0]:
            raise RuntimeError(f"{failed} failed")
        printed = [copy.stdout.read() for copy in copies if copy.stdout]
    return [sum(map(float, text.split())) for text in printed]


def slowdown_row(title: str, command: Command, margin: int = 3, runs: int = 5) -> None:
    """The command prints the CPU seconds of fixed work that lasts many turns. Figures are medians."""
    alone, again, ours, perf = zip(*(seconds_in_turns([[], [], OURS, PERF], command) for _ in range(runs)))

    def added(seconds: tuple[float, ...]) -> float:
        return 100 * float(statistics.median(each / base - 1 for each, base in zip(seconds, alone)))

    is_result = abs(added(again)) <= abs(added(ours))
    row(f"{title}: slowdown", f"{added(ours):.1f}%",
        f"perf -g {added(perf):.1f}%, no profiler {added(again):.1f}%",
        f"perf -g + {margin}" + ("" if is_result else ": inconclusive"),
        added(ours) <= added(perf) + margin if is_result else None)
