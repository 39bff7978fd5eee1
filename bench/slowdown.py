"""How much a profiler adds to a program's CPU time, on a guest whose speed drifts from second to second.

Four copies of the program exist at once: one under Rootward, one under a peer, and two alone. They
take turns of 50 ms, in which the others are stopped, recorders included. So all meet the same drift,
and each has the machine to itself. What the second lone copy differs by is the method's own error.
"""

import contextlib
import os
import random
import signal
import statistics
import subprocess
from collections.abc import Callable

from measure import ROOTWARD, WORK, Command, row

TURN = 0.05


def ours_at(rate: int) -> Command:
    return [ROOTWARD, "record", "-F", rate, "-o", WORK / "slowdown.data", "--"]


def perf_at(rate: int) -> Command:
    return ["perf", "record", "-qN", "-F", rate, "-g", "-o", WORK / "slowdown-perf.data", "--"]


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


def seconds_one_by_one(profilers: list[Command], command: Command) -> list[float]:
    """For wall time, which turns would spoil. The order is random, and only the last number counts."""
    seconds = [0.0] * len(profilers)
    for index in random.sample(range(len(profilers)), len(profilers)):
        words = map(str, [*profilers[index], "sh", "-c", '"$@" >seconds.time', "sh", *command])
        subprocess.run(list(words), cwd=WORK, capture_output=True)
        seconds[index] = float((WORK / "seconds.time").read_text().split()[-1])
        (WORK / "seconds.time").unlink()
    return seconds


def slowdown_row(title: str, command: Command, rate: int = 999, peer: tuple[str, Command] | None = None,
                 runs: int = 5,
                 method: Callable[[list[Command], Command], list[float]] = seconds_in_turns) -> None:
    """The command prints the seconds of fixed work that lasts many turns. Figures are medians."""
    peer_name, peer_command = peer or ("perf -g", perf_at(rate))
    alone, *others = zip(*(method([[], [], ours_at(rate), peer_command], command) for _ in range(runs)))
    control, ours, theirs = (100 * statistics.median(each / base - 1 for each, base in zip(seconds, alone))
                             for seconds in others)
    is_result = abs(control) < abs(ours - theirs)
    row(f"{title}: slowdown" + ("" if rate == 999 else f" at {rate:,} Hz"), f"{ours:.1f}%",
        f"{peer_name} {theirs:.1f}%, no profiler {control:.1f}%",
        "no more than the peer's" + ("" if is_result else ": no difference shown"),
        ours <= theirs if is_result else None)
