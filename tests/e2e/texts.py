"""Small profiles in text, whose answers are known by construction."""

import json
from pathlib import Path

from harness import rootward


def saved(text, name="input.txt"):
    path = Path(name)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def sample(stack, comm="app", pid=10, tid=10, time=1.0, period=1000000, event="cpu-clock"):
    """One sample as perf script prints it; `stack` is "outermost;...;leaf", each NAME or NAME@MODULE."""
    lines = [f"{comm} {pid:5}/{tid:<5} [000] {time:12.6f}: {period:10} {event}: "]
    for frame in reversed(stack.split(";")):
        name, _, module = frame.partition("@")
        lines.append(f"\t{0x1000 + sum(name.encode()):16x} {name}+0x10 ({module or '/bin/app'})")
    return "\n".join(lines) + "\n\n"


def exported(path, *arguments):
    """The lines of folded stacks."""
    return rootward("export", path, "--format", "folded", *arguments).stdout.splitlines()


def report(path, *arguments):
    return json.loads(rootward("report", path, "--json", *arguments).stdout)


def costs(rows, key="name"):
    return {row[key]: (row["self"], row["total"]) for row in rows}
