"""The stacks that perf and samply find in a perf.data file: function names, outermost first."""

import bisect
import functools
import json
import subprocess
from collections import Counter
from pathlib import Path

import toolbox
from measure import measure

Stacks = Counter[tuple[str, ...]]

ROOTS = {"_start", "clone", "clone3", "__clone", "__clone3", "__GI___clone", "__GI___clone3",
         "_dl_start_user", "__libc_start_call_main", "start_thread", "_dl_start",
         *(f"runtime.{name}" for name in ("goexit", "mstart", "mcall", "morestack", "rt0_go", "clone"))}


def whole_percent(stacks: Stacks) -> float:
    """The share of samples that have a thread's first function among their two outermost frames.

    A stripped program's _start has no name, so the function that it calls counts too.
    """
    whole = sum(count for stack, count in stacks.items()
                if any(name.removesuffix(".abi0") in ROOTS or name.startswith("__libc_start_main")
                       for name in stack[:2]))
    return 100 * whole / max(1, stacks.total())


def perf_stacks(path: Path) -> Stacks:
    text = path.with_suffix(".txt")
    measure(["perf", "script", "-i", path, "--max-stack", 4096, "--no-inline", "-F", "ip,sym"], stdout=text)
    samples = [sample for sample in text.read_text(errors="replace").split("\n\n") if sample.strip()]
    text.unlink()
    return Counter(tuple(line.strip().partition(" ")[2] for line in reversed(sample.strip().splitlines()))
                   for sample in samples)


@functools.cache
def symbols(binary: str) -> list[tuple[int, str]]:
    """Sorted by their distance from the first segment, which is how samply gives addresses."""
    def lines(*command: str) -> list[list[str]]:
        printed = subprocess.run(command, capture_output=True, text=True).stdout
        return [line.split() for line in printed.splitlines()]

    segments = [int(words[2], 16) for words in lines("readelf", "-lW", binary) if words[:1] == ["LOAD"]]
    listed = lines("eu-nm", "-B", binary) + lines("eu-nm", "-BD", binary)
    for words in lines("readelf", "-n", binary):
        if words[:2] == ["Build", "ID:"]:
            listed += lines("eu-nm", "-B", f"/usr/lib/debug/.build-id/{words[2][:2]}/{words[2][2:]}.debug")
    return sorted((int(words[0], 16) - min(segments, default=0), words[2])
                  for words in listed if len(words) == 3 and words[1] in "tTwW")


def samply_stacks(path: Path) -> Stacks:
    """samply names native frames only in its viewer, so they are looked up here."""
    saved = path.with_suffix(".json")
    measure([toolbox.conda("samply") / "samply", "import", "--save-only", "-o", saved, path])
    profile = json.loads(saved.read_text())
    saved.unlink()
    stacks: Stacks = Counter()
    for thread in profile["threads"]:
        names = []
        for function, address in zip(thread["frameTable"]["func"], thread["frameTable"]["address"]):
            name = thread["stringArray"][thread["funcTable"]["name"][function]]
            resource = thread["funcTable"]["resource"][function]
            if name.startswith("0x") and resource >= 0:
                table = symbols(profile["libs"][thread["resourceTable"]["lib"][resource]]["path"])
                after = bisect.bisect_left(table, (address + 1, ""))
                name = table[after - 1][1] if after > 0 else name
            names.append(name)
        for node, count in Counter(thread["samples"]["stack"]).items():
            frames = []
            while node is not None:
                frames.append(names[thread["stackTable"]["frame"][node]])
                node = thread["stackTable"]["prefix"][node]
            stacks[tuple(reversed(frames))] += count
    return stacks
