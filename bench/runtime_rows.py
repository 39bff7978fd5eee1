"""The rows that the suites of managed runtimes share. Everything is recorded at 999 Hz.

The peers read one perf.data file, recorded with the call graph that suits the runtime best, and
with any flags that they need.
"""

from collections import Counter

import peers
from measure import ROOTWARD, WORK, Command, info, measure, row, whole_percent
from peers import Stacks

DEPTH = 1500
DUMPS = "dwarf,65528"
OURS = WORK / "runtime.data"
THEIRS = WORK / "runtime-perf.data"
RECORD: Command = [ROOTWARD, "record", "-F", 999, "-o", OURS, "--"]


def perf_record(call_graph: str) -> Command:
    return ["perf", "record", "-qN", "-F", 999, "--call-graph", call_graph, "-o", THEIRS, "--"]


def our_stacks(command: Command, *export_options: str) -> Stacks:
    text = OURS.with_suffix(".folded")
    measure([*RECORD, *command])
    measure([ROOTWARD, "export", OURS, "--format", "folded", *export_options], stdout=text)
    lines = (line.rpartition(" ") for line in text.read_text().splitlines())
    return Counter({tuple(stack.split(";")[1:]): round(float(count)) for stack, _, count in lines})


def peer_stacks(command: Command, call_graph: str) -> dict[str, Stacks]:
    measure([*perf_record(call_graph), *command])
    found = {"perf": peers.perf_stacks(THEIRS), "samply": peers.samply_stacks(THEIRS)}
    THEIRS.unlink()
    return found


def depth_row(title: str, command: Command, function: str, bottom: str, peer_command: Command | None = None,
              call_graph: str = DUMPS) -> None:
    """Of the samples in `bottom`, those with DEPTH frames of `function`. Both are parts of names."""

    def percent(stacks: Stacks) -> float:
        low = {stack: count for stack, count in stacks.items() if any(bottom in name for name in stack)}
        exact = sum(count for stack, count in low.items() if sum(function in name for name in stack) == DEPTH)
        return 100 * exact / max(1, sum(low.values()))

    ours = percent(our_stacks(command))
    theirs = peer_stacks(peer_command or command, call_graph)
    row(f"{title}: samples with exactly {DEPTH:,} named frames", f"{ours:.1f}%",
        ", ".join(f"{peer} {percent(stacks):.1f}%" for peer, stacks in theirs.items()), "99%", ours >= 99)


def whole_row(title: str, command: Command, peer_command: Command | None = None, call_graph: str = DUMPS,
              managed_suffix: str = "_[j]", runs: int = 1) -> None:
    """Whole stacks, and the share of managed frames (as --annotate marks them) that have names."""
    stacks: Stacks = Counter()
    whole = 0.0
    for _ in range(runs):
        stacks += our_stacks(command, "--annotate")
        whole += whole_percent(info(OURS)) / runs
    theirs = peer_stacks(peer_command or command, call_graph)
    row(f"{title}: whole stacks", f"{whole:.2f}%",
        ", ".join(f"{peer} {peers.whole_percent(found):.1f}%" for peer, found in theirs.items()),
        "99.5%", whole >= 99.5)
    managed = [(name, count) for stack, count in stacks.items() for name in stack
               if name.endswith(managed_suffix) and not name.endswith("_[k]")]
    named = sum(count for name, count in managed if not name.startswith("[unknown") and "+0x" not in name)
    share = 100 * named / max(1, sum(count for _, count in managed))
    row(f"{title}: frames with names", f"{share:.2f}%", "", "99%", share >= 99)
