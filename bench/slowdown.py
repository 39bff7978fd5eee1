"""How much a profiler adds to a program's time.

Each round runs the program under Rootward, under a peer, and twice alone, in a random order. What the second
lone run differs by is the method's own error. The runs must not overlap, not even by taking turns: Rootward's
timers tick on whole CPUs, and would slow the lone runs too.
"""

import random
import statistics
import subprocess

from measure import ROOTWARD, WORK, Command, row


def ours_at(rate: int) -> Command:
    return [ROOTWARD, "record", "-F", rate, "-o", WORK / "slowdown.data", "--"]


def perf_at(rate: int) -> Command:
    return ["perf", "record", "-qN", "-F", rate, "-g", "-o", WORK / "slowdown-perf.data", "--"]


def seconds_one_by_one(profilers: list[Command], command: Command) -> list[float]:
    seconds = [0.0] * len(profilers)
    for index in random.sample(range(len(profilers)), len(profilers)):
        words = map(str, [*profilers[index], "sh", "-c", '"$@" >seconds.time', "sh", *command])
        subprocess.run(list(words), cwd=WORK, capture_output=True)
        seconds[index] = sum(map(float, (WORK / "seconds.time").read_text().split()))
        (WORK / "seconds.time").unlink()
    return seconds


def slowdown_row(title: str, command: Command, rate: int = 999, peer: tuple[str, Command] | None = None,
                 runs: int = 5) -> None:
    """The command prints the seconds of fixed work. Figures are medians."""
    peer_name, peer_command = peer or ("perf -g", perf_at(rate))
    profilers = [[], [], ours_at(rate), peer_command]
    alone, *others = zip(*(seconds_one_by_one(profilers, command) for _ in range(runs)))
    control, ours, theirs = (100 * statistics.median(each / base - 1 for each, base in zip(seconds, alone))
                             for seconds in others)
    is_result = abs(control) < abs(ours - theirs)
    row(f"{title}: slowdown" + ("" if rate == 999 else f" at {rate:,} Hz"), f"{ours:.1f}%",
        f"{peer_name} {theirs:.1f}%, no profiler {control:.1f}%",
        "no more than the peer's" + ("" if is_result else ": no difference shown"),
        ours <= theirs if is_result else None)
